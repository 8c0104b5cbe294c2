"""Holding a set of locks for the length of one action."""

import os
import threading
from collections.abc import Awaitable, Callable, Hashable, Iterable
from contextvars import ContextVar
from typing import TypeVar

from auditcore._gate.running.queueing import Ticket, deadlock
from auditcore._gate.running.runners import SYNC, Runner
from auditcore._log.log import Log
from auditcore._model.errors import StoreError

T = TypeVar("T")
_SHORTEST_NAP_SECONDS, _LONGEST_NAP_SECONDS = 0.0005, 0.02
_enclosing: ContextVar[tuple["Hold", ...]] = ContextVar("auditcore_holds", default=())


async def locked(runner: Runner, log: Log, names: Iterable[str], work: Callable[["Hold"], Awaitable[T]]) -> T:
    """Do `work` under the locks. Raises StoreError if their line stands still for the lock_timeout setting.

    It is no context manager, and lets go twice, so that an exception from a signal handler leaks no lock.
    """
    hold, outer = Hold(log, names), _enclosing.get()
    try:
        try:
            await hold.take(runner, outer)
            _enclosing.set((*hold.around, hold))
            return await work(hold)
        finally:
            _enclosing.set(outer)
            await runner.tidy(hold.release)
    finally:
        if runner is SYNC:
            hold.release()


class Hold:
    """First its turn in this process, then the store's locks, which exclude other processes.

    A call made inside another cannot wait for that one's locks, so it borrows them. It keeps them held until
    it has ended too, and queues for each under the lender's name, which keeps it apart from its siblings.
    """

    def __init__(self, log: Log, names: Iterable[str]) -> None:
        self._log, self._locks, self._process = log, log.store.locks, os.getpid()
        self._names = sorted(set(names))
        self._own: list[str] = []
        """Those that it does not borrow."""
        self._taken: list[str] = []
        self._contested: str | None = None
        self._ticket: Ticket | None = None
        self._users: set[Hold] = {self}
        self._mutex = threading.RLock()
        self.around: list[Hold] = []
        self.acting_on: str | None = None
        """The action that runs under this hold."""

    async def take(self, runner: Runner, outer: Iterable["Hold"]) -> None:
        for hold in outer:
            if hold._process == self._process:
                with hold._mutex:
                    if hold._users:
                        self.around.append(hold)
                        hold._users.add(self)
        lenders = {name: hold for hold in self.around for name in hold._names}
        self._own = [name for name in self._names if name not in lenders]
        lines: dict[Hashable, str] = {(lenders.get(name, self._locks), name): name for name in self._names}
        inside = [hold._ticket for hold in self.around if hold._ticket]
        ticket = self._ticket = Ticket(lines, inside, blocks=runner is SYNC)
        ticket.join()
        self._contested = lines.get(ticket.waited_for)
        timeout = self._log.identity.settings.lock_timeout
        while not (ticket.is_granted and await runner.io(self._try_the_store)):
            if (stalled := ticket.stalled_for()) >= timeout:
                raise StoreError(
                    f"another action has held its resources for over {timeout:g} s (lock_timeout)"
                )
            if ticket.turn and not ticket.turn.done():
                await runner.wait(ticket.turn, timeout - stalled)
            else:
                await runner.sleep(min(max(stalled / 8, _SHORTEST_NAP_SECONDS), _LONGEST_NAP_SECONDS))
        ticket.note_progress()

    def _try_the_store(self) -> bool:
        """All of its locks or none.

        Whoever has had to wait holds a turnstile meanwhile, so a busy process cannot pass a lock among its
        own calls for ever. A call inside another holds a sign for each pair of what it has and what it wants:
        if another process holds that sign, it has what this one wants and wants what this one has.
        """
        self._log.admit()
        signs = [] if self.around or not self._contested else [f"{self._contested}/turn"]
        self._keep_only(self._taken if self.around else signs)
        if (missing := self._first_missing([*signs, *self._own])) is None:
            self._keep_only(self._own)
            return True
        if missing in self._own:
            self._contested = missing
        if self.around:
            signs = ["&".join(sorted((name, missing))) for hold in self.around for name in hold._own]
        self._keep_only(signs)
        if self.around and self._first_missing(signs):
            raise deadlock()
        return False

    def _first_missing(self, names: Iterable[str]) -> str | None:
        had, wanted = self._taken, [name for name in dict.fromkeys(names) if name not in self._taken]
        self._taken = [*had, *wanted]
        count = self._locks.take(wanted)
        self._taken = [*had, *wanted[:count]]
        return next(iter(wanted[count:]), None)

    def _keep_only(self, names: list[str]) -> None:
        if spare := [name for name in reversed(self._taken) if name not in names]:
            self._locks.release(*spare)
            self._taken = [name for name in self._taken if name in names]

    def confirm(self) -> None:
        """Raise StoreError if a lock has been lost since it was taken."""
        for hold in (*self.around, self):
            hold._locks.confirm(hold._taken)

    def release(self) -> None:
        """Releasing twice changes nothing."""
        if self._ticket:
            self._ticket.thread = None
        for hold in (self, *reversed(self.around)):
            with hold._mutex:
                hold._users.discard(self)
                if not hold._users and hold._ticket:
                    hold._keep_only([])
                    hold._ticket.leave()
                    hold._ticket = None
