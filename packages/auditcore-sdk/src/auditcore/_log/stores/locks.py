"""Named locks that die with their holder. Taking one never waits, so that callers choose how to."""

import errno
import hashlib
import os
import threading
from pathlib import Path

from auditcore._model.errors import StoreError


def lock_number(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest()) >> 2


class LockSpace:
    """Locks among the threads and tasks of one process. Subclasses extend them to other processes."""

    outlives_loss = False
    """Whether a holder can lose its locks and keep running, as when a connection drops."""

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._held: set[int] = set()
        self._process = os.getpid()

    def try_take(self, name: str) -> bool:
        if self._process != os.getpid():
            self._forked()
        number = lock_number(name)
        with self._mutex:
            if number in self._held or not self._try_take_shared(number):
                return False
            self._held.add(number)
            return True

    def release(self, name: str) -> None:
        """Never raises."""
        number = lock_number(name)
        if self._process == os.getpid():
            with self._mutex:
                self._held.discard(number)
                self._release_shared(number)

    def confirm(self, names: list[str]) -> None:
        """Raise StoreError if one of these locks has been lost since it was taken."""

    def _forked(self) -> None:
        self._mutex, self._held, self._process = threading.Lock(), set(), os.getpid()

    def _try_take_shared(self, number: int) -> bool:
        return True

    def _release_shared(self, number: int) -> None:
        pass


class FileLockSpace(LockSpace):
    """One byte of one empty file for each lock: nothing to clean up, and a forked child inherits none.

    POSIX drops all of a process's locks on a file when any descriptor of it closes. So there is one
    instance for each file, and its descriptor stays open.
    """

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._descriptor: int | None = None

    def _try_take_shared(self, number: int) -> bool:
        import fcntl

        try:
            if self._descriptor is not None and not os.fstat(self._descriptor).st_nlink and not self._held:
                os.close(self._descriptor)
                self._descriptor = None
            if self._descriptor is None:
                self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, number)
        except OSError as error:
            if self._descriptor is None or error.errno not in (errno.EACCES, errno.EAGAIN):
                raise StoreError(f"{self._path}: cannot lock: {error.strerror}") from error
            return False
        return True

    def _release_shared(self, number: int) -> None:
        import fcntl

        if self._descriptor is not None:
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, number)


_spaces: dict[Path, FileLockSpace] = {}


def file_locks(path: Path) -> FileLockSpace:
    return _spaces.setdefault(path, FileLockSpace(path))
