"""Holding a set of locks for the length of one action."""

import os
import random
import threading
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from contextvars import ContextVar

from auditcore._gate.runners import SYNC, Runner
from auditcore._log.log import Log
from auditcore._model.errors import StoreError

_LONGEST_NAP_SECONDS = 0.02
_jitter = random.SystemRandom()
_enclosing: ContextVar[tuple["Hold", ...]] = ContextVar("auditcore_holds", default=())
_holders: dict[str, "Hold"] = {}


class Hold:
    """A call made inside another cannot wait for that one's locks, so it borrows them.

    It keeps them held until it has ended too, and takes each again under the lender's token, which keeps
    it apart from its own siblings.
    """

    def __init__(self, log: Log, names: Iterable[str]) -> None:
        self._log, self._locks = log, log.store.locks
        self._runs_in = os.getpid(), threading.get_ident()
        self._token = os.urandom(8).hex()
        self._names = set(names)
        self._taken: list[str] = []
        self._users, self._mutex = 1, threading.Lock()
        self.acting_on: str | None = None
        """The action that runs under this hold."""
        self.around = [hold for hold in _enclosing.get() if hold._runs_in[0] == os.getpid() and hold._lend()]
        self._wanted = [self._inner_name(name) for name in sorted(self._names)]

    def _lend(self) -> bool:
        with self._mutex:
            self._users += bool(self._users)
            return bool(self._users)

    def _inner_name(self, name: str) -> str:
        lender = next((hold for hold in reversed(self.around) if name in hold._names), None)
        return f"{name}/{lender._token}" if lender else name

    def try_take(self) -> bool:
        self._log.admit()
        for name in self._wanted[len(self._taken) :]:
            if not self._locks.try_take(name):
                return False
            self._taken.append(name)
            _holders[name] = self
        return True

    def waits_on_its_own_thread(self) -> bool:
        holder = _holders.get(self._wanted[len(self._taken)])
        return holder is not None and holder._runs_in == self._runs_in and holder._users == 1

    def confirm(self) -> None:
        for hold in (*self.around, self):
            hold._locks.confirm(list(hold._taken))

    def release(self) -> None:
        for hold in (self, *reversed(self.around)):
            with hold._mutex:
                hold._users -= 1
                while not hold._users and hold._taken:
                    _holders.pop(name := hold._taken.pop(), None)
                    hold._locks.release(name)


@asynccontextmanager
async def holding(runner: Runner, log: Log, names: Iterable[str]) -> AsyncIterator[Hold]:
    """Take the locks in sorted order, or raise StoreError after the lock_timeout setting."""
    hold, timeout = Hold(log, names), log.identity.settings.lock_timeout
    deadline, nap = time.monotonic() + timeout, 0.0005
    token = _enclosing.set((*hold.around, hold))
    try:
        while not await runner.io(hold.try_take):
            if runner is SYNC and hold.waits_on_its_own_thread():
                raise StoreError(
                    "a sync call would stop the event loop that holds its resources: make it async"
                )
            if time.monotonic() > deadline:
                raise StoreError(
                    f"another action has held its resources for over {timeout:g} s (lock_timeout)"
                )
            await runner.sleep(_jitter.uniform(nap / 2, nap))
            nap = min(nap * 2, _LONGEST_NAP_SECONDS)
        yield hold
    finally:
        _enclosing.reset(token)
        await runner.io(hold.release)
