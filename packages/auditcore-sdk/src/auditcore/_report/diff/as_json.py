"""A diff as JSON: tracediff's fields, and the findings."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from auditcore._regress.choices import FailOn
from auditcore._regress.diff.findings import Change, Diff, Finding, TaskDiff
from auditcore._report.diff.words import evidence

_Record = dict[str, Any]
_FIRST_MATCH = ("regression", "improvement", "cost_regression", "behavior_change")


def diff_document(diff: Diff, fail_on: FailOn) -> _Record:
    return {
        "suite": diff.suite,
        "suite_hash": diff.suite_hash,
        "split": diff.split,
        "baseline_version": diff.baseline_version,
        "scoreboard": [asdict(score) for score in diff.scoreboard],
        "not_compared": diff.not_compared,
        "warnings": diff.warnings,
        "noise_known": diff.noise_known,
        "fail_on": fail_on.value,
        "failed": diff.fails(fail_on),
        "has_regressions": diff.fails(FailOn.REGRESSIONS),
        "summary": {
            "compared": len(diff.tasks),
            "regressions": diff.count("regression"),
            "improvements": diff.count("improvement"),
            "behavior_changes": diff.count("behavior_change"),
            "cost_regressions": diff.count("cost_regression"),
            "unchanged": sum(not task.findings for task in diff.tasks),
        },
        "findings": [_finding(f) | {"basis": f.basis, "p_value": f.p_value} for f in diff.findings],
        "unconfirmed": [
            _finding(f) | {"repeats_needed": f.repeats_needed, "advice": evidence(f)}
            for f in diff.unconfirmed
        ],
        "not_reproduced": [_finding(finding) for finding in diff.not_reproduced],
        "ignored": [asdict(item) for item in diff.ignored],
        "tasks_added": diff.tasks_added,
        "tasks_removed": diff.tasks_removed,
        "entries": [_entry(task) for task in diff.tasks],
    }


def _finding(finding: Finding) -> _Record:
    return {
        "category": finding.category,
        "kind": finding.kind,
        "tasks": finding.tasks,
        "tool": finding.tool,
        "argument": finding.argument,
        "effect": finding.effect,
        "title": finding.title,
        "changes": [vars(change) for change in finding.changes],
    }


def _entry(task: TaskDiff) -> _Record:
    def of_kind(*kinds: str) -> Iterable[tuple[Finding, Change]]:
        return (pair for pair in task.findings if pair[0].kind in kinds)

    details: _Record = {
        "sequence_changes": [
            {
                "op": _operation(f, c),
                "before": c.before,
                "after": c.after,
                "position": c.position,
                "describe": c.text,
            }
            for f, c in of_kind("added", "removed", "replaced", "reordered")
        ],
        "arg_drift": [_drift(finding, change) for finding, change in of_kind("argument")],
    }
    for finding, change in of_kind("pass_rate", "cost", "tokens", "steps"):
        details[finding.kind] = {"before": change.before, "after": change.after}
        if finding.kind != "pass_rate":
            details[finding.kind]["ratio"] = change.after / change.before if change.before else None
    return {
        "task": task.task,
        "classification": next((name for name in _FIRST_MATCH if name in task.categories), "unchanged"),
        "categories": task.categories,
        "changes": [change.text for _, change in task.findings],
        "unconfirmed": [change.text for _, change in task.unconfirmed],
        "flaky": {"before": task.baseline.flaky, "after": task.current.flaky},
        **{key: value for key, value in details.items() if value},
    }


def _operation(finding: Finding, change: Change) -> str:
    """One finding holds both the tasks that add a call and those that drop it."""
    if finding.kind in ("added", "removed"):
        return "added" if change.after else "removed"
    return finding.kind


def _drift(finding: Finding, change: Change) -> _Record:
    key = finding.argument
    return {
        "tool": finding.tool,
        "occurrence": change.occurrence,
        "changed_keys": [key] if key else [],
        "before": {key: change.before} if key else change.before,
        "after": {key: change.after} if key else change.after,
        "describe": change.text,
    }
