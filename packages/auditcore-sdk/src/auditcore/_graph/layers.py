"""Steps as one graph with an execution layer and a dependency layer."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from auditcore._graph.reach import reach_counts, reachable, reverse
from auditcore._model.errors import InputError
from auditcore._model.trace import DependencyEdge, Grade, Step

if TYPE_CHECKING:
    import networkx as nx

STRENGTH = {grade: rank for rank, grade in enumerate(Grade)}


@dataclass(frozen=True)
class Coverage:
    """How much of the dependency layer is evidence. Two steps count as one edge, at its best grade."""

    n_dep_edges: int
    by_grade: dict[Grade, int]
    rho: float
    observed_fraction: float

    @classmethod
    def of(cls, by_grade: Mapping[Any, int], n_steps: int) -> Self:
        counts = {grade: by_grade.get(grade, 0) for grade in Grade}
        total = sum(counts.values())
        pairs = n_steps * (n_steps - 1) // 2
        evidence = counts[Grade.OBSERVED] + counts[Grade.MATCHED]
        return cls(total, counts, total / pairs if pairs else 0.0, evidence / total if total else 0.0)


def best_edges(step: Step) -> dict[int, DependencyEdge]:
    best: dict[int, DependencyEdge] = {}
    for edge in step.deps:
        rival = best.get(edge.src_idx)
        if rival is None or STRENGTH[Grade(edge.grade)] < STRENGTH[Grade(rival.grade)]:
            best[edge.src_idx] = edge
    best.pop(step.idx, None)
    return best


class StepGraph:
    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = {step.idx: step for step in steps}
        if len(self.steps) != len(steps):
            repeated = next(step.idx for step in steps if self.steps[step.idx] is not step)
            raise InputError(f"two steps have idx {repeated}")

    @cached_property
    def handoffs(self) -> dict[int, list[int]]:
        """For each step, the steps that control passes to."""
        following: dict[int, list[int]] = {idx: [] for idx in self.steps}
        previous: Sequence[int] = ()
        for idx, step in self.steps.items():
            for source in dict.fromkeys(previous if step.exec_preds is None else step.exec_preds):
                following[self._known(source, idx)].append(idx)
            previous = (idx,)
        return following

    @cached_property
    def dependencies(self) -> dict[int, dict[int, DependencyEdge]]:
        """For each step, the best-graded edge to each step that it rests on."""
        layer = {idx: best_edges(step) for idx, step in self.steps.items()}
        for idx, sources in layer.items():
            for source in sources:
                self._known(source, idx)
        return layer

    @cached_property
    def dependents(self) -> dict[int, list[int]]:
        """For each step, the steps that rest on it directly."""
        return reverse(self.dependencies)

    def dependent_counts(self) -> dict[int, int]:
        return reach_counts(self.dependents)

    def upstream(self, idx: int) -> set[int]:
        return reachable(self.dependencies, [idx]) - {idx}

    def downstream(self, idx: int) -> set[int]:
        return reachable(self.dependents, [idx]) - {idx}

    def coverage(self) -> Coverage:
        edges = (edge for sources in self.dependencies.values() for edge in sources.values())
        return Coverage.of(Counter(edge.grade for edge in edges), len(self.steps))

    def to_networkx(self) -> "nx.MultiDiGraph[int | str]":
        """Steps are nodes by idx, and agents by "agent:NAME". Each edge has a `type`."""
        import networkx as nx

        graph: nx.MultiDiGraph[int | str] = nx.MultiDiGraph()
        for idx, step in self.steps.items():
            graph.add_node(idx, kind=step.kind, agent=step.agent, name=step.name, step=step)
            graph.add_node(f"agent:{step.agent}", kind="agent", name=step.agent)
            graph.add_edge(f"agent:{step.agent}", idx, type="emits")
        for idx, step in self.steps.items():
            for target in self.handoffs[idx]:
                graph.add_edge(idx, target, type="handoff_to")
            for edge in step.deps:
                source = self._known(edge.src_idx, idx)
                graph.add_edge(
                    idx, source, type="depends_on", grade=edge.grade, resource=edge.resource, value=edge.value
                )
        return graph

    def _known(self, source: int, idx: int) -> int:
        if source not in self.steps:
            raise InputError(f"step {idx} refers to step {source}, which does not exist")
        return source
