"""All the checks of one run. A finished run is folded through them, and an open one is fed as it goes."""

from collections.abc import Iterable, Sequence

from auditcore._model.findings import RUN_CHECKS
from auditcore._model.trace import Step
from auditcore._rank.checks.check import Check
from auditcore._rank.checks.ignored import IgnoredError
from auditcore._rank.checks.repeats import Loop, RepeatedWrite
from auditcore._rank.checks.sight import Sight
from auditcore._rank.checks.stale import StaleRead
from auditcore._rank.checks.unsourced import Unsourced
from auditcore._rank.checks.unsupported import UnsupportedClaim
from auditcore._rank.results import Finding

_CHECKS = (Unsourced, StaleRead, RepeatedWrite, IgnoredError, UnsupportedClaim, Loop)
_ORDER = list(RUN_CHECKS)


class Checks:
    def __init__(self, sight: Sight, extra: Iterable[Check] = ()) -> None:
        self._calls = sight.calls
        checks = (*(check(sight) for check in _CHECKS), *extra)
        self._found: list[tuple[Check, list[Finding]]] = [(check, []) for check in checks]

    def take(self, step: Step) -> list[Finding]:
        """The findings that this step brings to light. The sight must have met it."""
        call, news = self._calls.get(step.idx), []
        for check, found in self._found:
            for finding in check.take(step, call):
                found.append(finding)
                news.append(finding)
        return news

    def standing(self) -> list[Finding]:
        """The findings if the run ends here, by step."""
        findings = (finding for check, found in self._found for finding in check.standing(found))
        return sorted(findings, key=lambda finding: (finding.step, _ORDER.index(finding.rule)))

    def fold(self, steps: Sequence[Step]) -> list[Finding]:
        for step in steps:
            self.take(step)
        return self.standing()
