"""Logistic regression, and how well its scores rank and are calibrated."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Numbers = NDArray[np.int64]
_PENALTY = 15.0
_LEAST_SPREAD = 0.2
"""Scaling by a smaller one would free a rare signal from the penalty."""
_STRETCH_PENALTY = 4.0
_LEAST_STRETCH = 0.5
_BINS = 5


class Line(NamedTuple):
    intercept: float
    means: Floats
    weights: Floats

    def odds(self, signals: Floats) -> Floats:
        """The log-odds of failure, for each row."""
        return np.asarray(self.intercept + (signals - self.means) @ self.weights)


def regression(signals: Floats, failed: Flags) -> Line:
    means, spreads = signals.mean(axis=0), np.maximum(signals.std(axis=0), _LEAST_SPREAD)
    weights = _solved((signals - means) / spreads, failed, _PENALTY)
    return Line(float(weights[0]), means, weights[1:] / spreads)


def stretched(line: Line, pushes: Floats, failed: Flags) -> Line:
    """Platt scaling, drawn towards no change. `pushes` are cross-validated log-odds, less the intercept."""
    intercept, change = _solved(pushes[:, None], failed, _STRETCH_PENALTY, offsets=pushes)
    return Line(float(intercept), line.means, line.weights * max(1 + change, _LEAST_STRETCH))


def _solved(columns: Floats, failed: Flags, ridge: float, offsets: Floats | float = 0) -> Floats:
    """The intercept and the weights, by Newton's method."""
    rows = np.column_stack([np.ones(len(columns)), columns])
    penalty = np.diag([0.01] + [ridge] * columns.shape[1])
    weights = np.zeros(rows.shape[1])

    def loss(at: Floats) -> float:
        odds = rows @ at + offsets
        return float((np.logaddexp(0, odds) - failed * odds).sum() + at @ penalty @ at / 2)

    for _ in range(50):
        chance = logistic(rows @ weights + offsets)
        curvature = (rows.T * (chance * (1 - chance))) @ rows + penalty
        step = np.linalg.solve(curvature, rows.T @ (chance - failed) + penalty @ weights)
        before = loss(weights)
        while np.abs(step).max() > 1e-6 and loss(weights - step) > before:
            step /= 2
        weights -= step
        if np.abs(step).max() <= 1e-6:
            break
    return weights


def logistic(odds: Floats) -> Floats:
    return np.asarray((1 + np.tanh(odds / 2)) / 2)


def auc(scores: Floats, failed: Flags) -> float:
    """The chance that a failed run scores above a passed one. A tie counts as half."""
    return float(_placements(scores, failed)[failed].mean())


def oriented(scores: Floats, failed: Flags) -> Floats:
    """The scores or their negation, whichever ranks better. A baseline gets that much hindsight."""
    return scores if auc(scores, failed) >= 0.5 else -scores


def gain_error(scores: Floats, baseline: Floats, failed: Flags, groups: Numbers) -> float:
    """The standard error of the difference of two AUCs: DeLong's, with whole groups as the units."""
    gains = _placements(scores, failed) - _placements(baseline, failed)
    influence = (gains - gains[failed].mean()) / np.where(failed, failed.sum(), (~failed).sum())
    by_group = np.bincount(np.unique(groups, return_inverse=True)[1], influence)
    return math.sqrt((by_group**2).sum() * len(by_group) / (len(by_group) - 1))


def calibration_error(chances: Floats, failed: Flags) -> float:
    """The mean gap between the chance given and the share that failed, in bins of about equal size."""
    edges = np.quantile(chances, np.arange(1, _BINS) / _BINS)
    return float(np.abs(np.bincount(np.searchsorted(edges, chances), chances - failed)).sum() / len(chances))


def _placements(scores: Floats, failed: Flags) -> Floats:
    """For each run, the share of the runs with the other outcome that it is ranked rightly against."""

    def share_below(own: Floats, others: Floats) -> Floats:
        others = np.sort(others)
        ranks = np.searchsorted(others, own, "left") + np.searchsorted(others, own, "right")
        return np.asarray(ranks / (2 * len(others)))

    placements = np.empty(len(scores))
    placements[failed] = share_below(scores[failed], scores[~failed])
    placements[~failed] = 1 - share_below(scores[~failed], scores[failed])
    return placements
