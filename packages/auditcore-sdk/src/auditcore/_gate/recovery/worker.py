"""Waiting for approvals, and running what was approved."""

import logging
import math
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial
from typing import Any

from auditcore._gate.call.refusals import Paused
from auditcore._gate.recovery.execute import execute_in
from auditcore._gate.running.locking import Hold, locked
from auditcore._gate.running.runners import SYNC, as_raised, finish
from auditcore._log.events import Kind
from auditcore._log.index import OPEN_REVIEW, term
from auditcore._log.log import Log, Wanted
from auditcore._log.opening import existing_log
from auditcore._log.reading.actions import latest_attempt, verified_review
from auditcore._log.reading.pauses import LATEST_ORDER
from auditcore._model.errors import ActionInDoubt, VerificationError, cause_of
from auditcore._model.threads import in_thread

_POLL_SECONDS = 0.25
_RESCAN_SECONDS = 60.0
"""An approval can also come to count with no new event, when its key is added to the trust file."""
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 1.0, 3600.0
_AT_ONCE = 32
_APPROVALS = Wanted(term("kind", Kind.APPROVED), 50)
"""On a server, events do not appear in the order of their positions, so the newest alone would not do."""
_logger = logging.getLogger("auditcore.worker")


def execute_approved(
    stop: threading.Event | None = None, *, injected: Mapping[str, Any] | None = None
) -> None:
    """`execute` each review as soon as it is approved, until `stop` is set and the running ones have ended.

    Any number of workers may share a store. What goes wrong is logged once, to `auditcore.worker`.
    """
    worker, stop = _Worker(injected or {}), stop or threading.Event()
    try:
        while not stop.is_set():
            worker.poll()
            stop.wait(_POLL_SECONDS)
    finally:
        worker.finish()


@dataclass
class _Job:
    """An approved review that has not run."""

    running: Future[None] | None = None
    due: float = 0.0
    delay: float = _FIRST_RETRY_SECONDS
    doubt: str | None = None
    """The action that must be settled first."""
    order: int = 0
    """The position of the latest pause or unpause that it has been tried under."""
    complaint: str | None = None
    is_over: bool = False


class _Worker:
    def __init__(self, injected: Mapping[str, Any]) -> None:
        self._injected = injected
        self._jobs: dict[str, _Job] = {}
        self._approvals: set[int] = set()
        self._rescan_at = 0.0
        self._is_cut_off = False

    def poll(self) -> None:
        try:
            log = existing_log()
            self._look(log)
            self._start(log)
        except Exception as error:
            if not self._is_cut_off:
                _logger.warning("cannot read the review queue, and will keep trying: %s", cause_of(error))
            self._is_cut_off, self._rescan_at = True, 0.0
            return
        if self._is_cut_off:
            _logger.info("the review queue can be read again")
            self._is_cut_off = False

    def finish(self) -> None:
        wait([job.running for job in self._jobs.values() if job.running])

    def _look(self, log: Log) -> None:
        survey = log.survey([_APPROVALS, LATEST_ORDER])
        news = [event for event in survey.events[_APPROVALS] if event.seq not in self._approvals]
        ids = [event.review or "" for event in reversed(news)]
        if rescans := time.monotonic() >= self._rescan_at or len(news) == _APPROVALS.limit:
            ids = log.store.unfinished(OPEN_REVIEW)
        for review_id in ids:
            if review_id not in self._jobs and self._is_approved(log, review_id):
                self._jobs[review_id] = _Job()
        order = survey.newest[LATEST_ORDER.term]
        for review_id, job in list(self._jobs.items()):
            if job.running:
                continue
            if rescans and not self._is_approved(log, review_id):
                del self._jobs[review_id]
            elif self._is_cut_off or order != job.order or (job.doubt and _is_settled(log, job.doubt)):
                job.due, job.doubt, job.order = 0.0, None, order
        self._approvals = {event.seq for event in survey.events[_APPROVALS]}
        if rescans:
            self._rescan_at = time.monotonic() + _RESCAN_SECONDS

    def _start(self, log: Log) -> None:
        for review_id, job in list(self._jobs.items()):
            if job.running and job.running.done():
                job.running = None
                if job.is_over:
                    del self._jobs[review_id]
        free = _AT_ONCE - sum(job.running is not None for job in self._jobs.values())
        due = [pair for pair in self._jobs.items() if not pair[1].running and pair[1].due <= time.monotonic()]
        for review_id, job in due[:free]:
            job.running = in_thread(partial(self._run, log, review_id, job))

    def _is_approved(self, log: Log, review_id: str) -> bool:
        try:
            found = verified_review(log, review_id)
        except VerificationError:  # `auditcore verify` reports it, and it must not hold up the others.
            return False
        return bool(found and (found[1].state, found[1].purpose) == ("approved", "act"))

    def _run(self, log: Log, review_id: str, job: _Job) -> None:
        async def alone(_: Hold) -> None:
            """Under the review's own lock, so that a second worker finds it done and records nothing."""
            if self._is_approved(log, review_id):
                await execute_in(SYNC, review_id, self._injected, needs_approval=True)
                _logger.info("review %s was executed", review_id)

        job.due, job.delay = time.monotonic() + job.delay, min(job.delay * 4, _LAST_RETRY_SECONDS)
        try:
            finish(locked(SYNC, log, [f"review/{review_id}"], alone))
        except BaseException as error:
            if isinstance(error, ActionInDoubt):
                job.doubt = error.action_id
            if isinstance(error, Paused | ActionInDoubt):
                job.due = math.inf
            if (complaint := log.scrub(cause_of(as_raised(error)))) != job.complaint:
                _logger.warning("review %s: %s", review_id, complaint)
            job.complaint = complaint
        job.is_over = not self._is_approved(log, review_id)


def _is_settled(log: Log, action_id: str) -> bool:
    attempt = latest_attempt(log, action_id)
    return not (attempt and attempt.unsettled)
