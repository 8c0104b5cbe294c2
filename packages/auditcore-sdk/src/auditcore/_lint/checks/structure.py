"""Lints about the shape of the control flow."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from heapq import heappop, heappush
from itertools import combinations

from auditcore._graph.reach import reachable
from auditcore._lint.checks.hits import Hit
from auditcore._lint.flow import Edges, Flow
from auditcore._lint.paths import Leg
from auditcore._lint.resources import Facts, shape
from auditcore._model.plan import STATE, PlanNode


class Structure:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow

    def parallel_write_conflict(self) -> Iterator[Hit]:
        """Branches run together if they leave a fork of all, or meet at a join of all."""
        flow = self._flow
        forks = [node.idx for node in flow.live if node.fork == "all"]
        reported: dict[str, set[int]] = defaultdict(set)
        for idx, leaving in [*((idx, True) for idx in forks), *((idx, False) for idx in sorted(flow.joins))]:
            branches = self._branches(
                idx, flow.successors if leaving else flow.predecessors, 1 if leaving else -1
            )
            for resource, first, second, writers in self._conflicts(branches):
                known = reported[shape(resource)]
                if known.isdisjoint(writers):
                    rival = "another step of that name" if first.name == second.name else repr(first.name)
                    yield Hit(
                        second,
                        [resource],
                        f"{second.name!r} and {rival} can run together, and both write {resource!r}"
                        f"{self._no_reducer(resource)}",
                        self._remedy(resource, "Run them one after the other, or let only one write it."),
                        (Leg((idx,), second.idx) if leaving else Leg((second.idx,), idx),),
                    )
                known.update(writers)
        for node in flow.live:
            for resource in self._contested(node) if node.copies else ():
                private = resource.startswith(f"{STATE}{node.copies}/")
                if "{" not in resource and not private and not reported[resource]:
                    reported[resource].add(node.idx)
                    yield Hit(
                        node,
                        [resource],
                        f"copies of {node.name!r} can run together, and each writes {resource!r}"
                        f"{self._no_reducer(resource)}",
                        self._remedy(
                            resource, "Give each copy its own resource, or write it once, after them."
                        ),
                    )

    def unreachable_node(self) -> Iterator[Hit]:
        """One finding for each cut-off region, at its head."""
        flow = self._flow
        cut_off = [node for node in flow.plan.nodes if node.idx not in flow.position]
        inside = {
            node.idx: [to for to in flow.successors[node.idx] if to not in flow.position] for node in cut_off
        }
        heads: dict[int, int] = {}
        covered: set[int] = set()
        for node in sorted(cut_off, key=lambda node: bool(node.control_preds)):
            if node.idx not in covered:
                behind = reachable(inside, [node.idx]) - {node.idx}
                for idx in behind:
                    heads.pop(idx, None)
                heads[node.idx] = len(behind)
                covered |= behind
        for idx, behind_it in heads.items():
            name = flow.label(idx)
            more = f", nor to {behind_it} more behind it" if behind_it else ""
            yield Hit(
                flow.nodes[idx], [], f"no path leads to {name}{more}", f"Add an edge to {name}, or remove it."
            )

    def _branches(self, origin: int, edges: Edges, direction: int) -> dict[int, int]:
        """For each node on the branches of `origin`, the set of branches that it is on."""
        position = self._flow.position
        first = [idx for idx in dict.fromkeys(edges[origin]) if idx != origin]
        on = {idx: 1 << number for number, idx in enumerate(first)}
        merged = (1 << len(first)) - 1
        queue = sorted((direction * position[idx], idx) for idx in first)
        apart = set(first) if len(first) > 1 else set()
        contested = False
        # Once the branches have met, or only one goes on and none has written, nothing further can conflict.
        while apart and (contested or len(queue) > 1):
            _, idx = heappop(queue)
            apart.discard(idx)
            contested = contested or bool(self._flow.nodes[idx].writes)
            for target in edges[idx]:
                if target != origin and (grown := on.get(target, 0) | on[idx]) != on.get(target):
                    if target not in apart:
                        heappush(queue, (direction * position[target], target))
                    on[target] = grown
                    (apart.discard if grown == merged else apart.add)(target)
        return on

    def _conflicts(self, branches: Mapping[int, int]) -> Iterator[tuple[str, PlanNode, PlanNode, set[int]]]:
        """Writers conflict when each is on a branch that the other is not on."""
        flow = self._flow
        writes: Facts[int] = Facts(len(branches))
        for idx in branches:
            for resource in self._contested(flow.nodes[idx]):
                writes.bit(resource, idx)
        for resource, _, _ in writes.latest(writes.all):
            writers = set(writes.each(writes.about([resource])))
            one_each = {branches[idx]: idx for idx in sorted(writers, reverse=True)}
            for ours, theirs in combinations(reversed(one_each), 2):
                if ours & theirs not in (ours, theirs):
                    first, second = sorted((one_each[ours], one_each[theirs]))
                    rivals = {
                        idx for idx in writers if not branches[idx] & ours or not branches[idx] & theirs
                    }
                    yield resource, flow.nodes[first], flow.nodes[second], rivals | {first, second}
                    break

    def _contested(self, node: PlanNode) -> list[str]:
        return [resource for resource in node.writes if not self._flow.plan.state.get(resource)]

    def _no_reducer(self, resource: str) -> str:
        return ", which has no reducer" if resource.startswith(STATE) else ""

    def _remedy(self, resource: str, otherwise: str) -> str:
        if resource.startswith(STATE):
            return f"Write to separate keys, or give {resource!r} a reducer where the framework has them."
        return otherwise
