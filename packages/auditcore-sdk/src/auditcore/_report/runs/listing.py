"""The list of runs, for a terminal and as JSON."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from auditcore._model.trace import Step, Trace
from auditcore._model.words import word
from auditcore._report.text import dollars, inline, moment, plural, tokens

NO_RUNS = "No runs found."


def run_document(trace: Trace) -> dict[str, Any]:
    return {
        "id": trace.id,
        "name": trace.name,
        "task": trace.task,
        "passed": trace.passed,
        "status": trace.status,
        "error": trace.error,
        "format": trace.format,
        "signed": is_signed(trace),
        "erased": bool(trace.attrs.get("erased")),
        "conversation": trace.conversation,
        "labels": trace.labels,
        "started_at": time_or_none(trace.started_at),
        "ended_at": time_or_none(trace.ended_at),
        "n_steps": len(trace.steps),
        "n_tool_calls": len(trace.tool_calls),
        "step_statuses": dict(Counter(step.status for step in trace.steps)),
        "shadow_refusals": sum(map(refused_in_shadow, trace.steps)),
        "usage": trace.usage,
        "notes": trace.notes,
    }


def time_or_none(epoch_seconds: float | None) -> str | None:
    return None if epoch_seconds is None else moment(epoch_seconds).replace(" ", "T", 1)


def is_signed(trace: Trace) -> bool:
    return bool(trace.attrs.get("signed"))


def refused_in_shadow(step: Step) -> bool:
    return step.guard is not None and step.guard.shadow and step.guard.decision != "allowed"


def outcome(trace: Trace) -> str:
    if trace.passed is None or trace.status != "ok":
        return trace.status
    return "passed" if trace.passed else "failed"


def remarks(trace: Trace) -> str:
    """What a reader should not miss: steps that did not simply succeed, and gaps in the record."""
    counts = Counter(step.status for step in trace.steps if step.status != "ok")
    found = [
        plural(n, word(status)) if status in ("error", "duplicate") else f"{n} {word(status)}"
        for status, n in counts.items()
    ]
    if shadowed := sum(map(refused_in_shadow, trace.steps)):
        found.append(f"{shadowed} would be refused (shadow)")
    if trace.attrs.get("erased"):
        found.append("erased")
    if trace.attrs.get("signed") is False:
        found.append("unsigned")
    return ", ".join(found)


def labels(trace: Trace) -> str:
    return " ".join(f"{name}={value}" for name, value in trace.labels.items())


_COLUMNS: dict[str, Callable[[Trace], str]] = {
    "RUN": lambda trace: trace.id,
    "STARTED": lambda trace: moment(trace.started_at) if trace.started_at else "",
    "NAME": lambda trace: inline(trace.name or "", 30),
    "TASK": lambda trace: inline(trace.task or "", 30),
    "STATUS": outcome,
    "STEPS": lambda trace: f"{len(trace.steps):,}",
    "CALLS": lambda trace: f"{len(trace.tool_calls):,}",
    "TOKENS": lambda trace: tokens((usage := trace.usage).input_tokens, usage.output_tokens),
    "COST": lambda trace: dollars(trace.usage.cost_usd),
    "LABELS": lambda trace: inline(labels(trace), 50),
    "REMARKS": remarks,
}
_NUMERIC = ("STEPS", "CALLS", "TOKENS", "COST")


def runs_text(traces: Sequence[Trace]) -> str:
    """A table without the columns that no run fills."""
    if not traces:
        return NO_RUNS
    columns = []
    for title, cell in _COLUMNS.items():
        if any(cells := [inline(cell(trace)) for trace in traces]):
            width = max(map(len, [title, *cells]))
            align = str.rjust if title in _NUMERIC else str.ljust
            blank = "?" if title in _NUMERIC else ""
            columns.append([align(text or blank, width) for text in (title, *cells)])
    rows = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
    calls = sum(len(trace.tool_calls) for trace in traces)
    return "\n".join([*rows, "", f"{plural(len(traces), 'run')}, {plural(calls, 'tool call')}"])
