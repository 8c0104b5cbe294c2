"""Where an action or a review stands, folded from its events."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from auditcore._log.events import Event, Kind
from auditcore._log.index import term
from auditcore._log.log import Log
from auditcore._model.guarded import ActionState, Development, Evidence, GuardedCall, Review, ReviewState
from auditcore._model.values import ERASED, decode

_STATE_AFTER: dict[str, ActionState] = {
    Kind.INTENT: "in_doubt",
    Kind.IN_DOUBT: "in_doubt",
    Kind.COMMITTED: "committed",
    Kind.NO_EFFECT: "no_effect",
    Kind.ABSENT: "no_effect",
    Kind.UNDO_STARTED: "undo_in_doubt",
    Kind.UNDONE: "undone",
    Kind.UNDO_FAILED: "undo_failed",
}
_CLOSED_AS: dict[str, ReviewState] = {
    Kind.REJECTED: "rejected",
    Kind.WITHDRAWN: "withdrawn",
    Kind.SUPERSEDED: "superseded",
    Kind.INTENT: "executed",
    Kind.UNDONE: "executed",
}


@dataclass(frozen=True)
class Attempt:
    """One intent, and what became of it."""

    intent: Event
    later: Sequence[Event]
    as_of: int = 0
    """The seq of the action's latest event, of any kind, when this was read."""

    @property
    def id(self) -> str:
        return self.intent.action or ""

    @property
    def last(self) -> Event:
        return self.later[-1] if self.later else self.intent

    @property
    def state(self) -> ActionState:
        return _STATE_AFTER[self.last.kind]

    @property
    def in_effect(self) -> bool:
        return self.state in ("committed", "undo_failed")

    @property
    def unsettled(self) -> bool:
        return self.state in ("in_doubt", "undo_in_doubt")

    @property
    def result_event(self) -> Event | None:
        """The latest outcome that gives a result. A later correction without one keeps it."""
        outcomes = (
            e for e in reversed(self.later) if e.kind in (Kind.COMMITTED, Kind.NO_EFFECT, Kind.IN_DOUBT)
        )
        return next((event for event in outcomes if event.erased or "result" in event.content), None)

    @property
    def result(self) -> Any:
        event = self.result_event
        return event and (ERASED if event.erased else decode(event.content["result"]))


def attempts(events: Sequence[Event]) -> list[Attempt]:
    """One action's attempts, in order. It has several only if an earlier one proved to have done nothing."""
    groups: list[list[Event]] = []
    for event in events:
        if event.kind == Kind.INTENT:
            groups.append([event])
        elif groups and event.kind in _STATE_AFTER:
            groups[-1].append(event)
    return [Attempt(group[0], group[1:], events[-1].seq) for group in groups]


def latest_attempt(log: Log, action_id: str) -> Attempt | None:
    """From verified events: this is what the gate acts on."""
    found = log.find(term("action", action_id))
    return next(reversed(attempts([log.vouch(e) if e.kind in _STATE_AFTER else e for e in found])), None)


def verified_review(log: Log, review_id: str) -> tuple[Event, Review] | None:
    """A review and the event that asked for it. An approval that no trusted approver signed is ignored."""
    log.identity.recheck_trust()
    found = log.find(term("review", review_id))
    events = [e for e in found if e.review == review_id and (e.kind != Kind.APPROVED or log.authentic(e))]
    if not events or events[0].kind != Kind.REVIEW:
        return None
    return log.vouch(events[0]), review_from(events)


def review_from(events: Sequence[Event]) -> Review:
    asked, *later = events
    content = asked.content
    decision = next((e for e in later if e.kind in (Kind.APPROVED, Kind.REJECTED)), None)
    closing = next((e for e in later if e.kind in _CLOSED_AS), None)
    deadlines = [e.content["expires_at"] for e in (asked, decision) if e and e.content.get("expires_at")]
    state: ReviewState = "approved" if decision else "pending"
    if closing:
        state = _CLOSED_AS[closing.kind]
    elif asked.erased or (decision and decision.erased) or (deadlines and min(deadlines) <= time.time()):
        state = "expired"
    decided = closing if closing and state != "executed" else decision
    return Review(
        id=asked.review or "",
        action_id=asked.action or "",
        state=state,
        purpose=content.get("purpose", "act"),
        tool=content.get("tool", str(ERASED)),
        arguments=decode(content["arguments"]) if content else ERASED,
        reason=content.get("reason", str(ERASED)),
        evidence=evidence_in(content),
        run=asked.run,
        conversation=content.get("conversation"),
        labels=content.get("labels", {}),
        asked_at=asked.at,
        expires_at=min(deadlines, default=None),
        decided_by=decided.content.get("by") if decided else None,
        decided_at=decided.at if decided else None,
        decided_with_key=decided.envelope.get("key") if decided else None,
        note=decided.content.get("detail") if decided else None,
    )


def evidence_in(content: dict[str, Any]) -> tuple[Evidence, ...]:
    fields = Evidence.__dataclass_fields__
    return tuple(
        Evidence(**{name: decode(value) for name, value in entry.items() if name in fields})
        for entry in content.get("evidence", ())
    )


def guarded_call(log: Log, event: Event) -> GuardedCall:
    """The story of the call that an intent, a verdict or a review records. For display: unverified."""
    content = event.content
    attempt = reversal = None
    if event.kind == Kind.INTENT:
        story = log.find(term("action", event.action or ""))
        attempt = next(
            (found for found in attempts(story) if found.intent.seq == event.seq), Attempt(event, ())
        )
        asked = (
            e.review for e in reversed(story) if e.kind == Kind.REVIEW and not e.step and e.seq > event.seq
        )
        reversal = _review_named(log, next(asked, None))
    decision = {Kind.INTENT.value: "allowed", Kind.REVIEW.value: "held"}.get(event.kind, "blocked")
    return GuardedCall(
        action_id=event.action,
        tool=content.get("tool", str(ERASED)),
        arguments=decode(content["arguments"]) if content else ERASED,
        resource=content.get("resource"),
        at=event.at,
        decision=content.get("decision", decision),
        verdict=content.get("verdict"),
        reason=content.get("reason", str(ERASED)),
        shadow=content.get("shadow", False),
        cost=decode(content.get("cost")),
        policy=content.get("policy"),
        policy_digest=content.get("policy_digest"),
        evidence=evidence_in(content),
        review=_review_named(log, event.review),
        reversal=reversal,
        state=attempt.state if attempt else None,
        result=attempt.result if attempt else None,
        developments=tuple(map(_development, attempt.later if attempt else ())),
        erased=event.erased,
    )


def _review_named(log: Log, review_id: str | None) -> Review | None:
    events = log.find(term("review", review_id)) if review_id else []
    return review_from(events) if events and events[0].kind == Kind.REVIEW else None


def _development(event: Event) -> Development:
    told = {name: event.content.get(name) for name in ("by", "detail", "verdict", "record_id")}
    return Development(kind=event.kind, at=event.at, evidence=evidence_in(event.content), **told)
