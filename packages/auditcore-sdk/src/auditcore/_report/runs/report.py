"""The public report on one finished run."""

from collections.abc import Iterable
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from auditcore._fitted.file import load_fitted
from auditcore._graph.layers import Coverage
from auditcore._model.records import Risk
from auditcore._model.settings import StrPath
from auditcore._model.trace import Trace
from auditcore._rank.adapters import Adapter, adapter_named
from auditcore._rank.analysis import TRIAGE, Analysis, analyze, analyze_with
from auditcore._rank.peers import Divergence, Tasks
from auditcore._rank.results import Finding, RankedStep, Suspect
from auditcore._rank.source import one_run, tasks_in
from auditcore._report.runs import ranking

if TYPE_CHECKING:
    import networkx as nx


class Completeness(StrEnum):
    COMPLETE = "complete"
    PARTIAL = "partial"


class AnalysisReport:
    """What a run rests on (`keystone`), what looks wrong (`findings`) and where to look (`suspects`)."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self.trace: Trace = analysis.trace
        """The run, with the edges that were scored."""
        self.adapter: str = analysis.adapter
        self.state: str = analysis.state
        self.scored: bool = analysis.state == "scored"
        self.n_steps: int = len(self.trace.steps)
        is_partial = self.trace.status in ("paused", "incomplete")
        self.completeness = Completeness.PARTIAL if is_partial else Completeness.COMPLETE
        self.coverage: Coverage = analysis.coverage
        self.ranked: list[RankedStep] = analysis.ranked
        self.keystone: RankedStep | None = analysis.keystone
        self.per_session: float | None = self.keystone.score if self.keystone else None
        withheld = [f"No score: {analysis.no_score_reason}."] if analysis.no_score_reason else []
        self.notes: list[str] = [*withheld, *analysis.notes, TRIAGE]

    @property
    def findings(self) -> list[Finding]:
        """What looks wrong in the run."""
        return self._analysis.findings

    @property
    def suspects(self) -> list[Suspect]:
        """Every step, in the order in which to look at them if the run went wrong."""
        return self._analysis.suspects

    @property
    def risk(self) -> Risk | None:
        """The chance that the run failed, with reasons. None unless `fitted` was given."""
        return self._analysis.risk

    @property
    def disagreement(self) -> float | None:
        """From 0 to 1, how far its writes are from those of the task's other runs. None without any."""
        return self._analysis.peers.disagreement

    @property
    def divergence(self) -> Divergence | None:
        """For a failed run, the first write that differs from a passing run's."""
        return self._analysis.peers.divergence

    @cached_property
    def graph(self) -> "nx.MultiDiGraph[int | str]":
        """Steps are nodes by idx, and agents by "agent:NAME". Each edge has a `type`."""
        return self._analysis.graph.to_networkx()

    def summary(self) -> str:
        """The report as text for a terminal."""
        return f"{ranking.run_text(self._analysis)}\n\n{TRIAGE}"

    def to_markdown(self, *, level: int = 1) -> str:
        """The report as Markdown, under a heading of this level."""
        return ranking.run_markdown(self._analysis, level)

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        keystone = self.keystone.idx if self.keystone else None
        return f"<AnalysisReport {self.state}, {self.n_steps} steps, keystone {keystone}>"


def analyze_run(
    source: Any,
    *,
    adapter: Adapter | str | None = None,
    ground: bool = True,
    run: str | None = None,
    others: Iterable[Trace] | None = None,
    fitted: StrPath | None = None,
) -> AnalysisReport:
    """Analyse one finished run: a `Trace`, a message list, a trace file or a store.

    `run` picks one where the source holds several. With no `adapter`, the edges are those that were
    recorded and those that matched values give. `ground` is auditable's, and has no effect.
    The run is set beside those of `others` that have its task: by default, the source's other runs.
    `fitted` is a file from `auditcore fit`. It adds the finding `unusual_value`, and `risk`.
    """
    profile = None if fitted is None else load_fitted(fitted)
    chosen = adapter_named(adapter) if isinstance(adapter, str) else adapter
    if chosen and run is None and others is None:
        return AnalysisReport(analyze_with(chosen, source, fitted=profile))
    trace = one_run(source, run)
    tasks = tasks_in(source, [trace]) if run and others is None else Tasks(others or ())
    peers = tasks.others(trace)
    return AnalysisReport(
        analyze_with(chosen, trace, peers, profile) if chosen else analyze(trace, peers, profile)
    )


class _Renders(Protocol):
    def to_markdown(self, *, level: int = 1) -> str: ...


def render_report(report: _Renders, *, level: int = 1) -> str:
    """A report on a run or a plan as Markdown, under a heading of this level."""
    if not hasattr(report, "to_markdown"):
        raise TypeError(f"render_report takes a report, not a {type(report).__name__}")
    return report.to_markdown(level=level)
