"""Wrapping CrewAI's own functions.

Its hooks cannot serve: they do not enclose a tool's body, swallow exceptions, and skip model turns that ask
for tools. Outside an instrumented app, each wrapper only calls the original.
"""

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import wraps
from importlib.metadata import version
from pkgutil import resolve_name
from typing import Any

from auditcore import AuditError
from auditcore_crewai._frames import Frame, here

TESTED_WITH = "1.15.44"
Function = Callable[..., Any]
Wrap = Callable[[Function], Function]
_WRAPPED = "__auditcore_seam__"


@dataclass(frozen=True)
class Seam:
    """A function of CrewAI's, the parameters that it must start with, and what goes around it."""

    owner: str
    name: str
    parameters: str = ""
    wrap: Wrap | None = None

    def check(self) -> None:
        wanted = self.parameters.split()
        try:
            function = getattr(resolve_name(self.owner), self.name)
            found = [name for name in inspect.signature(function).parameters if name != "self"]
        except (AttributeError, ImportError):
            found = None
        if found is None or found[: len(wanted)] != wanted:
            raise moved(f"{self.owner}.{self.name}")

    def install(self) -> None:
        if self.wrap:
            replace(resolve_name(self.owner), self.name, self.wrap)


def moved(what: str) -> AuditError:
    return AuditError(
        f"auditcore-crewai needs {what}, which crewai {version('crewai')} has moved or changed. "
        f"It was tested with crewai {TESTED_WITH}: install that, or a newer auditcore-crewai."
    )


def replace(owner: Any, name: str, wrap: Wrap) -> None:
    """Wrap a function or method, once."""
    original = getattr(owner, name)
    if getattr(original, _WRAPPED, None) is not original:
        wrapper = wraps(original)(wrap(original))
        setattr(wrapper, _WRAPPED, wrapper)  # `wraps` copies attributes, so the mark names its own function.
        setattr(owner, name, wrapper)


def framed(enter: Callable[..., Frame | None]) -> Wrap:
    """Run a function in the frame that `enter(outer frame, *its arguments)` gives, if it gives one."""

    def frame_for(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Frame | None:
        outer = here.get()
        with outer.scope.observing() if outer else nullcontext():
            return enter(outer, *args, **kwargs)
        return None

    def wrap(original: Function) -> Function:
        def synchronous(*args: Any, **kwargs: Any) -> Any:
            if (frame := frame_for(args, kwargs)) is None:
                return original(*args, **kwargs)
            with frame.entered() as returned:
                returned.append(original(*args, **kwargs))
            return returned[0]

        async def asynchronous(*args: Any, **kwargs: Any) -> Any:
            if (frame := frame_for(args, kwargs)) is None:
                return await original(*args, **kwargs)
            with frame.entered() as returned:
                returned.append(await original(*args, **kwargs))
            return returned[0]

        return asynchronous if inspect.iscoroutinefunction(original) else synchronous

    return wrap
