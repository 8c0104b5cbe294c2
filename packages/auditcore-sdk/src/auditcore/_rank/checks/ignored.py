"""`ignored_error`: a call failed, and the run ended without dealing with it or saying so."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from auditcore._model.display import display
from auditcore._model.trace import Step
from auditcore._model.values import find_withheld
from auditcore._rank.checks.check import Check
from auditcore._rank.checks.sight import Sight
from auditcore._rank.results import Finding
from auditcore._rank.tool_uses import ToolUse

_ADMISSION = re.compile(
    r"\b(?:error|fail|unable|cannot|unfortunate|issue\b|problem|trouble|invalid|insufficient|unavailable"
    r"|unsuccessful|declin|denied|reject|refus|block|wrong|incorrect|timed out|try again|no such|no longer"
    r"|(?:could|can|did|was|were)(?: not|n?['\u2019]t))",
    re.IGNORECASE,
)
# These tell of a failure only in the reply that comes straight after it.
_HEDGE = re.compile(
    r"\b(?:instead|however|seems|appears|sorry,? but|already)|(?:\bnot|n['\u2019]t)\b(?! hesitate| worry)",
    re.IGNORECASE,
)
# "If you have any problem, let me know" and "sorry for the trouble" admit to nothing.
_COURTESY = re.compile(
    r"\b(?:if|should) (?:you|there)\b[^.!?,\n]{0,60}\bany\w*\b[^.!?,\n]*"
    r"|\b(?:sorry|apolog\w+) (?:for|about) (?:\w+ ){0,2}(?:trouble|problem|issue)",
    re.IGNORECASE,
)
_SUCCESS = re.compile(r"\b(?:done|success\w*|completed?|all set|ha(?:s|ve) been)\b", re.IGNORECASE)


@dataclass
class _Failure:
    call: ToolUse
    passed_over: Step | None = None
    """The first write or reply that went on as if the call had worked."""
    replied: bool = False
    misreported: bool = False
    """The user was told of a success, which a later try does not take back."""


class IgnoredError(Check):
    """A failure is dealt with by another try, by another call in its place, or by saying so at any time.

    So no step settles a finding: only the end of the run does.
    """

    def __init__(self, sight: Sight) -> None:
        super().__init__(sight)
        self._failures: dict[str | None, _Failure] = {}

    def take(self, step: Step, call: ToolUse | None) -> Iterable[Finding]:
        if call:
            _after_call(call, self._failures)
            if call.failed:
                self._failures.setdefault(step.name, _Failure(call))
        elif self._failures and step.kind == "decision" and step.result:
            _after_words(step, step.idx not in self.sight.asking, self._failures)
        return ()

    def standing(self, found: list[Finding]) -> Iterable[Finding]:
        return [_finding(f.call.step, f.passed_over) for f in self._failures.values() if f.passed_over]


def _after_call(call: ToolUse, failures: dict[str | None, _Failure]) -> None:
    for name, failure in list(failures.items()):
        # The calls of one turn were all asked for before any of them failed.
        if failure.misreported or (call.step.turn is not None and call.step.turn == failure.call.step.turn):
            continue
        if _replaces(call, failure.call):
            del failures[name]
        elif call.took_effect:
            failure.passed_over = failure.passed_over or call.step


def _replaces(call: ToolUse, failed: ToolUse) -> bool:
    """The same tool, a read for a read, or another write with the same particulars."""
    if call.step.name == failed.step.name:
        return True
    if failed.effect != "write":
        return call.effect != "write" and call.step.status == "ok" and bool(call.step.result)
    return call.took_effect and len(failed.subject & call.subject) > 1


def _after_words(step: Step, is_reply: bool, failures: dict[str | None, _Failure]) -> None:
    text = _COURTESY.sub("", display(step.result))
    if find_withheld(step.result) or _ADMISSION.search(text):
        failures.clear()
    hedges, claims_success = _HEDGE.search(text), _SUCCESS.search(text)
    for name, failure in list(failures.items()):
        if failure.replied:
            continue
        asks_again = is_reply and "?" in text and failure.call.effect != "write" and not claims_success
        if hedges or asks_again:
            del failures[name]
        elif is_reply:
            failure.replied, failure.passed_over = True, failure.passed_over or step
            failure.misreported = bool(claims_success) and failure.passed_over is step


def _finding(step: Step, later: Step) -> Finding:
    cause = display(step.error or step.result or step.status, 120)
    went_on = f"went on to {later.name}" if later.effect or later.kind == "tool_call" else "replied"
    evidence = f"failed ({cause}), yet step {later.idx} {went_on}, and no reply mentions the failure"
    return Finding("ignored_error", step.idx, step.name, evidence, None, (later.idx,))
