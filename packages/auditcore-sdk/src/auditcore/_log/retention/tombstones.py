"""Erasing a run: what must stay, and one transaction that deletes the rest under a signed tombstone.

So an erasure that is cut short leaves a log that verifies, and can be run again.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from math import inf
from typing import Literal

from auditcore._log import index
from auditcore._log.events import Draft, Event, Kind
from auditcore._log.index import term
from auditcore._log.log import Log, Overtaken
from auditcore._log.payloads import Labelled, ReviewAsked, RunEnded, Tombstone
from auditcore._log.reading.actions import latest_attempt, verified_review
from auditcore._log.stores import tables
from auditcore._model.errors import StoreError, VerificationError

CHAT = (Kind.RUN_STARTED, Kind.RUN_ENDED, Kind.CONTEXT, Kind.STEP, Kind.READ)
NEVER_ERASED = (Kind.TOMBSTONE, Kind.REPAIR, Kind.PAUSED, Kind.UNPAUSED)
LABELLED = (Kind.RUN_STARTED, Kind.CONTEXT, Kind.INTENT, Kind.VERDICT, Kind.REVIEW)
_SILENT_SECONDS = 3600
"""A run that has not ended is taken for dead after this long without an event."""
_TRIES = 3


@dataclass(frozen=True)
class Kept:
    """Something that was due to go, and stays."""

    kind: Literal["review", "action", "run", "event"]
    id: str
    run: str
    reason: str


@dataclass(frozen=True)
class ErasedRun:
    id: str
    started_at: float
    events: int
    actions: int


@dataclass
class Erasure:
    """What went, or unless `applied` what would go."""

    source: str
    applied: bool
    runs: list[ErasedRun] = field(default_factory=list)
    kept: list[Kept] = field(default_factory=list)


@dataclass(frozen=True)
class Order:
    """What every erasure is told. Tombstones hold `by` and `reason` for good."""

    by: str
    reason: str | None = None
    apply: bool = False
    actions_before: float | None = None
    """Actions and decision records whose last event is later than this stay."""


class Eraser:
    def __init__(self, log: Log, order: Order, before: float) -> None:
        self._log, self._order, self._before = log, order, before
        self.actions_before = before if order.actions_before is None else order.actions_before
        self._result = Erasure(log.store.name, order.apply)
        self._resumable: dict[str, str] = {}
        """By run: the open review whose paused run cannot resume without it."""
        for review in log.store.unfinished(index.OPEN_REVIEW):
            self._note_pause(review)

    def finish(self) -> Erasure:
        if self._order.apply:
            if self._result.runs:
                self._log.try_to_seal()
            _wipe(self._log)
        return self._result

    def take(self, run: str, *, keep_label: bool = False) -> bool:
        """Erase what is due in one run, and return whether that was all of its content."""
        for _ in range(_TRIES):
            events = list(self._log.events(run=run))
            present = [event for event in events if not event.erased and event.kind not in NEVER_ERASED]
            going, kept = self._choose(events, present)
            if keep_label or len(going) < len(present):
                going = _leaving_a_label(present, going)
            with suppress(Overtaken):
                if going and self._order.apply:
                    self._erase(going, events[-1].seq)
                break
        else:
            going, kept = [], [Kept("run", run, run, "it is still running")]
        self._result.kept += kept
        if going:
            actions = sum(event.kind == Kind.INTENT for event in going)
            self._result.runs.append(ErasedRun(run, events[0].at, len(going), actions))
        return len(going) == len(present)

    def _choose(self, events: Sequence[Event], present: Sequence[Event]) -> tuple[list[Event], list[Kept]]:
        run = events[0].run
        chat_ended = max((event.at for event in events if event.kind in CHAT), default=0)
        due = [
            event
            for event in present
            if (chat_ended < self._before if event.kind in CHAT else self._ended(event) < self.actions_before)
        ]
        if not due:
            return [], []
        kept = list(self._needed(present))
        if why := self._wanted_whole(events):
            return [], [*kept, Kept("run", run, run, why)]
        needed = {item.id for item in kept}
        going = []
        for event in due:
            # A tombstone over altered content would hide the alteration.
            if flaw := event.flaw(self._log.identity.trust):
                kept.append(Kept("event", str(event.seq), run, f"it does not verify: {flaw}"))
            elif not needed & {event.action, event.review}:
                going.append(event)
        return going, kept

    def _ended(self, event: Event) -> float:
        """An action's events go together, in whichever runs they lie."""
        if not event.action or self.actions_before == inf:
            return event.at
        return max(event.at, next(self._log.newest(term("action", event.action)), event).at)

    def _needed(self, present: Sequence[Event]) -> Iterator[Kept]:
        for event in present:
            with suppress(VerificationError):  # Such an event is listed as one that does not verify.
                if event.kind == Kind.REVIEW and (state := self._note_pause(event.review or "")):
                    yield Kept("review", event.review or "", event.run, f"it is {state}")
                attempt = latest_attempt(self._log, event.action or "") if event.kind == Kind.INTENT else None
                if attempt and attempt.intent.seq == event.seq:
                    if attempt.unsettled:
                        yield Kept("action", attempt.id, event.run, "it is running or in doubt")
                    elif attempt.state == "undo_failed":
                        yield Kept("action", attempt.id, event.run, "its undo failed")

    def _note_pause(self, review_id: str) -> str | None:
        """The state of an open review. A queued one holds all that it needs; a paused run needs its reads."""
        try:
            found = verified_review(self._log, review_id)
        except VerificationError:
            return None
        if not found or found[1].state not in ("pending", "approved"):
            return None
        asked = found[0]
        ends = [event for event in self._log.events(run=asked.run) if event.kind == Kind.RUN_ENDED]
        if ends and RunEnded.of(ends[-1]).status == "paused":
            reads = (
                self._log.event(entry.read_event or 0) for entry in ReviewAsked.of(asked).stored_evidence
            )
            self._resumable.update({event.run: review_id for event in (asked, *reads) if event})
        return "pending" if found[1].state == "pending" else "approved and has not run"

    def _wanted_whole(self, events: Sequence[Event]) -> str | None:
        if review := self._resumable.get(events[0].run):
            return f"a run that is paused for review {review} needs it to resume"
        unended = sum((event.kind == Kind.RUN_STARTED) - (event.kind == Kind.RUN_ENDED) for event in events)
        last = max(event.at for event in events if event.kind not in NEVER_ERASED)
        if unended > 0 and time.time() - last < _SILENT_SECONDS:
            return "it has not ended, and was active within the last hour"
        return None

    def _erase(self, going: Sequence[Event], read_upto: int) -> None:
        log, order = self._log, self._order
        places, reason = [event.row.run_seq for event in going], order.reason and log.scrub(order.reason)
        tombstone = Draft(
            Kind.TOMBSTONE,
            going[0].run,
            Tombstone(places=places, by=log.scrub(order.by), reason=reason).content,
        )
        log.append([tombstone], durable=True, also=partial(_delete, going, read_upto))


def _leaving_a_label(present: Sequence[Event], going: list[Event]) -> list[Event]:
    """Whatever stays must be found by a later erasure, so an event that names its subject stays with it."""
    leaving = {event.seq for event in going}
    named = label_values((event for event in present if event.seq not in leaving), "subject")
    for event in going:
        if subjects := label_values([event], "subject") - named:
            named |= subjects
            leaving.remove(event.seq)
    return [event for event in going if event.seq in leaving]


def _delete(going: Sequence[Event], read_upto: int, session: tables.Session) -> None:
    if tables.count_after(session, going[0].run, read_upto) > 1:
        raise Overtaken("the run has gone on since it was read")
    tables.erase(session, going)


def _wipe(log: Log) -> None:
    try:
        log.store.wipe()
    except StoreError as error:
        raise StoreError(
            f"{error}. The content is erased, but its bytes may remain in the file: run this command again."
        ) from error


def label_values(events: Iterable[Event], name: str) -> set[str]:
    labelled = (Labelled.of(event).labels for event in events if event.kind in LABELLED)
    return {labels[name] for labels in labelled if name in labels}
