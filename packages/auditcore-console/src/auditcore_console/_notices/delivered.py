"""Which notices a receiver has taken, kept in a file so that a restart does not send them again."""

import hashlib
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

_KEPT_SECONDS = 90 * 86400
_BEGINNING = ""


class Delivered:
    """The file holds ids and times alone. A receiver's address is a secret, so it is known by a digest."""

    def __init__(self, path: Path, address: str) -> None:
        self._path, self._receiver = path, hashlib.sha256(address.encode()).hexdigest()
        self._ids: set[str] = set()
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._file() as file:
            file.execute(
                "CREATE TABLE IF NOT EXISTS delivered (receiver, id, at, PRIMARY KEY (receiver, id))"
            )
            old = [time.time() - _KEPT_SECONDS, _BEGINNING]
            file.execute("DELETE FROM delivered WHERE at < ? AND id <> ?", old)
        self.add([_BEGINNING])
        with self._file() as file:
            times = dict(file.execute("SELECT id, at FROM delivered WHERE receiver = ?", [self._receiver]))
        self._ids.update(times)
        self.since: float = times[_BEGINNING]
        """Of what happened earlier, nobody knows whether this receiver was told."""

    def __contains__(self, notice_id: str) -> bool:
        return notice_id in self._ids

    def add(self, notice_ids: Iterable[str]) -> None:
        """If the file cannot be written, this process remembers them all the same."""
        self._ids.update(ids := list(notice_ids))
        with self._file() as file:
            rows = [(self._receiver, notice_id, time.time()) for notice_id in ids]
            file.executemany("INSERT OR IGNORE INTO delivered VALUES (?, ?, ?)", rows)

    @contextmanager
    def _file(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path)) as connection, connection:
            yield connection
