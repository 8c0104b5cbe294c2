"""A `capture` inside a generator.

A web server takes each chunk of a streamed response in a fresh context, which has lost the open run. The
generator's frame is the same each time, so the run is found again by the frames on the stack.
"""

import inspect
import sys
from collections.abc import Iterator
from types import FrameType

from auditcore._capture.scopes import Scope, add_locator

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_runs_in: dict[FrameType, list[Scope]] = {}
_frames_of: dict[Scope, list[FrameType]] = {}


def follow_generators(run: Scope) -> None:
    """Only those that the `with` block is written in count: not a caller that might run other things too."""
    frames = []
    for frame in _stack():
        if frame.f_code.co_flags & _SUSPENDS:
            frames.append(frame)
        elif not frame.f_globals.get("__name__", "").startswith(("auditcore.", "contextlib")):
            break
    if frames:
        _frames_of[run] = frames
    for frame in frames:
        _runs_in.setdefault(frame, []).append(run)


def stop_following(run: Scope) -> None:
    for frame in _frames_of.pop(run, ()):
        _runs_in[frame].remove(run)
        if not _runs_in[frame]:
            del _runs_in[frame]


def _stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def _locate() -> Scope | None:
    for frame in _stack() if _runs_in else ():
        if runs := _runs_in.get(frame):
            return runs[-1]
    return None


add_locator(_locate)
