"""Where in an instrumented app the calling code is.

CrewAI copies the context into its threads and tasks, so one context variable follows a run everywhere.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import Any

from crewai.events.stream_context import add_stream_sink, reset_stream_sinks

from auditcore.adapter import Scope, current
from auditcore_crewai._capture.player import player

here: ContextVar["Frame | None"] = ContextVar("auditcore_crewai_frame", default=None)


class Frame:
    """One recorded call into CrewAI: a kickoff, a task, a method, a model turn or a tool call."""

    def __init__(self, outer: "Frame | None", scope: Scope, site: str | None = None) -> None:
        self.outer = outer
        self.scope = scope
        self.site = site
        """None inside a tool call, where all work belongs to the attempt that made the call."""
        self.block_undeclared: bool = outer.block_undeclared if outer else False
        self.rules: str | None = outer.rules if outer else None
        self.fallback: Any = outer.fallback if outer else None
        self.offered: set[str] = outer.offered if outer else set()
        """The names of all tools that the agents of the outermost kickoff have had."""
        self.place: str | None = outer.place if outer else None
        """The name of the step that this frame's steps are inside. Playback finds their answers by it."""
        self.entry: object = None
        """Which wrapper opened it, and on what."""
        self._seen: dict[str, Iterator[int]] = {}

    def site_for(self, name: str) -> str | None:
        """The site of the next piece of work inside this one. Equal names are told apart by their order."""
        return self.site and f"{self.site}/{name}/{next(self._seen.setdefault(name, count()))}"

    def innermost(self) -> Scope:
        """Where a step begins: the user's code may have opened a scope of its own."""
        return current() or self.scope

    def hear(self, source: Any, event: Any) -> None:
        """An event that CrewAI emitted directly inside this frame."""

    def leave(self, result: Any, error: BaseException | None) -> None:
        """The call has returned or raised."""

    @contextmanager
    def entered(self) -> Iterator[list[Any]]:
        """Run the block inside this frame. The block appends its result to the list."""
        sink = None if here.get() else add_stream_sink(_pass_on)
        token = here.set(self)
        returned: list[Any] = []
        failure = None
        try:
            if playing := player.get():
                playing.stop_if_unusable()
            yield returned
        except BaseException as error:
            failure = error
            raise
        finally:
            here.reset(token)
            if sink:
                reset_stream_sinks(sink)
            with self.scope.observing():
                self.leave(returned[0] if returned else None, failure)


def record_request(scope: Scope, text: Any, *, relayed: bool) -> None:
    """What one app asks of another is `relayed`: a model may have written it, so it is not the user's."""
    scope.begin("message", agent="user", attrs={"relayed": True} if relayed else None).finish(text)


def locate() -> Scope | None:
    frame = here.get()
    return frame.scope if frame else None


def _pass_on(source: Any, event: Any) -> None:
    """CrewAI lets a sink's exception through, and then restarts the task."""
    if frame := here.get():
        try:
            frame.hear(source, event)
        except Exception:
            with frame.scope.observing():
                raise
