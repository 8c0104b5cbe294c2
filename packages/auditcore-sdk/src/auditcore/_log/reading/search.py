"""The runs of a log that pass a filter. The indexes name candidates, and only those are read."""

import heapq
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import get_args

from auditcore._inputs.filters import RunFilter
from auditcore._log.events import Kind, is_chained, parse
from auditcore._log.index import OPEN_ACTION, OPEN_RUN, SHADOW, term
from auditcore._log.log import Log
from auditcore._log.opening import current_log, open_log
from auditcore._log.reading.traces import find_run, read_trace
from auditcore._log.stores.queries import END
from auditcore._log.stores.run_queries import Mark, Scope
from auditcore._model.guarded import Decision
from auditcore._model.settings import StrPath
from auditcore._model.trace import Trace

_OF_OUTCOME = {
    "ran": [term("kind", Kind.INTENT)],
    "refused": [term("status", "blocked"), term("status", "undone")],
    "held": [term("status", "held")],
    "deduplicated": [term("status", "duplicate")],
    "shadow": [SHADOW],
}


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
    scope = _scope(log, where)
    scope = scope._replace(after=max(scope.after, _cursor(log, where) or 0))
    return _merged(log, where, [(_marks(where), scope)], backwards=bool(where.last))


def newest_first(log: Log, where: RunFilter, outcome: str | None = None) -> Iterator[str]:
    """The ids of the runs that may match, and that began before the run `where.after`."""
    scope = _scope(log, where)
    scope = scope._replace(before=min(scope.before, _cursor(log, where) or END))
    if outcome is None:
        return _merged(log, where, [(_marks(where), scope)], backwards=True)
    of_run = _marks(replace(where, tool=None, rule=None))
    rule = [term("rule", where.rule)] if where.rule else []
    tool = [term("tool", where.tool)] if where.tool else []
    ways = [(mark, scope) for mark in _OF_OUTCOME[outcome]]
    if outcome == "shadow" and (end := _end_of_format_1(log)) > 1:
        earlier = scope._replace(before=min(scope.before, end))
        ways += [(term("status", decision), earlier) for decision in get_args(Decision)]
    searches = [([[mark, *rule, *tool], *of_run], within) for mark, within in ways]
    return _merged(log, where, searches, backwards=True)


def _merged(
    log: Log, where: RunFilter, searches: Sequence[tuple[list[Mark], Scope]], *, backwards: bool
) -> Iterator[str]:
    found: list[Iterable[tuple[int, str]]]
    found = [log.store.runs_under(marks, scope, backwards=backwards) for marks, scope in searches]
    if where.status in ("incomplete", "in_doubt"):
        scope = searches[0][1]
        unsettled = (row for row in _unsettled(log, where.status) if scope.after < row[0] < scope.before)
        found.append(sorted(unsettled, reverse=backwards))
    return (run for (_, run), _ in groupby(heapq.merge(*found, reverse=backwards)))


def _cursor(log: Log, where: RunFilter) -> int | None:
    return None if where.after is None else log.store.start_of(find_run(log, where.after))


def _scope(log: Log, where: RunFilter) -> Scope:
    return log.store.period(_microseconds(where.since, -END), _microseconds(where.until, END))


def _end_of_format_1(log: Log) -> int:
    """The position after its last event. They all come before those of format 2."""

    def is_newer(position: int) -> bool:
        seq, stored = next(log.store.envelopes(position, END, 1), (0, b"{}"))
        return not is_chained(parse(stored, seq, "envelope"))

    return 1 if is_newer(0) else bisect_left(range(log.store.size()), True, key=is_newer) + 1


def _microseconds(seconds: float | None, default: int) -> int:
    return default if seconds is None else int(max(-END, min(seconds * 1e6, END)))


def _unsettled(log: Log, status: str) -> set[tuple[int, str]]:
    """A process that died wrote no event to say so."""
    if status == "incomplete":
        return set(log.store.starts_of_unfinished(OPEN_RUN))
    actions = log.store.unfinished(OPEN_ACTION)
    runs = {event.run for action in actions for event in log.find(term("action", action))}
    return {(log.store.start_of(run), run) for run in runs}


def _marks(where: RunFilter) -> list[Mark]:
    """Conditions that have no index, the status `ok` and a framework's state keys, are checked on reading."""
    wanted = {
        "conversation": where.conversation,
        "tool": where.tool,
        "rule": where.rule,
        "resource": None if (where.resource or "").startswith("state.") else where.resource,
        "status": None if where.status == "ok" else where.status,
    }
    labels: list[Mark] = [[term("label", name, value)] for name, value in where.labels.items()]
    return [*labels, *([term(kind, value)] for kind, value in wanted.items() if value is not None)]
