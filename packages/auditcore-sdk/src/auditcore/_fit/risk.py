"""A scorer of the chance that a run failed. It is given only if it beats run length on unseen groups."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from auditcore._fit import statistics
from auditcore._fit.groups import FEWEST_GROUPS, folds_of
from auditcore._fit.statistics import Flags, Floats, Line, Numbers
from auditcore._fitted.schema import FittedRisk, Scorer, Validation, Weight

_FOLDS = 10
_INNER_FOLDS = 5
_FEWEST_OF_EACH = 20
_FEWEST_GROUPS_OF_EACH = 10
_MOST_SIGNALS = 200
_STANDARD_ERRORS = 1.96
_WORST_CALIBRATION = 0.15


class Example(NamedTuple):
    group: int
    counts: Mapping[str, float]
    failed: bool


def fit_risk(examples: Sequence[Example]) -> FittedRisk:
    groups, failed = [example.group for example in examples], [example.failed for example in examples]
    validation, withheld = None, _too_few(examples)
    if not withheld:
        validation = _validation(examples)
        withheld = _not_earned(validation)
    return FittedRisk(
        runs=len(examples),
        failed=sum(failed),
        groups=len(set(groups)),
        validation=validation,
        scorer=None if withheld else fit_scorer(examples),
        withheld=withheld,
    )


def fit_scorer(examples: Sequence[Example]) -> Scorer:
    names = _names(examples)
    line = _calibrated(_table(examples, names), *_outcomes(examples))
    signals = {
        name: Weight(mean=round(float(mean), 5), weight=round(float(weight), 5))
        for name, mean, weight in zip(names, line.means, line.weights, strict=True)
        if abs(weight) > 1e-5 or name.startswith("calls:")  # Those also tell which agent was fitted.
    }
    return Scorer(intercept=round(line.intercept, 5), signals=signals)


def _calibrated(table: Floats, failed: Flags, groups: Numbers) -> Line:
    """The penalty makes strong signals timid and leaves weak ones bold. Unseen groups tell by how much."""
    pushes = np.empty(len(table))
    for unseen in _folds(groups, failed, _INNER_FOLDS):
        line = statistics.regression(table[~unseen], failed[~unseen])
        pushes[unseen] = line.odds(table[unseen]) - line.intercept
    return statistics.stretched(statistics.regression(table, failed), pushes, failed)


def _folds(groups: Numbers, failed: Flags, count: int) -> list[Flags]:
    folds = np.array(folds_of(groups.tolist(), failed.tolist(), count))
    return [folds == fold for fold in np.unique(folds)]


def _names(examples: Sequence[Example]) -> list[str]:
    shown = Counter(name for name, _ in {(name, e.group) for e in examples for name in e.counts})
    commonest = sorted(shown, key=lambda name: (-shown[name], name))[:_MOST_SIGNALS]
    return sorted(name for name in commonest if shown[name] >= FEWEST_GROUPS)


def _outcomes(examples: Sequence[Example]) -> tuple[Flags, Numbers]:
    return np.array([e.failed for e in examples]), np.array([e.group for e in examples])


def chances(scorer: Scorer, examples: Sequence[Example]) -> Floats:
    means, weights = np.array([(w.mean, w.weight) for w in scorer.signals.values()]).reshape(-1, 2).T
    return statistics.logistic(
        Line(scorer.intercept, means, weights).odds(_table(examples, list(scorer.signals)))
    )


def _table(examples: Sequence[Example], names: Sequence[str]) -> Floats:
    return np.asarray(np.log1p([[e.counts.get(name, 0) for name in names] for e in examples]), dtype=float)


def _too_few(examples: Sequence[Example]) -> str | None:
    if not examples:
        return "no run says whether it passed"
    for outcome, word in ((True, "failed"), (False, "passed")):
        groups = [example.group for example in examples if example.failed == outcome]
        if len(groups) < _FEWEST_OF_EACH or len(set(groups)) < _FEWEST_GROUPS_OF_EACH:
            wanted = f"{_FEWEST_OF_EACH} {word} runs from {_FEWEST_GROUPS_OF_EACH} groups"
            return f"it takes {wanted}, and there were {len(groups):,} from {len(set(groups)):,}"
    return None


def _validation(examples: Sequence[Example]) -> Validation:
    table, (failed, groups) = _table(examples, _names(examples)), _outcomes(examples)
    scores = np.empty(len(examples))
    for unseen in _folds(groups, failed, _FOLDS):
        line = _calibrated(table[~unseen], failed[~unseen], groups[~unseen])
        scores[unseen] = statistics.logistic(line.odds(table[unseen]))
    length = statistics.oriented(_table(examples, ["steps"])[:, 0], failed)
    auc, baseline = statistics.auc(scores, failed), statistics.auc(length, failed)
    margin = _STANDARD_ERRORS * statistics.gain_error(scores, length, failed, groups)
    return Validation(
        auc=round(auc, 4),
        baseline_auc=round(baseline, 4),
        least_gain=round(auc - baseline - margin, 4),
        calibration_error=round(statistics.calibration_error(scores, failed), 4),
    )


def _not_earned(found: Validation) -> str | None:
    if found.least_gain <= 0:
        how = "is not above" if found.auc <= found.baseline_auc else "may only by chance be above"
        return f"its AUC of {found.auc:.2f} {how} the {found.baseline_auc:.2f} of run length alone"
    if found.calibration_error > _WORST_CALIBRATION:
        return f"its calibration error of {found.calibration_error:.2f} is over {_WORST_CALIBRATION}"
    return None
