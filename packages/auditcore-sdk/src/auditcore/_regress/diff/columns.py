"""One feature of one task across its runs, and the numeric views of it that the tests pool."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from statistics import fmean
from typing import Any, NamedTuple

from auditcore._regress.diff.flat_calls import Mark

Vector = Sequence[float | None]
"""A number from 0 to 1 for each run, or None where the run says nothing."""
USER_TURN, TOLD = "user_turn", "told"
PRESENCE = "has"
"""Starts the name of a view that counts a run without the call as lacking a value."""


class Feature(NamedTuple):
    kind: str
    tool: str = ""
    detail: str = ""
    """An argument's path, or the other tool of a pair."""


@dataclass(eq=False)
class Column:
    """A discrete feature. An argument's value in a run is the frozenset of what its calls passed."""

    task: str
    feature: Feature
    values: Sequence[Any]
    """The baseline's runs, then the current ones. None where a run says nothing, as when it crashed."""
    split: int
    numbers: Sequence[tuple[float, ...] | None] = ()
    """For a numeric argument: each run's values, sorted."""
    extra_views: dict[Hashable, Vector] = field(default_factory=dict)

    @cached_property
    def before(self) -> list[Any]:
        return [value for value in self.values[: self.split] if value is not None]

    @cached_property
    def after(self) -> list[Any]:
        return [value for value in self.values[self.split :] if value is not None]

    @property
    def is_ordinal(self) -> bool:
        return self.feature.kind in ("pass_rate", "calls", USER_TURN)

    @property
    def is_dialogue(self) -> bool:
        """An agent may talk differently in each repeat, and still make the same calls."""
        return self.feature.kind in (USER_TURN, TOLD)

    @cached_property
    def noisy(self) -> bool:
        return len(set(self.before)) > 1 or len(set(self.after)) > 1

    @cached_property
    def _gains(self) -> dict[Any, float]:
        """For each value, its share of the current runs less its share of the baseline's."""
        if not (self.before and self.after):
            return {}
        old, new = Counter(self.before), Counter(self.after)
        gains = {value: new[value] / len(self.after) - old[value] / len(self.before) for value in old + new}
        return {value: gain for value, gain in gains.items() if abs(gain) > 1e-9}

    @property
    def shifted(self) -> bool:
        """Whether the sides differ at all."""
        return bool(self._gains)

    @cached_property
    def differs(self) -> bool:
        """Whether they differ by enough to be mentioned when no test bears it out."""
        if not self.shifted or self.feature.kind == "pass_rate":
            return self.shifted
        return set(self.before) != set(self.after) or max(map(abs, self._gains.values())) >= 0.5

    @cached_property
    def rise(self) -> float:
        """For an ordinal feature: how far its mean went up."""
        old, new = (
            fmean(sum(value) if isinstance(value, tuple) else value for value in side)
            for side in (self.before, self.after)
        )
        return new - old

    @cached_property
    def example(self) -> tuple[Any, Any]:
        """A value that became rarer, and one that became more common."""
        if self.is_ordinal:
            lost = [value for value, gain in self._gains.items() if gain < 0]
            won = [value for value, gain in self._gains.items() if gain > 0]
            return (min(lost), max(won)) if self.rise >= 0 else (max(lost), min(won))
        return min(self._gains, key=self._gains.__getitem__), max(self._gains, key=self._gains.__getitem__)

    @cached_property
    def indicators(self) -> list[Vector]:
        """For each value, the runs that have it. Values that are in the same runs count once."""
        holders: dict[Any, set[int]] = {}
        for run, value in enumerate(self.values):
            if value is not None:
                for element in value if isinstance(value, frozenset) else (value,):
                    holders.setdefault(element, set()).add(run)
        return [
            [None if value is None else float(run in runs) for run, value in enumerate(self.values)]
            for runs in sorted({tuple(sorted(runs)) for runs in holders.values()})
        ]

    def views(self) -> Iterator[tuple[Hashable, Vector]]:
        """Signed descriptions that mean the same in every task, so that tasks can be added up."""
        yield from self.extra_views.items()
        if self.is_ordinal:
            yield "level", ranks(self.values)
        else:
            yield "oddness", oddness(self.values)
        if self.numbers:
            yield "level", ranks([numbers and math.fsum(numbers) / len(numbers) for numbers in self.numbers])


@dataclass(eq=False)
class Measure(Column):
    """A continuous feature, such as cost. Its runs always differ, so it never makes a task noisy."""

    tolerance: float = 1.0
    may_fall: bool = False
    """Whether a fall is a change too."""

    def __post_init__(self) -> None:
        self.numbers = [None if value is None else (value,) for value in self.values]
        self.noisy = False

    @cached_property
    def example(self) -> tuple[float, float]:
        return fmean(self.before), fmean(self.after)

    @property
    def shifted(self) -> bool:
        if not (self.before and self.after):
            return False
        old, new = self.example
        return exceeds(new, old, self.tolerance) or (self.may_fall and exceeds(old, new, self.tolerance))

    @cached_property
    def differs(self) -> bool:
        return self.shifted

    @cached_property
    def indicators(self) -> list[Vector]:
        """The runs above the widest gap, unless all runs are within the tolerance."""
        levels = sorted({*self.before, *self.after})
        if not exceeds(levels[-1], levels[0], self.tolerance):
            return []
        cut, _ = max(pairwise(levels), key=lambda gap: log_ratio(*gap))
        return [[None if value is None else float(value > cut) for value in self.values]]

    def views(self) -> Iterator[tuple[Hashable, Vector]]:
        yield "level", ranks(self.values)


def exceeds(value: float, other: float, ratio: float) -> bool:
    return value > other * ratio * (1 + 1e-9)


def log_ratio(one: float, other: float) -> float:
    """How far apart two numbers are. Zero, or another sign, is infinitely far."""
    if one == other:
        return 0.0
    if not one or not other or (one < 0) != (other < 0):
        return math.inf
    return abs(math.log(abs(one)) - math.log(abs(other)))


def ranks(values: Sequence[Any]) -> Vector:
    levels = {value: rank for rank, value in enumerate(sorted(set(values) - {None}))}
    return [None if value is None else levels[value] / max(len(levels) - 1, 1) for value in values]


def oddness(values: Sequence[Any]) -> Vector:
    """For each run, the share of the others that disagree with it."""
    counts = Counter(value for value in values if value is not None)
    others = max(counts.total() - 1, 1)
    return [None if value is None else 1 - (counts[value] - 1) / others for value in values]


def traits(leaf: Any) -> set[tuple[str, Any]]:
    """What can be said of a value in any task: itself, its size, and the kinds of character in it."""
    found: set[tuple[str, Any]] = {("value", leaf)}
    if isinstance(leaf, str):
        kinds = ("A" if c.isupper() else "a" if c.isalpha() else "9" if c.isdigit() else c for c in set(leaf))
        found.update(("character", kind) for kind in kinds)
    elif not isinstance(leaf, Mark):
        found.add(("digits", math.floor(math.log10(abs(leaf))) if leaf else None))
    return found
