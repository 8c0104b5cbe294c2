"""How much of a plan is known, and how it is known."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from auditcore._graph.layers import STRENGTH, Coverage
from auditcore._lint.resources import Facts
from auditcore._model.plan import Plan, Unknown
from auditcore._model.trace import Grade

WITHHELD = "a score needs what one run rested on, and a plan shows only what may happen"


class Dependency(NamedTuple):
    """`node` rests on `source`."""

    node: int
    source: int
    resource: str | None
    grade: Grade


@dataclass(frozen=True)
class PreflightCoverage:
    n_steps: int
    n_dep_edges: int
    observed: int
    declared: int
    inferred: int
    observed_fraction: float
    rho: float
    no_score_reason: str | None
    would_score: bool


@dataclass(frozen=True)
class ResourceGap:
    kind: str
    node_idx: int | None
    src_idx: int | None
    detail: str


@dataclass(frozen=True)
class ResourceTouchCompleteness:
    n_reads: int
    n_writes: int
    n_edges: int
    reads_with_id: int
    writes_with_id: int
    edges_with_id: int
    edges_missing_structured_resource: int
    """Edges that no run has confirmed, so that no concrete resource stands behind them."""
    gaps: list[ResourceGap]


@dataclass(frozen=True)
class BarrierInventory:
    by_resource: dict[str, list[int]]
    barrier_nodes: list[int]
    resources_with_barrier: list[str]


def dependencies(plan: Plan, observed: Iterable[Dependency]) -> list[Dependency]:
    """The dependency layer. Two nodes have one edge, at its best grade."""
    readers: Facts[int] = Facts(len(plan.nodes))
    for node in plan.nodes if any(node.relies_on for node in plan.nodes) else ():
        for read in node.reads:
            if read.producer is None:
                readers.bit(read.id, node.idx)
    edges = list(observed)
    for node in plan.nodes:
        edges += [
            Dependency(node.idx, r.producer, r.id, r.grade) for r in node.reads if r.producer is not None
        ]
        for resource in node.relies_on:
            sources = readers.each(readers.about([resource]))
            edges += [Dependency(node.idx, source, resource, Grade.DECLARED) for source in sources]
        for source in node.sees:
            if source not in plan.entries:
                edges.append(Dependency(node.idx, source, None, Grade.INFERRED))
    best: dict[tuple[int, int], Dependency] = {}
    for edge in edges:
        rival = best.setdefault(edge[:2], edge)
        if rival is not edge and STRENGTH[edge.grade] < STRENGTH[rival.grade]:
            best[edge[:2]] = edge
    return [edge for edge in best.values() if edge.node != edge.source]


def preflight(steps: int, edges: list[Dependency]) -> PreflightCoverage:
    grades = Counter(edge.grade for edge in edges)
    observed = grades[Grade.OBSERVED] + grades[Grade.MATCHED]
    coverage = Coverage.of(grades, steps)
    fraction, rho = (
        coverage.observed_fraction,
        min(1.0, coverage.rho),
    )  # A loop can have more edges than pairs.
    reason = None
    if steps < 2:
        reason = "no_score:single_decision: there are fewer than two steps"
    elif fraction < 0.5:
        reason = "no_score:low_coverage: fewer than half of the dependencies were observed"
    elif rho >= 0.9:
        reason = "no_score:low_coverage: nearly every step rests on every other"
    declared, inferred = grades[Grade.DECLARED], grades[Grade.INFERRED]
    return PreflightCoverage(
        steps, len(edges), observed, declared, inferred, fraction, rho, reason, not reason
    )


def completeness(plan: Plan, edges: list[Dependency]) -> ResourceTouchCompleteness:
    reads = sum(len(node.reads) for node in plan.nodes)
    writes = sum(len(node.writes) for node in plan.nodes)
    nameless = Counter(node.effect for node in plan.nodes if not (node.reads or node.writes))
    unconfirmed = [edge for edge in edges if edge.grade is not Grade.OBSERVED]
    return ResourceTouchCompleteness(
        n_reads=reads + nameless["read"],
        n_writes=writes + nameless["write"],
        n_edges=len(edges),
        reads_with_id=reads,
        writes_with_id=writes,
        edges_with_id=sum(edge.resource is not None for edge in edges),
        edges_missing_structured_resource=len(unconfirmed),
        gaps=[
            *map(_gap, plan.unknowns),
            *(ResourceGap("edge", edge.node, edge.source, "no run has confirmed it") for edge in unconfirmed),
        ],
    )


def _gap(unknown: Unknown) -> ResourceGap:
    return ResourceGap(unknown.what, unknown.node, None, unknown.reason)


def barriers(plan: Plan) -> BarrierInventory:
    by_resource: dict[str, set[int]] = defaultdict(set)
    for node in plan.nodes:
        for resource in node.rechecks:
            by_resource[resource].add(node.idx)
    return BarrierInventory(
        {resource: sorted(by_resource[resource]) for resource in sorted(by_resource)},
        sorted({idx for nodes in by_resource.values() for idx in nodes}),
        sorted(by_resource),
    )
