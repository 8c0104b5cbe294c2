"""The one run that a source names."""

from os import PathLike
from typing import Any

from auditcore._ingest.sources import load_traces
from auditcore._model.errors import InputError
from auditcore._model.trace import Trace


def one_run(source: Any, run: str | None = None) -> Trace:
    if isinstance(source, Trace) and run is None:
        return source
    traces = load_traces(source, run=run)
    if len(traces) != 1:
        origin = source if isinstance(source, str | PathLike) else "the source"
        raise InputError(
            f"{origin} holds {len(traces):,} runs; pass run=ID, or one of auditcore.runs(source)"
        )
    return traces[0]
