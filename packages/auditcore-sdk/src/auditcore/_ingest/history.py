"""The runs that rules must know of, to judge those that a filter chose."""

from auditcore._ingest.sources import load_traces
from auditcore._inputs.filters import RunFilter
from auditcore._log.opening import is_log
from auditcore._model.settings import StrPath
from auditcore._model.trace import Trace

_LONGEST_RUN = 86_400
"""Runs are found by when they began, and one that began before a limit's window may have acted inside it."""


def history(source: StrPath | None, chosen: list[Trace], window: float) -> list[Trace]:
    """A filter chooses what is reported. Runs of the same conversations and windows are its history."""
    conversations = {trace.conversation for trace in chosen if trace.conversation}
    times = [at for trace in chosen for at in (trace.started_at, trace.ended_at) if at] if window else []
    if not conversations and not times:
        return []
    if source is not None and not is_log(source):
        return load_traces(source)
    queries = [RunFilter(conversation=name) for name in sorted(conversations)]
    if times:
        queries.append(RunFilter(since=min(times) - window - _LONGEST_RUN, until=max(times)))
    return list({trace.id: trace for query in queries for trace in load_traces(source, where=query)}.values())
