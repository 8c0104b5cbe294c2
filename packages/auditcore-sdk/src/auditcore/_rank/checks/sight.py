"""How much of a run its trace shows. A check that reports an absence must have seen everything before it."""

from collections.abc import Mapping
from typing import Any

from auditcore._model.trace import Step, Trace, is_turn
from auditcore._model.values import find_withheld
from auditcore._rank.tool_uses import ToolUse


def shows_its_start(trace: Trace) -> bool:
    """Whether we can see what the run was told. A program's own variables, for one, are not in its trace."""
    told = [trace.system, trace.input, *(step.result for step in trace.steps if step.kind == "message")]
    is_part = trace.attrs.get("continues") or trace.attrs.get("abridged")
    return not is_part and any(told) and not _hides(told[:2])


def is_hidden(step: Step, trace: Trace) -> bool:
    """In our own log, None is what the tool returned. Elsewhere it means that the result was not kept."""
    is_empty = step.kind == "tool_call" and step.status == "ok" and step.result is None
    return _hides(step.result) or (is_empty and trace.format != "auditcore")


def replies(trace: Trace, calls: Mapping[int, ToolUse]) -> set[int]:
    """The turns that only speak. Among agents with no call on record, a speaker may itself be a tool."""
    turns = [step for step in trace.steps if is_turn(step)]
    if not calls and len({step.agent for step in turns}) > 1:
        return set()
    asking = {call.step.turn for call in calls.values()}
    return {step.idx for step in turns if isinstance(step.result, str) and step.idx not in asking}


def _hides(content: Any) -> bool:
    withheld = find_withheld(content)
    return withheld is not None and withheld.reason != "redacted"
