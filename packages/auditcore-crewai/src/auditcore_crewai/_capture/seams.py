"""Wrapping CrewAI's own functions.

Its hooks cannot serve. They do not enclose a tool's body, swallow exceptions, and skip model turns that ask
for tools. POST_STEP does not come after a failure, nor EXECUTION_END after a pause or a cancellation, nor
EXECUTION_START at a resume. Outside an instrumented app, each wrapper only calls the original.
"""

import inspect
import threading
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name
from typing import Any

from auditcore import AuditError
from auditcore.adapter import patch
from auditcore_crewai._capture.frames import Frame, here

Function = Callable[..., Any]
Wrap = Callable[[Function], Function]
_installers: list[Callable[[], bool]] = []
_installing = threading.RLock()


@dataclass(frozen=True)
class Seam:
    """A function of CrewAI's, the parameters that it must start with, and what goes around it."""

    owner: str
    name: str
    parameters: str = ""
    wrap: Wrap | None = None

    def __str__(self) -> str:
        return f"{self.owner}{'.' if ':' in self.owner else ':'}{self.name}({self.parameters})"

    def install(self) -> bool:
        return self.wrap is not None and patch(_resolved(self.owner), self.name, self.wrap)


_resolved = cache(resolve_name)


def keep_installed(installers: Iterable[Callable[[], bool]]) -> None:
    """Each one wraps what is not wrapped, and says whether there was anything."""
    with _installing:
        _installers[:] = installers
        reinstall()


def reinstall() -> bool:
    """A tracer that is switched off puts back the functions that it had saved. Says if ours were gone."""
    with _installing:
        return sum(install() for install in _installers) > 0


def lost(what: str) -> AuditError:
    return AuditError(
        f"{what} is instrumented, but this kickoff went around auditcore's wrapper, which another library "
        "may have removed. It was stopped, since CrewAI's retries could repeat a write. The wrapper is back: "
        "kick off again"
    )


def framed(enter: Callable[..., Frame | None]) -> Wrap:
    """Run a function in the frame that `enter(outer frame, *its arguments)` gives, if it gives one."""

    def frame_for(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Frame | None:
        outer = here.get()
        entry = (enter, id(args[0]) if args else None)
        if outer and outer.entry == entry:  # Ours is on both sides of a wrapper that hides what it wraps.
            return None
        with outer.scope.observing() if outer else nullcontext():
            if frame := enter(outer, *args, **kwargs):
                frame.entry = entry
            return frame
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
            try:
                with frame.entered() as returned:
                    returned.append(await original(*args, **kwargs))
            finally:
                if here.get() is None:  # Another process may resume the run as soon as this returns.
                    await frame.scope.stored()
            return returned[0]

        return asynchronous if inspect.iscoroutinefunction(original) else synchronous

    return wrap
