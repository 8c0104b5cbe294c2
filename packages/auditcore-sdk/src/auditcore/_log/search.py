"""The runs of a log that pass a filter. The indexes name candidates, and only those are read."""

import heapq
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, takewhile

from auditcore._log.index import OPEN_RUN, term
from auditcore._log.log import Log
from auditcore._log.opening import current_log, open_log
from auditcore._log.traces import find_run, read_trace
from auditcore._model.filters import RunFilter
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
    return replace(
        where,
        labels={name: log.scrub(value) for name, value in where.labels.items()},
        conversation=where.conversation and log.scrub(where.conversation),
        resource=where.resource and log.scrub(where.resource),
    )


def find(log: Log, run: str | None, where: RunFilter) -> Iterator[str]:
    """The ids of the runs that may match, in the order that `where.page` takes them."""
    if run is not None:
        return iter([find_run(log, run)])
    cursor = 0 if where.after is None else _first_seq(log, find_run(log, where.after))
    newest_first = (found for found, _ in takewhile(lambda row: row[1] > cursor, _candidates(log, where)))
    return newest_first if where.last else reversed(list(newest_first))


def _candidates(log: Log, where: RunFilter) -> Iterator[tuple[str, int]]:
    indexed = log.find_runs(_terms(where), since=where.since, until=where.until)
    if where.status not in ("incomplete", "in_doubt"):
        return indexed
    # A process that died wrote no event to say so.
    unended = sorted(((run, _first_seq(log, run)) for run in log.store.unfinished(OPEN_RUN)), key=_age)
    return (row for row, _ in groupby(heapq.merge(indexed, unended, key=_age)))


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


def _first_seq(log: Log, run: str) -> int:
    return int(log.store.query("SELECT min(seq) FROM events WHERE run = ?", [run])[0][0])


def _age(row: tuple[str, int]) -> int:
    return -row[1]
