"""The order in which the calls of one process get their locks: first come, first served."""

import os
import threading
import time
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

from auditcore._model.errors import StoreError
from auditcore._model.threads import on_event_loop, promise


@dataclass
class _Line:
    holder: "Ticket | None" = None
    waiting: "OrderedDict[Ticket, None]" = field(default_factory=OrderedDict)
    moved_at: float = 0.0


class Ticket:
    """A place in the line of each of several names. It gets them all at once, so waiters cannot deadlock.

    One that holds others up while it waits goes first: a call inside another, or a sync one on an event loop.
    """

    def __init__(self, names: Iterable[Hashable], inside: Sequence["Ticket"], *, blocks: bool) -> None:
        self.is_granted = False
        self.turn: Future[None] | None = None
        """What to wait on, if it was not granted at once."""
        self.waited_for: Hashable | None = None
        self.thread: int | None = threading.get_ident()
        """Where its call runs. None once that has ended, and only calls inside it go on."""
        self._names, self._inside, self._blocks = list(names), inside, blocks
        self._goes_first = bool(inside) or (blocks and on_event_loop())
        self._joined_at = time.monotonic()

    def join(self) -> None:
        """Raises StoreError if the wait could never end."""
        with _mutex:
            for name in self._names:
                _lines.setdefault(name, _Line()).waiting[self] = None
            if self._goes_first:
                _hurried[self] = None
            if not self._try():
                self.turn = promise()
                self.waited_for = next((n for n in self._names if _lines[n].holder), None)
                self._require_a_way_out()

    def note_progress(self) -> None:
        for line in self._lines():
            line.moved_at = time.monotonic()

    def stalled_for(self) -> float:
        """A long line is no fault while it moves."""
        return time.monotonic() - max([self._joined_at, *(line.moved_at for line in self._lines())])

    def leave(self) -> None:
        """Leaving twice changes nothing."""
        with _mutex:
            _hurried.pop(self, None)
            for line in (lines := self._lines()):
                line.waiting.pop(self, None)
                line.holder = None if line.holder is self else line.holder
            firsts = [next(iter(line.waiting)) for line in lines if line.waiting]
            for ticket in (*_hurried, *firsts):
                ticket._try()
            for name in self._names:
                if (found := _lines.get(name)) and not found.holder and not found.waiting:
                    del _lines[name]

    def _lines(self) -> list[_Line]:
        return [line for name in self._names if (line := _lines.get(name))]

    def _try(self) -> bool:
        lines = self._lines()
        if any(line.holder not in (None, self) for line in lines):
            return False
        if not self._goes_first and any(next(iter(line.waiting), self) is not self for line in lines):
            return False
        for line in lines:
            line.holder = self
        self.is_granted = True
        if self.turn and not self.turn.done():
            self.turn.set_result(None)
        _hurried.pop(self, None)
        for line in lines:
            line.waiting.pop(self, None)
        return True

    def _holders(self) -> Iterator["Ticket"]:
        return (line.holder for line in self._lines() if line.holder)

    def _require_a_way_out(self) -> None:
        if self._blocks and any(holder.thread == self.thread for holder in self._holders()):
            raise StoreError("a sync call would stop the event loop that holds its resources: make it async")
        seen, pending = set(), list(self._holders()) if self._inside else []
        while pending:
            if (holder := pending.pop()) in self._inside:
                raise deadlock()
            if holder not in seen:
                seen.add(holder)
                pending += [
                    next_ for inner in _hurried if holder in inner._inside for next_ in inner._holders()
                ]


def deadlock() -> StoreError:
    return StoreError(
        "it would deadlock: it needs a resource of another action, which waits for one of the write around it"
    )


_mutex = threading.RLock()
_lines: dict[Hashable, _Line] = {}
_hurried: dict[Ticket, None] = {}


def _start_afresh() -> None:
    global _mutex
    _mutex = threading.RLock()
    _lines.clear()
    _hurried.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
