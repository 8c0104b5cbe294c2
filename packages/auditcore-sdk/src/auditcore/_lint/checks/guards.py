"""Lints about writes that nothing stands in front of."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from auditcore._lint.checks.fixes import keyed, option, rely
from auditcore._lint.checks.hits import Hit, listed, written
from auditcore._lint.checks.relevance import as_named_by, concerning
from auditcore._lint.flow import Bits, Flow
from auditcore._lint.paths import ENDS, Leg
from auditcore._lint.resources import Facts
from auditcore._model.plan import PlanNode

_RERUNS = {
    "interrupt": "it comes before an interrupt in the same node, which runs from its top on each resume",
    "retry": "it is under a retry policy",
}


class Guards:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow

    def unguarded_write(self) -> Iterator[Hit]:
        for node in self._flow.writes:
            guarded = node.has_policy or node.relies_on or node.rules or node.review != "none"
            if node.called_by is not None and not guarded:
                yield Hit(
                    node,
                    node.effects,
                    f"{written(node)} whenever the model in {self._flow.label(node.called_by)} asks: "
                    "it has no policy, no relies_on and no review",
                    f"To put a check in front of it, {self._guard_for(node)}. A policy or a rule also does.",
                    (Leg((node.called_by,), node.idx),),
                )

    def repeatable_effect(self) -> Iterator[Hit]:
        unkeyed = [node for node in self._flow.writes if not node.key]
        loops = self._undecided_loops() if unkeyed and self._flow.loops else {}
        for node in unkeyed:
            causes = [_RERUNS[cause] for cause in node.reruns]
            route: tuple[Leg, ...] = ()
            if node.idx in loops:
                causes.append("it is in a loop that no model decides")
                route = self._round(node.idx, *loops[node.idx])
            if causes:
                yield Hit(
                    node,
                    node.effects,
                    f"{written(node)} with no key, and can run again: {'; '.join(causes)}",
                    f"To make it happen once, {keyed(node)}.",
                    route,
                )

    def untrusted_input_reaches_write(self) -> Iterator[Hit]:
        flow = self._flow
        facts: Facts[int] = Facts(len(flow.live))
        read_at: dict[int, int] = defaultdict(int)
        for node in flow.live:
            for read in node.reads:
                if read.untrusted:
                    read_at[node.idx] |= facts.bit(read.id, node.idx)
        if not read_at:
            return
        known = flow.sliced(read_at)
        steered = flow.forward(
            {node.idx: known[node.idx] for node in flow.of_kind("decision") if not node.sees}
        )
        approvals = frozenset(node.idx for node in flow.of_kind("approval"))
        reached = flow.forward(read_at)
        unreviewed = flow.unbroken(read_at, dict.fromkeys(approvals, facts.all))
        for node in flow.writes:
            if node.has_policy or node.review != "none":
                continue
            bits = known[node.idx] if node.sees else known[node.idx] | steered[node.idx]
            if group := sorted(facts.latest(bits & ~(reached[node.idx] ^ unreviewed[node.idx]))):
                readers = dict.fromkeys(flow.nodes[origin].name for _, origin, _ in group)
                resources = [resource for resource, _, _ in group]
                yield Hit(
                    node,
                    resources,
                    f"the untrusted {listed(resources)} from {listed(readers)} can steer {node.name!r}, "
                    "with no review or policy between them",
                    f"To limit what outsiders can cause, {option(node, review=True)}. "
                    "A policy, or a `sourced` or `require` rule, also does.",
                    (Leg((group[0][1],), node.idx, approvals),),
                )

    @cached_property
    def _volatile(self) -> tuple[Facts[int], Bits]:
        """The volatile reads in each node's slice."""
        facts: Facts[int] = Facts(len(self._flow.live))
        read_at: dict[int, int] = defaultdict(int)
        for node in self._flow.live:
            for read in node.reads:
                read_at[node.idx] |= facts.bit(read.id, node.idx) if read.volatile else 0
        return facts, self._flow.sliced(read_at)

    def _guard_for(self, node: PlanNode) -> str:
        facts, known = self._volatile
        readers = {name: self._flow.nodes[at] for name, at, _ in sorted(facts.latest(known[node.idx]))}
        resources = [name for name in concerning(node, readers) if as_named_by(node, name)]
        return rely(node, resources) if resources else option(node, review=True)

    def _undecided_loops(self) -> dict[int, tuple[int, frozenset[int], int]]:
        """For each node on a cycle without a decision: the loop's first node, the ways out, and its size."""
        import networkx as nx

        flow = self._flow
        code = {node.idx for node in flow.live if node.kind != "decision"}
        graph: nx.DiGraph[int] = nx.DiGraph(
            (idx, to) for idx in code for to in flow.successors[idx] if to in code
        )
        loops = {}
        for members in nx.strongly_connected_components(graph):
            head = min(members, key=flow.position.__getitem__)
            if len(members) > 1 or head in flow.successors[head]:
                exits = frozenset(to for idx in members for to in flow.successors[idx]) - members
                loops.update(dict.fromkeys(members, (head, exits, len(members))))
        return loops

    def _round(self, idx: int, head: int, exits: frozenset[int], size: int) -> tuple[Leg, ...]:
        """Once round a short loop; in a long one, the way from its head."""
        if size > 2 * ENDS:
            return (Leg((head,), idx, exits),)
        onward = tuple(to for to in self._flow.successors[idx] if to not in exits)
        return Leg((idx,), idx), Leg(onward, idx, exits)
