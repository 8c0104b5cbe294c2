"""A check as JUnit XML: one test case for each rule."""

from auditcore._report.check.outline import by_rule, line
from auditcore._report.junit import Case, junit
from auditcore._rules.recorded.findings import Check


def check_junit(check: Check) -> str:
    violations, unknown = by_rule(check.violations), by_rule(check.unknown)
    cases = [
        Case(
            tally.name,
            failures=[line(finding) for finding in violations[tally.name] if finding.fails],
            output=[
                *(line(finding) for finding in violations[tally.name] if not finding.fails),
                *(f"Could not be judged: {line(finding)}" for finding in unknown[tally.name]),
            ],
            skipped=None if tally.applied > tally.unknown else "no call was judged by this rule",
        )
        for tally in check.rules
    ]
    return junit(check.source, cases)
