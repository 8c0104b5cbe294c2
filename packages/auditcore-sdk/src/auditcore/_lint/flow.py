"""Data-flow analysis over a plan: what holds on some path to each node, through loops."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, reduce
from operator import and_, or_

from auditcore._graph.reach import reverse
from auditcore._model.plan import Plan, PlanNode

Bits = Mapping[int, int]
"""For some nodes, a set of facts."""
Edges = Mapping[int, Sequence[int]]
_Join = Callable[[int, Bits], int]


class Flow:
    """The reachable part of a plan. Facts move along control edges, or along what each node rests on."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.nodes = {node.idx: node for node in plan.nodes}
        self.successors: Edges = reverse({node.idx: node.control_preds for node in plan.nodes})
        self.entries = plan.entries or tuple(
            node.idx for position, node in enumerate(plan.nodes) if not (position and node.control_preds)
        )
        self.order = self._reverse_postorder()
        self.position = {idx: position for position, idx in enumerate(self.order)}
        self.live = [self.nodes[idx] for idx in self.order]
        self.writes = [node for node in self.live if node.is_write]
        self.predecessors = self._among_live({node.idx: node.control_preds for node in self.live})

    @cached_property
    def sources(self) -> Edges:
        """For each node, those that it rests on directly. Its slice is itself and theirs."""
        return self._among_live(
            {
                node.idx: [*node.sees, *[read.producer for read in node.reads if read.producer is not None]]
                for node in self.live
            }
        )

    @cached_property
    def joins(self) -> set[int]:
        return {node.idx for node in self.live if node.join == "all" and self.predecessors[node.idx]}

    @cached_property
    def loops(self) -> bool:
        return not _ordered(self.order, self.predecessors)

    def label(self, idx: int) -> str:
        return repr(self.nodes[idx].name)

    def of_kind(self, kind: str) -> list[PlanNode]:
        return [node for node in self.live if node.kind == kind]

    def forward(self, gen: Bits, kill: Bits | None = None) -> Bits:
        """The facts that start at a node and get past each node on some control path, with no `kill`."""
        return _solve(self.order, self.predecessors, gen, kill or {})

    def backward(self, gen: Bits, kill: Bits) -> Bits:
        return _solve(self.order[::-1], self.successors, gen, kill)

    def sliced(self, gen: Bits, kill: Bits | None = None) -> Bits:
        """The facts of each node's slice."""
        return _solve(self.order, self.sources, gen, kill or {})

    def used_by(self, gen: Bits, kill: Bits | None = None) -> Bits:
        """The facts of the nodes whose slice each node is in."""
        return _solve(self.order[::-1], reverse(self.sources), gen, kill or {})

    def unbroken(self, gen: Bits, kill: Bits) -> Bits:
        """Like `forward`, but where a node waits for all branches, a `kill` on one of them is enough.

        That holds only for a fact that was on that branch: one that starts beside it is not cleared.
        """
        if not (self.joins and kill):
            return self.forward(gen, kill)
        position = self.position
        onward = {
            idx: [pred for pred in preds if position[pred] < position[idx]]
            for idx, preds in self.predecessors.items()
        }
        passed = _solve(self.order, onward, gen, {})

        def join(idx: int, live: Bits) -> int:
            preds = self.predecessors[idx]
            cleared = reduce(or_, (passed[pred] & ~live[pred] for pred in preds))
            return reduce(or_, (live[pred] for pred in preds)) & ~cleared

        return _solve(self.order, self.predecessors, gen, kill, dict.fromkeys(self.joins, join))

    def lacking(self, facts: int, supplied: Bits) -> Callable[[int], int]:
        """For a node, the facts that nothing has supplied on some path to it."""
        entries = dict.fromkeys(self.entries, facts)

        def arriving(idx: int, missing: Bits) -> int:
            parts = (missing[pred] for pred in self.predecessors[idx])
            return reduce(and_, parts) if idx in self.joins else reduce(or_, parts, 0)

        after = _solve(self.order, self.predecessors, entries, supplied, dict.fromkeys(self.joins, arriving))
        return lambda idx: arriving(idx, after) | entries.get(idx, 0)

    def _reverse_postorder(self) -> list[int]:
        seen: set[int] = set()
        finished = []
        stack: list[tuple[int | None, Iterable[int]]] = [(None, reversed(self.entries))]
        while stack:
            for target in stack[-1][1]:
                if target not in seen:
                    seen.add(target)
                    stack.append((target, reversed(self.successors[target])))
                    break
            else:
                if (done := stack.pop()[0]) is not None:
                    finished.append(done)
        return finished[::-1]

    def _among_live(self, edges: Edges) -> Edges:
        if len(self.order) == len(self.nodes):
            return edges
        return {idx: [other for other in others if other in edges] for idx, others in edges.items()}


def _ordered(order: Sequence[int], inputs: Edges) -> bool:
    seen: set[int] = set()
    for idx in order:
        if not seen.issuperset(inputs[idx]):
            return False
        seen.add(idx)
    return True


def _solve(
    order: Sequence[int], inputs: Edges, gen: Bits, kill: Bits, joins: Mapping[int, _Join] | None = None
) -> Bits:
    """The least solution of `out = (what arrives | gen) & ~kill`. Each sweep follows one more back edge."""
    out = dict.fromkeys(order, 0)
    changed = any(gen.values())
    once = changed and _ordered(order, inputs)
    while changed:
        changed = False
        for idx in order:
            bits = gen.get(idx, 0)
            if joins and idx in joins:
                bits |= joins[idx](idx, out)
            else:
                for other in inputs[idx]:
                    bits = bits | out[other] if bits else out[other]
            if idx in kill:
                bits ^= bits & kill[idx]
            if bits != out[idx]:
                out[idx], changed = bits, not once
    return out
