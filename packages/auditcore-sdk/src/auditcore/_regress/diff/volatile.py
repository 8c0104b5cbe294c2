"""Sets aside the values that say nothing of behaviour, such as request ids and the time of day.

What is set aside in a task never depends on the side that a run is on. If it did, the permutation tests
would not be exact.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from auditcore._regress.diff.flat_calls import VARIES, FlatCall, Leaf, amount
from auditcore._regress.suite.tolerances import Tolerances, close

Argument = tuple[str, str]
"""A tool, and a path in its arguments."""
Runs = Sequence[list[FlatCall] | None]

_UUID = re.compile(r"(?<![0-9a-f])[0-9a-f]{8}(-?)(?:[0-9a-f]{4}\1){3}[0-9a-f]{12}(?![0-9a-f])", re.IGNORECASE)
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:(\d\d(?::\d\d(?:[.,]\d+)?)?)(?:Z|[-+]\d\d:?\d\d)?")
_ROUND_TIME = re.compile(r"\d\d(:00([.,]0+)?)?|59:59([.,]\d+)?")
_TIME_NAME = re.compile(
    r"(?i:time|stamp|date|epoch|expir|created|(^|[._])(t|ts|at|now|when)(_[mnu]?s)?$)|At$"
)
_ID_NAME = re.compile(r"(?i:(^|[._])(u?u?ids?|key|ref|seq|seed|port|no|number)$|nonce|token)|I[dD]s?$")


@dataclass
class SetAside:
    reasons: dict[Argument, str] = field(default_factory=dict)
    sizes: dict[Argument, list[float | None]] = field(default_factory=dict)
    """For amounts that differ in every repeat, each run's largest: they still may not grow tenfold."""


def _values(runs: Runs) -> dict[Argument, dict[int, set[Leaf]]]:
    found: dict[Argument, dict[int, set[Leaf]]] = defaultdict(lambda: defaultdict(set))
    for number, calls in enumerate(runs):
        for call in calls or ():
            for path, leaf in call.leaves:
                found[call.tool, path][number].add(leaf)
    return found


def never_repeated(sides: Iterable[Runs]) -> set[Argument]:
    """The arguments for which no two repeats on one side of any task share a value, such as a counter."""
    evidence: Counter[Argument] = Counter()
    repeated = set()
    for runs in sides:
        for argument, by_run in _values(runs).items():
            evidence[argument] += len(by_run) - 1
            if sum(map(len, by_run.values())) > len(set().union(*by_run.values())):
                repeated.add(argument)
    return {argument for argument, count in evidence.items() if count > 1} - repeated


def set_aside(runs: Runs, rules: Tolerances, known_fresh: set[Argument]) -> SetAside:
    """Rewrite the leaves of one task's calls, in place, and say what was set aside."""
    aside = SetAside()
    rewritten: dict[Argument, dict[Leaf, Leaf] | None] = {}
    for argument, by_run in _values(runs).items():
        everything = set().union(*by_run.values())
        name = ".".join(argument)
        if rules.ignores(name):
            aside.reasons[argument], rewritten[argument] = "the suite ignores it", None
            continue
        if all(len(values) == len(everything) for values in by_run.values()):
            continue
        swaps = _within_tolerance(everything, rules.tolerance_at(name))
        by_run = {number: {swaps.get(leaf, leaf) for leaf in values} for number, values in by_run.items()}
        masks = _masks(argument, by_run, len(runs), argument in known_fresh, aside)
        rewritten[argument] = {leaf: masks.get(near := swaps.get(leaf, leaf), near) for leaf in everything}
    for call in (call for calls in runs for call in calls or ()):
        call.leaves = [
            (path, changes.get(leaf, leaf))
            for path, leaf in call.leaves
            if (changes := rewritten.get((call.tool, path), {})) is not None
        ]
    return aside


def _within_tolerance(leaves: set[Leaf], tolerance: float | str) -> dict[Leaf, Leaf]:
    """Each number that is close to a smaller one, mapped to that one."""
    swaps: dict[Leaf, Leaf] = {}
    if tolerance:
        numbers = {size: leaf for leaf in sorted(leaves, key=str) if (size := amount(leaf)) is not None}
        anchors: dict[float | None, Leaf] = {}
        anchor = None
        for size in sorted(numbers):
            if anchor is None or not close(anchor, size, tolerance):
                anchor = size
            anchors[size] = numbers[anchor]
        swaps = {leaf: anchors.get(amount(leaf), leaf) for leaf in leaves}
    return swaps


def _masks(
    argument: Argument, by_run: dict[int, set[Leaf]], runs: int, known_fresh: bool, aside: SetAside
) -> dict[Leaf, Leaf]:
    path = argument[1]
    everything = set().union(*by_run.values())
    fresh = everything if known_fresh else _one_for_each(by_run)
    masks: dict[Leaf, Leaf] = {}
    # Repeats that run within one second agree on the time, so a reading of the clock is known by its shape.
    if any(_is_clock(leaf, path) for leaf in everything):
        masks |= {leaf: _without_times(leaf, path) for leaf in everything}
    for leaf in everything if runs == 2 else fresh:
        masks[leaf] = _without_times(_UUID.sub("(uuid)", leaf) if isinstance(leaf, str) else leaf, path)
    if any(leaf != masked for leaf, masked in masks.items()):
        aside.reasons[argument] = "it holds a UUID or a timestamp"
        unmasked = {masked for leaf, masked in masks.items() if leaf == masked}
        left = {number: {masks.get(leaf, leaf) for leaf in values} for number, values in by_run.items()}
        still_fresh = _one_for_each(left) | (unmasked if known_fresh else set())
        fresh = {leaf for leaf in fresh if masks[leaf] in still_fresh}
    if fresh:
        aside.reasons[argument] = "it differs in every repeat"
        if not _ID_NAME.search(path) and None not in map(amount, fresh):
            aside.reasons[argument] += "; only its size is compared"
            largest = {n: max((abs(amount(v) or 0) for v in by_run[n] & fresh), default=None) for n in by_run}
            aside.sizes[argument] = [largest.get(number) for number in range(runs)]
    return masks | dict.fromkeys(fresh, VARIES)


def _one_for_each(by_run: dict[int, set[Leaf]]) -> set[Leaf]:
    """The values that only one run has, if three or more runs each have such a value."""
    counts = Counter(leaf for values in by_run.values() for leaf in values)
    own = {leaf for leaf, count in counts.items() if count == 1}
    return own if len(by_run) > 2 and all(values & own for values in by_run.values()) else set()


def _is_epoch(leaf: Leaf, path: str) -> bool:
    size = float(leaf) if isinstance(leaf, str) and re.fullmatch("[0-9]{10,19}", leaf) else amount(leaf)
    if size is None or not any(1.4e9 < size / unit < 2.5e9 for unit in (1, 1e3, 1e6, 1e9)):
        return False
    return round(size, 2) != size or _TIME_NAME.search(path) is not None


def _is_clock(leaf: Leaf, path: str) -> bool:
    """Appointments and deadlines fall on whole minutes. A reading of the clock rarely does."""
    if _is_epoch(leaf, path):
        return isinstance(leaf, str | int | float) and float(leaf) % 60 != 0
    return isinstance(leaf, str) and not all(map(_ROUND_TIME.fullmatch, _TIME.findall(leaf)))


def _without_times(leaf: Leaf, path: str) -> Leaf:
    if _is_epoch(leaf, path):
        return "(timestamp)"
    return _TIME.sub("(timestamp)", leaf) if isinstance(leaf, str) else leaf


def looks_generated(leaf: Leaf, path: str) -> bool:
    return _is_clock(leaf, path) or (isinstance(leaf, str) and _UUID.search(leaf) is not None)
