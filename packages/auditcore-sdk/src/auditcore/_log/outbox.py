"""Events on their way into a log, in order. A thread stores them in batches, also after an outage."""

import atexit
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress

from auditcore._log.entries import LARGEST_BATCH, Entry, next_batch, store_batch
from auditcore._log.events import Draft, Event, Kind, dump_content
from auditcore._log.log import Fence, Log, Overtaken
from auditcore._log.payloads import Context
from auditcore._log.stores.batch import Unstorable
from auditcore._model.errors import StoreError, cause_of, warn
from auditcore._model.threads import promise

__all__ = ["Entry", "Outbox", "outbox_of", "settle"]

MOST_BYTES = 64 * 2**20
PATIENCE_SECONDS = 2.0
"""How long recording waits for a store that has not been failing."""
_BYTES_PER_ENTRY = 600
_BATCH = 64
_LONGEST_WAIT_SECONDS = 1.0
_SHORTEST_REST_SECONDS, _LONGEST_REST_SECONDS = 0.1, 2.0
_GLANCE_SECONDS = 0.25
EXIT_SECONDS = 3.0
"""How long a process that ends waits for a server that takes none of its events."""


class Outbox:
    def __init__(self, log: Log) -> None:
        self._log = weakref.ref(log)
        mutex = self._mutex = threading.RLock()
        """Entered itself: a Condition is entered in Python code, where a signal's handler can raise."""
        self._changed, self._turn_is_free = threading.Condition(mutex), threading.Condition(mutex)
        self._entries: deque[Entry] = deque()
        self._duties: deque[Callable[[], None]] = deque()
        self._waiters: list[tuple[Entry, Future[None]]] = []
        self._bytes = self._dropped = self._suspects = 0
        self._dropped_from = ""
        self._urgent: Entry | None = None
        self._turn: object = None
        self._sending_since: float | None = None
        self._due: float | None = None
        self._rest = self._stored_at = 0.0
        self._trouble = "the store does not answer"
        self._has_thread = self._is_closing = False

    @property
    def is_healthy(self) -> bool:
        since = self._sending_since
        return not self._rest and (since is None or time.monotonic() - since < PATIENCE_SECONDS)

    @property
    def has_urgent(self) -> bool:
        return bool(self._duties or (self._urgent and self._urgent.position is None))

    def put(self, entry: Entry, *, urgent: bool = False) -> bool:
        """False if it was dropped for lack of room. An urgent one is stored before the gate next looks."""
        entry.size = _BYTES_PER_ENTRY + (len(dump_content(entry.draft.content)) if entry.draft else 0)
        with self._mutex:
            if self._entries and self._bytes + entry.size > MOST_BYTES:
                if entry.draft:
                    self._dropped, self._dropped_from = self._dropped + 1, entry.draft.run
                return False
            self._entries.append(entry)
            self._bytes += entry.size
            self._urgent = entry if urgent else self._urgent
            self._schedule(_LONGEST_WAIT_SECONDS)
        return True

    @property
    def has_a_batch(self) -> bool:
        return len(self._entries) >= _BATCH

    def insist(self, duty: Callable[[], None]) -> None:
        """Do this until the store lets it through, ahead of any entry. It is never dropped."""
        with self._mutex:
            self._duties.append(duty)
            self._schedule(0)

    def hurry(
        self, entry: Entry | None = None, *, also_if_failing: bool = False
    ) -> tuple[Future[None], float]:
        """Have the thread store it now; by default, everything. Gives what to wait on, and for how long."""
        tried = promise()
        with self._mutex:
            entry = entry or (self._entries[-1] if self._entries else None)
            patience = PATIENCE_SECONDS if self.is_healthy else _GLANCE_SECONDS * also_if_failing
            if entry is None or entry.position is not None or not patience:
                tried.set_result(None)
                return tried, 0
            self._waiters.append((entry, tried))
            self._schedule(0)
        return tried, patience

    def flush(self, entry: Entry | None = None) -> None:
        """Store it on this thread, or raise; by default, everything."""
        with self._mutex:
            last = entry or (self._entries[-1] if self._entries else None)
        turn = object()
        try:
            while self._take_turn(turn, lambda: bool(self._duties or (last and last.position is None))):
                self._send()
        finally:
            self._give_up(turn)

    def flush_urgent(self) -> None:
        if self.has_urgent:
            self.flush(self._urgent)

    def append(self, drafts: Sequence[Draft], *, durable: bool, fence: Fence | None) -> list[Event]:
        """Store these in one transaction with all that waits, or raise."""
        turn = object()
        try:
            while True:
                self._take_turn(turn, lambda: True)
                if (events := self._send(drafts, durable, fence)) is not None:
                    return events
        finally:
            self._give_up(turn)

    def close(self, since: float) -> None:
        """Store what is left as the process ends. What is lost is said aloud."""
        log, self._is_closing = self._log(), True
        if log and self._has_thread and not log.store.is_local:
            with self._mutex:
                while self._entries or self._duties:
                    if time.monotonic() > max(since, self._stored_at) + EXIT_SECONDS:
                        break
                    self._schedule(0)
                    self._changed.wait(_SHORTEST_REST_SECONDS)
        elif self.is_healthy or self._sending_since is None:
            with suppress(Exception):
                self.flush()
        if left := len(self._duties) + self._dropped + sum(bool(e.draft) for e in list(self._entries)):
            warn(f"auditcore could not store its last events, {left} in all: {self._trouble}")

    def _take_turn(self, turn: object, needed: Callable[[], bool]) -> bool:
        log = self._log()
        assert log
        with self._mutex:
            timeout = log.identity.settings.lock_timeout
            if not self._turn_is_free.wait_for(lambda: self._sending_since is None or not needed(), timeout):
                raise StoreError(f"{log.store.name}: no answer within {timeout:g} s (lock_timeout)")
            if wanted := needed():
                self._turn, self._sending_since = turn, time.monotonic()
            return wanted

    def _give_up(self, turn: object) -> None:
        """End a turn that an exception from a signal's handler has left open."""
        if self._turn is turn:
            self._end_turn([], None)

    def _send(
        self, extra: Sequence[Draft] = (), durable: bool = False, fence: Fence | None = None
    ) -> list[Event] | None:
        """One batch, in the caller's turn. `extra` goes with it only if nothing is left before them."""
        sent: list[Entry] = []
        failure, log = None, self._log()
        assert log
        try:
            while self._duties:
                _carry_out(self._duties[0])
                self._duties.popleft()
            with self._mutex:
                batch, is_all = next_batch(self._entries, 1 if self._suspects else LARGEST_BATCH)
            is_all = is_all and not (batch and self._suspects)
            try:
                events = store_batch(log, batch, *((extra, durable, fence) if is_all else ()))
            except Exception as error:
                if not (_is_about_the_events(error) and any(entry.draft for entry in batch)):
                    raise
                self._single_out(batch, error, is_alone=not (is_all and extra))
                return None
            sent, self._suspects = batch, max(self._suspects - 1, 0)
            return events if is_all else None
        except Overtaken:
            raise
        except Exception as error:
            failure = error
            raise
        finally:
            self._end_turn(sent, failure)

    def _single_out(self, batch: list[Entry], error: Exception, *, is_alone: bool) -> None:
        """An event that the store will never take must not hold up the others, so each is sent alone."""
        if len(batch) > 1 or not is_alone:
            self._suspects = len(batch)
            return
        batch[0].draft = batch[0].stored = None
        if batch[0].dropped:
            batch[0].dropped(error)

    def _end_turn(self, sent: list[Entry], failure: Exception | None) -> None:
        with self._mutex:
            while self._entries and self._entries[0].position is not None:
                self._bytes -= self._entries.popleft().size
            if failure:
                self._rest = min(max(self._rest * 2, _SHORTEST_REST_SECONDS), _LONGEST_REST_SECONDS)
                self._due, self._trouble = time.monotonic() + self._rest, cause_of(failure)
            elif sent or not self._entries:
                self._rest, self._stored_at = 0.0, time.monotonic()
                self._count_the_dropped()
            told = list(dict.fromkeys(e.failed for e in self._entries if e.failed)) if failure else []
            woken = [pair for pair in self._waiters if failure or pair[0].position is not None]
            self._waiters = [pair for pair in self._waiters if pair not in woken]
            if not self._entries and not self._duties:
                self._due = self._urgent = None
                if self._is_closing:
                    self._changed.notify_all()
            self._turn = self._sending_since = None
            self._turn_is_free.notify_all()
        for entry in sent:
            if entry.stored:
                entry.stored()
            entry.draft = entry.stored = entry.failed = entry.dropped = None
        for tell in told:
            assert failure
            tell(failure)
        for _, tried in woken:
            tried.set_result(None)

    def _count_the_dropped(self) -> None:
        if self._dropped:
            note = Draft(Kind.CONTEXT, self._dropped_from, Context(dropped=self._dropped).content)
            self._entries.append(Entry(note))
            self._dropped = 0
            self._schedule(0)

    def _schedule(self, seconds: float) -> None:
        due = time.monotonic() + seconds
        if self._due is None or due < self._due:
            self._due = due
            if not seconds:
                self._changed.notify_all()
        if not self._has_thread:
            with suppress(RuntimeError):  # No thread can start while the interpreter shuts down.
                threading.Thread(
                    target=self._work, args=[self._log()], daemon=True, name="auditcore-outbox"
                ).start()
                self._has_thread = True

    def _work(self, _keeps_alive: Log) -> None:
        while self._wait_until_due():
            with suppress(Exception):  # The entries' owners have been told, and the next try is scheduled.
                self.flush()

    def _wait_until_due(self) -> bool:
        with self._mutex:
            idle_until = time.monotonic() + _LONGEST_WAIT_SECONDS
            while (left := (self._due or idle_until) - time.monotonic()) > 0:
                self._changed.wait(min(left, _LONGEST_WAIT_SECONDS))
            self._has_thread = bool(self._entries or self._duties)
            self._due = None
            return self._has_thread


def _is_about_the_events(error: Exception) -> bool:
    return isinstance(error, Unstorable | TypeError | UnicodeError | OverflowError)


def _carry_out(duty: Callable[[], None]) -> None:
    """Only trouble with the store is worth another try. Any other would hold up all later events for good."""
    try:
        duty()
    except Exception as error:
        if isinstance(error, StoreError | OSError) and not _is_about_the_events(error):
            raise
        with suppress(Warning):
            warn(f"auditcore could not record an outcome, so its action stays in doubt: {cause_of(error)}")


_outboxes: weakref.WeakKeyDictionary[Log, Outbox] = weakref.WeakKeyDictionary()


def outbox_of(log: Log) -> Outbox:
    return _outboxes.get(log) or _outboxes.setdefault(log, Outbox(log))


def settle() -> None:
    """Give what this process has recorded a moment to be stored, as before it reads a log."""
    waits = [outbox.hurry(also_if_failing=True) for outbox in list(_outboxes.values())]
    wait([tried for tried, _ in waits], max((seconds for _, seconds in waits), default=0))


def _at_exit() -> None:
    since = time.monotonic()
    for outbox in list(_outboxes.values()):
        outbox.close(since)


atexit.register(_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_outboxes.clear)
