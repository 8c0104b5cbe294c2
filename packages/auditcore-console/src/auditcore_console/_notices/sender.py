"""Gets notices to one receiver, and goes on trying for as long as they are due."""

import logging
import random
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from math import inf

import httpx2

from auditcore_console._notices.delivered import Delivered
from auditcore_console._notices.due import Notice
from auditcore_console._notices.receivers import Receiver

THREAD_NAME = "auditcore-notices"
FIRST_DELAY = 1.0
_LONGEST_REST, _LONGEST_RETRY, _LONGEST_ASKED = 60.0, 600.0, 3600.0
_TIMEOUT = 15.0
_MOST_SINGLY = 5

logger = logging.getLogger("auditcore.console")
# httpx2 logs the address of each request, and a Slack webhook's is its password.
logging.getLogger("httpx2").addFilter(lambda record: record.threadName != THREAD_NAME)


@dataclass
class _Backoff:
    longest: float
    failures: int = 0
    until: float = 0.0

    def fail(self, at_least: float = 0.0) -> None:
        delay = min(FIRST_DELAY * 2 ** min(self.failures, 20), self.longest) * random.uniform(0.75, 1)
        self.failures, self.until = self.failures + 1, time.monotonic() + max(delay, at_least)


class Sender:
    """The receiver rests after a failure, and so does the notice, so a refused one holds up no other."""

    def __init__(self, receiver: Receiver, delivered: Delivered) -> None:
        self.receiver, self._delivered = receiver, delivered
        self.counts = Counter({"delivered": 0, "failed": 0, "missed": 0})
        self._due: Sequence[Notice] = ()
        self._sending: Sequence[Notice] = ()
        self._retries: dict[str, _Backoff] = {}
        self._rest = _Backoff(_LONGEST_REST)
        self._changed = threading.Condition()
        self._stopping = False

    @property
    def waiting(self) -> list[Notice]:
        return [notice for notice in self._due if notice.id not in self._delivered]

    def offer(self, due: Sequence[Notice]) -> None:
        """All that is due now. It never waits for the receiver."""
        with self._changed:
            still = {notice.about for notice in (*due, *self._sending)}
            if missed := [notice.about for notice in self.waiting if notice.about not in still]:
                self.counts["missed"] += len(missed)
                logger.warning(
                    "%s was not told of these before they closed: %s", self.receiver.name, ", ".join(missed)
                )
            self._due = due
            self._retries = {n.id: self._retries.get(n.id) or _Backoff(_LONGEST_RETRY) for n in self.waiting}
            self._changed.notify()

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify()

    def run(self) -> None:
        with httpx2.Client(timeout=_TIMEOUT, headers={"content-type": "application/json"}) as client:
            while notices := self._next():
                self._send(client, notices)

    def _next(self) -> Sequence[Notice]:
        """Waits until there is something to send. Nothing, once it is stopped."""
        with self._changed:
            self._sending = ()
            while not self._stopping:
                waiting, now = self.waiting, time.monotonic()
                soonest = min((self._retries[notice.id].until for notice in waiting), default=inf)
                if (delay := max(self._rest.until, soonest) - now) <= 0:
                    self._sending = self._chosen(waiting, now)
                    break
                self._changed.wait(min(delay, _LONGEST_ASKED))
            return self._sending

    def _chosen(self, waiting: list[Notice], now: float) -> list[Notice]:
        """People get many notices as one. A program gets each alone, unless it may have had them before."""
        gathered = [n for n in waiting if self.receiver.for_people or n.at < self._delivered.since]
        ready = (notice for notice in waiting if self._retries[notice.id].until <= now)
        first = min(ready, key=lambda notice: self._retries[notice.id].failures)
        if len(gathered) <= _MOST_SINGLY or first not in gathered:
            return [first]
        gathered.remove(first)
        return [first, *gathered[: self.receiver.most_at_once - 1]]

    def _send(self, client: httpx2.Client, notices: Sequence[Notice]) -> None:
        try:
            body, headers = self.receiver.message(notices)
            with client.stream("POST", self.receiver.url, content=body, headers=headers) as response:
                pass  # Only the status matters, and a body may never end.
        except Exception as error:  # Its text may hold the address.
            self._failed(notices, type(error).__name__, 0)
            return
        if response.is_success:
            self._succeeded(notices)
        elif response.status_code == httpx2.codes.GONE:
            self._failed(notices, "410 Gone, so it gets nothing more until the console restarts", inf)
        else:
            self._failed(notices, f"status {response.status_code}", _asked_delay(response))

    def _succeeded(self, notices: Sequence[Notice]) -> None:
        with self._changed:
            self.counts["delivered"] += len(notices)
            self._rest = _Backoff(_LONGEST_REST, until=time.monotonic() + self.receiver.seconds_between)
            try:
                self._delivered.add(notice.id for notice in notices)
            except sqlite3.Error as error:
                logger.warning("after a restart, %s may get notices again: %s", self.receiver.name, error)

    def _failed(self, notices: Sequence[Notice], cause: str, at_least: float) -> None:
        with self._changed:
            self.counts["failed"] += 1
            self._rest.fail(at_least)
            for notice in notices:
                if retry := self._retries.get(notice.id):
                    retry.fail()
            waiting = len(self.waiting)
        logger.warning("a notice did not reach %s (%s); waiting: %d", self.receiver.name, cause, waiting)


def _asked_delay(response: httpx2.Response) -> float:
    """`Retry-After` gives seconds or a date."""
    asked = response.headers.get("retry-after", "")
    with suppress(ValueError, OverflowError):
        seconds = int(asked) if asked.isdecimal() else parsedate_to_datetime(asked).timestamp() - time.time()
        return min(seconds, _LONGEST_ASKED)
    return 0
