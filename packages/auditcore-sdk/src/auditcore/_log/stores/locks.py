"""Named locks that die with their holder. Taking one never waits, so that callers choose how to."""

import hashlib
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from auditcore._log.stores import byte_locks
from auditcore._model.errors import StoreError


def lock_number(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest()) >> 2


class LockSpace:
    """Locks among the threads and tasks of one process. Subclasses extend them to other processes."""

    outlives_loss = False
    """Whether a holder can lose its locks and keep running, as when a connection drops."""
    available = True
    """Whether this system has such locks at all."""

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._held: set[int] = set()
        self._process = os.getpid()

    def try_take(self, name: str) -> bool:
        return self.take([name]) == 1

    def take(self, names: Sequence[str]) -> int:
        """Take them in order, up to the first that another holds. Returns how many it got."""
        if self._process != os.getpid():
            self._forked()
        return self._take(list(map(lock_number, names)))

    def release(self, *names: str) -> None:
        """Never raises. It also frees what an interrupted `take` got, and may be repeated.

        A lock has no owner within the process: do not release a name that another thread holds.
        """
        if self._process == os.getpid():
            self._release(list(map(lock_number, names)))

    def confirm(self, names: list[str]) -> None:
        """Raise StoreError if one of these locks has been lost since it was taken."""

    def _forked(self) -> None:
        self._mutex, self._held, self._process = threading.Lock(), set(), os.getpid()

    def _take(self, numbers: list[int]) -> int:
        with self._mutex:
            for count, number in enumerate(numbers):
                if number in self._held or not self._try_take_shared(number):
                    return count
                self._held.add(number)
        return len(numbers)

    def _release(self, numbers: list[int]) -> None:
        with self._mutex:
            for number in numbers:
                self._held.discard(number)
                self._release_shared(number)

    def _try_take_shared(self, number: int) -> bool:
        return True

    def _release_shared(self, number: int) -> None:
        pass


class FileLockSpace(LockSpace):
    """One byte of one empty file for each lock: nothing to clean up.

    There is one instance for each file, and it stays open: where locks are POSIX's, closing any descriptor
    of the file would drop them all.
    """

    available = byte_locks.AVAILABLE

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._file: byte_locks.LockableFile | None = None

    def _forked(self) -> None:
        self._file = None
        super()._forked()

    def _try_take_shared(self, number: int) -> bool:
        if not self.available:
            raise StoreError(
                "a guarded write on an SQLite store needs POSIX file locks, which this system lacks. "
                "Set AUDITCORE_STORE to a postgresql:// URL, or run under WSL 2 or in a Linux container."
            )
        try:
            if self._file and not self._held and not os.fstat(self._file.descriptor).st_nlink:
                deleted, self._file = self._file, None
                deleted.close()
            self._file = self._file or byte_locks.LockableFile(self._path, create=True)
            return self._file.try_lock(number)
        except OSError as error:
            raise StoreError(f"{self._path}: cannot lock: {error.strerror}") from error

    def _release_shared(self, number: int) -> None:
        if self._file:
            with suppress(OSError):
                self._file.unlock(number)


_spaces: dict[Path, FileLockSpace] = {}


def file_locks(path: Path) -> FileLockSpace:
    return _spaces.setdefault(path, FileLockSpace(path))
