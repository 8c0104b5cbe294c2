"""The reviews of a log a page at a time, for a reader that asks again and again."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from math import inf
from typing import NamedTuple

from auditcore._log.events import Event, Kind
from auditcore._log.index import OPEN_REVIEW, term
from auditcore._log.log import Log
from auditcore._log.reading.actions import verified_review
from auditcore._model.errors import InputError, VerificationError
from auditcore._model.guarded import Review

OPEN = ("pending", "approved")


class _Known(NamedTuple):
    position: int
    purpose: str
    deadline: float


class Inbox:
    """No event closes a review that expires, so the store lists it for good. Each is read once, to tell."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._known: dict[str, _Known] = {}
        self._mutex = threading.Lock()

    def waiting(self, purpose: str | None = None) -> list[tuple[int, str]]:
        """The position and id of each open review, oldest first."""
        listed = self._log.store.unfinished(OPEN_REVIEW)
        for review in listed:
            if review not in self._known:
                self.read(review)
        now = time.time()
        with self._mutex:
            self._known = {review: self._known[review] for review in listed if review in self._known}
            return sorted(
                (known.position, review)
                for review, known in self._known.items()
                if known.deadline > now and purpose in (None, known.purpose)
            )

    def read(self, review_id: str) -> Review | None:
        """None for one that no trusted key asked for, which `status` reports."""
        with suppress(VerificationError):
            if found := verified_review(self._log, review_id):
                asked, review = found
                deadline = (review.expires_at or inf) if review.state in OPEN else 0
                with self._mutex:
                    self._known[review_id] = _Known(asked.seq, review.purpose, deadline)
                    if review.state == "executed":  # It is open again if its call turns out not to begin.
                        del self._known[review_id]
                return review
        return None

    def closed(self, before: int) -> Iterator[Review]:
        """The latest to be asked for first."""
        for asked in self._log.newest(term("kind", Kind.REVIEW), upto=before - 1, page=64):
            known = self._known.get(asked.review or "")
            if known and known.deadline > time.time():
                continue
            if (review := self.read(asked.review or "")) and review.state not in OPEN:
                yield review


def asking_event(log: Log, review_id: str) -> Event:
    events = log.find(term("review", review_id.strip().lower()))
    if not events or events[0].kind != Kind.REVIEW:
        raise InputError(f"{log.store.name}: there is no review {review_id!r}")
    return events[0]
