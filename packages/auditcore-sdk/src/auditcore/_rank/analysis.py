"""One finished run, analysed."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from auditcore._graph.layers import Coverage, StepGraph
from auditcore._graph.matching import add_matched_edges
from auditcore._ingest.documents import check_steps
from auditcore._model.errors import InputError
from auditcore._model.records import Risk
from auditcore._model.trace import Step, Trace
from auditcore._rank import prior_reads
from auditcore._rank.adapters import Adapter, adapter_id
from auditcore._rank.checking import Checks
from auditcore._rank.checks.sight import Sight
from auditcore._rank.checks.unusual import UnusualValue
from auditcore._rank.peers import Attempt, Peers, Tasks
from auditcore._rank.results import Finding, RankedStep, Suspect, Tally, ranked_step, steps_text
from auditcore._rank.risk import Signals
from auditcore._rank.suspects import suspects_of

if TYPE_CHECKING:
    from auditcore._fitted.schema import Fitted

State = Literal["scored", "no_score:single_decision", "no_score:low_coverage"]
TRIAGE = "The keystone and the suspects are triage: they say where to look, not what went wrong."
ASSUMED = "The edges are an assumption, graded inferred: every write is taken to rest on every earlier read."
_CONTINUES = "The run continues an earlier conversation, so its ids were not checked for a source."


class Analysis:
    """What a run rests on, what looks wrong in it, and where to look first.

    `trace` holds the edges that are scored. Where an adapter gave those, findings and suspects come from
    the values in `recorded`, which is the run without the adapter's assumptions.
    """

    def __init__(
        self,
        trace: Trace,
        adapter: Adapter | None = None,
        recorded: Trace | None = None,
        others: Sequence[Attempt] = (),
        fitted: "Fitted | None" = None,
    ) -> None:
        self.trace, self._fitted = trace, fitted
        self.peers = Peers(recorded or trace, others)
        self.adapter = adapter_id(adapter) if adapter else "matched_values_v1"
        self.graph = StepGraph(trace.steps)
        self._recorded = recorded
        self._assumed = isinstance(adapter, prior_reads.PriorReads)
        self.coverage, dependents = (
            prior_reads.measure(trace.steps)
            if self._assumed
            else (self.graph.coverage(), self.graph.dependent_counts())
        )
        self.state, self.no_score_reason = state_of(self.coverage, len(trace.steps), self._assumed)
        self.ranked = _ranked(trace, dependents if self.state == "scored" else {})
        self.keystone = self.ranked[0] if self.state == "scored" else None

    @cached_property
    def keystone_reason(self) -> str | None:
        if self.keystone is None:
            return None
        idx, count = self.keystone.idx, self.keystone.dependents
        reason = (
            f"{count:,} of the {len(self.ranked) - 1:,} other steps {'rests' if count == 1 else 'rest'} on it"
        )
        if self._assumed:
            return f"{reason}, by assumption"
        direct = self.graph.dependents[idx]
        edges = (self.graph.dependencies[step][idx] for step in direct)
        names = Counter(name for edge in edges if (name := edge.resource or edge.value)).most_common(2)
        through = f", through {' and '.join(name for name, _ in names)}" if names else ""
        return f"{reason}; directly {steps_text(direct)}{through}"

    @cached_property
    def findings(self) -> list[Finding]:
        extra = [UnusualValue(self._sight, self._fitted)] if self._fitted else []
        return Checks(self._sight, extra).fold(self._evidence.steps)

    @cached_property
    def signals(self) -> Signals:
        signals = Signals(self._fitted)
        for step in self._evidence.steps:
            signals.take(step, self._sight.calls.get(step.idx))
        return signals

    @cached_property
    def risk(self) -> Risk | None:
        """None if nothing is fitted."""
        return self.signals.risk(self.findings) if self._fitted else None

    @cached_property
    def suspects(self) -> list[Suspect]:
        """Every step, the most suspect first."""
        return suspects_of(self._evidence, self._sight.calls, self.findings, self.peers)

    @property
    def notes(self) -> list[str]:
        """What limits this analysis, beyond `TRIAGE`."""
        own = [(ASSUMED, self._assumed), (_CONTINUES, self.trace.attrs.get("continues"))]
        return [*self.trace.notes, *(note for note, applies in own if applies)]

    @cached_property
    def _evidence(self) -> Trace:
        return add_matched_edges(self._recorded) if self._recorded else self.trace

    @cached_property
    def _sight(self) -> Sight:
        return Sight(self._evidence, self._evidence.steps)


def analyze(trace: Trace, others: Sequence[Attempt] = (), fitted: "Fitted | None" = None) -> Analysis:
    """Analyse a run on its own edges and those that matched values add."""
    return Analysis(add_matched_edges(trace), others=others, fitted=fitted)


def analyze_together(traces: Sequence[Trace], fitted: "Fitted | None" = None) -> list[Analysis]:
    """Each run, beside the others of its task."""
    tasks = Tasks(traces)
    return [analyze(trace, tasks.others(trace), fitted) for trace in traces]


def analyze_with(
    adapter: Adapter, source: Any, others: Sequence[Attempt] = (), fitted: "Fitted | None" = None
) -> Analysis:
    """Analyse a source on the edges that the adapter gives, and no others."""
    if not isinstance(adapter, Adapter):
        raise InputError(f"adapter: {adapter!r} needs a name, a version and to_steps(source)")
    recorded = None
    if isinstance(adapter, prior_reads.PriorReads):
        source = recorded = prior_reads.read_run(source)
    steps = list(adapter.to_steps(source))
    check_steps(len(steps))
    for step in steps:
        if not isinstance(step, Step):
            raise InputError(f"adapter {adapter_id(adapter)} gave a {type(step).__name__}, not a Step")
    trace = replace(source, steps=steps) if isinstance(source, Trace) else Trace(steps)
    return Analysis(trace, adapter, recorded or trace, others, fitted)


def tally(findings_by_run: Iterable[Iterable[Finding]]) -> list[Tally]:
    """Findings over many runs by rule and tool, the most frequent first."""
    findings: Counter[tuple[str, str | None]] = Counter()
    runs: Counter[tuple[str, str | None]] = Counter()
    for found in findings_by_run:
        keys = [(finding.rule, finding.tool) for finding in found]
        findings.update(keys)
        runs.update(set(keys))
    rows = [Tally(*key, count, runs[key]) for key, count in findings.items()]
    return sorted(rows, key=lambda row: (-row.findings, row.rule, row.tool or ""))


def _ranked(trace: Trace, dependents: Mapping[int, int]) -> list[RankedStep]:
    rows = [ranked_step(step, dependents.get(step.idx), len(trace.steps)) for step in trace.steps]
    return sorted(rows, key=lambda row: (-(row.dependents or 0), row.idx))


def state_of(coverage: Coverage, n_steps: int, assumed: bool) -> tuple[State, str | None]:
    if n_steps < 2:
        return "no_score:single_decision", "the run has fewer than two steps"
    if not coverage.n_dep_edges:
        return "no_score:low_coverage", "no step could be shown to rest on another"
    if coverage.observed_fraction < 0.5 and not assumed:
        return "no_score:low_coverage", "fewer than half of the dependencies are observed or matched"
    if coverage.rho >= 0.9:
        return "no_score:low_coverage", "nearly every step rests on every earlier one"
    return "scored", None
