"""Where an action or a review stands, folded from its events."""

import time
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import Any

from auditcore._log.events import Event, Kind
from auditcore._log.index import term
from auditcore._log.log import Log
from auditcore._log.payloads import Intent, ReviewAnswered, ReviewAsked, Sequel, WriteCall
from auditcore._model.guarded import (
    ActionState,
    Approver,
    Decision,
    Development,
    GuardedCall,
    Need,
    Review,
    ReviewState,
    RuleVerdict,
)
from auditcore._model.sameness import fingerprint
from auditcore._model.values import ERASED, decode

STATE_AFTER: dict[str, ActionState] = {
    Kind.INTENT: "in_doubt",
    Kind.IN_DOUBT: "in_doubt",
    Kind.COMMITTED: "committed",
    Kind.NO_EFFECT: "no_effect",
    Kind.ABSENT: "no_effect",
    Kind.UNDO_STARTED: "undo_in_doubt",
    Kind.UNDONE: "undone",
    Kind.UNDO_FAILED: "undo_failed",
}
_DECISION_OF: dict[str, Decision] = {Kind.INTENT: "allowed", Kind.REVIEW: "held"}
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
    def call(self) -> Intent:
        return Intent.of(self.intent)

    @property
    def last(self) -> Event:
        return self.later[-1] if self.later else self.intent

    @property
    def state(self) -> ActionState:
        return STATE_AFTER[self.last.kind]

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
        return next((event for event in outcomes if event.erased or Sequel.of(event).has_result), None)

    @property
    def result(self) -> Any:
        event = self.result_event
        return event and (ERASED if event.erased else decode(Sequel.of(event).result))


def attempts(events: Sequence[Event]) -> list[Attempt]:
    """One action's attempts, in order. It has several only if an earlier one proved to have done nothing."""
    groups: list[list[Event]] = []
    for event in events:
        if event.kind == Kind.INTENT:
            groups.append([event])
        elif groups and event.kind in STATE_AFTER:
            groups[-1].append(event)
    return [Attempt(group[0], group[1:], events[-1].seq) for group in groups]


def latest_attempt(log: Log, action_id: str) -> Attempt | None:
    """From verified events: this is what the gate acts on."""
    found = log.find(term("action", action_id))
    return next(reversed(attempts([log.vouch(e) if e.kind in STATE_AFTER else e for e in found])), None)


def verified_review(log: Log, review_id: str) -> tuple[Event, Review] | None:
    """A review and the event that asked for it."""
    events = verified_events(log, review_id)
    if not events or events[0].kind != Kind.REVIEW:
        return None
    return log.vouch(events[0]), review_from(events)


def verified_events(log: Log, review_id: str) -> list[Event]:
    """Those of one review, without any approval that no trusted approver signed."""
    log.identity.recheck_trust()
    found = log.find(term("review", review_id))
    events = [e for e in found if e.review == review_id and (e.kind != Kind.APPROVED or _counts(log, e))]
    return [e for e in events if e.kind != Kind.ABSENT or log.authentic(e)]


def _counts(log: Log, approval: Event) -> bool:
    key, role = str(approval.envelope.get("key")), ReviewAnswered.of(approval).role
    return log.authentic(approval) and log.identity.trust.vouches(key, role)


def same_person(name: str) -> str:
    """Equal for two spellings of one name."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def needs_of(needs: Sequence[Sequence[Any]], actor: str, approvers: Sequence[Approver]) -> tuple[Need, ...]:
    """Whoever the run acts for does not count, and nobody counts twice, or in two roles."""
    roles, found = {same_person(given.by): given.role for given in reversed(approvers)}, []
    for role, people in needs:
        names = {name for name, own in roles.items() if role in (None, own)}
        missing = max(people - len(names - {same_person(actor), ""}), 0)
        found.append(Need(role=role, people=people, missing=missing))
    return tuple(found)


def _in_words(need: Need) -> str:
    people = f"{need.missing} {'person' if need.missing == 1 else 'people'}"
    return f"{people} with the role {need.role}" if need.role else people


def _since_last_edit(call: ReviewAsked, later: Sequence[Event]) -> tuple[Any, str | None, list[Event]]:
    """The changes, who made them, and their approvals. Each approval names the changes that it is for."""
    changes, editor, approvals = call.changes or {}, call.edited_by, list[Event]()
    for event in takewhile(lambda event: event.kind not in _CLOSED_AS, later):
        if event.kind == Kind.APPROVED:
            answer = ReviewAnswered.of(event)
            if fingerprint(answer.changes or {}) != fingerprint(changes):
                changes, editor, approvals = answer.changes or {}, answer.by, []
            approvals.append(event)
    return decode(changes), editor, approvals


def review_from(events: Sequence[Event]) -> Review:
    asked, *later = events
    call = ReviewAsked.of(asked)
    changes, editor, approvals = _since_last_edit(call, later)
    arguments: Any = ERASED if asked.erased else decode(call.arguments)
    is_edited = bool(changes) and isinstance(arguments, dict)
    answers = list(map(ReviewAnswered.of, approvals))
    approvers = tuple(Approver(by=answer.by or "", role=answer.role) for answer in answers)
    needs = needs_of(call.needs, call.labels.get("actor", ""), approvers)
    awaits = " and ".join(_in_words(need) for need in needs if need.missing) or None
    decision = approvals[-1] if approvals and not awaits and bool(changes) == is_edited else None
    # An intent whose call never began leaves the approval unused.
    unused = {
        before.seq for before, e in pairwise(later) if (before.kind, e.kind) == (Kind.INTENT, Kind.ABSENT)
    }
    closing = next((e for e in later if e.kind in _CLOSED_AS and e.seq not in unused), None)
    deadlines = list(filter(None, [call.expires_at, *(answer.expires_at for answer in answers)]))
    state: ReviewState = "approved" if decision else "pending"
    if closing:
        state = _CLOSED_AS[closing.kind]
    elif any(e.erased for e in (asked, *approvals)) or (deadlines and min(deadlines) <= time.time()):
        state = "expired"
    decided = closing if closing and state != "executed" else decision
    answer = ReviewAnswered.of(decided or {})
    return Review(
        id=asked.review or "",
        action_id=(closing if closing and closing.kind == Kind.INTENT else asked).action or "",
        state=state,
        purpose=call.purpose,
        tool=call.tool,
        arguments=arguments,
        reason=call.reason,
        evidence=call.decoded_evidence,
        run=asked.run,
        conversation=call.conversation,
        labels=dict(call.labels),
        asked_at=asked.at,
        expires_at=min(deadlines, default=None),
        decided_by=answer.by,
        decided_at=decided.at if decided else None,
        decided_with_key=decided.envelope.get("key") if decided else None,
        note=answer.detail,
        approvers=approvers,
        awaits=awaits if state == "pending" else None,
        needs=needs,
        rules=tuple(said["rule"] for said in call.rules if _holds(RuleVerdict(**said), call)),
        edited_arguments={**arguments, **changes} if is_edited else None,
        edited_by=editor if isinstance(arguments, dict) else None,
        schema=call.schema,
    )


def _holds(said: RuleVerdict, call: ReviewAsked) -> bool:
    return call.purpose == "act" and said.outcome == "review" and not said.shadow


def guarded_call(log: Log, event: Event) -> GuardedCall:
    """The story of the call that an intent, a verdict or a review records. For display: unverified."""
    call, attempt, reversal = WriteCall.of(event), None, None
    developments: list[Event] = []
    if event.kind == Kind.INTENT:
        story = [e for e in log.find(term("action", event.action or "")) if e.seq > event.seq]
        attempt = attempts([event, *story])[0]
        late = [
            e for e in story if e.kind == Kind.LATE_OUTCOME and (e.run, e.step) == (event.run, event.step)
        ]
        developments = sorted([*attempt.later, *late], key=lambda e: e.seq)
        asked = (e.review for e in reversed(story) if e.kind == Kind.REVIEW and not e.step)
        reversal = _review_named(log, next(asked, None))
    return GuardedCall(
        action_id=event.action,
        tool=call.tool,
        arguments=ERASED if event.erased else decode(call.arguments),
        resource=call.resource,
        at=event.at,
        decision=call.decision or _DECISION_OF.get(event.kind, "blocked"),
        verdict=call.verdict,
        reason=call.reason,
        shadow=call.shadow,
        cost=decode(call.cost),
        policy=call.policy,
        policy_digest=call.policy_digest,
        evidence=call.decoded_evidence,
        review=_review_named(log, event.review),
        reversal=reversal,
        state=attempt.state if attempt else None,
        result=attempt.result if attempt else None,
        developments=tuple(map(_development, developments)),
        erased=event.erased,
        rules=tuple(RuleVerdict(**said) for said in call.rules),
        rules_digest=call.rules_digest,
        lists=tuple(call.lists),
    )


def _review_named(log: Log, review_id: str | None) -> Review | None:
    events = log.find(term("review", review_id)) if review_id else []
    return review_from(events) if events and events[0].kind == Kind.REVIEW else None


def _development(event: Event) -> Development:
    told = Sequel.of(event)
    return Development(
        kind=event.kind,
        at=event.at,
        by=told.by,
        detail=told.detail,
        verdict=told.verdict,
        record_id=told.record_id,
        evidence=told.decoded_evidence,
    )
