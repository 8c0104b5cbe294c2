"""A rule file over tools that have no decorator."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from auditcore._capture.scopes import Scope
from auditcore._gate.declare.tools import STANDS_FOR
from auditcore._gate.decorators import by_rules
from auditcore._kit.options import Options
from auditcore._model.errors import warn

T = TypeVar("T")
_ATTRIBUTE = "_auditcore_ruled"
_mutex = threading.RLock()


class _Copies(dict[Hashable, Any]):
    """Kept on a tool, to live as long as it does. A copy or a pickle of the tool does not inherit them."""

    owner: object = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Copies, ()


def ruled_copy(
    under: Scope | Options,
    tool: T,
    name: str,
    guard: Callable[[T, Any], T],
    *,
    body: object = None,
    holder: object = None,
    key: Hashable = None,
) -> T:
    """`guard(tool, by_rules(name))`, made once for each tool, so that the log's name for it finds one copy.

    Tools of one name, such as two tenants', are told apart by what their `body` closes over. For a tool that
    is made anew on every turn, give a `holder` that lasts, such as its server, and a `key` for it there.
    """
    rules, owner = under._rules_file if isinstance(under, Scope) else under.rules, holder or tool

    def decorator(function: Callable[..., Any]) -> Callable[..., Any]:
        setattr(function, STANDS_FOR, body)
        return by_rules(name, rules)(function)

    with _mutex:
        copies = vars(owner).get(_ATTRIBUTE)
        if copies is None or copies.owner is not owner:
            copies = vars(owner)[_ATTRIBUTE] = _Copies()
            copies.owner = owner
        if (name, key) not in copies:
            copies[name, key] = guard(tool, decorator)
        return copies[name, key]  # type: ignore[no-any-return]


def report_ungated(scope: Scope, name: str) -> None:
    """For a tool that the gate cannot go inside, such as one that the provider runs: warn if it is ruled."""
    if scope.is_ruled(name):
        warn(f"the rule file names {name}, which runs outside the gate, so no rule can stop it")
