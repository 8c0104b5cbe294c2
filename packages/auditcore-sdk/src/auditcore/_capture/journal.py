"""One run's way into the log. Observation fails open: nothing here raises unless the gate asks."""

import atexit
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count

from auditcore._log.events import Draft, Event, Kind
from auditcore._log.log import Fence, Log
from auditcore._log.opening import current_log
from auditcore._model.errors import describe, warn

_BATCH = 64
_LONGEST_WAIT_SECONDS = 1.0
_RETRY_SECONDS = 5.0
_MOST_KEPT_WHILE_DOWN = 10_000


class Journal:
    """Holds a few events back so that they share a transaction, and keeps them while the store is down."""

    def __init__(self) -> None:
        self.lost = False
        self._warned = False
        self._log: Log | None = None
        self._retry_at = 0.0
        self._begin_segment()

    def _begin_segment(self) -> None:
        """Each process that adds to a run numbers its steps under a prefix of its own."""
        self._process = os.getpid()
        self._segment, self._numbers = os.urandom(4).hex(), count()
        self._mutex = threading.RLock()
        self._waiting: list[Draft] = []

    def _follow_fork(self) -> None:
        if self._process != os.getpid():
            self._begin_segment()

    @property
    def log(self) -> Log:
        if self._log is None:
            self._log = current_log()
        return self._log

    def next_step(self) -> tuple[str, int]:
        self._follow_fork()
        number = next(self._numbers)
        return f"{self._segment}.{number}", number

    def add(self, draft: Callable[[Log], Draft], *, soon: bool = False) -> None:
        """Record an event: now if `soon`, else with the next batch."""
        try:
            made = draft(self.log)
        except Exception as error:
            self.lose(error)
            return
        self._follow_fork()
        with self._mutex:
            if len(self._waiting) >= _MOST_KEPT_WHILE_DOWN:
                self.lost = True
            else:
                self._waiting.append(made)
            due = soon or len(self._waiting) >= _BATCH
        if due:
            self.try_flush()
        else:
            _sweeper.watch(self)

    def flush(self) -> None:
        """Store what is waiting, or raise."""
        self.append([])

    def flush_reads(self) -> None:
        if any(draft.kind == Kind.READ for draft in self._waiting):
            self.flush()

    def append(
        self, drafts: list[Draft], *, durable: bool = False, fence: Fence | None = None
    ) -> list[Event]:
        """Store the gate's own events after what is waiting, in one transaction, or raise."""
        self._follow_fork()
        with self._mutex:
            held, batch = len(self._waiting), [*self._waiting, *drafts]
            events = self.log.append(batch, durable=durable, fence=fence) if batch else []
            self._waiting, self._retry_at = [], 0.0
            _sweeper.forget(self)
        return events[held:]

    def try_flush(self, *, last_chance: bool = False, only_for_reads: bool = False) -> bool:
        """After a failure it rests a while, so that a store that times out does not stall every step."""
        if time.monotonic() < self._retry_at and not last_chance:
            return False
        try:
            (self.flush_reads if only_for_reads else self.flush)()
        except Exception as error:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            self._warn(error)
            return False
        return True

    def lose(self, error: BaseException) -> None:
        self.lost = True
        self._warn(error)

    def _warn(self, error: BaseException) -> None:
        if not self._warned:
            self._warned = True
            warn(f"auditcore could not record part of this run, which goes on: {describe(error)}")


class _Sweeper:
    """Stores what is waiting within a second, as during a long model call, and at exit."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._journals: dict[Journal, None] = {}
        self._running = threading.Lock()

    def watch(self, journal: Journal) -> None:
        self._journals[journal] = None
        if self._running.acquire(blocking=False):
            with suppress(RuntimeError):  # No thread can start while the interpreter shuts down.
                threading.Thread(target=self._work, daemon=True, name="auditcore-journal").start()

    def forget(self, journal: Journal) -> None:
        self._journals.pop(journal, None)

    def sweep(self) -> None:
        """One try for each: a journal that fails is watched again when its run adds to it."""
        for journal in list(self._journals):
            self.forget(journal)
            journal.try_flush()

    def _work(self) -> None:
        time.sleep(_LONGEST_WAIT_SECONDS)
        self._running.release()
        self.sweep()


_sweeper = _Sweeper()
atexit.register(_sweeper.sweep)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_sweeper.reset)
