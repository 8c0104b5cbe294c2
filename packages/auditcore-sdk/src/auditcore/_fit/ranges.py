"""The usual range of one field's numbers: by robust statistics, or where a PyOD detector draws it."""

import math
import warnings
from collections.abc import Callable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from importlib import import_module
from importlib.util import find_spec
from inspect import isabstract, signature
from pkgutil import iter_modules
from typing import Any

import numpy as np

from auditcore._fit.statistics import Floats
from auditcore._fitted.schema import Range
from auditcore._inputs.importing import import_object
from auditcore._model.errors import InputError, describe, missing_extra, suggestion, warn

Ranger = Callable[[Sequence[float]], Range]
_STRAY = 0.01
"""A sign that a smaller share of the numbers has is taken for a fault in the recordings."""
_SMALL_COUNT = 3
"""Whole numbers that come this near to zero will reach it."""
_TAIL = 8
_TAIL_LENGTHS = 2
_CONTAMINATION = 0.001
_MOST_SHOWN = 2000
_HALVINGS = 12


def robust_range(numbers: Sequence[float]) -> Range:
    """Each end is found on the log scale, among the numbers of its sign. So a sign never seen is outside."""
    values = np.asarray(numbers, dtype=float)
    least = _STRAY * len(values)
    positive, negative = values[values > 0], -values[values < 0]
    above = _sizes(positive) if len(positive) > least else None
    below = _sizes(negative) if len(negative) > least else None
    if above and below:
        # The rarer sign shows little of its tail, so both get the same room.
        reach = _sizes(np.concatenate([positive, negative]))[1]
        return _rounded(-reach, reach)
    is_count = bool((values == values.round()).all() and np.abs(values).min() <= _SMALL_COUNT)
    has_zero = is_count or bool((values == 0).any())
    if above:
        return _rounded(0 if has_zero else above[0], above[1])
    if below:
        return _rounded(-below[1], 0 if has_zero else -below[0])
    return Range(low=0)  # Numbers that were all zero show no scale.


def _sizes(sizes: Floats) -> tuple[float, float]:
    logs = np.log(sizes)
    low, high = np.quantile(logs, [0.05, 0.95])
    fence = max((high - low) / 2, math.log(5))
    kept = np.unique(logs[(logs >= low - fence) & (logs <= high + fence)])
    # A size that is too small does less harm than one too large, and amounts thin out slowly towards zero.
    return math.exp(-_edge(-kept[::-1], 4)), math.exp(_edge(kept, 1.25))


def _edge(logs: Floats, least_factor: float) -> float:
    """Past the largest of these distinct, sorted logs, by more when the tail is long or little is known."""
    tail = logs[-_TAIL - 1 :]
    length = float((tail[1:] - tail[0]).mean()) if len(tail) > 1 else 0.0
    room = max(math.log(least_factor), _TAIL_LENGTHS * length, math.log(1 + 4 / len(logs)))
    return float(logs[-1]) + min(room, math.log(10))


def _rounded(low: float | None, high: float | None) -> Range:
    """Outwards to two digits, so that an end is not some customer's amount."""

    def end(number: float | None, rounding: str) -> float | None:
        return None if number is None else float(Context(2, rounding).plus(Decimal(f"{number:.12g}")))

    return Range(low=end(low, ROUND_FLOOR), high=end(high, ROUND_CEILING))


class Detector:
    """A PyOD detector, fitted to each field. Only the ends of what it accepts are kept, and no pickle.

    `name` is a class of PyOD's, such as `ECOD`, or `module:name` for a class or function that makes one.
    """

    def __init__(self, name: str) -> None:
        self.name, self._has_warned = name, False
        self._make = _factory(name)
        wanted = {"contamination": _CONTAMINATION, "random_state": 0} if ":" not in name else {}
        self._options = {key: v for key, v in wanted.items() if key in signature(self._make).parameters}

    def __call__(self, numbers: Sequence[float]) -> Range:
        values = np.sort(np.asarray(numbers, dtype=float))
        if values[0] == values[-1]:
            return robust_range(numbers)  # Most detectors divide by the spread.
        values = values[np.linspace(0, len(values) - 1, min(len(values), _MOST_SHOWN)).astype(int)]
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                detector = self._make(**self._options)
                detector.fit(values[:, None])
                inside, spread = values[np.asarray(detector.labels_) == 0], float(np.ptp(values))
                low, high = (
                    _last_accepted(detector, inside[at], by * spread) for at, by in ((0, -1), (-1, 1))
                )
        except Exception as error:
            cause = f"cannot be fitted to a column of {len(values):,} numbers: {describe(error)}"
            raise InputError(f"the detector {self.name} {cause}") from error
        if (low is None or high is None) and not self._has_warned:
            self._has_warned = True
            warn(f"in some fields {self.name} accepts numbers however far out, so their ranges are left open")
        return _rounded(low, high)


def _last_accepted(detector: Any, start: float, step: float) -> float | None:
    """One number at a time, since detectors such as ECOD rank what they are asked among itself."""

    def accepts(power: float) -> bool:
        return not detector.predict(np.array([[start + step * 10**power]]))[0]

    near, far = -6.0, 6.0
    if accepts(far):
        return None
    if not accepts(near):
        return float(start)
    for _ in range(_HALVINGS):
        middle = (near + far) / 2
        near, far = (middle, far) if accepts(middle) else (near, middle)
    return float(start + step * 10**near)


def _factory(name: str) -> Callable[..., Any]:
    if ":" in name:
        if not callable(found := import_object(name)):
            raise InputError(f"the detector {name} is not a class or a function")
        return found  # type: ignore[no-any-return]
    if find_spec("pyod") is None:
        raise missing_extra("--detector", "pyod")
    modules = {m.name.replace("_", ""): m.name for m in iter_modules(import_module("pyod.models").__path__)}
    if (plain := name.lower().replace("_", "")) in modules:
        try:
            module = import_module(f"pyod.models.{modules[plain]}")
        except ImportError as error:
            raise InputError(f"the detector {name} cannot be imported: {error}") from None
        for member, found in vars(module).items():
            if member.lower().replace("_", "") == plain and isinstance(found, type) and not isabstract(found):
                return found
    raise InputError(f"PyOD has no detector {name!r}; {suggestion(plain, modules.keys() - {plain})}")
