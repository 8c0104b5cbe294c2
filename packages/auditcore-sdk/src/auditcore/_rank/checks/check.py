"""What a check of a run is."""

from collections.abc import Iterable

from auditcore._model.trace import Step
from auditcore._rank.checks.sight import Sight
from auditcore._rank.results import Finding
from auditcore._rank.tool_uses import ToolUse


class Check:
    """It takes a step at a time, at a cost that does not grow with the run, and so serves an open run too."""

    def __init__(self, sight: Sight) -> None:
        self.sight = sight

    def take(self, step: Step, call: ToolUse | None) -> Iterable[Finding]:
        """The findings that this step brings to light."""
        raise NotImplementedError

    def standing(self, found: list[Finding]) -> Iterable[Finding]:
        """What holds if the run ends here. `found` is all that `take` gave."""
        return found
