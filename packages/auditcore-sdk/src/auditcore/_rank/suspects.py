"""Where to look first if the run went wrong. Each signal gives a step a weight and a reason; weights add."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, pairwise

from auditcore._graph.layers import StepGraph
from auditcore._model.display import display
from auditcore._model.trace import Step, Trace
from auditcore._model.words import word
from auditcore._rank.claims import CRASH, claims_of, is_output_of
from auditcore._rank.peers import Peers
from auditcore._rank.results import Finding, Suspect, label_of, steps_text
from auditcore._rank.tool_uses import ToolUse

_Signal = tuple[int, float, str]
_QUOTED_CHARS = 200
_ASKING = re.compile(r"\?|\b(?:task|question|please|you|your)\b", re.IGNORECASE)


def suspects_of(
    trace: Trace, calls: Mapping[int, ToolUse], findings: Sequence[Finding], peers: Peers
) -> list[Suspect]:
    signals = chain(
        (
            (idx, 2.0, f"has the finding {rule}")
            for idx, rule in dict.fromkeys((f.step, f.rule) for f in findings)
        ),
        _writes(trace, calls),
        peers.unusual_writes(),
        _set_ups(calls),
        _failures(trace),
        _claims(trace),
    )
    weights = {step.idx: 0.0 for step in trace.steps}
    reasons: dict[int, list[str]] = {}
    for idx, weight, reason in sorted(signals, key=lambda signal: -signal[1]):
        weights[idx] += weight
        reasons.setdefault(idx, []).append(reason)
    dependents = StepGraph(trace.steps).dependents
    order = sorted(trace.steps, key=lambda step: (-weights[step.idx], -len(dependents[step.idx]), step.idx))
    return [
        Suspect(step.idx, label_of(step), tuple(reasons.get(step.idx) or _used_by(dependents[step.idx])))
        for step in order
    ]


def _early(earlier: int) -> float:
    """Of several chances to go wrong, the first counts most: what follows may only be its consequence."""
    return 1 / (1 + earlier / 4)


def _writes(trace: Trace, calls: Mapping[int, ToolUse]) -> Iterator[_Signal]:
    """A write is where a mistake becomes real, and the message before it is what it acted on."""
    request = None
    count = 0
    for step in trace.steps:
        if step.kind == "message":
            request = step
        elif (call := calls.get(step.idx)) and call.effect == "write" and step.status != "duplicate":
            yield step.idx, _early(count), "is a write" if count else "is the first write"
            if request:
                yield request.idx, _early(count) / 2, f"is the last message before {call.place}"
            request, count = None, count + 1


def _set_ups(calls: Mapping[int, ToolUse]) -> Iterator[_Signal]:
    """A write that fails on what an earlier write changed points at the earlier one."""
    changed: dict[str, ToolUse] = {}
    blamed = set()
    for call in calls.values():
        things = sorted({*call.subject, *call.step.writes})
        if call.took_effect:
            changed.update(dict.fromkeys(things, call))
        elif call.effect == "write" and call.failed:
            cause = next((changed[thing].step.idx for thing in things if thing in changed), None)
            if cause is not None and cause not in blamed:
                blamed.add(cause)
                yield cause, 1.0, f"changed what {call.place} then failed on"


def _failures(trace: Trace) -> Iterator[_Signal]:
    """An error that the run never got past counts more than one that it did."""
    # An error travels up through the nodes around it. The innermost step is where it began.
    passed_on = {step.parent for step in trace.steps if step.status == "error"}
    for before, step in zip([None, *trace.steps], trace.steps, strict=False):
        is_last = step is trace.steps[-1]
        if step.status not in ("ok", "duplicate") and step.idx not in passed_on:
            cause = display(step.error or step.result or "", 120)
            reason = f"has status {word(step.status)}" + (cause and f" ({cause})")
            yield step.idx, 1.0 if is_last else 0.5, reason
        elif step.kind == "decision" and isinstance(step.result, str) and CRASH.search(step.result):
            if is_last and not (before and is_output_of(before, step)):
                yield step.idx, 1.0, "ends the run with an error"
            elif before and before.kind == "decision":
                yield before.idx, 0.25, f"is answered by an error at step {step.idx}"


def _claims(trace: Trace) -> Iterator[_Signal]:
    """A wrong claim does harm once others repeat it or the user is told it."""
    brief = _brief(trace)
    replies = {step.idx for step, after in pairwise(trace.steps) if after.kind == "message"}
    count = 0
    for claim in claims_of(trace):
        step, takers = claim.step, claim.takers
        reach = len(takers) or step.idx in replies
        weight = (0.25 + reach / (reach + 1)) * _early(count)
        reason = f"is the first to state {display(claim.value, 60)}"
        if takers:
            reason += f", which {steps_text(takers)} {'takes' if len(takers) == 1 else 'take'} up"
        is_weak = step is brief or claim.is_term
        yield step.idx, weight / 2 if is_weak else weight, reason
        count += not is_weak


def _brief(trace: Trace) -> Step | None:
    """The first turn, if it hands out the task: it opens the run by asking, or it quotes the request."""
    request = ""
    for step in trace.steps:
        if step.kind == "message" and not request:
            request = " ".join(display(step.result).split())[:_QUOTED_CHARS]
        elif step.kind == "decision":
            text = " ".join(display(step.result).split())
            hands_out = len(request) > 40 and request in text if request else _ASKING.search(text)
            return step if hands_out else None
    return None


def _used_by(dependents: Sequence[int]) -> list[str]:
    return [f"is relied on by {steps_text(dependents)}"] if dependents else []
