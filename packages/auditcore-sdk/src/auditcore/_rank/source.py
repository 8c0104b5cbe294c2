"""The one run that a source names, and the other runs of its task."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

from auditcore._ingest.sources import load_traces
from auditcore._inputs.filters import RunFilter
from auditcore._log.opening import is_log
from auditcore._model.errors import InputError
from auditcore._model.trace import Trace
from auditcore._rank.peers import Tasks

_RECENT = 1000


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


def tasks_in(source: Any, chosen: Sequence[Trace]) -> Tasks:
    """The runs to set beside those that were picked from a source. Of a log, only the latest are read."""
    if not any(trace.task for trace in chosen):
        return Tasks(())
    is_store = source is None or (isinstance(source, str | PathLike) and is_log(source))
    return Tasks(load_traces(source, where=RunFilter(last=_RECENT if is_store else None)))
