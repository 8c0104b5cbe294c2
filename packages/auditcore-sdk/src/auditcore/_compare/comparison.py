"""The differences that are established between two groups."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import comb
from statistics import median

from auditcore._compare.dealing import LEVEL, p_values
from auditcore._compare.groups import PASSED, Group, Groups
from auditcore._compare.traits import MEASURES, Kind, Trait, broken_rule, traits_of
from auditcore._model.trace import Trace
from auditcore._rules.recorded.findings import Check

_MOST_TRAITS = 2000
_EXAMPLES = 3
_PASS_RATE = Trait("outcome", None, "pass rate")


@dataclass(frozen=True)
class Difference:
    kind: Kind
    tool: str | None
    text: str
    a: float
    b: float
    statistic: str
    """What `a` and `b` are: a count of `runs`, a `median`, or a `share` of the runs with an outcome."""
    p_value: float
    """Corrected for all that was tried."""
    examples: list[str]
    """Runs of the group that has more of it."""


@dataclass(frozen=True)
class Comparison:
    groups: Groups
    differences: list[Difference]
    tried: int
    notes: list[str]


def compare(groups: Groups, checks: tuple[Check, Check] | None = None) -> Comparison:
    """`checks` say what a rule file finds in the source of each group."""
    runs, first = [*groups.a.runs, *groups.b.runs], len(groups.a.runs)
    holders: dict[Trait, list[int]] = {}
    of_a, of_b = checks or (None, None)
    for place, held in enumerate([*_traits(groups.a, groups.by, of_a), *_traits(groups.b, groups.by, of_b)]):
        for trait in sorted(held, key=str):
            holders.setdefault(trait, []).append(place)
    # What is tried must not depend on which group a run is in, or the test would not hold.
    varying = [trait for trait, places in holders.items() if 1 < len(places) < len(runs)]
    traits = sorted(varying, key=lambda trait: (-len(holders[trait]), str(trait)))[:_MOST_TRAITS]
    measures = {trait: list(map(measure, runs)) for trait, measure in MEASURES.items()}
    if groups.by != PASSED:
        measures[_PASS_RATE] = [trace.passed for trace in runs]
    unknown = [t for t, values in measures.items() if not (_known(values[:first]) and _known(values[first:]))]
    measures = {trait: values for trait, values in measures.items() if trait not in unknown}

    tested = p_values([holders[trait] for trait in traits], list(measures.values()), first, len(runs))
    differences = [
        _of_measure(trait, measures[trait], runs, first, p_value)
        if trait in measures
        else _of_trait(trait, holders[trait], runs, first, p_value)
        for (p_value, _), trait in sorted(zip(tested, [*traits, *measures], strict=True), key=lambda x: x[0])
        if p_value <= LEVEL
    ]
    notes = []
    # The strongest possible difference comes up in one deal, and in its mirror image if the groups are equal.
    if not differences and comb(len(runs), min(first, len(runs) - first, 4)) * LEVEL < 1 + (
        2 * first == len(runs)
    ):
        notes.append("With so few runs, no difference could be established, however large.")
    if unknown:
        notes.append(f"Not compared, as a group does not give it: {', '.join(t.text for t in unknown)}.")
    if groups.left_out:
        lack = "no known outcome" if groups.by == PASSED else f"no label {groups.by}"
        notes.append(f"Left out, with {lack}: {groups.left_out:,} of {groups.left_out + len(runs):,} runs.")
    if len(varying) > len(traits):
        notes.append(f"Only the {len(traits):,} most frequent of {len(varying):,} traits were tried.")
    if of_a and of_b:
        notes += [note for note in of_a.notes if note in of_b.notes]
        if unjudged := sorted({finding.rule for finding in (*of_a.unknown, *of_b.unknown)}):
            notes.append(f"Not judged on some calls, which `auditcore check` lists: {'; '.join(unjudged)}.")
    return Comparison(groups, differences, len(tested), notes)


def _traits(group: Group, but_label: str | None, check: Check | None) -> Iterator[set[Trait]]:
    broken: dict[str, set[Trait]] = defaultdict(set)
    for violation in check.violations if check else ():
        broken[violation.run].add(broken_rule(violation.tool, violation.rule))
    return (traits_of(trace, but_label) | broken[trace.id] for trace in group.runs)


def _known(values: Sequence[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def _of_trait(trait: Trait, places: list[int], runs: list[Trace], first: int, p_value: float) -> Difference:
    a = sum(place < first for place in places)
    b = len(places) - a
    more = places[:a] if a * (len(runs) - first) > b * first else places[a:]
    return Difference(*trait, a, b, "runs", p_value, [runs[place].id for place in more[:_EXAMPLES]])


def _of_measure(
    trait: Trait, values: list[float | None], runs: list[Trace], first: int, p_value: float
) -> Difference:
    sides = _known(values[:first]), _known(values[first:])
    means = [sum(side) / len(side) for side in sides]
    a, b = means if trait == _PASS_RATE else map(median, sides)
    more = range(first) if (a, means[0]) > (b, means[1]) else range(first, len(runs))
    highest = sorted((place for place in more if values[place] is not None), key=lambda n: -(values[n] or 0))
    statistic = "share" if trait == _PASS_RATE else "median"
    return Difference(*trait, a, b, statistic, p_value, [runs[place].id for place in highest[:_EXAMPLES]])
