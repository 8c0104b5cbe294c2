"""The runs of a log that pass a filter. The indexes name candidates, and only those are read."""

import heapq
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from auditcore._inputs.filters import RunFilter
from auditcore._log.index import OPEN_ACTION, OPEN_RUN, term
from auditcore._log.log import Log
from auditcore._log.opening import current_log, open_log
from auditcore._log.reading.traces import find_run, read_trace
from auditcore._log.stores.queries import END
from auditcore._model.settings import StrPath
from auditcore._model.trace import Trace


def search(location: StrPath | None, run: str | None, where: RunFilter) -> list[Trace]:
    log = open_log(location)
    try:
        where = as_stored(log, where)
        return where.page(read_trace(log, found) for found in find(log, run, where))
    finally:
        if log is not current_log():
            log.store.close()


def as_stored(log: Log, where: RunFilter) -> RunFilter:
    """The log holds an id that looks like a secret in its redacted form, so that is what to look for."""
    labels = log.identity.redactor.labels(where.labels)
    for name, value in where.labels.items():
        # Format 1 did not redact a label by its name.
        if labels[name] != (plain := log.scrub(value)) and not any(
            log.newest(term("label", name, labels[name]))
        ):
            labels[name] = plain
    return replace(
        where,
        labels=labels,
        conversation=where.conversation and log.scrub(where.conversation),
        resource=where.resource and log.scrub(where.resource),
    )


def find(log: Log, run: str | None, where: RunFilter) -> Iterator[str]:
    """The ids of the runs that may match, in the order that `where.page` takes them."""
    if run is not None:
        return iter([find_run(log, run)])
    cursor = 0 if where.after is None else log.store.start_of(find_run(log, where.after))
    period = _microseconds(where.since, -END), _microseconds(where.until, END)
    rows = log.store.runs_under(_terms(where), period, cursor, backwards=bool(where.last))
    if where.status in ("incomplete", "in_doubt"):
        unsettled = sorted(row for row in _unsettled(log, where.status) if row[0] > cursor)
        backwards = bool(where.last)
        rows = heapq.merge(rows, unsettled[::-1] if backwards else unsettled, reverse=backwards)
    return (found for (_, found), _ in groupby(rows))


def _microseconds(seconds: float | None, default: int) -> int:
    return default if seconds is None else int(max(-END, min(seconds * 1e6, END)))


def _unsettled(log: Log, status: str) -> list[tuple[int, str]]:
    """A process that died wrote no event to say so."""
    runs = set(log.store.unfinished(OPEN_RUN))
    if status == "in_doubt":
        actions = log.store.unfinished(OPEN_ACTION)
        runs |= {event.run for action in actions for event in log.find(term("action", action))}
    return [(log.store.start_of(run), run) for run in runs]


def _terms(where: RunFilter) -> list[bytes]:
    """Conditions that have no index, the status `ok` and a framework's state keys, are checked on reading."""
    wanted = {
        "conversation": where.conversation,
        "tool": where.tool,
        "resource": None if (where.resource or "").startswith("state.") else where.resource,
        "status": None if where.status == "ok" else where.status,
    }
    labels = [term("label", name, value) for name, value in where.labels.items()]
    return [*labels, *(term(kind, value) for kind, value in wanted.items() if value is not None)]
