"""A decorated function in playback. No body runs, but today's guard judges the recorded values."""

from dataclasses import replace
from typing import Any

from auditcore._capture.call_site import CallSite, call_site
from auditcore._capture.playback import Recording
from auditcore._gate.call.facts import Fact
from auditcore._gate.call.policies import judge, why_review
from auditcore._gate.call.request import action_of
from auditcore._gate.declare.signatures import Bound
from auditcore._gate.declare.tools import Read, Write, defined
from auditcore._gate.running.runners import Runner
from auditcore._model.errors import warn
from auditcore._model.guarded import Evidence
from auditcore._model.records import FixAction
from auditcore._model.templates import ToolCall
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
    verdict, reason = await judge(runner, write.policy, action, facts, lists)
    refused = verdict in (FixAction.ROLLBACK, FixAction.BLOCK)
    if refused != (then.decision == "blocked"):
        return f"refuses it: {reason}" if refused else f"lets through what was refused: {then.reason}"
    doubt = verdict is FixAction.HUMAN_REVIEW
    held = None if refused else reason if doubt else await why_review(runner, write.review, action)
    if not refused and bool(held) != (then.decision == "held" or then.review is not None):
        return f"holds it: {held}" if held else "asks for no review, where the recording has one"
    return None


def _fact(entry: Evidence) -> Fact:
    read = next((found for found in defined(Read) if found.name == entry.tool), None)
    seen, live = (
        read.signature.rebuilt_result(value) if read else value for value in (entry.seen, entry.live)
    )
    failure = f"{entry.resource} could not be read again" if entry.live_at is None else None
    return replace(Fact(**vars(entry)), seen=seen, live=live, failure=failure)
