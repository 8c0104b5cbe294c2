"""Holding a set of locks for the length of one action."""

import os
import random
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from contextvars import ContextVar

from auditcore._gate.runners import Runner
from auditcore._log.log import Log
from auditcore._model.errors import StoreError

_LONGEST_NAP_SECONDS = 0.02
_jitter = random.SystemRandom()
_enclosing: ContextVar[tuple["Hold", ...]] = ContextVar("auditcore_holds", default=())


class Hold:
    """A call made inside another cannot wait for that one's locks. It takes each again under the other's
    token, which keeps it apart from its own siblings."""

    def __init__(self, log: Log, names: Iterable[str]) -> None:
        self._locks = log.store.locks
        self._process = os.getpid()
        self._token = os.urandom(8).hex()
        self._taken: list[str] = []
        self._names = set(names)
        self.acting_on: str | None = None
        """The action that runs under this hold."""
        self.around = [hold for hold in _enclosing.get() if hold._taken and hold._process == self._process]
        self._wanted = [self._inner_name(name) for name in sorted(self._names)]
        self.borrows = self._wanted != sorted(self._names)

    def _inner_name(self, name: str) -> str:
        holder = next((hold for hold in reversed(self.around) if name in hold._names), None)
        return f"{name}/{holder._token}" if holder else name

    def try_take(self) -> bool:
        for name in self._wanted[len(self._taken) :]:
            if not self._locks.try_take(name):
                return False
            self._taken.append(name)
        return True

    def confirm(self) -> None:
        for hold in (*self.around, self):
            hold._locks.confirm(list(hold._taken))

    def release(self) -> None:
        while self._taken:
            self._locks.release(self._taken.pop())


@asynccontextmanager
async def holding(runner: Runner, log: Log, names: Iterable[str]) -> AsyncIterator[Hold]:
    """Take the locks in sorted order, or raise StoreError after the lock_timeout setting."""
    hold, timeout = Hold(log, names), log.identity.settings.lock_timeout
    deadline, nap = time.monotonic() + timeout, 0.0005
    token = _enclosing.set((*hold.around, hold))
    try:
        while not await runner.io(hold.try_take):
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
