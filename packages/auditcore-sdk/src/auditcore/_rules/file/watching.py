"""The rules in force in a process that keeps running while its rule file is edited."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from auditcore._inputs.files import read_bytes
from auditcore._model.errors import InputError, warn
from auditcore._model.settings import StrPath
from auditcore._rules.file.loading import load_rules
from auditcore._rules.ruleset import Rules

_SETTLED_SECONDS = 2
"""File times are coarse, so a file this young may change again without showing it."""


class RuleWatcher:
    """Call `current()` once for each call to be judged. While the file stays as it is, that costs one `stat`.

    `alert` is told once of each bad edit, with no lock held. Threads may share a watcher.
    """

    def __init__(self, path: StrPath, alert: Callable[[str], object] = warn) -> None:
        self.path = Path(path).absolute()
        self.problem: str | None = None
        """Why the file, as last seen, is not in force."""
        self._alert = alert
        self._lock = threading.Lock()
        self._good: Rules | None = None
        self._stamp: tuple[int, ...] | None = None
        self._content: bytes | None = None

    def current(self) -> Rules:
        """The last good rules. Raises InputError while there have never been any: block writes then."""
        stamp = self._settled_stamp()
        if stamp is None or stamp != self._stamp:
            with self._lock:
                before = self.problem
                self._refresh()
                self._stamp, problem = stamp if self._content is not None else None, self.problem
            if problem and problem != before and self._good:
                self._alert(f"{problem}. The rules with digest {self._good.digest[:12]} stay in force")
        if self._good is None:
            raise InputError(self.problem)
        return self._good

    def _settled_stamp(self) -> tuple[int, ...] | None:
        with suppress(OSError):
            found = self.path.stat()
            if abs(time.time() - found.st_mtime) > _SETTLED_SECONDS:
                return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
        return None

    def _refresh(self) -> None:
        before, self._content = self._content, None
        try:
            self._content = read_bytes(self.path)
            if self._content != before:
                self._good, self.problem = load_rules(self.path), None
        except InputError as error:
            self.problem = str(error)
