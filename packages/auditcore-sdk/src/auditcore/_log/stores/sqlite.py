"""The default store: one SQLite file, shared by the threads and processes of one machine."""

import atexit
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from auditcore._log.stores import tables
from auditcore._log.stores.base import Store
from auditcore._log.stores.batch import Batch
from auditcore._log.stores.locks import LockSpace, file_locks
from auditcore._log.stores.queries import FORMAT_QUERY, NEWEST, Found, Wanted
from auditcore._log.stores.tables import Session, schema
from auditcore._log.stores.wal_guard import Guard, guard_for, try_statement
from auditcore._model.errors import InputError, StoreError

MAGIC = b"SQLite format 3\0"
_CHECKPOINT_BYTES = 2**22
_HAS_WAL_RESET_BUG = sqlite3.sqlite_version_info < (3, 51, 3)
"""A commit just as a checkpoint starts can be lost: https://sqlite.org/wal.html#walresetbug"""
_REFUSE_FORMAT_1 = f"""CREATE TRIGGER refuse_format_1 BEFORE INSERT ON events
    WHEN CAST(substr(NEW.envelope, 1, 7) AS TEXT) = '{{"v":1,'
    BEGIN SELECT RAISE(ABORT, '{tables.UPGRADED}'); END"""
_COLUMNS_AT_ONCE = 500
_UNSETTLED = "(SELECT group_concat(id) FROM unfinished WHERE resource = ? AND resource <> '')"
_ADVICE = {
    "SQLITE_BUSY": "another program has held it for longer than the lock_timeout setting",
    "SQLITE_CORRUPT": "restore it from a backup",
    "SQLITE_FULL": "free some space; nothing recorded earlier is lost",
    "SQLITE_CANTOPEN": "check that its folder exists and can be written to",
}


class SqliteStore(Store):
    """With no path it lives in memory. Unless `create`, the file must be a store already."""

    spills = False
    """With no path: what outgrows the cache goes to a nameless temporary file."""

    def __init__(self, path: Path | None, *, create: bool = True, timeout: float = 30.0) -> None:
        self.path = path and path.resolve()
        self.name = str(path or "the log in memory")
        self.locks = file_locks(Path(f"{self.path}-locks")) if self.path else LockSpace()
        self._create = create
        self._timeout = timeout
        self._mutex = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._guard = Guard(timeout)
        self._checkpoints_by_hand = self._durable = False
        with _fork_mutex:
            _stores.add(self)

    @staticmethod
    def is_open(path: Path) -> bool:
        """If so, it must not be opened as a plain file: closing that would drop SQLite's locks on it."""
        with _fork_mutex:
            return path.resolve() in {store.path for store in _stores if store._connection}

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._mutex:
            try:
                connection = self._connected()
                if connection.in_transaction:
                    return connection.execute(sql, parameters).fetchall()
                try:
                    self._guard.begin_reading()
                    rows = connection.execute(sql, parameters).fetchall()
                    self._guard.end()
                except BaseException:  # Unlike `finally`, this covers a signal that interrupts `end`.
                    self._guard.end()
                    raise
            except (sqlite3.Error, OSError) as error:
                raise self._failure(error) from error
        return rows

    @contextmanager
    def writing(self, *, durable: bool = False) -> Iterator[Session]:
        with self._mutex:
            try:
                connection = self._connected()
                if connection.in_transaction:
                    raise StoreError(f"{self.name}: cannot start a transaction within a transaction")
                if durable != self._durable:
                    connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                    self._durable = durable
                try:
                    with connection:
                        self._guard.begin_writing(connection)
                        yield connection
                    self._guard.end()
                except BaseException:
                    self._guard.end()
                    raise
                if self._checkpoints_by_hand:
                    self._checkpoint(connection)
            except (sqlite3.Error, OSError) as error:
                raise self._failure(error) from error

    def _compact(self, statement: str) -> list[Any]:
        """Run VACUUM or a checkpoint, which write but cannot be part of a transaction."""
        with self._mutex:
            try:
                connection = self._connected()
                try:
                    self._guard.begin_compacting()
                    return connection.execute(statement).fetchall()
                finally:
                    self._guard.end()
            except (sqlite3.Error, OSError) as error:
                raise self._failure(error) from error

    def append(self, batch: Batch, *, durable: bool, also: Callable[[Session], None] | None) -> None:
        self.require_current()
        with self.writing(durable=durable) as session:
            if tables.append(session, batch, self.name) and also:
                also(session)
            batch.sending()
        batch.answered()

    def survey(self, wanted: Sequence[Wanted], resources: Sequence[str]) -> Found:
        """Here subqueries cost more than round trips. Most terms have no event, so it asks that first."""
        columns = [*[NEWEST] * len(wanted), *[_UNSETTLED] * len(resources)]
        given, answers = [*(asked.term for asked in wanted), *resources], list[Any]()
        for start in range(0, len(given), _COLUMNS_AT_ONCE):
            part = slice(start, start + _COLUMNS_AT_ONCE)
            answers += self.query(f"SELECT {', '.join(columns[part])}", given[part])[0]
        unsettled = zip(resources, answers[len(wanted) :], strict=True)
        found = Found([], {}, {resource: ids.split(",") if ids else [] for resource, ids in unsettled})
        for (term, limit, upto), position in zip(wanted, answers, strict=False):
            newest = found.newest.setdefault(term, position)
            rows = self.tagged(term, upto=newest if upto is None else min(upto, newest), page=limit or 500)
            found.rows.append(list(islice(rows, limit)) if newest else [])
        return found

    def upgrade(self) -> list[str]:
        with self.writing(durable=True) as session:
            tables.upgrade(session, "BLOB", "INTEGER", _REFUSE_FORMAT_1)
        return []

    def require_existing(self) -> None:
        if self.path and not self.path.exists():
            raise InputError(
                f"{self.name}: there is no store here yet. Record a run, or set AUDITCORE_STORE."
            )

    def wipe(self) -> None:
        """secure_delete misses copies that SQLite leaves as it moves index entries, so it is rewritten."""
        deadline = time.monotonic() + self._timeout
        self._compact("VACUUM")
        while self._compact("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            if time.monotonic() > deadline:
                raise StoreError(f"{self.name}: another program is in the middle of reading it")
            time.sleep(0.05)

    def close(self) -> None:
        with self._mutex:
            connection, self._connection, self._durable = self._connection, None, False
            if connection is not None:
                self._guard.close(connection)

    def _connected(self) -> sqlite3.Connection:
        if self._connection is None:
            connection, self._guard = self._connect(), Guard(self._timeout)
            try:
                self._guard = guard_for(self.path, self._timeout)
                with self._guard.opening():
                    self._prepare(connection)
            except BaseException:
                self._guard.close(connection)
                raise
            weakref.finalize(self, self._guard.close, connection).atexit = False
            self._connection = connection
        return self._connection

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(
            self._address(), timeout=self._timeout, uri=True, isolation_level=None, check_same_thread=False
        )

    def _address(self) -> str:
        if self.path is None:
            return "" if self.spills else ":memory:"
        folder = self.path.parent
        if self._create:
            if not folder.is_dir():
                folder.mkdir(parents=True, exist_ok=True)
                if folder.name == ".auditcore":
                    (folder / ".gitignore").write_text("*\n")
            return self.path.as_uri()
        # A WAL database needs side files even to be read, unless it is known not to change.
        frozen = not os.access(folder, os.W_OK) and not Path(f"{self.path}-wal").exists()
        return self.path.as_uri() + ("?immutable=1" if frozen else "?mode=rw")

    def _prepare(self, connection: sqlite3.Connection) -> None:
        guard, listing = self._guard, "SELECT name FROM sqlite_master WHERE type = 'table'"
        guard.attach()
        if self._create and not connection.execute(listing).fetchall():
            self._use_wal(connection)
            with connection:
                guard.begin_writing(connection)
                if not connection.execute(listing).fetchall():
                    for statement in schema("BLOB", "INTEGER", "WITHOUT ROWID"):
                        connection.execute(statement)
            guard.end()
        guard.begin_reading()
        if not {("meta",), ("events",)} <= set(connection.execute(listing)):
            raise InputError(f"{self.name}: an SQLite database, but not an auditcore store")
        self._check_format(connection.execute(FORMAT_QUERY).fetchall())
        guard.end()
        if self._create and guard.needs_wal():  # As a copy made by VACUUM INTO does.
            self._use_wal(connection)
        pragmas = ["synchronous = NORMAL", "secure_delete = ON", "fullfsync = ON"]
        self._checkpoints_by_hand = _HAS_WAL_RESET_BUG and not guard.stops_writers_for_checkpoints
        if self._checkpoints_by_hand:
            pragmas += ["wal_autocheckpoint = 0", f"journal_size_limit = {_CHECKPOINT_BYTES}"]
        for pragma in pragmas:
            connection.execute(f"PRAGMA {pragma}")

    def _use_wal(self, connection: sqlite3.Connection) -> None:
        self._guard.wait(lambda: try_statement(connection, "PRAGMA journal_mode = WAL"))
        self._guard.attach()

    def _checkpoint(self, connection: sqlite3.Connection) -> None:
        """A second connection keeps writers out meanwhile. After a failure, the next commit tries again."""
        with suppress(sqlite3.Error, OSError):
            if self.path and Path(f"{self.path}-wal").stat().st_size > _CHECKPOINT_BYTES:
                with closing(self._connect()) as other:
                    other.execute("BEGIN IMMEDIATE")
                    connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def _failure(self, error: Exception) -> StoreError:
        if isinstance(error, TimeoutError):
            return StoreError(f"{self.name}: database is locked: {_ADVICE['SQLITE_BUSY']}")
        advice = _ADVICE.get(getattr(error, "sqlite_errorname", ""))
        cause = error.strerror if isinstance(error, OSError) else error
        return StoreError(f"{self.name}: {cause}" + (f": {advice}" if advice else ""))


# A connection must not cross a fork, even to be closed: the child would believe that it holds its locks.
_stores: weakref.WeakSet[SqliteStore] = weakref.WeakSet()
_fork_mutex = threading.RLock()
_paused: list[SqliteStore] = []


def _before_fork() -> None:
    _fork_mutex.acquire()
    for store in list(_stores):
        store._mutex.acquire()
        _paused.append(store)
        if store.path:
            with suppress(sqlite3.Error, OSError):
                store.close()


def _after_fork() -> None:
    while _paused:
        _paused.pop()._mutex.release()
    _fork_mutex.release()


@atexit.register
def _close_all() -> None:
    """While a guard's locks are held, SQLite would leave the latest events in the WAL."""
    for store in list(_stores):
        if store.path and store._mutex.acquire(timeout=1):
            with suppress(sqlite3.Error, OSError):
                store.close()
            store._mutex.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
