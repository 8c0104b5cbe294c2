"""A rule file over tools that have no decorator."""

import threading
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, TypeVar
from weakref import WeakSet

from auditcore._capture.scopes import Scope
from auditcore._gate.declare.registry import promise_tool
from auditcore._gate.declare.ruled import usable_rules
from auditcore._gate.declare.tools import STANDS_FOR, Read, Write, defined
from auditcore._gate.decorators import by_rules
from auditcore._kit.options import Options
from auditcore._model.errors import warn

T = TypeVar("T")
_ATTRIBUTE = "_auditcore_ruled"
_mutex = threading.RLock()
_reported: WeakSet[object] = WeakSet()


class _Copies(dict[Hashable, Any]):
    """Kept on a tool, to live as long as it does. A copy or a pickle of the tool does not inherit them."""

    owner: object = None
    promise: Callable[[], None] | None = None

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
        if (name, key) not in (copies := _copies_of(owner)):
            copies[name, key] = guard(tool, decorator)
        return copies[name, key]  # type: ignore[no-any-return]


def prepare_copy(options: Options, tool: object, name: str, make: Callable[[], object]) -> None:
    """Let a process that only runs reviews find the `ruled_copy` of `tool`, which `make` makes.

    That takes milliseconds. So unless the file names the tool now, it waits until a review asks for it.
    """

    def attempt() -> None:
        with suppress(Exception):  # One with no JSON Schema, say. It fails when it is called.
            make()

    said = (rules := usable_rules(options.rules)) and rules.tool(name)
    if said and (said.gated or said.options.reads):
        attempt()
        return
    with _mutex:
        _copies_of(tool).promise = attempt
    promise_tool(name, attempt)


def _copies_of(owner: object) -> _Copies:
    copies: _Copies | None = vars(owner).get(_ATTRIBUTE)
    if copies is None or copies.owner is not owner:
        copies = vars(owner)[_ATTRIBUTE] = _Copies()
        copies.owner = owner
    return copies


def report_unmatched(tool_names: Iterable[str], rules: str | None = None, *, so_far: bool = False) -> None:
    """Warn of each name in the rule file that matches none of an app's tools. It never raises.

    Where only a run shows the tools, call it `so_far` when one ends. That reports once for each version of
    the file, and counts every decorated function as a tool.
    """
    if (found := usable_rules(rules)) is None or (so_far and found in _reported):
        return
    known = set(tool_names)
    if so_far:
        _reported.add(found)
        known |= {tool.name for tool in (*defined(Read), *defined(Write))}
    if names := found.unmatched(known):
        close = [match for name in names for match in get_close_matches(name, known, 1)]
        advice = f"; did you mean {' and '.join(map(repr, close))}?" if close else ""
        tools = "that this run's agents had" if so_far else "of this app"
        warn(f"{found.source} names {', '.join(map(repr, names))}, which no tool {tools} matches{advice}")


def report_ungated(scope: Scope, name: str) -> None:
    """For a tool that the gate cannot go inside, such as one that the provider runs: warn if it is ruled."""
    if scope.is_ruled(name):
        warn(f"the rule file names {name}, which runs outside the gate, so no rule can stop it")
