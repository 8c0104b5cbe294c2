"""Finds the actions in runs, records and verdicts. One that stands in several of them is told once."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import Any

from auditcore._gate.call.facts import redacted
from auditcore._log.opening import current_log
from auditcore._model.display import display
from auditcore._model.guarded import Evidence, GuardedCall
from auditcore._model.records import Action, DecisionRecord, FixAction, Verdict, record_from
from auditcore._model.trace import Step, Trace
from auditcore._model.values import decode
from auditcore._report.audit.story import Story

_GRAVITY = (None, "allow", "human_review", "rollback", "block")


def stories_of(
    traces: Sequence[Trace], records: Iterable[DecisionRecord], verdicts: Iterable[Verdict]
) -> list[Story]:
    placed = [(run, step) for run, trace in enumerate(traces) for step in trace.steps]
    calls = _last_of_each_review([_of_call(step.guard, run, step) for run, step in placed if step.guard])
    decided: dict[object, Story] = {
        step.record.record_id: _of_record(step.record, run, step.idx) for run, step in placed if step.record
    }
    for record in records:
        as_stored = record_from(record.to_dict(), signed=True)  # And so redacted.
        decided.setdefault(record.record_id or id(record), _of_record(as_stored))
    joined = _join(calls, decided)
    unjoined = [story for key, story in decided.items() if key not in joined]
    stories = [*calls, *unjoined]
    stories += _apply(verdicts, stories, {**decided, **joined})
    stories.sort(key=lambda story: (story.run is None, story.run or 0, story.step or 0))
    for number, story in enumerate(stories, 1):
        story.number = number
    return stories


def _of_call(call: GuardedCall, run: int, step: Step) -> Story:
    story = Story(call.tool, call.arguments, call.cost, run, step.idx, call)
    story.verdict, story.reason, story.evidence = call.verdict, call.reason, call.evidence
    # A framework also hears of the approval that a review gave, on the step that this lets through.
    if step.node_attrs.get("approved") is True and not (call.review and call.decision != "held"):
        story.approved_in_framework, story.original_arguments = True, step.node_attrs.get("original_args")
    if (undo := story.undo) and undo.verdict:
        story.verdict, story.reason = undo.verdict, undo.detail or ""
        story.evidence = undo.evidence
    return story


def _last_of_each_review(stories: list[Story]) -> list[Story]:
    """A call that was held and the call that followed the decision are one action."""
    last: dict[str, Story] = {}
    kept = []
    for story in reversed(stories):
        review = story.call and story.call.review
        later = last.setdefault(review.id, story) if review else story
        if later is story or not (story.call and story.call.decision == "held"):
            kept.append(story)
        elif story.approved_in_framework:
            later.approved_in_framework, later.original_arguments = True, story.original_arguments
    return kept[::-1]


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
    """Give each action the gravest verdict on it, and return stories for verdicts that have no action."""
    enforced = Counter(
        (*_identity(story.tool, story.arguments), story.verdict)
        for story in filter(_through_action_gate, stories)
        if story.outcome in ("refused", "held")
    )
    own = []
    for verdict in verdicts:
        judged, story = _of_verdict(verdict), by_record.get(verdict.record_id)
        key = (*_identity(judged.tool, judged.arguments), judged.verdict)
        if enforced[key]:
            enforced[key] -= 1
        elif story is None:
            own.append(judged)
            by_record[verdict.record_id or id(judged)] = judged
        elif _GRAVITY.index(judged.verdict) > _GRAVITY.index(story.verdict):
            story.verdict, story.reason = judged.verdict, judged.reason
            story.evidence = judged.evidence or story.evidence
    return own


def _of_verdict(verdict: Verdict) -> Story:
    """A verdict in memory holds the originals, so they are redacted here as the log would have them."""
    log, action = current_log(), verdict._subject or Action("the decision")
    story = Story(log.scrub(action.type), decode(log.conceal(action.arguments)), action.cost)
    story.verdict, story.reason = FixAction(verdict.action).value, log.scrub(verdict.reason)
    story.evidence = redacted(log, verdict._evidence)
    return story
