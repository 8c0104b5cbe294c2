"""What every job works with."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from fastapi import HTTPException

import auditcore
from auditcore.adapter import Overview, Reader
from auditcore_console._config import Config

_FRESH_SECONDS = 10
_PATIENCE_SECONDS = 2.0


@dataclass(frozen=True)
class Pulse:
    version: str
    reviews: int
    actions: int
    pauses: int
    missing_store: str | None


class Desk:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.reader = Reader()
        self._count = lru_cache(1)(self._count_now)
        self._read_again = lru_cache(256)(lambda review_id, _: auditcore.review(review_id, live=True))
        self._counting: dict[tuple[str, str], Future[Overview]] = {}
        self._mutex = threading.Lock()

    def pulse(self) -> Pulse:
        """What the top of each page shows. A review expires, and a worker dies, with no new version."""
        return self._count(self.reader.revision(), _moment())

    def read_again(self, review_id: str) -> auditcore.Review:
        """A page that updates itself must not keep the user's own systems busy."""
        return self._read_again(review_id, _moment())

    def overview(self, since: str, by: Literal["hour", "day"]) -> Overview | None:
        """None while the period's runs are first counted, which goes on meanwhile."""

        def count(counted: Future[Overview]) -> None:
            try:
                counted.set_result(self.reader.overview(since, by=by))
            except Exception as error:
                counted.set_exception(error)

        with self._mutex:
            if (counted := self._counting.get((since, by))) is None or counted.done():
                counted = self._counting[since, by] = Future()
                threading.Thread(target=count, args=(counted,), daemon=True).start()
        return counted.result() if wait([counted], _PATIENCE_SECONDS).done else None

    def _count_now(self, version: str, _: int) -> Pulse:
        attention, waiting = self.reader.attention(), self.reader.reviews(limit=1).total
        return Pulse(
            version, waiting or 0, len(attention.actions), len(attention.pauses), self.reader.missing()
        )


def _moment() -> int:
    return int(time.monotonic() // _FRESH_SECONDS)


@contextmanager
def finding(what: str) -> Iterator[None]:
    try:
        yield
    except auditcore.InputError as error:
        raise HTTPException(404, f"There is no such {what}. It may have been removed.") from error
