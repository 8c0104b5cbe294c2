"""A page of runs, newest first, each in a few fields."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from auditcore._inputs.filters import RunFilter
from auditcore._log.events import Event
from auditcore._log.log import Log
from auditcore._log.reading.outcomes import OUTCOMES, Call, calls_in
from auditcore._log.reading.search import as_stored, newest_first
from auditcore._log.reading.traces import UNREADABLE, read_trace
from auditcore._model.errors import InputError, suggestion
from auditcore._model.trace import Trace


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    """One run as a list shows it, without its steps."""

    id: str
    started_at: float
    status: str
    """`ok`, `error`, `paused`, or `incomplete`, as a run is until it ends."""
    ended_at: float | None = None
    name: str | None = None
    passed: bool | None = None
    conversation: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    steps: int = 0
    tools: list[str] = field(default_factory=list)
    """Those that it called, in order of first use."""
    outcomes: dict[str, int] = field(default_factory=dict)
    """Its guarded calls, by what became of them."""
    step_statuses: dict[str, int] = field(default_factory=dict)
    cost_usd: float | None = None
    erased: bool = False
    notes: list[str] = field(default_factory=list)


def summaries(log: Log, where: RunFilter, outcome: str | None) -> Iterator[RunSummary]:
    """Those after the run `where.after`. With an outcome, the tool and the rule must be of that very call."""
    if outcome is not None and outcome not in OUTCOMES:
        raise InputError(f"unknown outcome {outcome!r}; {suggestion(outcome, OUTCOMES)}")
    where = as_stored(log, where)
    of_call = (outcome, where.tool if outcome else None, where.rule)
    of_run = replace(where, tool=None if outcome else where.tool, rule=None)
    for run in newest_first(log, where, outcome):
        rows = list(log.store.rows(run=run))
        try:
            events = list(map(Event, rows))
            calls = calls_in(events)
            if any(of_call) and not any(call.fits(*of_call) for call in calls):
                continue
            trace = read_trace(log, run, events)
        except (InputError, *UNREADABLE) as error:  # One spoilt run must not hide the others.
            yield RunSummary(id=run, started_at=rows[0].at / 1e6, status="incomplete", notes=[str(error)])
            continue
        if of_run.matches(trace):
            yield _summary(trace, calls)


def _summary(trace: Trace, calls: list[Call]) -> RunSummary:
    return RunSummary(
        id=trace.id,
        started_at=trace.started_at or 0,
        status=trace.status,
        ended_at=trace.ended_at,
        name=trace.name,
        passed=trace.passed,
        conversation=trace.conversation,
        labels=trace.labels,
        steps=len(trace.steps),
        tools=list(dict.fromkeys(step.name for step in trace.tool_calls if step.name)),
        outcomes=dict(Counter(call.outcome for call in calls)),
        step_statuses=dict(Counter(step.status for step in trace.steps)),
        cost_usd=trace.usage.cost_usd,
        erased=bool(trace.attrs["erased"]),
        notes=trace.notes,
    )
