"""One finished run, analysed."""

from collections.abc import Mapping
from functools import cached_property
from typing import Literal

from auditcore._graph.layers import Coverage, StepGraph
from auditcore._graph.matching import add_matched_edges
from auditcore._model.trace import Trace
from auditcore._rank.calls import Call, calls_of
from auditcore._rank.findings import find
from auditcore._rank.results import Finding, RankedStep, Suspect, label_of
from auditcore._rank.suspects import suspects_of

State = Literal["scored", "no_score:single_decision", "no_score:low_coverage"]
TRIAGE = "The keystone and the suspects are triage: they say where to look, not what went wrong."


class Analysis:
    """What a run rests on, what looks wrong in it, and where to look first.

    `trace` holds the edges that were scored. With `assumed`, inferred edges count towards a score.
    """

    def __init__(self, trace: Trace, *, assumed: bool = False) -> None:
        self.trace = trace
        self.graph = StepGraph(trace.steps)
        self.coverage: Coverage = self.graph.coverage()
        self.state: State
        self.state, self.no_score_reason = _state(self.coverage, len(trace.steps), assumed)
        self.ranked = self._ranked(self.graph.dependent_counts() if self.state == "scored" else {})
        self.keystone = self.ranked[0] if self.state == "scored" else None

    @cached_property
    def findings(self) -> list[Finding]:
        return find(self.trace, self._calls)

    @cached_property
    def suspects(self) -> list[Suspect]:
        """Every step, the most suspect first."""
        return suspects_of(self.graph, self._calls, self.findings)

    @cached_property
    def _calls(self) -> dict[int, Call]:
        return calls_of(self.trace)

    def _ranked(self, counts: Mapping[int, int]) -> list[RankedStep]:
        others = len(self.trace.steps) - 1
        rows = [
            RankedStep(
                step.idx,
                step.kind,
                step.agent,
                counts[step.idx] / others if counts else None,
                label_of(step),
                step.node_attrs,
                counts.get(step.idx),
            )
            for step in self.trace.steps
        ]
        return sorted(rows, key=lambda row: (-(row.dependents or 0), row.idx))


def analyze(trace: Trace) -> Analysis:
    """Analyse a run on its own edges and those that matched values add."""
    return Analysis(add_matched_edges(trace))


def _state(coverage: Coverage, n_steps: int, assumed: bool) -> tuple[State, str | None]:
    if n_steps < 2:
        return "no_score:single_decision", "the run has fewer than two steps"
    if not coverage.n_dep_edges:
        return "no_score:low_coverage", "no step could be shown to rest on another"
    if coverage.observed_fraction < 0.5 and not assumed:
        return "no_score:low_coverage", "fewer than half of the dependencies are observed or matched"
    if coverage.rho >= 0.9:
        return "no_score:low_coverage", "nearly every step rests on every earlier one"
    return "scored", None
