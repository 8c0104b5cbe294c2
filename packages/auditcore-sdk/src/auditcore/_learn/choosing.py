"""From candidates to rules: those that held and are no chance, less the implied, merged across tools."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from auditcore._learn.calls import FEW, HELD, NEARLY, Call, conversations_of
from auditcore._learn.evidence import Evidence
from auditcore._learn.proposals.candidate import Candidate

_REFUSALS = 2
"""The conversations in which a failed call must have broken a rule, for that to count as evidence."""
_ORDER = ("require", "sourced", "after", "not_after")
_Counted = Mapping[Candidate, Evidence]


def choose(evidence: _Counted, least: int) -> list[dict[str, Any]]:
    """Rules as the file has them. Each held in at least `least` conversations."""
    alike = defaultdict(list)
    for candidate, found in evidence.items():
        if len(found.held) >= NEARLY * found.successes and conversations_of(found.held) >= FEW:
            alike[repr(candidate.test)].append(candidate)
    groups = [_holding(group, evidence, least) for group in alike.values()]
    groups = [group for group in groups if group and not _is_chance(group, evidence)]
    backed = {candidate for group in groups for candidate in group}
    by_tool = defaultdict(list)
    for candidate in filter(backed.__contains__, evidence):
        by_tool[candidate.tool].append(candidate)
    kept = {c for candidates in by_tool.values() for c in _not_implied(candidates, evidence)}
    rules: dict[str, dict[str, Any]] = {}
    for group in sorted(groups, key=lambda group: [test not in group[0].test for test in _ORDER]):
        own = [candidate for candidate in group if candidate in kept]
        if own and not _holds(own, evidence, least):  # It takes back the tools for which it was implied.
            own = [candidate for candidate in group if candidate in kept or not candidate.may_be_chance]
        if _holds(own, evidence, least):
            name, tools = own[0].name, sorted(candidate.tool for candidate in own)
            while name in rules:
                name += f" ({tools[0]})"
            rules[name] = {"name": name, "tools": tools, **own[0].test, "else": "warn"}
    return list(rules.values())


def _holds(group: Sequence[Candidate], evidence: _Counted, least: int) -> bool:
    held = [call for candidate in group for call in evidence[candidate].held]
    return len(held) >= HELD * sum(evidence[c].successes for c in group) and conversations_of(held) >= least


def _holding(group: Sequence[Candidate], evidence: _Counted, least: int) -> list[Candidate]:
    """The most tools for which, taken together, the rule held."""
    ranked = sorted(group, key=lambda candidate: evidence[candidate].missed / evidence[candidate].successes)
    while ranked and not _holds(ranked, evidence, least):
        ranked.pop()
    return ranked


def _is_chance(group: Sequence[Candidate], evidence: _Counted) -> bool:
    if conversations_of(call for candidate in group for call in evidence[candidate].caught) >= _REFUSALS:
        return False
    tools = {candidate.tool for candidate in group}
    return all(candidate.may_be_chance or not candidate.peers <= tools for candidate in group)


def _not_implied(candidates: Sequence[Candidate], evidence: _Counted) -> list[Candidate]:
    """Of one tool's, in the order in which they were proposed."""
    kept = []
    settled: set[tuple[str, ...]] = set()
    caught: set[Call] = set()
    for candidate in candidates:
        adds = conversations_of(evidence[candidate].caught - caught) >= _REFUSALS
        # The order in which one tool is called says nothing of another's.
        spare = candidate.topic in settled or (candidate.may_be_chance and "require" not in candidate.test)
        if adds or not spare:
            kept.append(candidate)
            settled |= {candidate.topic, *candidate.implies}
            caught |= evidence[candidate].caught
    return kept
