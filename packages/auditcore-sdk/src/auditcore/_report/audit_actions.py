"""Each action's story, from the gate's events and from `replay`'s verdicts. One action is told once."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, NamedTuple

from auditcore._log.opening import current_log
from auditcore._model.guarded import Development, Evidence, GuardedCall, Review
from auditcore._model.records import Action, DecisionRecord, FixAction, Verdict, record_from
from auditcore._model.trace import Step, Trace
from auditcore._model.values import decode, display, encode
from auditcore._report.text import moment

OUTCOMES = {
    "in_doubt": "in doubt",
    "undo_failed": "undo failed",
    "undo_in_doubt": "undo in doubt",
    "shadow": "ran in shadow mode",
    "undone": "reversed",
    "refused": "refused before it ran",
    "held": "held for review",
    "judged": "judged, not enforced here",
    "duplicate": "repeat, not run again",
    "no_effect": "had no effect",
    "committed": "done",
    "recorded": "recorded, not replayed",
}
"""What can become of an action, the most pressing first."""
_DEVELOPMENTS = {
    "committed": "it took effect",
    "no_effect": "it had no effect",
    "absent": "it was found not to have happened",
    "in_doubt": "it may or may not have taken effect",
    "undo_started": "an undo began",
    "undone": "it was reversed",
    "undo_failed": "the undo failed",
}
_WOULD_BE = {"held": "held for review", "duplicate": "skipped as a repeat"}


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

    @property
    def outcome(self) -> str:
        call = self.call
        if call is None:
            return "judged" if self.verdict else "recorded"
        if call.shadow and call.decision != "allowed":
            return "shadow"
        return call.state or {"held": "held", "duplicate": "duplicate", "undone": "duplicate"}.get(
            call.decision, "refused"
        )

    @property
    def is_quiet(self) -> bool:
        """Whether it went as planned."""
        is_settled = self.outcome in ("committed", "duplicate", "no_effect", "judged", "recorded")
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
    def would_be(self) -> str:
        """What the gate would have done, had it not been in shadow mode."""
        return _WOULD_BE.get(self.call.decision if self.call else "", "refused")

    @property
    def undo(self) -> Development | None:
        developments = reversed(self.call.developments) if self.call else ()
        return next((event for event in developments if event.kind == "undo_started"), None)

    def facts(self, limit: int) -> list[tuple[str, str]]:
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
        yield "Verdict", ": ".join(filter(None, (self.verdict or "none", str(self.reason))))
        if self.call:
            yield from _review_facts(self.call)
        shadow = f"; it would have been {self.would_be}" if self.outcome == "shadow" else ""
        yield "Outcome", OUTCOMES[self.outcome] + shadow
        if self.call:
            yield "Result", self.call.result
            for event in self.call.developments:
                yield "Then", _development(event)
                yield from _found(() if event.verdict else event.evidence)
            if asked := self.call.reversal:
                yield (
                    "Then",
                    f"{moment(asked.asked_at)}, a person was asked to reverse it ({asked.state}): {asked.reason}",
                )
                yield from _found(asked.evidence)
            yield "Action id", self.call.action_id if self.call.state else None
        yield "Record id", self.record and self.record.record_id


def _review_facts(call: GuardedCall) -> Iterator[tuple[str, str]]:
    if not (review := call.review):
        return
    text = f"{review.state}, asked {moment(review.asked_at)} (review {review.id})"
    yield "Review", text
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


def stories_of(
    traces: Sequence[Trace], records: Iterable[DecisionRecord], verdicts: Iterable[Verdict]
) -> list[Story]:
    placed = [(run, step) for run, trace in enumerate(traces) for step in trace.steps]
    calls = _last_of_each_review([_of_call(step.guard, run, step) for run, step in placed if step.guard])
    decided = {
        step.node_attrs["record_id"]: _of_record(_stored(step.node_attrs["record"]), run, step.idx)
        for run, step in placed
        if "record" in step.node_attrs and traces[run].format in ("auditcore", "auditable")
    }
    for record in records:
        decided.setdefault(record.record_id or id(record), _of_record(_stored(record.to_dict(), True)))
    joined = _join(calls, decided)
    unjoined = [story for key, story in decided.items() if key not in joined]
    stories = [*calls, *unjoined]
    stories += _apply(verdicts, stories, {**decided, **joined})
    stories.sort(key=lambda story: (story.run is None, story.run or 0, story.step or 0))
    for number, story in enumerate(stories, 1):
        story.number = number
    return stories


def _stored(fields: Any, encoded: bool = False) -> DecisionRecord:
    """Records are shown as they are stored, and so redacted."""
    return record_from(fields if encoded else encode(fields), signed=True)


def _of_call(call: GuardedCall, run: int, step: Step) -> Story:
    story = Story(call.tool, call.arguments, call.cost, run, step.idx, call)
    story.verdict, story.reason, story.evidence = call.verdict, call.reason, call.evidence
    if (undo := story.undo) and undo.verdict:
        story.verdict, story.reason = undo.verdict, undo.detail or ""
        story.evidence = undo.evidence
    return story


def _last_of_each_review(stories: list[Story]) -> list[Story]:
    """A call that was held and the call that followed the decision are one action."""
    last = {story.call.review.id: story for story in stories if story.call and story.call.review}
    return [
        story
        for story in stories
        if story.outcome != "held"
        or not (story.call and story.call.review)
        or last[story.call.review.id] is story
    ]


def _of_record(record: DecisionRecord, run: int | None = None, step: int | None = None) -> Story:
    span, snapshot = record.harness, record.data.snapshot
    state = snapshot.state if isinstance(snapshot.state, dict) else {"state": snapshot.state}
    seen = [
        Evidence(name=str(name), resource=str(name), tool="", seen=value, seen_at=snapshot.captured_at)
        for name, value in state.items()
    ]
    tool = str(span.action_type or record.action_type)
    return Story(tool, span.arguments, span.cost, run, step, record=record, evidence=seen)


def _identity(tool: Any, arguments: Any) -> tuple[str, str]:
    return str(tool), display(arguments)


def _through_action_gate(story: Story) -> bool:
    return story.call is not None and story.call.resource is None and not story.call.erased


def _join(calls: Sequence[Story], decided: dict[Any, Story]) -> dict[Any, Story]:
    """Give each `ActionGate` action its record: the one that its undo names, else the first equal one."""
    named = {story.undo.record_id: story for story in calls if story.undo and story.undo.record_id}
    joined = {key: story for key, story in named.items() if key in decided}
    waiting: dict[tuple[str, str], deque[Any]] = defaultdict(deque)
    for key, story in decided.items():
        if key not in joined:
            waiting[_identity(story.tool, story.arguments)].append(key)
    for story in filter(_through_action_gate, calls):
        equal = waiting.get(_identity(story.tool, story.arguments))
        if equal and not (story.undo and story.undo.record_id):
            joined[equal.popleft()] = story
    for key, story in joined.items():
        story.record, story.evidence = decided[key].record, story.evidence or decided[key].evidence
    return {**named, **joined}


def _apply(verdicts: Iterable[Verdict], stories: Sequence[Story], by_record: dict[Any, Story]) -> list[Story]:
    """Put each verdict on the action that it judged, and return stories for those that have none."""
    enforced = Counter(
        (*_identity(story.tool, story.arguments), story.verdict)
        for story in filter(_through_action_gate, stories)
        if story.outcome in ("refused", "held")
    )
    own = []
    for verdict in verdicts:
        judged, story = _of_verdict(verdict), by_record.get(verdict.record_id)
        key = (*_identity(judged.tool, judged.arguments), judged.verdict)
        if story and story.verdict in (None, judged.verdict):
            story.reason = story.reason if story.verdict else judged.reason
            story.verdict, story.evidence = judged.verdict, judged.evidence or story.evidence
        elif not story and enforced[key]:
            enforced[key] -= 1
        else:
            judged.record = story.record if story else None
            own.append(judged)
    return own


def _of_verdict(verdict: Verdict) -> Story:
    """A verdict in memory holds the originals, so they are redacted here as the log would have them."""
    log, action = current_log(), verdict._subject or Action("the decision")

    def hide(value: Any) -> Any:
        return decode(log.conceal(value))

    story = Story(hide(action.type), hide(action.arguments), action.cost)
    story.verdict, story.reason = FixAction(verdict.action).value, log.scrub(verdict.reason)
    for fact in verdict._evidence:
        # Under its name, which may be what marks it as a secret.
        seen, live = (next(iter(hide({fact.name: value}).values())) for value in (fact.seen, fact.live))
        story.evidence = [*story.evidence, replace(fact, seen=seen, live=live)]
    return story
