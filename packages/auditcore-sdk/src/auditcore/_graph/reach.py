"""How many nodes each node reaches, for all nodes in one pass."""

from collections.abc import Collection, Iterable, Mapping


def reach_counts(successors: Mapping[int, Collection[int]]) -> dict[int, int]:
    """For each node, the number of other nodes that it reaches. The graph may loop.

    Each component's reach is an integer bitset, built in reverse topological order. It is handed to the
    components that lead to it and then freed, so memory follows the width of the graph and not its size.
    """
    components = _sinks_first(successors)
    component_of = {node: number for number, members in enumerate(components) for node in members}
    sources: list[list[int]] = [[] for _ in components]
    for number, members in enumerate(components):
        for target in {component_of[target] for node in members for target in successors[node]} - {number}:
            sources[target].append(number)

    counts: dict[int, int] = {}
    gathered: dict[int, Reach] = {}
    next_bit = 0
    for number, members in enumerate(components):
        low, bits, size = gathered.pop(number, (next_bit, 0, 0))
        size = (bits.bit_count() if size is None else size) + len(members)
        if sources[number]:
            reach = low, bits | ((1 << len(members)) - 1) << (next_bit - low), size
            for source in sources[number]:
                gathered[source] = union(gathered[source], reach) if source in gathered else reach
        next_bit += len(members)
        for node in members:
            counts[node] = size - 1
    return {node: counts[node] for node in successors}


Reach = tuple[int, int, int | None]
"""A set of nodes as (lowest bit, bits from there on, size if known): a local reach stays a small integer."""


def union(one: Reach, other: Reach) -> Reach:
    if one[0] > other[0]:
        one, other = other, one
    shift = other[0] - one[0]
    return one[0], one[1] | (other[1] << shift if shift else other[1]), None


def _sinks_first(successors: Mapping[int, Collection[int]]) -> list[Collection[int]]:
    if all(target > node for node, targets in successors.items() for target in targets):
        return [(node,) for node in sorted(successors, reverse=True)]
    import networkx as nx

    graph: nx.DiGraph[int] = nx.DiGraph()
    graph.add_nodes_from(successors)
    graph.add_edges_from((node, target) for node, targets in successors.items() for target in targets)
    condensed = nx.condensation(graph)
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


def reverse(edges: Mapping[int, Iterable[int]]) -> dict[int, list[int]]:
    opposite: dict[int, list[int]] = {idx: [] for idx in edges}
    for idx, others in edges.items():
        for other in others:
            opposite[other].append(idx)
    return opposite
