"""Recognises a document by its content, and hands it to the reader of its format."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from auditcore._ingest import results, steps
from auditcore._ingest.documents import check_steps, place
from auditcore._ingest.fields import record, sequence
from auditcore._ingest.messages import claude, transcripts
from auditcore._ingest.spans import langsmith, openai_agents, otel
from auditcore._model.errors import InputError, warn
from auditcore._model.pricing import fill_costs
from auditcore._model.trace import Trace

# Each gives None for a document that is not its own.
_READERS: tuple[Callable[[Any], list[Trace] | None], ...] = (
    openai_agents.read,
    langsmith.read,
    otel.read,
    claude.read,
    steps.read,
    transcripts.read,
)
_DEPTH = 5
_LOOKED_FOR = (
    "message lists (OpenAI, Anthropic, LangChain), spans (OpenTelemetry GenAI, OpenInference), "
    "LangSmith runs, OpenAI Agents traces, Claude Agent SDK streams, tau-bench results, "
    "results files and logs"
)


class NoSteps(InputError):
    """The document is sound, but holds no run."""


def read_document(document: Any, origin: str) -> list[Trace]:
    if results.recognises(document):
        return results.read(document)
    skipped: list[str] = []
    traces = _search(document, _DEPTH, skipped)
    if not any(trace.steps or trace.format is None for trace in traces):
        raise NoSteps(f"no steps found; looked for {_LOOKED_FOR}")
    if skipped:
        more = f" and {len(skipped) - 1:,} more" if len(skipped) > 1 else ""
        warn(f"{origin}: skipped {skipped[0]}{more}: no run found there")
    return traces


def _search(document: Any, depth: int, skipped: list[str]) -> list[Trace]:
    """The runs of the first reader that knows the document, or else those of its parts."""
    if isinstance(document, Trace):
        return [document]
    if document is None or isinstance(document, str | int | float):
        return []
    for read in _READERS:
        if (traces := read(document)) is not None:
            return [_finished(trace) for trace in traces]
    if not depth:
        return []
    if isinstance(document, list | tuple):
        return _search_list(sequence(document), depth, skipped)
    parts = {str(key): _search_part(str(key), part, depth, skipped) for key, part in record(document).items()}
    found = [trace for traces in parts.values() for trace in traces]
    # In a table of runs, each key is a run's name.
    if len(found) > 1 and all(len(traces) < 2 for traces in parts.values()):
        return [replace(trace, id=trace.id or key) for key, traces in parts.items() for trace in traces]
    return found


def _search_list(items: list[Any], depth: int, skipped: list[str]) -> list[Trace]:
    parts = [_search_part(place(items, at), item, depth, skipped) for at, item in enumerate(items)]
    if any(parts):
        skipped += [place(items, at) for at, traces in enumerate(parts) if not traces]
    return [trace for traces in parts for trace in traces]


def _search_part(where: str, part: Any, depth: int, skipped: list[str]) -> list[Trace]:
    try:
        return _search(part, depth - 1, skipped)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _finished(trace: Trace) -> Trace:
    check_steps(len(trace.steps))
    outer = [step for step in trace.steps if step.result and step.parent is None]
    if trace.input is None:
        trace.input = next((step.result for step in outer if step.kind == "message"), None)
    if trace.final_output is None:
        trace.final_output = next((step.result for step in outer[::-1] if step.kind == "decision"), None)
    times = [at for step in trace.steps for at in (step.started_at, step.ended_at) if at]
    trace.started_at = trace.started_at or min(times, default=None)
    trace.ended_at = trace.ended_at or max(times, default=None)
    return fill_costs(trace)
