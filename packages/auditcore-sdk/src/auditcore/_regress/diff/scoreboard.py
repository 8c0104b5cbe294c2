"""The suite's figures on each side, with 95% intervals.

Each task weighs the same. An interval says where a figure would lie if these same tasks were repeated
without end, so only the spread between repeats of one task widens it.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import fmean
from typing import NamedTuple

from auditcore._model.trace import Trace
from auditcore._regress.diff.features import TaskRuns, tokens_of
from auditcore._regress.diff.findings import Estimate, Metric, Score
from auditcore._regress.diff.ordering import ByTool

_Reader = Callable[[Trace, ByTool | None], float | None]
_Side = list[list[float]]
"""For each task, a value for each repeat."""
_STUDENT = {1: 12.71, 2: 4.3, 3: 3.18, 4: 2.78}


class _Variance(NamedTuple):
    """One part of a mean's variance, and the degrees of freedom with which it is known."""

    size: float
    freedom: float


def scoreboard(tasks: Sequence[TaskRuns]) -> tuple[list[Score], list[str]]:
    """The figures, and a phrase for each thing that could not be compared."""
    readers: dict[Metric, tuple[str, _Reader]] = {
        "pass_rate": ("the pass rate", partial(_passed, any(_is_judged(task) for task in tasks))),
        "crash_rate": ("crashes", lambda trace, _: trace.status == "error"),
        "cost_usd": ("cost", lambda trace, run: None if run is None else trace.usage.cost_usd),
        "tokens": ("tokens", lambda trace, run: None if run is None else tokens_of(trace)),
        "seconds": ("time", lambda trace, run: None if run is None else _seconds(trace)),
    }
    scores, gaps = [], []
    for metric, (name, read) in readers.items():
        sides = _sides(tasks, read)
        gaps.append((name, [(bool(old), bool(new)) for old, new in sides]))
        scores += _score(metric, None, sides)
    writes = {tool for task in tasks for tool in task.writes}
    rows = [
        row for tool in sorted(writes) for row in _score("calls", tool, _sides(tasks, partial(_calls, tool)))
    ]
    scores += sorted(rows, key=lambda score: -abs(score.change.value))
    gaps.append(("replies", [_known(task.told, task.split) for task in tasks]))
    turns = [_known([True if count else None for count in task.user_turns], task.split) for task in tasks]
    if any(count > 1 for task in tasks for count in task.user_turns):
        gaps.append(("the user's turns", turns))
    return scores, list(_not_compared(gaps))


def _is_judged(task: TaskRuns) -> bool:
    return any(trace.passed is not None for trace in task.traces)


def _passed(is_judged: bool, trace: Trace, _: ByTool | None) -> float | None:
    return False if is_judged and trace.passed is None and trace.status == "error" else trace.passed


def _seconds(trace: Trace) -> float | None:
    if trace.started_at is None or trace.ended_at is None:
        return trace.attrs.get("seconds")
    return trace.ended_at - trace.started_at


def _calls(tool: str, _: Trace, run: ByTool | None) -> float | None:
    return None if run is None else len(run.get(tool, ()))


def _sides(tasks: Sequence[TaskRuns], read: _Reader) -> list[tuple[list[float], list[float]]]:
    sides = []
    for task in tasks:
        values = list(map(read, task.traces, task.runs))
        old, new = values[: task.split], values[task.split :]
        sides.append(([x for x in old if x is not None], [x for x in new if x is not None]))
    return sides


def _known(values: Sequence[object], split: int) -> tuple[bool, bool]:
    return any(x is not None for x in values[:split]), any(x is not None for x in values[split:])


def _not_compared(gaps: list[tuple[str, list[tuple[bool, bool]]]]) -> Iterator[str]:
    names: dict[str, list[str]] = {}
    for name, known in gaps:
        missing = Counter(pair for pair in known if not all(pair))
        if missing:
            where = {(False, True): "in the baseline", (True, False): "on the current side"}
            side = where.get(next(iter(missing)), "on both sides") if len(missing) == 1 else "on a side"
            part = "" if missing.total() == len(known) else f" in {missing.total()} of {len(known)} tasks"
            names.setdefault(f"unknown {side}{part}", []).append(name)
    return (f"{', '.join(group)} ({why})" for why, group in names.items())


def _score(metric: Metric, tool: str | None, sides: list[tuple[list[float], list[float]]]) -> list[Score]:
    """One row, over the tasks for which both sides have a value. With no such task, none."""
    most = 1 if metric.endswith("rate") else math.inf
    is_count = most == 1 or metric == "calls"
    paired = [pair for pair in sides if all(pair)]
    if not paired:
        return []
    old, new = [pair[0] for pair in paired], [pair[1] for pair in paired]
    means = [fmean(map(fmean, side)) for side in (old, new)]
    parts = [_variances(old, new, is_count), _variances(new, old, is_count)]
    before, after = (_estimate(mean, part, 0, most) for mean, part in zip(means, parts, strict=True))
    change = _estimate(means[1] - means[0], [*parts[0], *parts[1]], -most, most)
    return [Score(metric=metric, tool=tool, tasks=len(paired), before=before, after=after, change=change)]


def _variances(side: _Side, other: _Side, is_count: bool) -> list[_Variance]:
    """None at all where nothing shows the spread. A task with one repeat borrows that of the rest."""
    weights = [1 / (len(values) * len(side) ** 2) for values in side]
    own = [(weight, _spread(values)) for weight, values in zip(weights, side, strict=True) if values[1:]]
    parts = [_Variance(weight * spread.size, spread.freedom) for weight, spread in own]
    if len(own) < len(side):
        spreads = [spread for _, spread in own] or [_spread(values) for values in other if values[1:]]
        if not spreads and len(side) > 1:
            moves = _spread([one[0] - two[0] for one, two in zip(side, other, strict=True)])
            spreads = [_Variance(moves.size / 2, moves.freedom / 2)]
        if not spreads:
            return []
        lone = sum(weight for weight, values in zip(weights, side, strict=True) if len(values) == 1)
        parts.append(_Variance(lone * fmean(s.size for s in spreads), sum(s.freedom for s in spreads)))
    # What never happened in n runs may still happen about three times in n.
    return [*parts, _Variance(2 / sum(map(len, side)) ** 2, math.inf)] if is_count else parts


def _spread(values: list[float]) -> _Variance:
    mean, freedom = fmean(values), len(values) - 1
    return _Variance(math.fsum((value - mean) * (value - mean) for value in values) / freedom, freedom)


def _estimate(value: float, parts: list[_Variance], least: float, most: float) -> Estimate:
    total = math.fsum(part.size for part in parts)
    if not parts or not math.isfinite(total):
        return Estimate(value, None, None)
    # Student's t, with Satterthwaite's degrees of freedom. The series is within 0.01 from five degrees on.
    inverse = math.fsum((part.size / total) ** 2 / part.freedom for part in parts) if total else 0
    factor = _STUDENT[max(int(1 / inverse), 1)] if inverse > 0.2 else 1.96 + inverse * (2.37 + 3.3 * inverse)
    reach = factor * math.sqrt(total)
    return Estimate(value, max(value - reach, least), min(value + reach, most))
