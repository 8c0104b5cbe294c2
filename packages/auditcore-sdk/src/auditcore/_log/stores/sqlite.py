"""The default store: one SQLite file, shared by the threads and processes of one machine."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from auditcore._log.events import FORMAT, refuse_newer
from auditcore._log.stores.base import Store
from auditcore._log.stores.locks import LockSpace, file_locks
from auditcore._log.stores.tables import Session, schema
from auditcore._model.errors import InputError, StoreError

MAGIC = b"SQLite format 3\0"
_ADVICE = {
    "SQLITE_BUSY": "another program has held it for longer than the lock_timeout setting",
    "SQLITE_CORRUPT": "restore it from a backup",
    "SQLITE_FULL": "free some space; nothing recorded earlier is lost",
    "SQLITE_CANTOPEN": "check that its folder exists and can be written to",
}


class SqliteStore(Store):
    """With no path it lives in memory. Unless `create`, the file must be a store already."""

    def __init__(self, path: Path | None, *, create: bool = True, timeout: float = 30.0) -> None:
        self.path = path and path.resolve()
        self.name = str(path or "the log in memory")
        self.locks = file_locks(Path(f"{self.path}-locks")) if self.path else LockSpace()
        self._create = create
        self._timeout = timeout
        self._mutex = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._durable = False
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
                return self._connected().execute(sql, parameters).fetchall()
            except (sqlite3.Error, OSError) as error:
                raise self._failure(error) from error

    @contextmanager
    def writing(self, *, durable: bool = False) -> Iterator[Session]:
        with self._mutex:
            try:
                connection = self._connected()
                if durable != self._durable:
                    connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                    self._durable = durable
                with connection:
                    self._patiently(connection, "BEGIN IMMEDIATE")
                    yield connection
            except (sqlite3.Error, OSError) as error:
                raise self._failure(error) from error

    def require_existing(self) -> None:
        if self.path and not self.path.exists():
            raise InputError(
                f"{self.name}: there is no store here yet. Record a run, or set AUDITCORE_STORE."
            )

    def wipe(self) -> None:
        """secure_delete misses copies that SQLite leaves as it moves index entries, so it is rewritten."""
        deadline = time.monotonic() + self._timeout
        self.query("VACUUM")
        while self.query("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            if time.monotonic() > deadline:
                raise StoreError(f"{self.name}: another program is in the middle of reading it")
            time.sleep(0.05)

    def close(self) -> None:
        with self._mutex:
            if self._connection is not None:
                self._connection.close()
            self._connection, self._durable = None, False

    def _connected(self) -> sqlite3.Connection:
        if self._connection is None:
            connection = sqlite3.connect(
                self._address(),
                timeout=self._timeout,
                uri=True,
                isolation_level=None,
                check_same_thread=False,
            )
            try:
                self._prepare(connection)
            except BaseException:
                connection.close()
                raise
            self._connection = connection
            weakref.finalize(self, connection.close).atexit = False
        return self._connection

    def _address(self) -> str:
        if self.path is None:
            return ":memory:"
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
        tables = "SELECT name FROM sqlite_master WHERE type = 'table'"
        if self._create and not connection.execute(tables).fetchall():
            self._patiently(connection, "PRAGMA journal_mode = WAL")
            with connection:
                self._patiently(connection, "BEGIN IMMEDIATE")
                if not connection.execute(tables).fetchall():
                    for statement in schema("BLOB", "INTEGER", "WITHOUT ROWID"):
                        connection.execute(statement)
                    connection.execute("INSERT INTO meta VALUES ('format', ?)", [FORMAT])
        if not {("meta",), ("events",)} <= set(connection.execute(tables)):
            raise InputError(f"{self.name}: an SQLite database, but not an auditcore store")
        version = connection.execute("SELECT CAST(value AS INT) FROM meta WHERE name = 'format'").fetchone()
        refuse_newer(version and version[0], self.name)
        for pragma in ("synchronous = NORMAL", "secure_delete = ON", "fullfsync = ON"):
            connection.execute(f"PRAGMA {pragma}")

    def _patiently(self, connection: sqlite3.Connection, statement: str) -> None:
        """SQLite's own timeout is skipped where waiting could deadlock, as when processes start together."""
        deadline = time.monotonic() + self._timeout
        while True:
            try:
                connection.execute(statement)
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.005)

    def _failure(self, error: Exception) -> StoreError:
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
            with suppress(sqlite3.Error):
                store.close()


def _after_fork() -> None:
    while _paused:
        _paused.pop()._mutex.release()
    _fork_mutex.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
