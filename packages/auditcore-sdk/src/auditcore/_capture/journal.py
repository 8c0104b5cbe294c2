"""One run's way into the log. Observation fails open: nothing here raises unless the gate asks."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from contextlib import suppress
from itertools import count
from typing import Self

from auditcore._log.events import Draft, Event, Kind
from auditcore._log.log import Fence, Log
from auditcore._log.opening import current_log, is_ready
from auditcore._log.outbox import Entry, Outbox, outbox_of
from auditcore._model.errors import StoreError, cause_of, warn
from auditcore._model.threads import done_within, in_thread, on_event_loop


class Journal:
    def __init__(self) -> None:
        self.lost = False
        self.listeners: Sequence[Callable[[], None]] = ()
        """Each is called when an event has been added."""
        self._lost_input = self._warned = False
        self._log: Log | None = None
        self._begin_segment()

    def _begin_segment(self) -> None:
        """Each process that adds to a run numbers its steps under a prefix of its own."""
        self._process = os.getpid()
        self._segment, self._numbers = os.urandom(4).hex(), count()
        self._last: Entry | None = None
        self._last_input: Entry | None = None

    def _follow_fork(self) -> None:
        if self._process != os.getpid():
            self._begin_segment()

    @property
    def log(self) -> Log:
        if self._log is None:
            # The first use reads the settings and the secret from files, which servers forbid on their loop.
            self._log = in_thread(_readied).result() if on_event_loop() and not is_ready() else current_log()
        return self._log

    @property
    def outbox(self) -> Outbox:
        self._follow_fork()
        return outbox_of(self.log)

    def next_step(self) -> tuple[str, int]:
        self._follow_fork()
        number = next(self._numbers)
        return f"{self._segment}.{number}", number

    def add(
        self, make: Callable[[Log], Draft | Entry], *, soon: bool = False, is_input: bool = False
    ) -> None:
        """Record an event: now if `soon`, else with the next batch. A write needs its run's inputs."""
        dropped = self._lose_input if is_input else self.lose
        try:
            entry = made if isinstance(made := make(self.log), Entry) else Entry(made)
            entry.failed, entry.dropped, outbox = self._warn, dropped, self.outbox
            is_start = entry.draft is not None and entry.draft.kind == Kind.RUN_STARTED
            if not outbox.put(entry, urgent=soon and is_input):
                raise StoreError("the store is away, and there is no room for more events")
        except Exception as error:
            dropped(error)
            return
        self._last = entry
        if is_input or is_start:
            self._last_input = entry
        if soon or outbox.has_a_batch:
            self.store(waits=soon and entry.draft is not None)
        for listener in self.listeners:
            listener()

    def mark(self) -> Entry:
        """Learns how far the log has come: every read recorded so far is at or before its position."""
        mark = Entry()
        if self._is_at_hand() and not self.outbox.has_urgent:
            with suppress(StoreError):
                mark.position = self.log.store.size()
                return mark
        self.add(lambda _: mark, soon=True, is_input=True)
        return mark

    def _is_at_hand(self) -> bool:
        """A local store is quicker to write to than to hand over to a thread."""
        return self.log.store.is_local and self.outbox.is_healthy and not on_event_loop()

    def store(self, *, waits: bool = True, last_chance: bool = False) -> None:
        """Store what has been added. It waits briefly, for a healthy store, and never on an event loop."""
        if self._last is None:
            return
        if self._is_at_hand():
            try:
                self.outbox.flush(self._last)
            except Exception as error:
                self._warn(error)
            return
        tried, seconds = self.outbox.hurry(self._last, also_if_failing=last_chance)
        if waits and not on_event_loop():
            wait([tried], seconds)

    async def stored(self, *, last_chance: bool = False) -> None:
        """`store`, for a caller on an event loop."""
        if self._last and self._last.position is None:
            await done_within(*self.outbox.hurry(self._last, also_if_failing=last_chance))

    def flush(self) -> None:
        """Store what has been added, or raise."""
        self.outbox.flush(self._last)

    def flush_inputs(self) -> None:
        """Store the reads, turns and outcomes that this process knows of, before the gate looks, or raise."""
        if not self._lost_input:
            self.outbox.flush_urgent()
        if self._lost_input:
            raise StoreError("a read, a message or a model's turn in this run could not be recorded")

    def append(
        self, drafts: Sequence[Draft], *, durable: bool = False, fence: Fence | None = None
    ) -> list[Event]:
        """Store the gate's own events, after the inputs that they rest on, or raise."""
        if self.log.store.is_local:
            return self.outbox.append(drafts, durable=durable, fence=fence)
        if self._last_input and self._last_input.position is None:
            self.outbox.flush(self._last_input)
        return self.log.append(drafts, durable=durable, fence=fence)

    def observing(self) -> Self:
        """An exception in the `with` block warns, and marks the run incomplete."""
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, Exception):
            self.lose(error)
        return isinstance(error, Exception)

    def lose(self, error: BaseException) -> None:
        self.lost = True
        self._warn(error)

    def _lose_input(self, error: BaseException) -> None:
        self._lost_input = True
        self.lose(error)

    def _warn(self, error: BaseException) -> None:
        if not self._warned:
            self._warned = True
            warn(f"auditcore could not record part of this run, which goes on: {cause_of(error)}")


def _readied() -> Log:
    log = current_log()
    with suppress(Exception):  # Whoever needs the secret is told what is wrong with it.
        log.tag()
    return log
