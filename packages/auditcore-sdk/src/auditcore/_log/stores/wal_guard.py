"""Repeats SQLite's locks on a WAL database as locks that survive a tool's look at its files.

SQLite's own are POSIX locks (see `byte_locks`). Without them another process takes itself for the only
user, and deletes the WAL, or writes over a commit. The bytes are those of https://sqlite.org/walformat.html,
so every program that uses SQLite respects ours.
"""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from auditcore._log.stores.byte_locks import LockableFile, survive_closing

# In the database
_IN_USE = (2**30 + 2, 510)
"""Shared by all connections. Whoever can have it alone may delete the WAL."""
_OPENING = 2**30 + 1024
"""Not SQLite's. One connection at a time opens, and so may rebuild the index."""

# In the index of the WAL, the -shm file
_HEADER_BYTES = 96
"""Every commit changes them."""
_COMPACTING = 119
"""Not SQLite's. A writer takes it together with the next."""
_WRITER = 120
_READERS = (123, 2)
"""Sharing the first keeps checkpoints from changing the database, and the second the WAL from reuse."""
_INDEX_IN_USE = 128
"""Shared by all connections. Whoever can have it alone must not trust the index: a crash may have left it."""


class Guard:
    """Adds nothing to SQLite's locks: for other systems, memory, and files that we cannot write to."""

    stops_writers_for_checkpoints = False

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout

    @contextmanager
    def opening(self) -> Iterator[None]:
        yield

    def attach(self) -> None:
        """Called while opening, before the connection has read from a WAL."""

    def needs_wal(self) -> bool:
        return False

    def begin_reading(self) -> None:
        pass

    def begin_writing(self, connection: sqlite3.Connection) -> None:
        self.wait(lambda: try_statement(connection, "BEGIN IMMEDIATE"))

    def begin_compacting(self) -> None:
        pass

    def end(self) -> None:
        """Ends whichever was begun, if any."""

    def close(self, connection: sqlite3.Connection) -> None:
        connection.close()

    def wait(self, attempt: Callable[[], bool]) -> None:
        deadline, pause = time.monotonic() + self._timeout, 0.0001
        while not attempt():
            if time.monotonic() > deadline:
                raise TimeoutError
            time.sleep(pause)
            pause = min(2 * pause, 0.005)


class WalGuard(Guard):
    def __init__(self, path: Path, timeout: float) -> None:
        super().__init__(timeout)
        self._path = path
        self._database = LockableFile(path)
        self._index: LockableFile | None = None

    @contextmanager
    def opening(self) -> Iterator[None]:
        self.wait(lambda: self._database.try_lock(_OPENING))
        yield  # After a failure, `close` unlocks.
        self._database.unlock(_OPENING)

    def needs_wal(self) -> bool:
        return os.pread(self._database.descriptor, 2, 18) != b"\2\2"

    def attach(self) -> None:
        if self._index or self.needs_wal():
            return
        self.wait(lambda: self._database.try_lock(*_IN_USE, shared=True))
        self._index = index = LockableFile(Path(f"{self._path}-shm"), create=True)
        if index.try_lock(_INDEX_IN_USE) and os.fstat(index.descriptor).st_size:
            os.pwrite(index.descriptor, bytes(_HEADER_BYTES), 0)  # SQLite then rebuilds it from the WAL.
        self.wait(lambda: index.try_lock(_INDEX_IN_USE, shared=True))
        # A checkpoint follows its commit at once, so it runs before `end` lets the next writer in.
        self.stops_writers_for_checkpoints = True

    def begin_reading(self) -> None:
        if (index := self._index) and not index.try_lock(*_READERS, shared=True):
            self.wait(lambda: index.try_lock(*_READERS, shared=True))

    def begin_writing(self, connection: sqlite3.Connection) -> None:
        if not (index := self._index):
            super().begin_writing(connection)
        else:
            self.wait(lambda: self._take_over(index, connection))

    def _take_over(self, index: LockableFile, connection: sqlite3.Connection) -> bool:
        """SQLite's lock and ours cannot be held together, so we swap them, and see that nobody came between.

        A header that changed while SQLite waited for its turn looks the same, hence the second try.
        An empty transaction is given up by COMMIT. ROLLBACK relies on the lock: it would adopt another
        writer's header while keeping the pages cached before it, and so corrupt the database.
        """
        for _ in range(2):
            header = os.pread(index.descriptor, _HEADER_BYTES, 0)
            try:
                if not try_statement(connection, "BEGIN IMMEDIATE"):
                    break
                index.unlock_posix(_WRITER)
                if index.try_lock(_COMPACTING, 2) and header == os.pread(index.descriptor, _HEADER_BYTES, 0):
                    return True
                connection.commit()
            except BaseException:
                connection.commit()
                raise
            self.end()
        return False

    def begin_compacting(self) -> None:
        if index := self._index:
            self.wait(lambda: index.try_lock(_COMPACTING))

    def end(self) -> None:
        if self._index:
            self._index.unlock(_COMPACTING, _INDEX_IN_USE - _COMPACTING)

    def close(self, connection: sqlite3.Connection) -> None:
        """The last connection folds the WAL into the database. Our locks keep SQLite from doing so itself."""
        with closing(self._database), closing(self._index or self._database), closing(connection):
            if self._index and self._index.descriptor >= 0:
                with suppress(sqlite3.Error, OSError):  # Then the WAL stays, for the next connection.
                    self._fold(self._index, connection)

    def _fold(self, index: LockableFile, connection: sqlite3.Connection) -> None:
        wal, shm = Path(f"{self._path}-wal"), Path(f"{self._path}-shm")
        index.unlock_posix(_INDEX_IN_USE)
        if not index.try_lock(_INDEX_IN_USE) or not os.path.samestat(os.fstat(index.descriptor), shm.stat()):
            return
        connection.execute("PRAGMA busy_timeout = 0")
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        connection.close()
        if self._database.try_lock(*_IN_USE) and not wal.stat().st_size:
            shm.unlink()
            wal.unlink()


def guard_for(path: Path | None, timeout: float) -> Guard:
    if path and survive_closing() and os.access(path.parent, os.W_OK):
        with suppress(PermissionError):
            return WalGuard(path, timeout)
    return Guard(timeout)


def try_statement(connection: sqlite3.Connection, statement: str) -> bool:
    """SQLite's own timeout is skipped where waiting could deadlock, as when processes start together."""
    try:
        connection.execute(statement)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
            raise
        return False
    return True
