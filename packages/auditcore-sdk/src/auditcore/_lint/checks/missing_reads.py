"""Lints about steps that act on nothing, or can reach more than they have read."""

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from auditcore._lint.checks.fixes import keyed
from auditcore._lint.checks.hits import Hit, listed, per_cause
from auditcore._lint.flow import Bits, Flow
from auditcore._lint.paths import Leg
from auditcore._lint.resources import Facts, overlap
from auditcore._model.plan import PlanNode


class MissingReads:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow

    def write_with_no_prior_read(self) -> Iterator[Hit]:
        for node in self._flow.writes:
            if node.relies_on or node.key:
                continue
            for group in per_cause(node, self._unread(node, node.effects)):
                guard = keyed(node)
                yield Hit(
                    node,
                    group,
                    f"{node.name!r} writes {listed(group)}, which nothing that it rests on has read",
                    f"Read it {'first' if node.sees else 'here or in a producer'}, or {guard}.",
                )

    def scope_vs_snapshot(self) -> Iterator[Hit]:
        for node in self._flow.live:
            if not node.scope:
                continue
            # A write that was declared in code needs its own resource.
            needed = node.writes if node.sees else ()
            granted = [resource for resource in node.scope if not any(overlap(resource, n) for n in needed)]
            for resource in sorted(self._unread(node, granted)):
                yield Hit(
                    node,
                    [resource],
                    f"{node.name!r} can reach {resource!r}, which nothing that it rests on has read",
                    f"Take {resource!r} out of its credentials and its scope.",
                )

    def unsatisfiable_dependency(self) -> Iterator[Hit]:
        yield from self._never_read()
        yield from self._not_written()
        yield from self._not_produced()

    @cached_property
    def _known(self) -> tuple[Facts[None], Bits]:
        """What each node's slice has read, among the resources that a write or a scope asks about."""
        flow = self._flow
        asked: Facts[None] = Facts(len(flow.live))
        for node in flow.live:
            for resource in (*node.writes, *(node.scope or ())):
                asked.bit(resource, None)
        reads = {
            node.idx: asked.about([*[read.id for read in node.reads], *node.relies_on, *node.checks])
            for node in flow.live
        }
        return asked, flow.sliced(reads)

    def _unread(self, node: PlanNode, resources: list[str]) -> list[str]:
        asked, known = self._known
        return [name for name in dict.fromkeys(resources) if not known[node.idx] & asked.bit(name, None)]

    def _never_read(self) -> Iterator[Hit]:
        """A model that has not read is told to, so one way is enough for it. Code needs every way."""
        flow = self._flow
        relying = [node for node in flow.live if node.relies_on]
        if not relying:
            return
        wanted = self._facts([resource for node in relying for resource in node.relies_on])
        reads = {node.idx: wanted.about(read.id for read in node.reads) for node in flow.live}
        supplied = reads | self._unseen(wanted, "calls", "targets")
        possible, lacking = flow.forward(supplied), flow.lacking(wanted.all, supplied)
        for node in relying:
            for resource in dict.fromkeys(node.relies_on):
                bit = wanted.bit(resource, None)
                if not possible[node.idx] & bit:
                    quoted = json.dumps(resource, ensure_ascii=False)
                    reader = "a tool with " + (
                        f"`reads: {quoted}`" if node.declared_in else f"@reads({quoted})"
                    )
                    yield Hit(
                        node,
                        [resource],
                        f"{node.name!r} relies on {resource!r}, which no step that can run before it reads, "
                        "so it is always refused",
                        f"Add {reader if node.sees else 'a read of it'} before it, or correct its relies_on.",
                    )
                elif node.called_by is None and lacking(node.idx) & bit & ~supplied[node.idx]:
                    yield Hit(
                        node,
                        [resource],
                        f"{node.name!r} relies on {resource!r}, which nothing reads on this path",
                        f"Read {resource!r} on every path to {node.name!r}.",
                        self._around(node, _holding(supplied, bit)),
                    )

    def _not_written(self) -> Iterator[Hit]:
        flow = self._flow
        needy = [node for node in flow.live if node.needs]
        if not needy:
            return
        wanted = self._facts([resource for node in needy for resource in node.needs])
        writes = {node.idx: wanted.about(node.writes) for node in flow.live}
        supplied = writes | self._unseen(wanted, "access", "calls", "targets")
        lacking = flow.lacking(wanted.all, supplied)
        for node in needy:
            for resource in node.needs:
                if lacking(node.idx) & (bit := wanted.bit(resource, None)):
                    yield Hit(
                        node,
                        [resource],
                        f"{node.name!r} needs {resource!r}, which no step has produced on this path",
                        f"Write {resource!r} on every path to {node.name!r}, or make it part of the input.",
                        self._around(node, _holding(supplied, bit)),
                    )

    def _not_produced(self) -> Iterator[Hit]:
        """Several producers of one resource are alternatives."""
        flow = self._flow
        wanted: Facts[frozenset[int]] = Facts(len(flow.live))
        supplied: dict[int, int] = defaultdict(int)
        waiting = []
        for node in flow.live:
            producers: dict[str, set[int]] = {}
            for read in node.reads:
                if read.producer is not None:
                    producers.setdefault(read.id, set()).add(read.producer)
            for resource, group in producers.items():
                if node.idx in flow.entries or not group.issuperset(node.control_preds):
                    bit = wanted.bit(resource, makers := frozenset(group))
                    waiting.append((node, resource, makers, bit))
                    for producer in makers:
                        supplied[producer] |= bit
        lacking = flow.lacking(wanted.all, supplied)
        for node, resource, makers, bit in waiting:
            if lacking(node.idx) & bit:
                names = listed(flow.nodes[idx].name for idx in sorted(makers))
                yield Hit(
                    node,
                    [resource],
                    f"{node.name!r} takes {resource!r} from {names}, which has not run on this path",
                    f"Put the producer on every path to {node.name!r}. "
                    "If the branches run together, give the node where they meet `join: all`.",
                    self._around(node, makers),
                )

    def _facts(self, resources: list[str]) -> Facts[None]:
        facts: Facts[None] = Facts(len(self._flow.live))
        for resource in resources:
            facts.bit(resource, None)
        return facts

    def _unseen(self, wanted: Facts[None], *kinds: str) -> dict[int, int]:
        """Where we cannot see, anything may be supplied."""
        return {
            idx: wanted.all
            for unknown in self._flow.plan.unknowns
            if unknown.what in kinds
            for idx in (self._flow.entries if unknown.node is None else [unknown.node])
        }

    def _around(self, node: PlanNode, avoid: frozenset[int]) -> tuple[Leg]:
        """A way to `node` past `avoid`, from the nearest node that comes before all of those."""
        flow = self._flow
        first = min((flow.position[idx] for idx in avoid if idx in flow.position), default=0)
        queue, seen = [node.idx], {node.idx, *avoid}
        for idx in queue:
            if flow.position[idx] < first or idx in flow.entries:
                break
            fresh = [pred for pred in flow.predecessors[idx] if pred not in seen]
            seen.update(fresh)
            queue += fresh
        return (Leg((idx,), node.idx, avoid),)


def _holding(supplied: Bits, bit: int) -> frozenset[int]:
    return frozenset(idx for idx, bits in supplied.items() if bits & bit)
