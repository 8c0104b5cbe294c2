"""One action's story, and the tally of many."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from auditcore._model.display import display
from auditcore._model.guarded import Development, Evidence, GuardedCall, Review
from auditcore._model.records import DecisionRecord
from auditcore._model.words import VERDICTS, predicate, word
from auditcore._report.text import moment

OUTCOMES = {
    "in_doubt": word("in_doubt"),
    "undo_failed": "undo failed",
    "undo_in_doubt": "undo in doubt",
    "shadow": "ran in shadow mode",
    "undone": word("undone"),
    "refused": f"{word('blocked')} before it ran",
    "held": f"{word('held')} for review",
    "judged": "judged, not enforced here",
    "released": "held, then approved and run",
    "duplicate": f"{word('duplicate')}, not run again",
    "no_effect": "had no effect",
    "committed": "done",
    "recorded": "recorded, not replayed",
}
"""What can become of an action, the most pressing first."""
_DEVELOPMENTS = {
    "committed": "it took effect",
    "no_effect": "it had no effect",
    "absent": "it was found not to have happened",
    "in_doubt": "it was in doubt",
    "undo_started": "an undo began",
    "undone": "it was undone",
    "undo_failed": "the undo failed",
}
_SETTLED = ("committed", "released", "duplicate", "no_effect", "judged", "recorded")
_HELD = {"pending": "held", "approved": "held", "executed": "released"}


@dataclass
class Story:
    """One action: through the gate (`call`), in an `audit` record, in a verdict, or in several of them."""

    tool: str
    arguments: Any
    cost: Any = None
    run: int | None = None
    """The position of its run in the report."""
    step: int | None = None
    call: GuardedCall | None = None
    record: DecisionRecord | None = None
    verdict: str | None = None
    reason: str = ""
    evidence: Sequence[Evidence] = ()
    number: int = 0
    approved_in_framework: bool = False
    original_arguments: Any = None
    """The agent's, if whoever approved it there has changed them."""

    @property
    def outcome(self) -> str:
        call = self.call
        if call is None:
            return "judged" if self.verdict else "recorded"
        if self.would_be and call.state in (None, "committed"):
            return "shadow"
        if call.state:
            return call.state
        if call.decision == "held":
            return _HELD.get(call.review.state if call.review else "pending", "refused")
        return "duplicate" if call.decision in ("duplicate", "undone") else "refused"

    @property
    def is_quiet(self) -> bool:
        """Whether it went as planned."""
        is_settled = self.outcome in _SETTLED
        return is_settled and self.verdict in (None, "allow") and not self.to_reverse

    @property
    def to_reverse(self) -> Review | None:
        """The request that a person reverse it, unless it was reversed or they chose to let it stand."""
        asked = self.call.reversal if self.call and self.outcome == "committed" else None
        return asked if asked and asked.state in ("pending", "approved", "expired") else None

    @property
    def changes(self) -> list[Evidence]:
        """What had changed when it was refused, or when its undo was decided."""
        later = self.to_reverse or self.undo
        return [fact for fact in (later and later.evidence) or self.evidence if fact.changed]

    @property
    def would_be(self) -> str | None:
        """What the gate would have done to a call that ran only because of shadow mode."""
        if self.call and self.call.shadow and self.call.decision != "allowed":
            return predicate("blocked" if self.call.decision == "undone" else self.call.decision)
        return None

    @property
    def undo(self) -> Development | None:
        developments = reversed(self.call.developments) if self.call else ()
        return next((event for event in developments if event.kind == "undo_started"), None)

    def facts(self, limit: int | None) -> list[tuple[str, str]]:
        """The story in order, without its evidence. Values are cut at `limit` characters."""
        return [(term, display(text, limit)) for term, text in self._facts() if text not in (None, "", {})]

    def _facts(self) -> Iterator[tuple[str, Any]]:
        yield "Arguments", self.arguments
        yield "Cost", amount(self.cost)
        if record := self.record:
            by = f" by {record.model.model_id}" if record.model.model_id else ""
            basis = f": {record.model.decision_basis}" if record.model.decision_basis else ""
            yield "Decided", f"{moment(record.decided_at)}{by}{basis}"
        elif self.call:
            yield "Asked", moment(self.call.at)
        if self.call and self.call.policy:
            digest = f" (source digest {self.call.policy_digest[:12]})" if self.call.policy_digest else ""
            yield "Policy", f"{self.call.policy}{digest}"
        verdict = VERDICTS.get(self.verdict, self.verdict) if self.verdict else "none"
        yield "Verdict", ": ".join(filter(None, (verdict, str(self.reason))))
        if self.approved_in_framework:
            yield "Approved", "through the framework's own approval, which names no person"
            yield "Before their edit", self.original_arguments
        if self.call:
            yield from _review_facts(self.call)
        shadow = f"; it would have been {self.would_be}" if self.would_be else ""
        yield "Outcome", OUTCOMES[self.outcome] + shadow
        if self.call:
            yield "Result", self.call.result
            for event in self.call.developments:
                yield "Then", _development(event)
                yield from _found(() if event.verdict else event.evidence)
            if asked := self.call.reversal:
                request = f"a person was asked to undo it ({asked.state}): {asked.reason}"
                yield "Then", f"{moment(asked.asked_at)}, {request}"
                yield from _found(asked.evidence)
            yield "Action id", self.call.action_id if self.call.state else None
        yield "Record id", self.record and self.record.record_id


def _review_facts(call: GuardedCall) -> Iterator[tuple[str, Any]]:
    if not (review := call.review):
        return
    text = f"{review.state}, asked {moment(review.asked_at)} (review {review.id})"
    yield "Review", text
    if review.edited_arguments is not None:
        yield "Agent's arguments", review.arguments
        yield "Edited", f"changed by {review.edited_by} to {display(review.edited_arguments)}"
    if review.needs and review.approvers:
        yield "Approvers", ", ".join(f"{a.by} ({a.role})" if a.role else a.by for a in review.approvers)
    if review.decided_at is not None:
        term = review.state.capitalize() if review.state in ("rejected", "withdrawn", "superseded") else None
        by = f"by {review.decided_by}, " if review.decided_by else ""
        key = f", signed with key {review.decided_with_key}" if review.decided_with_key else ""
        note = f": {review.note}" if review.note else ""
        yield term or "Approved", f"{by}{moment(review.decided_at)}{key}{note}"


def _found(evidence: Sequence[Evidence]) -> Iterator[tuple[str, str]]:
    for fact in evidence:
        if fact.live_at is not None:
            yield "Found then", f"{fact.resource} was {display(fact.live, 200)}"


def _development(event: Development) -> str:
    by = f" ({event.by})" if event.by else ""
    detail = f": {event.detail}" if event.detail else ""
    return f"{moment(event.at)}, {_DEVELOPMENTS.get(event.kind, event.kind)}{by}{detail}"


def _number(cost: Any) -> Decimal | None:
    if isinstance(cost, bool) or not isinstance(cost, int | float | Decimal):
        return None
    number = Decimal(repr(cost) if isinstance(cost, float) else cost)
    return number if number.is_finite() and number and abs(number.adjusted()) < 20 else None


def amount(cost: Any) -> str | None:
    """A cost with at least two decimals and never rounded. It has no unit: the log does not know one."""
    if (number := _number(cost)) is None:
        return display(cost, 40) if cost else None
    return f"{number:,.2f}" if number == round(number, 2) else f"{number:,f}"


class Count(NamedTuple):
    outcome: str
    actions: int
    cost: Decimal | None


def tally(stories: Sequence[Story]) -> list[Count]:
    counts = Counter(story.outcome for story in stories)
    costs: dict[str, Decimal] = {}
    for story in stories:
        if (number := _number(story.cost)) is not None:
            costs[story.outcome] = costs.get(story.outcome, 0) + number
    return [Count(outcome, counts[outcome], costs.get(outcome)) for outcome in OUTCOMES if counts[outcome]]
