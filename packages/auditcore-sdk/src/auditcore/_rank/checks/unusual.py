"""`unusual_value`: a read gave a result that is outside its fitted profile."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from auditcore._fitted.usual import judge
from auditcore._model.content import returned_data
from auditcore._model.trace import Step
from auditcore._rank.checks.check import Check
from auditcore._rank.checks.sight import Sight
from auditcore._rank.results import Finding
from auditcore._rank.tool_uses import ToolUse

if TYPE_CHECKING:
    from auditcore._fitted.schema import Fitted


class UnusualValue(Check):
    def __init__(self, sight: Sight, fitted: "Fitted") -> None:
        super().__init__(sight)
        self._reads = fitted.reads

    def take(self, step: Step, call: ToolUse | None) -> Iterator[Finding]:
        shape = self._reads.get(step.name or "")
        if not (shape and call and gave_a_value(call)):
            return
        if (judged := judge(shape, returned_data(step.result, step.node_attrs))).unusual:
            yield Finding(
                "unusual_value", step.idx, step.name, judged.sentence(), judged.unusual[0].path or None
            )


def gave_a_value(call: ToolUse) -> bool:
    """A failure is no result, and has findings of its own."""
    step = call.step
    return (
        step.kind == "tool_call" and step.status == "ok" and call.answered and "failed" not in step.node_attrs
    )
