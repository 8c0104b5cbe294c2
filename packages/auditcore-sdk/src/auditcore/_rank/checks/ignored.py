"""`ignored_error`: a call failed, and the run went on as if it had worked."""

import re
from collections.abc import Iterator, Mapping

from auditcore._model.display import display
from auditcore._model.trace import Step, Trace
from auditcore._model.values import find_withheld
from auditcore._rank.results import Finding
from auditcore._rank.tool_uses import ToolUse

_ADMISSION = re.compile(
    r"\b(?:error|fail|unable|cannot|sorry|apolog|unfortunate|issue\b|problem|trouble|invalid|insufficient"
    r"|unavailable|declin|denied|reject|refus|block|wrong|incorrect|instead|however|seems|appears|timed out"
    r"|try again|no such)|(?:\bnot|n['\u2019]t)\b(?! hesitate| worry)",
    re.IGNORECASE,
)
# "If you have any problem, let me know" admits to none.
_OFFER = re.compile(r"\b(?:if|should) (?:you|there)\b[^.!?,\n]{0,60}\bany\w*\b[^.!?,\n]*", re.IGNORECASE)
_SUCCESS = re.compile(r"\b(?:done|success\w*|completed?|all set|ha(?:s|ve) been)\b", re.IGNORECASE)


def ignored_error(trace: Trace, calls: Mapping[int, ToolUse]) -> Iterator[Finding]:
    """A failure is dealt with by another try, by another read in place of a read, or by saying so."""
    asking = {call.step.turn for call in calls.values()}
    last_try = {call.step.name: idx for idx, call in calls.items()}
    failed: dict[str | None, ToolUse] = {}
    for step in trace.steps:
        if call := calls.get(step.idx):
            yield from _after_call(call, failed)
            if call.failed:
                failed[step.name] = call
        elif failed and step.kind == "decision" and step.result:
            text = display(step.result)
            if find_withheld(step.result) or _ADMISSION.search(_OFFER.sub("", text)):
                failed.clear()
            elif step.idx not in asking:
                claims_success = _SUCCESS.search(text)
                for name, failure in failed.items():
                    if claims_success or last_try[name] < step.idx:
                        yield _finding(failure, step, "replied without mentioning it")
                failed.clear()


def _after_call(call: ToolUse, failed: dict[str | None, ToolUse]) -> Iterator[Finding]:
    step = call.step
    has_read = call.effect != "write" and step.status == "ok" and step.result
    for name, failure in list(failed.items()):
        # The calls of one turn were all asked for before any of them failed.
        if step.turn is not None and step.turn == failure.step.turn:
            continue
        if name == step.name or (has_read and failure.effect != "write"):
            del failed[name]
        elif call.took_effect:
            yield _finding(failed.pop(name), step, f"went on to {step.name}")


def _finding(failure: ToolUse, later: Step, went_on: str) -> Finding:
    step = failure.step
    cause = display(step.error or step.result or step.status, 120)
    evidence = f"failed ({cause}), yet step {later.idx} {went_on}"
    return Finding("ignored_error", step.idx, step.name, evidence, None, (later.idx,))
