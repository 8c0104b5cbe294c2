"""What in a log needs a person: old reviews, actions in doubt, failed undos and incomplete runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

from auditcore._log import index
from auditcore._log.events import Event, Kind
from auditcore._log.index import term
from auditcore._log.log import Log
from auditcore._log.reading.actions import Attempt, latest_attempt, verified_review

Trouble = Literal["old_review", "lapsed_approval", "in_doubt", "failed_undo", "incomplete_run"]


@dataclass(frozen=True)
class Alert:
    kind: Trouble
    id: str
    """Of the review, the action or the run."""
    run: str
    at: float
    tool: str | None
    detail: str


@dataclass(frozen=True)
class Health:
    source: str
    events: int
    open_reviews: int
    running_actions: int
    alerts: list[Alert]


def health(log: Log, *, reviews_before: float, silent_before: float, since: float) -> Health:
    """Work silent since `silent_before` is taken for dead. What nobody can mend counts from `since`."""
    store = log.store
    alerts: list[Alert] = []
    open_reviews = running = 0
    for asked, review in filter(None, (verified_review(log, r) for r in store.unfinished(index.OPEN_REVIEW))):
        if review.state in ("pending", "approved"):
            open_reviews += 1
            if review.asked_at <= reviews_before:
                detail = "nobody has decided" if review.state == "pending" else "approved, but it has not run"
                alerts.append(_alert("old_review", review.id, asked, detail))
        elif review.state == "expired" and review.decided_at and (review.expires_at or 0) >= since:
            alerts.append(
                _alert("lapsed_approval", review.id, asked, "approved, but it expired before it ran")
            )
    for action in store.unfinished(index.OPEN_ACTION):
        if (attempt := latest_attempt(log, action)) and attempt.unsettled:
            if _is_running(log, attempt, silent_before):
                running += 1
            else:
                alerts.append(_alert("in_doubt", action, attempt.intent, _cause(attempt), attempt.last.at))
    for action in dict.fromkeys(e.action or "" for e in log.find(term("kind", Kind.UNDO_FAILED))):
        if (attempt := latest_attempt(log, action)) and attempt.state == "undo_failed":
            alerts.append(_alert("failed_undo", action, attempt.intent, _cause(attempt), attempt.last.at))
    alerts += _incomplete_runs(log, silent_before, since)
    return Health(store.name, store.size(), open_reviews, running, sorted(alerts, key=lambda alert: alert.at))


def _alert(kind: Trouble, name: str, call: Event, detail: str, at: float | None = None) -> Alert:
    return Alert(kind, name, call.run, at or call.at, call.content.get("tool"), detail)


def _cause(attempt: Attempt) -> str:
    if attempt.last.kind in (Kind.INTENT, Kind.UNDO_STARTED):
        return f"{'its undo' if attempt.later else 'it'} began, and no outcome was recorded"
    return str(attempt.last.content.get("detail") or "no cause was recorded")


def _is_running(log: Log, attempt: Attempt, silent_before: float) -> bool:
    """An action holds its locks until its outcome is stored. A shadow action has none to tell by."""
    if attempt.last.kind == Kind.IN_DOUBT or attempt.last.at <= silent_before:
        return False
    content, locks = attempt.intent.content, log.store.locks
    if content.get("shadow") or not (keys := attempt.intent.envelope.get("keys")):
        return True
    if not locks.try_take(keys[0]):
        return True
    locks.release(keys[0])
    now = latest_attempt(log, attempt.id)  # It may have ended since it was read.
    return bool(now and now.last.seq != attempt.last.seq and now.last.kind != Kind.IN_DOUBT)


def _incomplete_runs(log: Log, silent_before: float, since: float) -> Iterator[Alert]:
    active = [kind for kind in Kind if kind != Kind.TOMBSTONE]
    found = {}
    for run in log.store.unfinished(index.OPEN_RUN):
        if (last := log.store.latest(run, active)) and since <= (at := last.at / 1e6) <= silent_before:
            found[run] = at, "it never ended"
    for event in takewhile(lambda e: e.at >= since, log.newest(term("status", "incomplete"), page=200)):
        found.setdefault(event.run, (event.at, "some of its steps could not be recorded"))
    return (Alert("incomplete_run", run, run, at, None, detail) for run, (at, detail) in found.items())
