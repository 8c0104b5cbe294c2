"""Locks across machines: advisory locks on one connection for each process.

That connection stays inside a transaction for as long as it holds any. A transaction-mode pooler therefore
keeps it on one server process, and closes that process if the holder dies. The transaction writes nothing
and keeps no snapshot, so it does not hold back vacuum.
"""

from contextlib import suppress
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


class AdvisoryLocks(LockSpace):
    outlives_loss = True

    def __init__(self, server: Server) -> None:
        super().__init__()
        self._server = server
        self._link: Link | None = None
        self._granted: set[int] = set()
        """Those of `_held` that the present connection holds."""

    def confirm(self, names: list[str]) -> None:
        if not names:
            return
        with self._mutex:
            if self._granted.issuperset(map(lock_number, names)):
                with suppress(StoreError):
                    self._run("SELECT 1")
                    return
        raise StoreError(f"{self._server.name}: the connection that held its locks was lost")

    def close(self) -> None:
        with self._mutex:
            if not self._granted:
                self._drop()

    def _forked(self) -> None:
        super()._forked()
        self._link, self._granted = None, set()

    def _try_take_shared(self, number: int) -> bool:
        ask = f"SELECT pg_try_advisory_lock({number})"
        rows = None
        if self._granted:
            with suppress(StoreError):  # The earlier holders learn of their loss from `confirm`.
                rows = self._run(ask)
        if rows is None:
            idle, self._link = self._link, None
            with self._server.failures():
                self._link, rows = self._server.start(idle, _BEGIN + ask)
        if rows[0][0]:
            self._granted.add(number)
        elif not self._granted:
            self._run(_END)
        return number in self._granted

    def _release_shared(self, number: int) -> None:
        if number in self._granted:
            self._granted.remove(number)
            with suppress(StoreError):  # The connection is closed then, which frees the lock too.
                self._run(f"SELECT pg_advisory_unlock({number})" if self._granted else _END)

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
