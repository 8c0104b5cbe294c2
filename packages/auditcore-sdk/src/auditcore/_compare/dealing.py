"""One permutation test for all that is tried: Westfall and Young's, on the smallest p-value of each deal.

If the groups do not differ, any dealing of the runs into groups of their sizes was as likely. It is seeded.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

LEVEL = 0.04
"""Below 5%, so that the share of false alarms stays there although the deals are only a sample."""
_DEALS = 5000
_AT_ONCE = 250
_TIE = 1 + 1e-6
_Array = NDArray[np.float64]
_Chance = Callable[[_Array], _Array]
"""From the sums of a column over the first group, to their p-values."""


def p_values(
    traits: Sequence[Sequence[int]], measures: Sequence[Sequence[float | None]], first: int, runs: int
) -> list[tuple[float, float]]:
    """Corrected and alone, for each trait (the runs that have it) and then each measure (its values).

    The `first` runs are one group, and the rest the other.
    """
    table = np.zeros((runs, len(traits) + len(measures)), dtype=np.float32)
    chances: list[_Chance] = []
    for holders in traits:
        table[holders, len(chances)] = 1
        chances.append(_looked_up(_exact(len(holders), first, runs)))
    for values in measures:
        table[:, len(chances)] = ranks = _centred_ranks(values)
        chances.append(_normal(math.sqrt(np.square(ranks).mean() * first * (runs - first) / (runs - 1))))

    def tested(deals: NDArray[np.float32]) -> _Array:
        sums = (deals @ table).astype(np.float64)
        return np.array([chance(column) for chance, column in zip(chances, sums.T, strict=True)])

    actual = (np.arange(runs) < first).astype(np.float32)
    random, rows = np.random.default_rng(0), np.tile(actual, (_AT_ONCE, 1))
    smallest = np.concatenate(
        [tested(random.permuted(rows, axis=1)).min(axis=0) for _ in range(_DEALS // _AT_ONCE)]
    )
    alone = tested(actual[None, :])[:, 0].tolist()
    return [((1 + int((smallest <= p * _TIE).sum())) / (1 + _DEALS), p) for p in alone]


@lru_cache(maxsize=1024)
def _exact(holders: int, first: int, runs: int) -> _Array:
    """Fisher's two-sided test, for each number of holders in the first group."""
    counts = range(max(0, holders + first - runs), min(holders, first) + 1)
    cells = ((k, holders - k, first - k, runs - holders - first + k) for k in counts)
    logs = np.array([-sum(math.lgamma(cell + 1) for cell in four) for four in cells])
    chances = np.exp(logs - logs.max())
    ordered = np.sort(chances)
    tails = np.cumsum(ordered)[np.searchsorted(ordered, chances * _TIE, side="right") - 1]
    return np.concatenate([np.ones(counts.start), tails / chances.sum()])


def _looked_up(table: _Array) -> _Chance:
    return lambda sums: table[sums.astype(int)]


def _normal(spread: float) -> _Chance:
    return lambda sums: np.array(
        [math.erfc(abs(one) / (spread or 1) / math.sqrt(2)) for one in sums.tolist()]
    )


def _centred_ranks(values: Sequence[float | None]) -> _Array:
    """Ranks keep one huge run from deciding. A run that says nothing counts as average."""
    known = [place for place, value in enumerate(values) if value is not None]
    _, tie, counts = np.unique(np.array(values, dtype=float)[known], return_inverse=True, return_counts=True)
    ranks = np.zeros(len(values))
    ranks[known] = (np.cumsum(counts) - counts / 2)[tie] - len(known) / 2
    return ranks
