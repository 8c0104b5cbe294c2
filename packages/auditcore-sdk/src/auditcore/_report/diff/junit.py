"""A diff as JUnit XML: one test case for each task."""

from collections import defaultdict

from auditcore._regress.choices import FailOn
from auditcore._regress.diff.findings import Diff
from auditcore._report.diff.words import label, not_compared, rows
from auditcore._report.junit import Case, junit


def diff_junit(diff: Diff, fail_on: FailOn) -> str:
    lines: dict[tuple[str, bool], list[str]] = defaultdict(list)
    for finding in (*diff.findings, *diff.unconfirmed):
        for change in finding.changes:
            lines[change.task, finding.fails(fail_on)].append(f"{label(finding)}: {change.text}")
    tasks = [
        *((task.task, None) for task in diff.tasks),
        *((task, "only in the current run") for task in diff.tasks_added),
        *((task, "only in the baseline") for task in diff.tasks_removed),
    ]
    cases = [
        Case(task, lines[task, True], lines[task, False], None if lines[task, True] else lone)
        for task, lone in tasks
    ]
    scores = [(name, f"{old} → {new}: {moved}") for name, old, new, moved in rows(diff.scoreboard)]
    notes = [("Note", note) for note in (*diff.warnings, not_compared(diff)) if note]
    return junit(diff.suite or "auditcore diff", cases, [*scores, *notes])
