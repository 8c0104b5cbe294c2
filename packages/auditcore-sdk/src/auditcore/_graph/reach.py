"""How many nodes each node reaches, for all nodes in one pass."""

from collections.abc import Collection, Iterable, Mapping


def reach_counts(successors: Mapping[int, Collection[int]]) -> dict[int, int]:
    """For each node, the number of other nodes that it reaches. The graph may loop.

    Each component's reach is an integer bitset, built in reverse topological order and freed after its
    last use, so memory follows the width of the graph and not its size.
    """
    components = _sinks_first(successors)
    component_of = {node: number for number, members in enumerate(components) for node in members}
    targets = [
        {component_of[target] for node in members for target in successors[node]} - {number}
        for number, members in enumerate(components)
    ]
    uses_left = [0] * len(components)
    for reached in targets:
        for target in reached:
            uses_left[target] += 1

    counts: dict[int, int] = {}
    live: dict[int, _Reach] = {}
    next_bit = 0
    for number, members in enumerate(components):
        reach = _union([live[target] for target in targets[number]], next_bit, len(members))
        next_bit += len(members)
        for target in targets[number]:
            uses_left[target] -= 1
            if not uses_left[target]:
                del live[target]
        if uses_left[number]:
            live[number] = reach
        for node in members:
            counts[node] = reach[2] - 1
    return {node: counts[node] for node in successors}


_Reach = tuple[int, int, int]
"""A set of nodes as (lowest bit, bits from there on, size), so that a local reach stays a small integer."""


def _union(parts: list[_Reach], first_bit: int, own: int) -> _Reach:
    low = min((part[0] for part in parts), default=first_bit)
    bits = ((1 << own) - 1) << (first_bit - low)
    for offset, part, _ in parts:
        bits |= part if offset == low else part << (offset - low)
    return low, bits, own + parts[0][2] if len(parts) == 1 else bits.bit_count()


def _sinks_first(successors: Mapping[int, Collection[int]]) -> list[Collection[int]]:
    if all(target > node for node, targets in successors.items() for target in targets):
        return [(node,) for node in sorted(successors, reverse=True)]
    import networkx as nx

    condensed = nx.condensation(nx.DiGraph({node: list(targets) for node, targets in successors.items()}))
    return [condensed.nodes[number]["members"] for number in reversed(list(nx.topological_sort(condensed)))]


def reachable(successors: Mapping[int, Collection[int]], starts: Iterable[int]) -> set[int]:
    """The nodes that one or more edges lead to from `starts`."""
    found: set[int] = set()
    pending = list(starts)
    while pending:
        fresh = [target for target in successors[pending.pop()] if target not in found]
        found.update(fresh)
        pending += fresh
    return found
