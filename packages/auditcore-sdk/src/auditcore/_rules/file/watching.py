"""The rules in force in a process that keeps running while its rule file is edited."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from auditcore._inputs.documents import load_document
from auditcore._inputs.files import read_bytes
from auditcore._model.errors import InputError, warn
from auditcore._model.settings import StrPath
from auditcore._rules.file.loading import compile_rules, fitted_path
from auditcore._rules.ruleset import Rules

_SETTLED_SECONDS = 2
"""File times are coarse, so a file this young may change again without showing it."""


class RuleWatcher:
    """Call `current()` once for each call to be judged. While nothing changes, that costs a `stat` a file.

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
        self._content: tuple[bytes | None, ...] | None = None
        self._fitted: Path | None = None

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
        stamp: tuple[int, ...] = ()
        for path in filter(None, (self.path, self._fitted)):
            try:
                found = path.stat()
            except OSError:
                return None
            if abs(time.time() - found.st_mtime) <= _SETTLED_SECONDS:
                return None
            stamp += found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
        return stamp

    def _refresh(self) -> None:
        before, self._content = self._content, None
        try:
            self._content = read_bytes(self.path), self._fitted_content()
            if self._content != before:
                document = load_document(self.path)
                self._fitted = fitted_path(document)
                self._content = self._content[0], self._fitted_content()
                self._good, self.problem = compile_rules(document), None
        except InputError as error:
            self.problem = str(error)

    def _fitted_content(self) -> bytes | None:
        with suppress(InputError):
            return read_bytes(self._fitted) if self._fitted else None
        return None
