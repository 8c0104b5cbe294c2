"""Locks across machines: advisory locks on one connection for each process.

That connection stays inside a transaction for as long as it holds any. A transaction-mode pooler therefore
keeps it on one server process, and closes that process if the holder dies. The transaction writes nothing
and keeps no snapshot, so it does not hold back vacuum.

Whatever calls ask while one round trip is under way goes together in the next.
"""

import threading
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from auditcore._log.stores.locks import LockSpace, lock_number
from auditcore._log.stores.postgres.connections import Link, Server
from auditcore._model.errors import StoreError

_BEGIN = """BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = 0;
    SET LOCAL tcp_keepalives_idle = 10; SET LOCAL tcp_keepalives_interval = 5;
    SET LOCAL tcp_keepalives_count = 3;
    SELECT set_config('transaction_timeout', '0', true)
        WHERE current_setting('transaction_timeout', true) IS NOT NULL;"""
_END = "SELECT pg_advisory_unlock_all(); COMMIT"


@dataclass(eq=False)
class _Ask:
    numbers: list[int]
    """The locks to take, in order. With none, it only waits for a round trip."""
    answer: int | StoreError | None = None


class AdvisoryLocks(LockSpace):
    """`_held` is what the process holds or is asking for. Each round trip frees whatever else it has."""

    outlives_loss = True

    def __init__(self, server: Server) -> None:
        super().__init__()
        self._server = server
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._link: Link | None = None
        self._granted: set[int] = set()
        """What the present connection holds."""
        self._asks: list[_Ask] = []
        self._sender: _Ask | None = None
        self._answered = threading.Condition()

    def _forked(self) -> None:
        super()._forked()
        self._start_afresh()

    def confirm(self, names: list[str]) -> None:
        numbers = set(map(lock_number, names))
        if numbers and numbers <= self._granted:
            self._ask([])
        if not numbers <= self._granted:
            raise StoreError(f"{self._server.name}: the connection that held its locks was lost")

    def close(self) -> None:
        with self._answered:
            if not self._granted and not self._sender:
                self._drop()

    def _take(self, numbers: list[int]) -> int:
        with self._answered:
            free = list(takewhile(lambda number: number not in self._held, numbers))
            self._held.update(free)
        count = 0
        try:
            count = self._ask(free) if free else 0
        finally:
            with self._answered:
                self._held.difference_update(free[count:])
        return count

    def _release(self, numbers: list[int]) -> None:
        with self._answered:
            self._held.difference_update(numbers)
            may_have_them = self._sender or not self._granted.isdisjoint(numbers)
        if may_have_them:
            self._ask([])

    def _ask(self, numbers: list[int]) -> int:
        """The first caller to find the connection free sends for all who wait."""
        ask = _Ask(numbers)
        try:
            with self._answered:
                self._asks.append(ask)
                self._answered.wait_for(lambda: ask.answer is not None or not self._sender)
                if ask.answer is None:
                    self._sender, asks = ask, [other for other in self._asks if other.answer is None]
                    kept = self._granted & self._held.difference(*(other.numbers for other in asks))
            if self._sender is ask:
                self._send(asks, kept)
        finally:
            with self._answered:
                self._asks = [other for other in self._asks if other is not ask]
                if self._sender is ask:
                    self._sender = None
                    self._answered.notify_all()
        if isinstance(ask.answer, StoreError):
            raise StoreError(str(ask.answer)) from ask.answer
        return ask.answer or 0

    def _send(self, asks: list[_Ask], kept: set[int]) -> None:
        taking = [ask for ask in asks if ask.numbers]
        answers: dict[_Ask, int | StoreError] = {}
        try:
            answers.update(zip(taking, self._exchange(taking, kept), strict=True))
        except StoreError as error:
            answers.update(dict.fromkeys(taking, error))
        except BaseException:
            self._drop()
            raise
        for ask in asks:
            ask.answer = answers.get(ask, 0)

    def _exchange(self, taking: list[_Ask], kept: set[int]) -> list[int]:
        """A failure closes the connection, which frees its locks. Their holders learn that from `confirm`."""
        script = f"SELECT ARRAY[{', '.join(_count_taken(ask.numbers) for ask in taking)}]::int[]"
        rows, is_open = None, bool(self._granted)
        if is_open and (kept or taking):
            freeing = "".join(f"SELECT pg_advisory_unlock({number});" for number in self._granted - kept)
            with suppress(StoreError):
                rows, self._granted = self._run(freeing + script), kept
        if rows is None and taking:
            idle, self._link = self._link, None
            with self._server.failures():
                self._link, rows = self._server.start(idle, _BEGIN + script)
            is_open, kept = True, set()
        counts: list[int] = rows[0][0] if rows else []
        got = (ask.numbers[:count] for ask, count in zip(taking, counts, strict=True))
        self._granted = kept.union(*got) if rows else set()
        if is_open and self._link and not self._granted:
            with suppress(StoreError):
                self._run(_END)
        return counts

    def _run(self, script: str) -> list[Any]:
        assert self._link
        try:
            with self._server.failures():
                return self._link.run(script)
        except BaseException:
            self._drop()
            raise

    def _drop(self) -> None:
        link, self._link, self._granted = self._link, None, set()
        if link:
            link.close()


def _count_taken(numbers: list[int]) -> str:
    """CASE tries its branches in order, and none after the first that holds."""
    tries = (f"WHEN NOT pg_try_advisory_lock({number}) THEN {count}" for count, number in enumerate(numbers))
    return f"CASE {' '.join(tries)} ELSE {len(numbers)} END"
