"""Which differences are established, and by what."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from auditcore._regress.diff.columns import Column, Feature, Measure, exceeds, log_ratio
from auditcore._regress.diff.features import Flakiness, TaskRuns
from auditcore._regress.diff.findings import Basis
from auditcore._regress.diff.permutation import pass_rate, pooled, task_by_task

_STEADY_SHARE = 0.75
_DOUBLED = math.log(2) - 1e-9
_Numbers = tuple[float, ...]


class Verdict(NamedTuple):
    basis: Basis
    p_value: float | None = None


def judge(tasks: Sequence[TaskRuns]) -> dict[Column, Verdict]:
    if all(task.sizes == (1, 1) for task in tasks):
        return {
            column: Verdict("single_repeat") for task in tasks for column in task.columns if column.differs
        }
    far = list(_far_beyond_noise(tasks))
    verdicts = dict.fromkeys(far, Verdict("far_beyond_noise"))
    verdicts |= dict.fromkeys(_steady(tasks, far), Verdict("steady"))
    verdicts |= {column: Verdict("repeats", p) for column, p in task_by_task(tasks).items() if column.shifted}
    return verdicts | _pooled(tasks)


def judge_fresh(tasks: Sequence[TaskRuns], unseen: int) -> dict[Column, Verdict]:
    found = task_by_task(tasks, unseen)
    return {column: Verdict("fresh_repeats", p) for column, p in found.items() if column.shifted}


def _steady(tasks: Sequence[TaskRuns], far: list[Column]) -> list[Column]:
    """What moved in a suite without noise. Noise in the dialogue counts only against its own kind."""
    explained = {column.task for column in far if type(column) is Column and not column.is_dialogue}
    others = [task for task in tasks if task.task not in explained]
    if any(task.noisy for task in others):
        return []
    noisy = {column.feature.kind for task in others for column in task.columns if column.noisy}
    return [c for task in tasks for c in task.columns if c.feature.kind not in noisy and _moved_as_one(c)]


def _pooled(tasks: Sequence[TaskRuns]) -> dict[Column, Verdict]:
    shifts = sorted([*pass_rate(tasks), *pooled(tasks)], key=lambda shift: -shift.p_value)
    recounted = {shift.feature.tool for shift in shifts if shift.feature.kind == "calls"}
    verdicts = {}
    for shift in shifts:
        # Values come and go with their calls, which says nothing new about the values.
        if shift.by_presence and shift.feature.tool in recounted:
            continue
        if shift.feature.kind in ("cost", "tokens", "steps") and not _total_rose(shift.feature, tasks):
            continue
        shifted = [
            c for c in shift.columns if c.shifted and not (c.is_ordinal and c.rise * shift.direction <= 0)
        ]
        for column in [column for column in shifted if column.differs] or shifted:
            verdicts[column] = Verdict("pooled", shift.p_value)
    return verdicts


def _total_rose(feature: Feature, tasks: Sequence[TaskRuns]) -> bool:
    """A rise can be real and still be within the tolerance."""
    columns = [c for task in tasks for c in task.columns if isinstance(c, Measure) and c.feature == feature]
    means = [column.example for column in columns if column.before and column.after]
    return exceeds(sum(new for _, new in means), sum(old for old, _ in means), columns[0].tolerance)


def _moved_as_one(column: Column) -> bool:
    """The baseline's repeats agree, and most of the current ones agree on something else."""
    if isinstance(column, Measure | Flakiness) or not column.shifted or len(set(column.before)) > 1:
        return False
    value, count = Counter(column.after).most_common(1)[0]
    return bool(value != column.before[0] and 2 * count > len(column.after))


def _far_beyond_noise(tasks: Sequence[TaskRuns]) -> Iterator[Column]:
    """The numbers that jumped in one task by much more than they move between the repeats of any."""
    repeated = {task.task: task.noisy for task in tasks if task.sizes != (1, 1)}
    by_feature: dict[Feature, list[Column]] = defaultdict(list)
    for task in tasks:
        for column in task.columns:
            if column.numbers:
                by_feature[column.feature].append(column)
    # The fewer repeats there are to show the spread, the wider the margin.
    margin = 2 + 12 / sum(len(task.traces) - 2 for task in tasks) ** 2
    noisy_tasks = sum(repeated.values())
    for feature, columns in by_feature.items():
        is_argument = bool(feature.tool)
        # In a noisy task, cost and steps follow the calls, which may well be more in most repeats by chance.
        jumps = {c: jump for c in columns if (jump := _jump(c, is_argument or not repeated.get(c.task)))}
        if is_argument:
            jumped = {column.task for column in jumps} & repeated.keys()
            noisy = noisy_tasks - sum(repeated[task] for task in jumped)
            noisy += sum(
                c.is_dialogue and c.noisy and not repeated[c.task] for c in columns if c not in jumps
            )
            if noisy > (1 - _STEADY_SHARE) * (len(repeated) - len(jumped)):
                continue
        spread = max(
            jumps[column][1] if column in jumps else max(map(_spread, _sides(column))) for column in columns
        )
        yield from (column for column, (gap, _) in jumps.items() if gap > margin * spread)


def _sides(column: Column) -> tuple[list[_Numbers], list[_Numbers]]:
    before, after = column.numbers[: column.split], column.numbers[column.split :]
    return [run for run in before if run], [run for run in after if run]


def _jump(column: Column, most_will_do: bool) -> tuple[float, float] | None:
    """How far the current runs are from the baseline's, and how much either group varies in itself.

    Most of them must have doubled or halved. For a cost it is enough that all of them rose.
    """
    before, after = _sides(column)
    if not (before and after and column.shifted):
        return None
    ends = min(before), max(before)
    gaps = [(min(_distance(run, end) for end in ends), run) for run in after]
    moved = [(gap, run) for gap, run in gaps if gap >= _DOUBLED]
    if 2 * len(moved) <= len(column.after) or not most_will_do:
        if column.feature.tool or min(after) <= max(before):
            return None
        moved = gaps
    return min(gap for gap, _ in moved), max(_spread(before), _spread([run for _, run in moved]))


def _spread(runs: list[_Numbers]) -> float:
    lowest = {len(run): run for run in sorted(runs, reverse=True)}
    return max((_distance(lowest[len(run)], run) for run in runs), default=0.0)


def _distance(one: _Numbers, other: _Numbers) -> float:
    """The largest ratio between a value that went and the one that came. More or fewer values is no jump."""
    if len(one) != len(other):
        return 0.0
    went, came = Counter(one) - Counter(other), Counter(other) - Counter(one)
    return max(map(log_ratio, went.elements(), came.elements()), default=0.0)
