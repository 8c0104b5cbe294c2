"""From runs to a fitted file."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from auditcore._fit.groups import FEWEST_GROUPS, folds_of
from auditcore._fit.profile import Profiler, Sample
from auditcore._fit.ranges import Detector, robust_range
from auditcore._fit.risk import Example, fit_risk
from auditcore._fitted.schema import Fitted, ModelRecord, Shape
from auditcore._fitted.usual import is_field_name, judge
from auditcore._graph.field_values import fields
from auditcore._model.content import returned_data
from auditcore._model.display import json_or_text
from auditcore._model.trace import Trace
from auditcore._rank.analysis import analyze
from auditcore._rank.checks.unusual import gave_a_value
from auditcore._rank.tool_uses import calls_of

_FOLDS = 5


@dataclass
class Fit:
    fitted: Fitted
    runs: int
    groups: int
    results: Counter[str]
    """By tool, also those that gave too few for a profile."""
    judged: Counter[str] = field(default_factory=Counter)
    alarms: Counter[str] = field(default_factory=Counter)
    """Of the results that were `judged` by a profile of other groups' results, the unusual ones."""

    @property
    def is_empty(self) -> bool:
        fitted = self.fitted
        return not (fitted.reads or fitted.snapshots or fitted.models or fitted.risk.scorer)


def fit(traces: Sequence[Trace], groups: Sequence[int], detector: Detector | None = None) -> Fit:
    profiler = Profiler(detector or robust_range, _private(traces))
    reads = [
        [(tool, (group, result)) for tool, result in results_of(trace)]
        for trace, group in zip(traces, groups, strict=True)
    ]
    # A profile finds nothing unusual in its own runs, so the risk learns from what other runs' profile finds.
    folds = folds_of(groups, [False] * len(traces), _FOLDS)
    judged, alarms, examples = Counter[str](), Counter[str](), []
    for fold in sorted(set(folds)):
        shapes = profiler.shapes(r for run, its in zip(reads, folds, strict=True) if its != fold for r in run)
        for trace, group, run, its in zip(traces, groups, reads, folds, strict=True):
            if its == fold:
                unusual = _unusual(shapes, run)
                judged.update(tool for tool, _ in run if tool in shapes)
                alarms.update(unusual)
                if trace.passed is not None and not trace.attrs.get("erased"):
                    examples.append(example_of(trace, group, len(unusual)))
    first, second = [read for run in reads for read in run], list(_second_reads(traces, groups))
    fitted = Fitted(
        format="auditcore-fitted",
        version=1,
        detector=detector.name if detector else None,
        reads=profiler.shapes(second) | profiler.shapes(first),
        snapshots=profiler.shapes(_snapshots(traces, groups)),
        models=_records(examples),
        risk=fit_risk(examples),
    )
    results = Counter({**Counter(tool for tool, _ in second), **Counter(tool for tool, _ in first)})
    return Fit(fitted, len(traces), len(set(groups)), results, judged, alarms)


def results_of(trace: Trace) -> Iterator[tuple[str, Any]]:
    for call in calls_of(trace).values():
        if call.effect != "write" and call.step.name and gave_a_value(call):
            yield call.step.name, returned_data(call.step.result, call.step.node_attrs)


def example_of(trace: Trace, group: int, unusual: int) -> Example:
    analysis = analyze(trace)
    counts = analysis.signals.counts(analysis.findings)
    if unusual:
        counts["findings:unusual_value"] = unusual
    return Example(group, counts, not trace.passed)


def _unusual(shapes: dict[str, Shape], reads: Iterable[tuple[str, Sample]]) -> list[str]:
    return [tool for tool, (_, result) in reads if tool in shapes and judge(shapes[tool], result).unusual]


def _private(traces: Iterable[Trace]) -> set[str]:
    given = ([trace.labels, *(step.args for step in trace.tool_calls)] for trace in traces)
    return {field.text.lower() for values in given for field in fields(values) if not field.is_key}


def _second_reads(traces: Sequence[Trace], groups: Sequence[int]) -> Iterator[tuple[str, Sample]]:
    """What the gate read. It knows a read by its function's name, and is alone in calling some."""
    for trace, group in zip(traces, groups, strict=True):
        for fact in (fact for step in trace.steps if step.guard for fact in step.guard.evidence):
            if fact.tool and fact.live_at is not None:
                yield fact.tool, (group, returned_data(fact.live))


def _snapshots(traces: Sequence[Trace], groups: Sequence[int]) -> Iterator[tuple[str, Sample]]:
    """Records that were made outside any run share one, so each of those is a group of its own."""
    unused = count(-1, -1)
    for trace, group in zip(traces, groups, strict=True):
        states = [step.record.data.snapshot.state for step in trace.steps if step.record]
        is_no_run = len(states) == len(trace.steps) and not (trace.labels or trace.conversation)
        for state in filter(lambda state: isinstance(state, dict), states):
            own = next(unused) if is_no_run else group
            yield from ((name, (own, json_or_text(v))) for name, v in state.items() if is_field_name(name))


def _records(examples: Iterable[Example]) -> dict[str, ModelRecord]:
    by_model: dict[str, list[Example]] = {}
    for example in examples:
        for name in example.counts:
            if name.startswith("model:"):
                by_model.setdefault(name.removeprefix("model:"), []).append(example)
    return {
        model: ModelRecord(runs=len(runs), failed=sum(run.failed for run in runs))
        for model, runs in sorted(by_model.items())
        if len({run.group for run in runs}) >= FEWEST_GROUPS
    }
