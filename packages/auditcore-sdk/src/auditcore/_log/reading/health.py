"""What in a log needs a person: old reviews, actions in doubt, failed undos and incomplete runs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal, TypeVar

from auditcore._log import index
from auditcore._log.events import Event, Kind, parse
from auditcore._log.index import term
from auditcore._log.log import Log
from auditcore._log.payloads import Context, Sequel, WriteCall
from auditcore._log.reading.actions import Attempt, latest_attempt, verified_review
from auditcore._log.reading.pauses import Pause, pauses
from auditcore._log.seals import Seal, Suspects, last_seal
from auditcore._model.errors import InputError, VerificationError

_MOST_UNSEALED = 10_000
_Found = TypeVar("_Found")
Trouble = Literal[
    "old_review",
    "lapsed_approval",
    "in_doubt",
    "failed_undo",
    "incomplete_run",
    "untrusted_key",
    "no_intent",
    "late_outcome",
]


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
    """What `auditcore status` reports of a store."""

    source: str
    events: int
    open_reviews: int
    running_actions: int
    alerts: list[Alert]
    dropped: int = 0
    """How many events writers have had to drop."""
    paused: Sequence[Pause] = ()


def health(log: Log, *, reviews_before: float, silent_before: float, since: float) -> Health:
    """Work silent since `silent_before` is taken for dead. What nobody can mend counts from `since`."""
    store = log.store
    alerts: list[Alert] = []
    open_reviews = running = 0
    for asked, review in filter(
        None, (_trusted(verified_review, log, r) for r in store.unfinished(index.OPEN_REVIEW))
    ):
        if review.state in ("pending", "approved"):
            open_reviews += 1
            if review.asked_at <= reviews_before:
                detail = "nobody has decided" if review.state == "pending" else "approved, but it has not run"
                alerts.append(_alert("old_review", review.id, asked, detail))
        elif review.state == "expired" and review.decided_at and (review.expires_at or 0) >= since:
            alerts.append(
                _alert("lapsed_approval", review.id, asked, "approved, but it expired before it ran")
            )
    for attempt in Troubles(log).attempts():
        if attempt.unsettled and is_running(log, attempt, silent_before):
            running += 1
        elif attempt.unsettled or attempt.state == "undo_failed":
            kind: Trouble = "in_doubt" if attempt.unsettled else "failed_undo"
            alerts.append(_alert(kind, attempt.id, attempt.intent, cause(attempt), attempt.last.at))
        if late := late_outcome(log, attempt):
            alerts.append(_alert("late_outcome", attempt.id, attempt.intent, late[1], late[0]))
    alerts += _incomplete_runs(log, silent_before, since, dropped := _dropped(log, since))
    alerts += _suspects(log, seal := _last_seal(log), since)
    events = seal["count"] + store.count(seal["size"]) if seal else store.size()
    alerts.sort(key=lambda alert: alert.at)
    return Health(
        store.name,
        events,
        open_reviews,
        running,
        alerts,
        sum(count for _, count in dropped.values()),
        pauses(log),
    )


class Troubles:
    """Finds the actions that may need a person, and remembers which failures have been mended."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._mended: set[int] = set()

    def attempts(self) -> list[Attempt]:
        log = self._log
        named: dict[str, list[int]] = {action: [] for action in log.store.unfinished(index.OPEN_ACTION)}
        for kind in (Kind.UNDO_FAILED, Kind.LATE_OUTCOME):
            for row in log.store.tagged(term("kind", kind)):
                if row.seq not in self._mended:
                    named.setdefault(Event(row).action or "", []).append(row.seq)
        found = []
        for action, failures in named.items():
            if not (attempt := _trusted(latest_attempt, log, action)):
                continue
            if attempt.unsettled or attempt.state == "undo_failed" or late_outcome(log, attempt):
                found.append(attempt)
            else:
                self._mended.update(failures)
        return found


def late_outcome(log: Log, attempt: Attempt) -> tuple[float, str] | None:
    """When a writer told another outcome than the one that stands, and what it said."""
    later = takewhile(lambda e: e.seq > attempt.last.seq, log.newest(term("action", attempt.id), page=8))
    late = next((event for event in later if event.kind == Kind.LATE_OUTCOME), None)
    return (late.at, Sequel.of(late).detail or "") if late else None


def _last_seal(log: Log) -> Seal | None:
    with suppress(InputError):  # This process has no key to trust.
        return last_seal(log.store, log.identity.trust)
    return None


def _suspects(log: Log, seal: Seal | None, since: float) -> Iterator[Alert]:
    """Those that the last seal names, and those after it."""
    try:
        trust = log.identity.trust
    except InputError:
        return
    suspects, size = Suspects(log.store, trust, seal), log.store.size()
    for seq, stored in log.store.envelopes(max(seal["size"] if seal else 0, size - _MOST_UNSEALED), size):
        suspects.take(seq, parse(stored, seq, "envelope"))
    for key, seq in suspects.strangers.items():
        if (why := trust.objection(key, None, seq)) and (event := log.event(seq)) and event.at >= since:
            yield Alert("untrusted_key", key, event.run, event.at, None, f"it signed event {seq}, but {why}")
    for event in filter(None, map(log.event, suspects.orphans)):
        if event.at >= since:
            detail = f"event {event.seq} says {event.kind}, but the log does not have its intent"
            yield Alert("no_intent", event.action or "", event.run, event.at, None, detail)


def _trusted(read: Callable[[Log, str], _Found], log: Log, name: str) -> _Found | None:
    """What an untrusted key began is reported as that key's, and must not hide the other alerts."""
    try:
        return read(log, name)
    except VerificationError:
        events = (*log.find(term("action", name)), *log.find(term("review", name)))
        if any(log.identity.trust.objection(str(e.envelope.get("key")), None, e.seq) for e in events):
            return None
        raise


def _alert(kind: Trouble, name: str, call: Event, detail: str, at: float | None = None) -> Alert:
    return Alert(
        kind, name, call.run, at or call.at, None if call.erased else WriteCall.of(call).tool, detail
    )


def cause(attempt: Attempt) -> str:
    if attempt.last.kind in (Kind.INTENT, Kind.UNDO_STARTED):
        return f"{'its undo' if attempt.later else 'it'} began, and no outcome was recorded"
    return Sequel.of(attempt.last).detail or "no cause was recorded"


def is_running(log: Log, attempt: Attempt, silent_before: float) -> bool:
    """An action holds its locks until its outcome is stored. A shadow action has none to tell by."""
    if attempt.last.kind == Kind.IN_DOUBT or attempt.last.at <= silent_before:
        return False
    locks = log.store.locks
    if attempt.call.shadow or not locks.available or not (keys := attempt.intent.envelope.get("keys")):
        return True
    if not locks.try_take(keys[0]):
        return True
    locks.release(keys[0])
    now = latest_attempt(log, attempt.id)  # It may have ended since it was read.
    return bool(now and now.last.seq != attempt.last.seq and now.last.kind != Kind.IN_DOUBT)


def _dropped(log: Log, since: float) -> dict[str, tuple[float, int]]:
    """By the run in which that was noted: when last, and how many."""
    found: dict[str, tuple[float, int]] = {}
    for event in takewhile(lambda e: e.at >= since, log.newest(index.DROPPED, page=200)):
        at, count = found.get(event.run, (event.at, 0))
        found[event.run] = at, count + Context.of(event).dropped
    return found


def _incomplete_runs(
    log: Log, silent_before: float, since: float, dropped: dict[str, tuple[float, int]]
) -> Iterator[Alert]:
    active = [kind for kind in Kind if kind != Kind.TOMBSTONE]
    found = {}
    for run in log.store.unfinished(index.OPEN_RUN):
        if (last := log.store.latest(run, active)) and since <= (at := last.at / 1e6) <= silent_before:
            found[run] = at, "it never ended"
    for event in takewhile(lambda e: e.at >= since, log.newest(term("status", "incomplete"), page=200)):
        found.setdefault(event.run, (event.at, "some of its steps could not be recorded"))
    for run, (at, count) in dropped.items():
        found[run] = at, f"{count:,} of its process's events were dropped, with no room to keep them"
    return (Alert("incomplete_run", run, run, at, None, detail) for run, (at, detail) in found.items())
