"""Recognise or refuse: a document is read by the module of its format, and nothing in it goes unexplained."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from auditcore._ingest import leftovers, results, steps, written_calls
from auditcore._ingest.documents import Path, check_steps, place
from auditcore._ingest.fields import Record, collect, record, sequence
from auditcore._ingest.messages import (
    adk,
    atif,
    claude,
    codex,
    openhands,
    pydantic_ai,
    tau_bench,
    transcripts,
)
from auditcore._ingest.overlap import Found, check_apart, check_no_tree
from auditcore._ingest.spans import inspect_log, langfuse, langsmith, openai_agents, otel
from auditcore._model.errors import InputError, warn
from auditcore._model.pricing import fill_costs
from auditcore._model.trace import Step, Trace


class Format(NamedTuple):
    name: str
    """The `format` of its runs, unless `read` gives a more exact one."""
    owns: Callable[[Record], bool]
    """Whether a record is of this format. What `read` does not take from such a record is not missed."""
    read: Callable[[list[Any]], list[Trace]]
    unit: Literal["run", "line", "span"]
    """`read` gets one record that holds whole runs, the list that lines stand in, or all the spans."""
    under: Sequence[str] = ()
    """The keys beneath which spans are collected."""


FORMATS = (
    Format("openai-agents", openai_agents.owns, openai_agents.read, "span", openai_agents.UNDER),
    Format("langsmith", langsmith.owns, langsmith.read, "span", langsmith.UNDER),
    Format("langfuse", langfuse.owns, langfuse.read, "span", langfuse.UNDER),
    Format("otel-genai", otel.owns, otel.read, "span", otel.UNDER),
    Format("claude", claude.owns, claude.read, "line"),
    Format("codex", codex.owns, codex.read, "line"),
    Format("openhands", openhands.owns, openhands.read, "line"),
    Format("pydantic-ai", pydantic_ai.owns, pydantic_ai.read, "line"),
    Format("adk", adk.owns, adk.read, "line"),
    Format("atif", atif.owns, atif.read, "run"),
    Format("inspect", inspect_log.owns, inspect_log.read, "run"),
    Format("tau-bench", tau_bench.owns, tau_bench.read, "run"),
    Format("steps", steps.owns, steps.read, "run"),
)
_DEPTH = 5
_LOOKED_FOR = (
    "message lists (OpenAI, Anthropic, Gemini, Bedrock, Vercel AI, LangChain), results files, logs, "
    f"and the formats openinference, mlflow, {', '.join(row.name for row in FORMATS)}"
)


class NoSteps(InputError):
    """The document is sound, but holds no run that can be read."""


def read_document(document: Any, origin: str) -> list[Trace]:
    if results.recognises(document):
        return results.read(document)
    skipped: list[str] = []
    found = _search(document, (), skipped)
    traces = [run.trace for run in found]
    if not any(trace.steps or trace.format is None for trace in traces):
        sign = next(leftovers.signs(document, (), _known), None)
        seems = (
            f": it seems to hold {leftovers.describe(*sign)}, in a format that is not known" if sign else ""
        )
        raise NoSteps(f"no steps found{seems}; looked for {_LOOKED_FOR}")
    check_apart([run for run in found if run.trace.format])
    if skipped:
        more = f" and {len(skipped) - 1:,} more" if len(skipped) > 1 else ""
        warn(f"{origin}: skipped {skipped[0]}{more}: no run found there")
    if as_text := sum(written_calls.NOTE in trace.notes for trace in traces):
        runs = f"{as_text:,} runs" if as_text > 1 else "a run"
        warn(f"{origin}: in {runs}, calls seem to be written as text, as in ReAct; they are not read")
    return traces


def _search(document: Any, path: Path, skipped: list[str]) -> list[Found]:
    """The runs of the first format that owns the document, or of its one conversation, or of its parts."""
    if isinstance(document, Trace):
        return [Found(path, document)]
    if document is None or isinstance(document, str | int | float):
        return []
    if isinstance(document, list | tuple) and document and all(isinstance(item, Step) for item in document):
        return [Found(path, _finished(Trace(list(document))))]
    body = document if isinstance(document, list | tuple) else record(document)
    for traces, used, row in _readings(body):
        if traces:
            for trace in traces:
                trace.format = trace.format or (row.name if row else None)
            leftovers.Accounts(traces).check(leftovers.signs(body, (), _known, used))
            in_pieces = row is not None and row.unit != "run"
            keys = frozenset(record(body))
            return [Found(path, _finished(trace), in_pieces, keys) for trace in traces]
    if len(path) == _DEPTH or (isinstance(body, dict) and _is_owned(body)):
        return []
    return (
        _in_record(body, path, skipped) if isinstance(body, dict) else _in_list(sequence(body), path, skipped)
    )


def _readings(document: Any) -> Iterator[tuple[list[Trace], list[Any], Format | None]]:
    """What each format makes of the document, with the records that it took."""
    items = sequence(document) or [document]
    for row in FORMATS:
        if row.unit == "span":
            owned = collect(document, row.owns, row.under)
        else:
            candidates = items if row.unit == "line" else [document]
            owned = [item for item in candidates if isinstance(item, dict) and row.owns(item)]
        if owned:
            yield row.read(items if row.unit == "line" else owned), owned, row
    if not (isinstance(document, dict) and _is_owned(document)):
        yield *transcripts.read(document, _is_owned), None


def _is_owned(body: Record) -> bool:
    return any(row.owns(body) for row in FORMATS)


def _known(body: Record) -> list[Trace] | None:
    return next((traces for traces, _, _ in _readings(body)), []) if _is_owned(body) else None


def _in_record(body: Record, path: Path, skipped: list[str]) -> list[Found]:
    parts = {str(key): _in_part(str(key), part, (*path, str(key)), skipped) for key, part in body.items()}
    found = [run for runs in parts.values() for run in runs]
    if not found:
        return []
    rest = {key: part for key, part in body.items() if not parts[str(key)]}
    leftovers.Accounts([run.trace for run in found]).check(leftovers.signs(rest, (), _known))
    if (
        len(found) == 1
        and found[0].trace.format in ("pydantic-ai", "openhands")
        and len(found[0].path) == len(path) + 1
    ):
        transcripts.describe(found[0].trace, body)
    # In a table of runs, each key is a run's name.
    if len(found) > 1 and all(len(runs) < 2 for runs in parts.values()):
        return [
            run._replace(trace=replace(run.trace, id=run.trace.id or key))
            for key, runs in parts.items()
            for run in runs
        ]
    return found


def _in_list(items: list[Any], path: Path, skipped: list[str]) -> list[Found]:
    parts = [_in_part(place(items, at), item, (*path, at), skipped) for at, item in enumerate(items)]
    found = [run for runs in parts for run in runs]
    if len(found) > 1:
        check_no_tree(items)
    accounts = leftovers.Accounts([run.trace for run in found])
    for at, runs in enumerate(parts if found else ()):
        if not runs:
            accounts.check(leftovers.signs(items[at], (at,), _known))
            skipped.append(place(items, at))
    return found


def _in_part(name: str, part: Any, path: Path, skipped: list[str]) -> list[Found]:
    try:
        return _search(part, path, skipped)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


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
    if written_calls.writes_calls(trace):
        trace.notes.append(written_calls.NOTE)
    return fill_costs(trace)
