"""The store for agents on several machines: the `auditcore` schema of a PostgreSQL database."""

import math
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from psycopg.sql import Identifier

from auditcore._log.events import FORMAT, refuse_newer
from auditcore._log.stores.base import Store
from auditcore._log.stores.postgres.connections import GRACE_SECONDS, Link, Server
from auditcore._log.stores.postgres.locks import AdvisoryLocks
from auditcore._log.stores.tables import Session, schema
from auditcore._model.errors import InputError, StoreError

POOL_SIZE = 4
"""Connections for each process, besides the one that holds its locks."""

_BATCH_BYTES = 2**20
_LONGEST_TIMEOUT_MS = 2**31 - 1
# A pair of numbers names a lock in another space than the single numbers of the gate's locks.
_EXCLUDE_WRITERS = f"SELECT pg_advisory_xact_lock({int.from_bytes(b'audi')}, {int.from_bytes(b'tcor')})"
_TABLES = """SELECT c.relname FROM pg_namespace n LEFT JOIN pg_class c ON c.relnamespace = n.oid
             WHERE n.nspname = 'auditcore'"""


class PostgresStore(Store):
    """Unless `create`, the database must hold a store already. Nothing connects until it is used."""

    locks: AdvisoryLocks
    is_local = False

    def __init__(self, url: str, *, create: bool = True, timeout: float = 30.0) -> None:
        self._server = Server(url, timeout)
        self.name = self._server.name
        self.locks = AdvisoryLocks(self._server)
        self._create = create
        self._prepared = False
        self._pool = _Pool(self._server)
        lock, statement = (
            min(math.ceil(seconds * 1000), _LONGEST_TIMEOUT_MS)
            for seconds in (timeout, timeout + GRACE_SECONDS)
        )
        # Statements that are sent together share a transaction, so SET LOCAL also covers a lone query.
        self._local = (
            f"SET LOCAL search_path = auditcore, pg_temp; SET LOCAL statement_timeout = {statement};"
        )
        # Whatever the database's default level is, a writer must see the commit that it waited for.
        self._begin = f"""BEGIN ISOLATION LEVEL READ COMMITTED; {self._local}
            SET LOCAL lock_timeout = {lock}; SET LOCAL idle_in_transaction_session_timeout = {statement};"""

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        self._prepare()
        return self._query(sql, parameters)

    @contextmanager
    def writing(self, *, durable: bool = False) -> Iterator[Session]:
        self._prepare()
        with self._writing(durable=durable) as session:
            yield session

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
        name = Identifier(role).as_string()
        with self.writing(durable=True) as session:
            found = list(session.execute("SELECT oid FROM pg_roles WHERE rolname = ?", [role]))
            if not found:
                raise InputError(f"{self.name}: there is no role {role!r}; make it with CREATE ROLE first")
            session.execute(f"REVOKE ALL ON meta, events, terms, unfinished FROM {name}")
            session.execute(f"GRANT USAGE ON SCHEMA auditcore TO {name}")
            session.execute(f"GRANT SELECT ON meta TO {name}")
            session.execute(f"GRANT SELECT, INSERT ON events, terms, unfinished TO {name}")
            session.execute(f"GRANT DELETE ON unfinished TO {name}")
            beyond = """SELECT 1 FROM pg_class WHERE oid = 'events'::regclass AND (
                pg_has_role(?::oid, relowner, 'MEMBER') OR has_any_column_privilege(?::oid, oid, 'UPDATE')
                OR has_table_privilege(?::oid, oid, 'DELETE, TRUNCATE'))"""
            if list(session.execute(beyond, [found[0][0]] * 3)):
                raise InputError(
                    f"{self.name}: role {role!r} could still change events, as their owner, a superuser or "
                    "a member of another role; give workers a role of their own"
                )

    def _query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._server.failures(), self._own_pool().lend() as loan:
            return loan.start(self._local + loan.link.bind(sql, parameters))

    @contextmanager
    def _writing(self, *, durable: bool) -> Iterator[Session]:
        pool = self._own_pool()
        commit = f"SET LOCAL synchronous_commit = {'on' if durable else 'off'};"
        with self._server.failures(), pool.turn(pool.writer), pool.lend() as loan:
            loan.start(self._begin + commit + _EXCLUDE_WRITERS)
            session = _Session(loan.link)
            yield session
            session.send("COMMIT")

    def _own_pool(self) -> "_Pool":
        if self._pool.process != os.getpid():
            self._pool = _Pool(self._server)
        return self._pool

    def _prepare(self) -> None:
        if self._prepared:
            return
        if not self._create:
            self.require_existing()
        tables = self._tables()
        if not tables:
            self._make_tables()
        elif not {"meta", "events"} <= tables:
            raise InputError(f"{self.name}: it has a schema named auditcore, but that is not a store")
        found = self._query("SELECT value FROM auditcore.meta WHERE name = 'format'")
        version = found[0][0] if found else ""
        refuse_newer(int(version) if version.isdecimal() else version or None, self.name)
        self._prepared = True

    def _tables(self) -> set[str]:
        return {name for (name,) in self._query(_TABLES) if name}

    def _make_tables(self) -> None:
        with self._writing(durable=True) as session:
            found = list(session.execute(_TABLES))
            if any(name for (name,) in found):
                return
            if not found:
                session.execute("CREATE SCHEMA auditcore")
            for statement in schema("BYTEA", "BIGINT"):
                session.execute(statement.replace(" TEXT", ' TEXT COLLATE "C"'))
            session.execute("INSERT INTO meta VALUES ('format', ?)", [str(FORMAT)])


class _Session:
    """Every other writer waits while this is open, so changes travel with the next query or the commit."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._waiting: list[str] = []
        self._bytes = 0

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Iterable[Any]:
        statement = self._link.bind(sql, parameters)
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
        return self._link.run(script)


class _Loan:
    def __init__(self, server: Server, idle: Link | None) -> None:
        self._server = server
        self.link = idle or server.connect()

    def start(self, script: str) -> list[Any]:
        self.link, rows = self._server.start(self.link, script)
        return rows


class _Pool:
    """It connects on demand, so that a server that is down fails the caller at once."""

    def __init__(self, server: Server) -> None:
        self._server = server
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
