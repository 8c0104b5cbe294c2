"""Which step a decorated function's call is: the tool call that an adapter began for it, or a new one."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from auditcore._capture.call_site import CallSite
from auditcore._capture.run import capture
from auditcore._capture.scopes import OpenStep, Scope, current
from auditcore._model.trace import Effect


def _handed(scope: Scope | None, name: str, function: Any) -> OpenStep | None:
    return scope if isinstance(scope, OpenStep) and scope._record.is_for(name, function) else None


@contextmanager
def call_site(name: str, function: Any, effect: Effect, arguments: Mapping[str, Any]) -> Iterator[CallSite]:
    """A step of its own is finished with the block. With no run open, the call is a run of its own."""
    if (scope := current()) is None:
        with capture(name), call_site(name, function, effect, arguments) as site:
            site.alone = True
            yield site
        return
    handed = _handed(scope, name, function)
    step = handed or scope.begin("tool_call", name)
    site = step._hand_over()
    site.step.declare(effect, arguments)
    if effect == "write":
        site.place.body_of = f"{site.run}/{site.step.id}"
    try:
        with step.active():
            yield site
    except BaseException as error:
        if site.step.taken.status is None:
            site.step.report(error=error)
        raise
    finally:
        if not handed:
            step.finish()


def names_of_call(scope: Scope | None, name: str, function: Any) -> list[str]:
    """The framework's name for this call, if it has one, and the function's."""
    handed = _handed(scope, name, function)
    return [handed._record.taken.name or name, name] if handed else [name]
