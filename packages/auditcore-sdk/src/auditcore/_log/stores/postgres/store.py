"""The store for agents on several machines: the `auditcore` schema of a PostgreSQL database."""

import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import psycopg

from auditcore._log.stores.base import ADD_SEAL, Store
from auditcore._log.stores.batch import Batch
from auditcore._log.stores.postgres import schema
from auditcore._log.stores.postgres.appending import CALL, Appender
from auditcore._log.stores.postgres.connections import GRACE_SECONDS, Link, Server
from auditcore._log.stores.postgres.locks import AdvisoryLocks
from auditcore._log.stores.queries import FORMAT_QUERY
from auditcore._log.stores.tables import Session
from auditcore._model.errors import InputError, StoreError

POOL_SIZE = 8
"""Connections for each process, besides the one that holds its locks."""

_BATCH_BYTES = 2**20
_LONGEST_TIMEOUT_MS = 2**31 - 1
# The first release's writers take this lock too, so an upgrade waits for them.
_EXCLUDE_WRITERS = f"SELECT pg_advisory_xact_lock({int.from_bytes(b'audi')}, {int.from_bytes(b'tcor')})"
# An insert takes this lock on the table before it draws a position, and keeps it until its commit shows.
_WRITERS = """SELECT max(seq), ARRAY(SELECT virtualtransaction FROM pg_locks
    WHERE relation = 'events'::regclass AND mode = 'RowExclusiveLock'
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())) FROM events"""


class PostgresStore(Store):
    """Unless `create`, the database must hold a store already. Nothing connects until it is used."""

    locks: AdvisoryLocks
    is_local = False
    dense = False
    # It overrates a search that stops at one page, and would spend longer compiling it than running it.
    before_a_search = "SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0;"

    def __init__(self, url: str, *, create: bool = True, timeout: float = 30.0) -> None:
        self._server = Server(url, timeout)
        self.name = self._server.name
        self.locks = AdvisoryLocks(self._server)
        self._create = create
        self._prepared = False
        self._pool = _Pool(self._server, self)
        lock, statement = (
            min(math.ceil(seconds * 1000), _LONGEST_TIMEOUT_MS)
            for seconds in (timeout, timeout + GRACE_SECONDS)
        )
        # Statements that are sent together share a transaction, so SET LOCAL also covers a lone query.
        self._local = (
            f"SET LOCAL search_path = auditcore, pg_temp; SET LOCAL statement_timeout = {statement};"
        )
        # Whatever the database's default level is, a writer must see the commit that it waited for.
        self._begin = f"""SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {self._local}
            SET LOCAL lock_timeout = {lock}; SET LOCAL idle_in_transaction_session_timeout = {statement};"""

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        self._prepare()
        return self._query(sql, parameters)

    @contextmanager
    def writing(self, *, durable: bool = False) -> Iterator[Session]:
        self._prepare()
        with self._writing(durable=durable) as session:
            yield session

    def append(self, batch: Batch, *, durable: bool, also: Callable[[Session], None] | None) -> None:
        self.require_current()
        appender = self._own_pool().appender
        with appender.turn(batch.runs):
            if also is None:
                appender.append(batch, partial(self._call, batch, durable))
                return
            with self._writing(durable=durable) as session:
                if appender.append(
                    batch, lambda request: session.send(session.link.bind(CALL, [request]))[0][0]
                ):
                    also(session)
                session.send("SELECT")  # What `also` may not do is refused here, and so is surely not stored.
                batch.sending()
            batch.answered()

    def _call(self, batch: Batch, durable: bool, request: str) -> Any:
        """One round trip. It is safe to send again, so a connection that died while idle is replaced."""
        while True:
            with self._server.failures(), suppress(_Stale), self._own_pool().lend() as loan:
                script = self._settings(durable) + loan.link.bind(CALL, [request])
                batch.sending()
                try:
                    rows = loan.link.run(script)
                except psycopg.Error as error:
                    if loan.link.broken and loan.reused:
                        raise _Stale from error
                    if error.diag.severity_nonlocalized == "ERROR" and not loan.link.broken:
                        batch.answered()
                    raise
                batch.answered()
                return rows[0][0]

    def settled(self) -> int:
        """It waits for the writers that are at work now, and holds up none."""
        ((size, writers),) = self.query(_WRITERS)
        deadline, nap = time.monotonic() + self._server.timeout, 0.001
        while writers:
            if time.monotonic() > deadline:
                raise StoreError(f"{self.name}: a write has been unfinished for longer than lock_timeout")
            time.sleep(nap := min(2 * nap, 0.1))
            writers = set(writers).intersection(self.query(_WRITERS)[0][1])
        return int(size or 0)

    def rebuild_indexes(self, session: Session) -> None:
        session.execute("LOCK TABLE events IN EXCLUSIVE MODE")
        super().rebuild_indexes(session)

    def add_seal(self, size: int, statement: bytes) -> None:
        with self._server.failures(), self._own_pool().lend() as loan:
            loan.start(self._settings(durable=False) + loan.link.bind(ADD_SEAL, [size, statement]))

    def require_current(self) -> None:
        if not self.is_current():
            raise StoreError(
                f"{self.name}: it has format 1, which this auditcore reads but does not write. Once no older "
                "worker uses it, run `auditcore upgrade` as its owner."
            )

    def upgrade(self) -> list[str]:
        """One transaction, so one that is cut short changes nothing. Building indexes may take long."""
        if self.is_current():
            return []
        with self._writing(durable=True) as session:
            session.link.patience = math.inf
            session.execute("SET LOCAL statement_timeout = 0")
            roles = schema.upgrade(session)
        self._pool.close()
        return roles

    def close(self) -> None:
        if self._pool.process == os.getpid():
            self._pool.close()
            self.locks.close()

    def require_existing(self) -> None:
        if not self._prepared and not self._tables():
            raise InputError(
                f"{self.name}: there is no store here yet. Record a run, or set AUDITCORE_STORE."
            )

    def grant_worker(self, role: str) -> None:
        """Let an existing database role read and append, and nothing else."""
        self.require_current()
        with self.writing(durable=True) as session:
            schema.grant_worker(session, role, self.name)

    def _settings(self, durable: bool) -> str:
        return f"{self._begin} SET LOCAL synchronous_commit = {'on' if durable else 'off'};"

    def _query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._server.failures(), self._own_pool().lend() as loan:
            return loan.start(self._local + loan.link.bind(sql, parameters))

    @contextmanager
    def _writing(self, *, durable: bool) -> Iterator["_Session"]:
        pool = self._own_pool()
        with self._server.failures(), pool.turn(pool.writer), pool.lend() as loan:
            loan.start(f"BEGIN; {self._settings(durable)} {_EXCLUDE_WRITERS}")
            session = _Session(loan.link)
            yield session
            session.send("COMMIT")

    def _own_pool(self) -> "_Pool":
        if self._pool.process != os.getpid():
            self._pool = _Pool(self._server, self)
        return self._pool

    def _prepare(self) -> None:
        if self._prepared:
            return
        if not self._create:
            self.require_existing()
        tables = self._tables()
        if not tables:
            with self._writing(durable=True) as session:
                schema.create(session)
        elif not {"meta", "events"} <= tables:
            raise InputError(f"{self.name}: it has a schema named auditcore, but that is not a store")
        # Named in full, so that a role without rights on the schema is told that.
        self._check_format(self._query(FORMAT_QUERY.replace("meta", "auditcore.meta")))
        self._prepared = True

    def _tables(self) -> set[str]:
        return {name for (name,) in self._query(schema.TABLES) if name}


class _Stale(Exception):
    pass


class _Session:
    """Others may wait while this is open, so changes travel with the next query or the commit."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self._waiting: list[str] = []
        self._bytes = 0

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Iterable[Any]:
        statement = self.link.bind(sql, parameters)
        self._bytes += len(statement)
        if sql.lstrip().upper().startswith("SELECT") or self._bytes > _BATCH_BYTES:
            return self.send(statement)
        self._waiting.append(statement)
        return []

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> None:
        for row in rows:
            self.execute(sql, row)

    def send(self, last: str) -> list[Any]:
        script, self._waiting, self._bytes = ";".join([*self._waiting, last]), [], 0
        return self.link.run(script)


class _Loan:
    def __init__(self, server: Server, idle: Link | None) -> None:
        self._server = server
        self.reused = idle is not None
        self.link = idle or server.connect()

    def start(self, script: str) -> list[Any]:
        self.link, rows = self._server.start(self.link, script)
        return rows


class _Pool:
    """It connects on the caller's thread, so a server that is down fails the call at once, with the cause.

    psycopg_pool connects in threads of its own, which a fork loses, and tells the caller only of a timeout.
    """

    def __init__(self, server: Server, store: Store) -> None:
        self._server = server
        self.appender = Appender(weakref.proxy(store), server.name, server.timeout)
        self._idle: list[Link] = []
        self._places = threading.Semaphore(POOL_SIZE)
        self.writer = threading.Semaphore(1)
        """Threads queue here, so that writers who wait do not use up the readers' connections."""
        self.process = os.getpid()

    @contextmanager
    def turn(self, semaphore: threading.Semaphore) -> Iterator[None]:
        if not semaphore.acquire(timeout=self._server.timeout):
            raise StoreError(
                f"{self._server.name}: other threads have held it for longer than the lock_timeout setting"
            )
        try:
            yield
        finally:
            semaphore.release()

    @contextmanager
    def lend(self) -> Iterator[_Loan]:
        with self.turn(self._places):
            loan = _Loan(self._server, self._take_idle())
            try:
                yield loan
            except BaseException:
                loan.link.close()  # This also rolls its transaction back.
                raise
            self._idle.append(loan.link)

    def close(self) -> None:
        while link := self._take_idle():
            link.close()

    def _take_idle(self) -> Link | None:
        with suppress(IndexError):
            return self._idle.pop()
        return None
