"""A decorated function in playback. No body runs, but today's guard judges the recorded values."""

from dataclasses import replace
from typing import Any

from auditcore._capture.call_site import CallSite
from auditcore._capture.claiming import call_site
from auditcore._capture.playback import Recording
from auditcore._gate.call.facts import Fact
from auditcore._gate.call.policies import judge, why_review
from auditcore._gate.call.request import action_of
from auditcore._gate.declare.signatures import Bound
from auditcore._gate.declare.tools import Read, Write, defined
from auditcore._gate.running.runners import Runner
from auditcore._inputs.templates import ToolCall
from auditcore._log.reading.pauses import PAUSED_BY
from auditcore._model.errors import warn
from auditcore._model.guarded import Evidence
from auditcore._model.records import FixAction
from auditcore._model.trace import Step
from auditcore._model.values import find_withheld


async def played(runner: Runner, recording: Recording, tool: Read | Write, bound: Bound) -> Any:
    with call_site(tool.name, tool.function, tool.declaration().effect, bound.arguments) as site:
        step = recording.call(site.step.taken.name or "", bound.arguments)
        if isinstance(tool, Write) and (how := await _departure(runner, recording, tool, bound, site, step)):
            raise recording.depart(step, f"today's guard on {tool.name} {how}")
        if step.error:
            return await runner.call(lambda: _raise(recording.error(step)))
        site.step.report(step.result, status=step.status)
        return tool.signature.rebuilt_result(step.result)


def _raise(error: Exception) -> None:
    raise error


async def _departure(
    runner: Runner, recording: Recording, write: Write, bound: Bound, site: CallSite, step: Step
) -> str | None:
    if (then := step.guard) is None or then.verdict is None:  # A repeat, say, never reached a policy.
        return None
    if (then.shadow and write.ruled) or PAUSED_BY in then.reason:  # No recorded value decided these.
        return None
    if withheld := find_withheld([(entry.seen, entry.live) for entry in then.evidence]):
        warn(f"today's guard on {write.name} is not tested: a value is {withheld.reason} in the log")
        return None
    labels = {**recording.trace.labels, **site.labels}
    named = write.relied_on(ToolCall(bound.arguments, labels, bound.injected))
    lists = [name for name, value in named.items() if isinstance(value, list)]
    wanted = [name for name in (*named, *write.checks) if named.get(name) != []]
    facts = [_fact(entry) for entry in then.evidence if entry.name in wanted]
    if missing := set(wanted) - {fact.name for fact in facts}:
        return f"rests on {min(missing)!r}, of which the recording has no value"
    action = replace(action_of(write, bound, labels), id=then.action_id)
    by_rules = _found_by_rules(recording, write, step)
    judged = facts if write.policy or not write.ruled else []  # The rules know which drift is harmless.
    verdict, reason = await judge(runner, write.policy, action, judged, lists)
    refusal = by_rules.get("block") or (reason if verdict in (FixAction.ROLLBACK, FixAction.BLOCK) else None)
    if bool(refusal) != (then.decision == "blocked"):
        return f"refuses it: {refusal}" if refusal else f"lets through what was refused: {then.reason}"
    if refusal:
        return None
    own = reason if verdict is FixAction.HUMAN_REVIEW else await why_review(runner, write.review, action)
    held, was_held = by_rules.get("review") or own, then.decision == "held" or then.review is not None
    if held and not was_held:
        return f"holds it: {held}"
    return (
        "asks for no review, where the recording has one" if was_held and not (held or write.ruled) else None
    )


def _found_by_rules(recording: Recording, write: Write, step: Step) -> dict[str, str]:
    """By outcome, why today's rule file would have stopped this call."""
    if write.ruled is None:
        return {}
    from auditcore._rules.recorded.check import check_trace

    check = check_trace(write.ruled.rules, recording.trace)
    found = (finding for finding in (*check.unknown, *check.violations) if finding.step == step.idx)
    return {finding.outcome: f"the rule {finding.rule!r}: {finding.reason}" for finding in found}


def _fact(entry: Evidence) -> Fact:
    read = next((found for found in defined(Read) if found.name == entry.tool), None)
    seen, live = (
        read.signature.rebuilt_result(value) if read else value for value in (entry.seen, entry.live)
    )
    failure = f"{entry.resource} could not be read again" if entry.live_at is None else None
    return replace(Fact(**vars(entry)), seen=seen, live=live, failure=failure)
