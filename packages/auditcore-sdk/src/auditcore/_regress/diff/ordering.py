"""The order of calls, for the pairs of tools whose order can matter."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from auditcore._model.trace import Grade
from auditcore._regress.diff.flat_calls import FlatCall, Leaf

TOGETHER = "together"
Order = tuple[str, ...] | str
"""The two tools' calls in the order that they were made, or TOGETHER."""
Arguments = tuple[tuple[tuple[str, Leaf], ...], ...]
"""The arguments of each call of one tool, in order."""
ByTool = dict[str, list[FlatCall]]


class _Links:
    """What any run of a task shows of how its tools depend on each other."""

    def __init__(self, runs: Sequence[ByTool]) -> None:
        self.writes: set[str] = set()
        self.resources: dict[str, set[str]] = defaultdict(set)
        self.recorded: set[tuple[str, str]] = set()
        self.linked: set[frozenset[str]] = set()
        for run in runs:
            calls = {call.step.idx: call for group in run.values() for call in group}
            for call in calls.values():
                if not call.is_read:
                    self.writes.add(call.tool)
                self.resources[call.tool].update(call.step.reads, call.step.writes)
                for edge in call.step.deps:
                    if (source := calls.get(edge.src_idx)) and edge.grade != Grade.INFERRED:
                        self.linked.add(frozenset((source.tool, call.tool)))
                        if edge.grade != Grade.MATCHED:
                            self.recorded.add((source.tool, call.tool))
        self.with_edges = {tool for _, tool in self.recorded}

    def independent(self, one: str, other: str) -> bool:
        writes = self.writes & {one, other}
        if not writes:
            return not self.recorded & {(one, other), (other, one)}
        if frozenset((one, other)) in self.linked or self.resources[one] & self.resources[other]:
            return False
        if len(writes) == 1:
            return writes <= self.with_edges
        return bool(self.recorded or (self.resources[one] and self.resources[other]))


def orders(runs: Sequence[ByTool | None]) -> Iterator[tuple[str, str, list[Order | None]]]:
    """For each pair of tools that may not swap: the write (if one is), the other, and each run's order."""
    finished = [run for run in runs if run is not None]
    if len({_outline(run) for run in finished}) < 2:
        return
    links = _Links(finished)
    turns_known = all(
        call.step.turn is not None for run in finished for calls in run.values() for call in calls
    )
    tools = sorted(
        {tool for run in finished for tool in run}, key=lambda tool: (tool not in links.writes, tool)
    )
    for one, other in combinations(tools, 2):
        if links.independent(one, other):
            continue
        pairs = [(run[one], run[other]) if run and one in run and other in run else None for run in runs]
        # A call more or less is reported as that, so only first calls count when the numbers differ.
        same_counts = len({tuple(map(len, pair)) for pair in pairs if pair}) == 1
        found = [pair and _order(*pair, None if same_counts else 1) for pair in pairs]
        # A write that joins the turn of a read that it used to follow no longer sees what was read.
        followed_read = other not in links.writes and any(order and order[0] == other for order in found)
        if not (turns_known and followed_read):
            found = [None if order == TOGETHER else order for order in found]
        yield one, other, found


def write_orders(made: Sequence[list[FlatCall] | None]) -> list[Arguments | None]:
    """For one tool, the order of each run's calls: on and then off is not off and then on.

    None where it says nothing: for reads, for calls of one turn or on resources of their own, and where the
    runs differ in the calls themselves.
    """
    found = [
        tuple(tuple(call.leaves) for call in calls) if calls and _in_order(calls) else None for calls in made
    ]
    contents = {frozenset(Counter(order).items()) for order in found if order}
    return found if len(contents) == 1 else [None] * len(made)


def _in_order(calls: list[FlatCall]) -> bool:
    turns = [call.step.turn for call in calls if call.step.turn is not None]
    resources = [resource for call in calls for resource in call.step.writes]
    are_apart = all(call.step.writes for call in calls) and len(set(resources)) == len(resources)
    return len(calls) > 1 and not calls[0].is_read and len(set(turns)) == len(turns) and not are_apart


def _outline(run: ByTool) -> tuple[object, ...]:
    calls = sorted((call for group in run.values() for call in group), key=lambda call: call.position)
    turns: dict[int | None, int] = {}
    return tuple((call.tool, turns.setdefault(call.step.turn, len(turns))) for call in calls)


def _order(ones: list[FlatCall], others: list[FlatCall], limit: int | None) -> Order:
    ones, others = ones[:limit], others[:limit]
    if {call.step.turn for call in ones} & {call.step.turn for call in others} - {None}:
        return TOGETHER
    return tuple(call.tool for call in sorted(ones + others, key=lambda call: call.position))
