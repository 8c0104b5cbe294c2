"""Locks on bytes of a file that stay when another part of the program opens and closes that file.

A process loses all its POSIX locks on a file when it closes any descriptor of it, as a tool that searches
or zips a folder does. Linux also has locks that belong to one opening of the file ("open file description
locks"). The two sorts exclude each other, even within a process.
"""

import errno
import os
import struct
import sys
import threading
import weakref
from functools import cache
from pathlib import Path

try:
    import fcntl
except ImportError:
    AVAILABLE = False
else:
    AVAILABLE = True

_request = struct.Struct("hhqqi4x").pack  # struct flock: type, whence, start, length, process


@cache
def survive_closing() -> bool:
    if not AVAILABLE or sys.platform != "linux":
        return False
    try:
        with Path(os.devnull).open("rb") as file:
            fcntl.fcntl(file, fcntl.F_OFD_GETLK, _request(fcntl.F_RDLCK, 0, 0, 1, 0))
    except (AttributeError, OSError):
        return False
    return True


class LockableFile:
    """Its locks end with the process, and a forked child gets none. Taking one never waits."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        self._lasting = survive_closing()
        with _opening:
            self.descriptor = os.open(path, os.O_RDWR | (os.O_CREAT if create else 0), 0o666)
            _files.add(self)

    def try_lock(self, start: int, length: int = 1, *, shared: bool = False) -> bool:
        try:
            if self._lasting:
                kind = fcntl.F_RDLCK if shared else fcntl.F_WRLCK
                fcntl.fcntl(self.descriptor, fcntl.F_OFD_SETLK, _request(kind, 0, start, length, 0))
            else:
                kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
                fcntl.lockf(self.descriptor, kind | fcntl.LOCK_NB, length, start)
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EAGAIN):
                raise
            return False
        return True

    def unlock(self, start: int, length: int = 1) -> None:
        if self.descriptor < 0:
            return
        if self._lasting:
            fcntl.fcntl(self.descriptor, fcntl.F_OFD_SETLK, _request(fcntl.F_UNLCK, 0, start, length, 0))
        else:
            self.unlock_posix(start, length)

    def unlock_posix(self, start: int, length: int = 1) -> None:
        """Whichever part of this process took the lock."""
        fcntl.lockf(self.descriptor, fcntl.LOCK_UN, length, start)

    def close(self) -> None:
        with _opening:
            self.unlock(0, 0)  # A child that is about to run another program may still share the opening.
            self._forget()

    def _forget(self) -> None:
        descriptor, self.descriptor = self.descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)


_files: weakref.WeakSet[LockableFile] = weakref.WeakSet()
_opening = threading.RLock()


def _leave_to_parent() -> None:
    """A child's copy of a descriptor would keep its parent's locks alive."""
    for file in list(_files):
        file._forget()
    _opening.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_opening.acquire, after_in_parent=_opening.release, after_in_child=_leave_to_parent
    )
