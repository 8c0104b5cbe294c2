"""Lints about values that may have changed between their read and their use."""

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from auditcore._graph.reach import reachable
from auditcore._lint.checks.fixes import rely
from auditcore._lint.checks.hits import Hit, listed, per_cause
from auditcore._lint.checks.relevance import concerning
from auditcore._lint.flow import Bits, Flow
from auditcore._lint.paths import Leg
from auditcore._lint.resources import Facts, overlap
from auditcore._model.plan import PlanNode, Read

_Fact = tuple[str, int, int]
"""A resource, the node that its value dates from, and the fact's bit."""


class Staleness:
    """One fact for each place that a volatile value dates from."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._facts: Facts[int] = Facts(len(flow.live))
        self._born: dict[int, int] = defaultdict(int)
        self._checked_at_birth = 0
        self._dates: dict[tuple[int, str], tuple[int, Read | None]] = {}
        held: dict[int, int] = defaultdict(int)
        for node in flow.live:
            for read in node.reads:
                if read.volatile and not read.pinned:
                    origin, first = self._date(node.idx, read)
                    if origin in flow.position and not (first and first.pinned):
                        bit = self._facts.bit(read.id, origin)
                        held[node.idx] |= bit
                        self._born[origin] |= bit
                        if first and first.revalidates:
                            self._checked_at_birth |= bit
        self._rechecks = {node.idx: ids for node in flow.live if (ids := node.rechecks)}
        pins = {node.idx: ids for node in flow.live if (ids := [r.id for r in node.reads if r.pinned])}
        self._barriers = _about(self._facts, self._rechecks)
        self._held = flow.sliced(held, _about(self._facts, pins))
        self._avoided: dict[str, frozenset[int]] = {}

    def missing_revalidation_barrier(self) -> Iterator[Hit]:
        for node in self._flow.live:
            acts = node.is_write
            if not (acts or (node.kind == "decision" and not node.sees)) or not (bits := self._exposed(node)):
                continue
            facts = [fact for fact in self._latest(bits) if acts or self._unspared(node.idx, fact[0])]
            for group in per_cause(node, facts):
                resource, origin, _ = group[0]
                yield Hit(
                    node,
                    [fact[0] for fact in group],
                    f"{node.name!r} {'acts' if acts else 'decides'} on {self._reads(group)}, "
                    "which may have changed: on this path nothing checks it again",
                    _recheck(node, group),
                    (Leg((origin,), node.idx, self._revalidators(resource)),),
                )

    def flippable_dependency_annotation(self) -> Iterator[Hit]:
        yield from self._flippable_as_declared()
        yield from self._flippable_as_assumed()

    def approval_without_recheck(self) -> Iterator[Hit]:
        flow = self._flow
        approvals = flow.of_kind("approval")
        if not approvals and all(node.review == "none" for node in flow.writes):
            return
        rereads = {
            node.idx: [*self._rechecks.get(node.idx, ()), *(r.id for r in node.reads if r.producer is None)]
            for node in flow.live
        }
        fresh = _about(self._facts, rereads)
        waited = flow.unbroken({node.idx: self._reached[node.idx] for node in approvals}, fresh)
        for node in flow.writes:
            bits = waited[node.idx] if node.review == "none" else self._reached[node.idx]
            bits = self._charged(node, bits & self._held[node.idx] & ~fresh.get(node.idx, 0))
            for group in per_cause(node, self._latest(bits)):
                _, origin, bit = group[0]
                wait, way = (node.idx, [node.idx]) if node.review != "none" else self._wait(node, waited, bit)
                avoid = frozenset(idx for step in way for idx in flow.successors[step]) - set(way)
                yield Hit(
                    node,
                    [fact[0] for fact in group],
                    f"{node.name!r} acts on {self._reads(group)} after a person's approval"
                    f"{'' if wait == node.idx else f' at {flow.label(wait)}'}, and nothing reads it again",
                    _recheck(node, group),
                    (Leg((origin,), wait), Leg((wait,), node.idx, avoid))[: 1 + (wait != node.idx)],
                )

    def _flippable_as_declared(self) -> Iterator[Hit]:
        if not self._handed_over:
            return
        flow = self._flow
        resources, unspared = self._at_risk
        feeding = flow.used_by({node.idx: unspared[node.idx] for node in flow.of_kind("decision")})
        for node, read, producer in self._handed_over:
            if feeding[node.idx] & resources.bit(read.id, None):
                yield Hit(
                    node,
                    [read.id],
                    f"{node.name!r} takes the volatile {read.id!r} from {flow.label(producer)}, "
                    "and a decision rests on it: a change in the value could flip that decision",
                    f"Mark this read `pinned` or `revalidates`, or give every later write "
                    f"`relies_on: {json.dumps([read.id])}`.",
                    (Leg((producer,), node.idx),),
                )

    def _flippable_as_assumed(self) -> Iterator[Hit]:
        """The last model before a write that relies on nothing, for values from outside its own tool loop."""
        flow = self._flow
        models = [node for node in flow.of_kind("decision") if node.sees]
        if not models:
            return
        exposed = {node.idx: self._exposed(node) for node in flow.writes if not node.relies_on}
        asked = flow.used_by(exposed, {node.idx: self._facts.all for node in models})
        deciding: dict[int, int] = defaultdict(int)
        own: dict[int | None, int] = defaultdict(int)
        for node in flow.live:
            own[node.called_by] |= self._born.get(node.idx, 0)
            for source in flow.sources[node.idx]:
                deciding[source] |= asked[node.idx]
        for node in models:
            if group := self._latest(bits := deciding[node.idx] & self._held[node.idx] & ~own[node.idx]):
                following = reachable(flow.successors, [node.idx])
                writes = [
                    flow.nodes[idx]
                    for idx, unchecked in exposed.items()
                    if unchecked & bits and idx in following and flow.nodes[idx].called_by in (None, node.idx)
                ]
                fixes = dict.fromkeys(
                    _recheck(write, self._latest(exposed[write.idx])).removesuffix(_OR_STABLE)
                    for write in writes
                )
                yield Hit(
                    node,
                    [fact[0] for fact in group],
                    f"{node.name!r} decides on {self._reads(group)}: a change in the value could flip "
                    "the decision, and a write that follows does not check it",
                    "".join(fixes) + _OR_STABLE,
                    (Leg((group[0][1],), node.idx),),
                    [write for write in writes if write.called_by == node.idx],
                )

    def _date(self, idx: int, read: Read) -> tuple[int, Read | None]:
        """The node that a value dates from, and that node's own read of it, if it has one."""
        trail: dict[tuple[int, str], None] = {}
        first: Read | None = read
        while first and first.producer is not None and not (first.revalidates or first.pinned):
            idx = first.producer
            if (key := (idx, read.id)) in self._dates:
                idx, first = self._dates[key]
                break
            if key in trail:
                break
            trail[key] = None
            first = next((r for r in self._flow.nodes[idx].reads if overlap(r.id, read.id)), None)
        self._dates.update(dict.fromkeys(trail, (idx, first)))
        return idx, first

    @cached_property
    def _reached(self) -> Bits:
        return self._flow.forward(self._born)

    @cached_property
    def _stale(self) -> Bits:
        return self._flow.unbroken(self._born, self._barriers)

    def _exposed(self, node: PlanNode) -> int:
        """What it rests on, less what every path from the read checks again."""
        if not (bits := self._held[node.idx]):
            return 0
        cleared = self._checked_at_birth
        if self._barriers:
            cleared |= self._reached[node.idx] ^ self._stale[node.idx] | self._barriers.get(node.idx, 0)
        return self._charged(node, bits ^ bits & cleared)

    @cached_property
    def _claimed(self) -> int:
        return self._facts.about({resource for node in self._flow.writes for resource in node.relies_on})

    def _charged(self, node: PlanNode, bits: int) -> int:
        """Code does not say which of all that came before a write uses, so it answers for what concerns it.

        Until a tool that a model calls is declared, all that is asked of it is a guard.
        """
        if not (bits and node.sees and (node.relies_on or node.called_by is not None)):
            return bits
        if node.relies_on:
            bits &= ~self._claimed
        elif not node.writes:
            return 0
        readers = {resource: self._flow.nodes[origin] for resource, origin, _ in self._facts.latest(bits)}
        return bits & self._facts.about(concerning(node, readers))

    @cached_property
    def _handed_over(self) -> list[tuple[PlanNode, Read, int]]:
        return [
            (node, read, read.producer)
            for node in self._flow.live
            for read in node.reads
            if read.volatile and read.producer is not None and not (read.pinned or read.revalidates)
        ]

    @cached_property
    def _at_risk(self) -> tuple[Facts[None], Bits]:
        """For each decision, the resources for which it is not spared by the writes that it leads to."""
        flow = self._flow
        resources: Facts[None] = Facts(len(flow.live))
        for resource in {read.id for node in flow.live for read in node.reads if read.volatile}:
            resources.bit(resource, None)
        everything = resources.all
        leads_to_write = everything + 1
        writes = {node.idx: everything | leads_to_write for node in flow.writes}
        unchecked = flow.backward(writes, _about(resources, self._rechecks))
        return resources, {node.idx: unchecked[node.idx] or everything for node in flow.of_kind("decision")}

    def _unspared(self, decision: int, resource: str) -> bool:
        resources, unspared = self._at_risk
        return bool(unspared[decision] & resources.bit(resource, None))

    def _latest(self, bits: int) -> list[_Fact]:
        return sorted(self._facts.latest(bits))

    def _reads(self, group: list[_Fact]) -> str:
        if len(group) == 1:
            return f"{group[0][0]!r} as of {self._flow.label(group[0][1])}"
        readers = dict.fromkeys(self._flow.nodes[fact[1]].name for fact in group)
        return f"any of {listed(fact[0] for fact in group)} as of {listed(readers)}"

    @cached_property
    def _rechecking(self) -> Facts[int]:
        rechecking: Facts[int] = Facts(len(self._flow.live))
        for idx, resources in self._rechecks.items():
            for resource in resources:
                rechecking.bit(resource, idx)
        return rechecking

    def _revalidators(self, resource: str) -> frozenset[int]:
        if resource not in self._avoided:
            self._avoided[resource] = frozenset(self._rechecking.each(self._rechecking.about([resource])))
        return self._avoided[resource]

    def _wait(self, node: PlanNode, waited: Bits, bit: int) -> tuple[int, list[int]]:
        """The nearest approval that this fact waited at, and the nodes that it may have passed since."""
        queue, seen = [node.idx], {node.idx}
        for idx in queue:
            if self._flow.nodes[idx].kind == "approval":
                return idx, queue
            fresh = [pred for pred in self._flow.predecessors[idx] if waited[pred] & bit and pred not in seen]
            seen.update(fresh)
            queue += fresh
        raise AssertionError("a fact that has waited comes from an approval")


_OR_STABLE = "If the value cannot change, declare its read with volatile=False instead."


def _about(facts: Facts[int] | Facts[None], resources: dict[int, list[str]]) -> Bits:
    return {idx: bits for idx, ids in resources.items() if (bits := facts.about(ids))}


def _recheck(node: PlanNode, group: list[_Fact]) -> str:
    if not node.sees:
        return f"Read {group[0][0]!r} with `revalidates: true` at {node.name!r}, or on every path to it."
    if node.kind != "tool_call":
        again = json.dumps([fact[0] for fact in group], ensure_ascii=False)
        return f"Check it again in {node.name!r}, and declare that with revalidates={again}. {_OR_STABLE}"
    advice = rely(node, [fact[0] for fact in group])
    return f"To have it read again just before the write, {advice}. {_OR_STABLE}"
