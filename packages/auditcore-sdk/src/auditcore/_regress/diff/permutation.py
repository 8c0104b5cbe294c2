"""Permutation tests. If nothing changed, any dealing of a task's runs into two sides was as likely.

The pass rate has a test of its own. The others correct for the number of features by the largest
standardised statistic, so their p-values hold for all features together. They are seeded: the same runs give
the same answer.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, combinations

import numpy as np
from numpy.typing import NDArray

from auditcore._regress.diff.columns import PRESENCE, Column, Feature, Vector
from auditcore._regress.diff.features import TaskRuns

PASS_LEVEL = 0.01
POOLED_LEVEL = 0.02
TASK_LEVEL = 0.01
"""It is spent again on fresh repeats, which makes 5% in all."""
_DEALINGS = 4000
_TASK_DEALINGS = 20_000
"""A task judged alone has all its dealings tried, up to this number. Beyond it they are sampled."""
_TIE = 1e-4
_APART = "apart"
_Array = NDArray[np.float32]
_Key = tuple[Feature, Hashable]


@dataclass(frozen=True)
class Shift:
    """A pooled view that differs between the sides, and the columns that push it that way."""

    feature: Feature
    by_presence: bool
    direction: int
    """1 where the view rose, and -1 where it fell."""
    p_value: float
    columns: list[Column]


@lru_cache(maxsize=16)
def _dealings(before: int, after: int, most: int) -> _Array:
    """Rows of weights that give the current mean less the baseline's. The first is what really happened."""
    runs = before + after
    actual = np.array([-1 / before] * before + [1 / after] * after, dtype=np.float32)
    if math.comb(runs, before) > most:
        rows = np.random.default_rng(0).permuted(np.tile(actual, (_DEALINGS, 1)), axis=1)
        rows[0] = actual
        return rows
    baselines = np.array(list(combinations(range(runs), before)))
    rows = np.full((len(baselines), runs), 1 / after, dtype=np.float32)
    np.put_along_axis(rows, baselines, -1 / before, axis=1)
    return rows


def _differences(task: TaskRuns, vectors: Sequence[Vector], most: int = _DEALINGS) -> _Array:
    """One row for each dealing and one column for each vector. A run that says nothing counts as average."""
    table = np.array(vectors, dtype=np.float32).reshape(len(vectors), len(task.traces)).T
    centred: _Array = np.nan_to_num(table - np.nanmean(table, axis=0))
    return _dealings(*task.sizes, most) @ centred


def _varies(vector: Vector) -> bool:
    return len(set(vector) - {None}) > 1


def _views(task: TaskRuns) -> Iterator[tuple[_Key, Column, Vector | None]]:
    for column in task.columns:
        for name, vector in () if column.feature.kind == "pass_rate" else column.views():
            if _varies(vector):
                yield (column.feature, name), column, vector
        is_choice = type(column) is Column and not column.is_ordinal
        if is_choice and any(map(_varies, column.indicators)):
            yield (column.feature, _APART), column, None


def _statistics(task: TaskRuns, views: Sequence[tuple[_Key, Column, Vector | None]]) -> _Array:
    statistics = _differences(task, [vector or [0.0] * len(task.traces) for _, _, vector in views])
    for place, (_, column, vector) in enumerate(views):
        if vector is None:
            # How far apart the sides are in any direction, since each task has values of its own.
            apart = np.square(_differences(task, column.indicators)).sum(axis=1)
            statistics[:, place] = (apart - apart.mean()) / apart.max()
    return statistics


def pooled(tasks: Sequence[TaskRuns]) -> list[Shift]:
    """The features that moved when each is added up over the tasks."""
    views = [list(_views(task)) for task in tasks]
    counts = Counter(key for found in views for key in {key for key, _, _ in found})
    places = {key: place for place, key in enumerate(key for key, count in counts.items() if count > 1)}
    if not places:
        return []
    totals = np.zeros((len(places), _DEALINGS), dtype=np.float32)
    variances = np.zeros(len(places))
    pushes: dict[_Key, list[tuple[Column, float]]] = defaultdict(list)
    random = np.random.default_rng(0)
    for task, found in zip(tasks, views, strict=True):
        if not (shared := list({view[0]: view for view in found if view[0] in places}.values())):
            continue
        statistics = _statistics(task, shared)
        dealt = random.integers(len(statistics), size=_DEALINGS)
        dealt[0] = 0
        rows = [places[key] for key, _, _ in shared]
        totals[rows] += statistics.T[:, dealt]
        variances[rows] += statistics.var(axis=0)
        for (key, column, _), push in zip(shared, statistics[0].tolist(), strict=True):
            pushes[key].append((column, push))
    totals /= np.sqrt(np.maximum(variances, _TIE))[:, None]
    signs = np.where([name == _APART for _, name in places], 1, np.sign(totals[:, 0]))
    np.abs(totals, out=totals, where=np.array([[name != _APART] for _, name in places]))
    largest = totals.max(axis=0)
    # The share of a test that has too few repeats to establish anything is free to be spent here.
    level = POOLED_LEVEL + (0 if _may_stand_alone(tasks) else TASK_LEVEL)
    shifts = []
    for (feature, name), place in places.items():
        if (p_value := float(np.mean(largest >= totals[place, 0] - _TIE))) <= level:
            columns = [column for column, push in pushes[feature, name] if push * signs[place] > _TIE]
            by_presence = isinstance(name, tuple) and name[0] == PRESENCE
            shifts.append(Shift(feature, by_presence, int(signs[place]), p_value, columns))
    return shifts


def pass_rate(tasks: Sequence[TaskRuns]) -> list[Shift]:
    """The exact chance that the current side is dealt so few of all passes, or so many.

    Only a fall fails a check, so each direction is tested at the whole level.
    """
    columns = [column for task in tasks for column in task.columns if column.feature.kind == "pass_rate"]
    chances = np.ones(1)
    for column in columns:
        runs, dealt, passes = len(column.values), len(column.after), sum(column.values)
        ways = [math.comb(passes, k) * math.comb(runs - passes, dealt - k) for k in range(dealt + 1)]
        chances = np.convolve(chances, [count / math.comb(runs, dealt) for count in ways])
    seen = sum(sum(column.after) for column in columns)
    return [
        Shift(Feature("pass_rate"), False, direction, float(tail.sum()), columns)
        for direction, tail in ((-1, chances[: seen + 1]), (1, chances[seen:]))
        if tail.sum() <= PASS_LEVEL
    ]


def _may_stand_alone(tasks: Sequence[TaskRuns]) -> bool:
    return any(math.comb(len(task.traces), task.split) * TASK_LEVEL >= 1 for task in tasks)


def task_by_task(tasks: Sequence[TaskRuns], unseen: int = 0) -> dict[Column, float]:
    """The columns whose own repeats establish a change, with their p-values.

    `unseen` counts tasks that were left out because of how they looked, and could have alarmed too.
    """
    if not _may_stand_alone(tasks):
        return {}
    scores: dict[Column, float] = {}
    largest = []
    for task in tasks:
        views = [(c, vector) for c in task.columns for vector in c.indicators if _varies(vector)]
        if views:
            differences = _differences(task, [vector for _, vector in views], _TASK_DEALINGS)
            standard = np.abs(differences) / np.sqrt(np.square(differences).mean(axis=0))
            largest.append(np.sort(standard.max(axis=1)))
            for (column, _), score in zip(views, standard[0].tolist(), strict=True):
                scores[column] = max(score, scores.get(column, 0))
    observed = np.array(list(scores.values())) - _TIE
    none_as_large = np.ones(len(scores))
    for dealt in largest:
        none_as_large *= np.searchsorted(dealt, observed) / len(dealt)
    p_values = (1 - none_as_large) * (1 + unseen / len(tasks))
    return {column: p for column, p in zip(scores, p_values.tolist(), strict=True) if p <= TASK_LEVEL}


def repeats_to_settle(column: Column, varying_tasks: int) -> int | None:
    """The repeats a side at which the shares seen so far would be established in this task alone."""
    shares = []
    for vector in column.indicators:
        sides = [
            [x for x in side if x is not None] for side in (vector[: column.split], vector[column.split :])
        ]
        if all(sides):
            shares.append(sorted(sum(side) / len(side) for side in sides))
    low, high = max(shares, key=lambda pair: pair[1] - pair[0], default=(0, 0))
    return _repeats_to_settle(low, high, max(varying_tasks, 1))


@lru_cache(maxsize=1024)
def _repeats_to_settle(low: float, high: float, family: int) -> int | None:
    for repeats in chain(range(2, 20), range(20, 101, 5)):
        few, many = math.ceil(low * repeats - _TIE), math.floor(high * repeats + _TIE)
        ways = sum(
            math.comb(repeats, k) * math.comb(repeats, few + many - k) for k in range(many, few + many + 1)
        )
        if 2 * ways / math.comb(2 * repeats, few + many) * family <= TASK_LEVEL:
            return repeats
    return None
