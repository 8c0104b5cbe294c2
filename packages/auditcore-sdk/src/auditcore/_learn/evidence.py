"""What the evaluator of `check` says of rules, set beside how each call turned out."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from auditcore._inputs.documents import Document
from auditcore._learn.calls import Call, Recordings
from auditcore._learn.tools import Tool
from auditcore._rules.file.loading import compile_rules
from auditcore._rules.recorded.check import judged_calls
from auditcore._rules.ruleset import RELIES_ON


@dataclass
class Evidence:
    applied: int = 0
    violations: int = 0
    unknown: int = 0
    """These three are what `check` prints."""
    held: list[Call] = field(default_factory=list)
    missed: int = 0
    """Successful calls that broke it, or on which it is unknown although their records were at hand."""
    caught: set[Call] = field(default_factory=set)
    """Failed calls that broke it."""

    @property
    def successes(self) -> int:
        return len(self.held) + self.missed


def count(
    recordings: Recordings, tools: Iterable[Tool], rules: Iterable[Mapping[str, Any]]
) -> Mapping[tuple[str, str | None], Evidence]:
    """By the rule's name and a tool, or None for all its tools."""
    file = {"shadow": True, "tools": {tool.name: tool.options for tool in tools}, "rules": list(rules)}
    calls = {call.place: call for calls in recordings.conversations.values() for call in calls}
    found: dict[tuple[str, str | None], Evidence] = defaultdict(Evidence)
    for run, judged in judged_calls(compile_rules(Document(file, "the draft")), recordings.traces):
        call = calls.get((run, judged.step.idx))
        unread = any(result.rule == RELIES_ON and result.status != "passed" for result in judged.results)
        for result in judged.results:
            for evidence in (found[result.rule, None], found[result.rule, judged.step.name]):
                evidence.applied += 1
                evidence.violations += result.status == "failed"
                evidence.unknown += result.status == "unknown"
                if call is None:
                    continue
                if call.failed:
                    evidence.caught.update([call] if result.status == "failed" else ())
                elif result.status == "passed":
                    evidence.held.append(call)
                elif result.status == "failed" or not unread:
                    evidence.missed += 1
    return found
