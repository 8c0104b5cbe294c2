"""Where further repeats are worth spending."""

import math

from auditcore._regress.diff.findings import Diff, TaskDiff
from auditcore._regress.diff.permutation import TASK_LEVEL

_MARGIN = 2
"""A noisy task can split its runs cleanly by chance in more than one way."""


def plan_confirmation(diff: Diff, budget: int) -> tuple[dict[str, int], list[str]]:
    """The fresh repeats for each task with an unconfirmed difference, and what to tell the user.

    Each task gets enough, beside its baseline, to establish a change that shows in every repeat.
    """
    doubtful = sorted((task for task in diff.tasks if task.unconfirmed), key=_priority)
    family = _MARGIN * diff.varying_tasks
    plan: dict[str, int] = {}
    left = budget
    for task in doubtful:
        known = len(task.baseline.traces)
        wanted = max(known, len(task.current.traces))
        while math.comb(known + wanted, known) * TASK_LEVEL < family and wanted <= budget:
            wanted += 1
        # The last task takes what is left, if that could be enough.
        if math.comb(known + (repeats := min(wanted, left)), known) * TASK_LEVEL >= 1 and known > 1:
            plan[task.task] = repeats
            left -= repeats
    if not doubtful:
        return plan, ["nothing to confirm"]
    notes = [
        f"confirming {len(plan)} of {len(doubtful)} tasks with {budget - left} of {budget} further repeats"
    ]
    if len(plan) < len(doubtful):
        notes.append("to settle the rest, record the baseline with more repeats, or raise --confirm-budget")
    return plan, notes


def _priority(task: TaskDiff) -> tuple[bool, bool, bool]:
    """What would fail the check comes first, and of that, the tasks whose repeats agree."""
    serious = any(f.effect or f.category in ("regression", "cost_regression") for f, _ in task.unconfirmed)
    return not serious, bool(task.baseline.flaky), bool(task.current.flaky)
