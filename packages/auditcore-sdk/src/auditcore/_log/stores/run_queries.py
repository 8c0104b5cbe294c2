"""The questions that find runs, in the SQL that SQLite and PostgreSQL share."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

from auditcore._log.events import Row
from auditcore._log.index import FIRST_OF_RUN
from auditcore._log.stores.queries import COLUMNS, END, Queries

_RARE = 2000
_FIRST_PAGE, _PAGE = 64, 1024
_RUNS_AT_ONCE = 200
_COUNT = "SELECT count(*) FROM (SELECT 1 FROM terms WHERE term = ? AND seq >= ? ORDER BY seq LIMIT ?) AS few"
_EDGE = "SELECT seq FROM terms WHERE term = ? AND seq < ? ORDER BY seq DESC LIMIT 1 OFFSET ?"
# With a bare `seq`, the planners walk the log from its end and pass over the index of starting times.
_PERIOD = "SELECT min(seq + 0), max(seq + 0) FROM events WHERE run_seq = 1 AND at >= ? AND at < ?"
_START = "(SELECT f.seq FROM events f WHERE f.run BETWEEN {0} AND {0} ORDER BY f.run, f.seq LIMIT 1)"
_ALSO = " AND (SELECT 1 FROM terms y WHERE y.term = ? AND y.seq = {}.seq) = 1"

Mark = Sequence[bytes]
"""Terms that a single event has."""


class Scope(NamedTuple):
    """The runs that began between two positions, and from `since` up to `until`, in microseconds."""

    after: int = 0
    before: int = END
    since: int = -END
    until: int = END


def _conditions(marks: Sequence[Mark]) -> str:
    """That the first event `e` lies in a scope, and that its run has each mark."""
    has = " AND (SELECT 1 FROM events x WHERE x.run = e.run {} LIMIT 1) = 1"
    marked = "".join(has.format(_ALSO.format("x") * len(mark)) for mark in marks)
    return f"e.seq > ? AND e.seq < ? AND e.at >= ? AND e.at < ? {marked}"


def _terms(marks: Sequence[Mark]) -> list[bytes]:
    return [term for mark in marks for term in mark]


class RunQueries(Queries):
    before_a_search = ""
    """Statements that tell the planner to expect little work."""

    def period(self, since: int, until: int) -> Scope:
        """The runs that began in it, with the positions between which they lie."""
        if (since, until) == (-END, END) or not self.is_current():
            return Scope(since=since, until=until)
        ((first, last),) = self.query(self.before_a_search + _PERIOD, [since, until])
        return Scope((first or 1) - 1, (last or 0) + 1, since, until)

    def runs_named(self, prefix: str, limit: int) -> list[str]:
        sql = "SELECT DISTINCT run FROM events WHERE run >= ? AND run < ? ORDER BY run LIMIT ?"
        return [row[0] for row in self.query(sql, [prefix, prefix + "z", limit])]

    def start_of(self, run: str) -> int:
        return int(self.query(f"SELECT {_START.format('?')}", [run, run])[0][0])

    def starts_of_unfinished(self, sort: str) -> list[tuple[int, str]]:
        sql = f"SELECT {_START.format('u.id')}, u.id FROM unfinished u WHERE u.sort = ?"
        return [(seq, run) for seq, run in self.query(sql, [sort])]

    def runs_under(
        self, marks: Sequence[Mark], scope: Scope, *, backwards: bool
    ) -> Iterator[tuple[int, str]]:
        """(first position, run) for the runs in `scope` that have all of `marks`.

        A mark's events lead to their runs, unless many must be passed first. Then each run is probed.
        """
        edge = cache(lambda term: self._edge(term, scope.before, _FIRST_PAGE))
        marks = [sorted(mark, key=edge) for mark in marks]  # The sparsest term first.
        passed = scope.before if backwards else scope.after
        near = [mark for mark in marks if self.query(_COUNT, [mark[0], passed, _RARE])[0][0] < _RARE]
        if not near:
            return self._probed(marks, scope, backwards)
        sparsest = min(near, key=lambda mark: edge(mark[0]))
        found = self._led_to(sparsest, [mark for mark in marks if mark is not sparsest], scope)
        return found if backwards else reversed(list(found))

    def _edge(self, term: bytes, before: int, count: int) -> int:
        """The position from which there are `count` events under a term, or 0 if there are fewer."""
        found = self.query(_EDGE, [term, before, count - 1])
        return int(found[0][0]) if found else 0

    def _led_to(self, mark: Mark, others: Sequence[Mark], scope: Scope) -> Iterator[tuple[int, str]]:
        """Newest first. A run has no event before its start, so those that start past the edge are all in."""
        start = f"(SELECT {_START.format('x.run')} FROM events x WHERE x.seq = t.seq)"
        sql = f"""{self.before_a_search} SELECT e.seq, e.run FROM (
                      SELECT DISTINCT {start} AS seq FROM terms t
                      WHERE t.term = ? AND t.seq >= ? AND t.seq < ? {_ALSO.format("t") * len(mark[1:])}
                  ) AS s JOIN events e ON e.seq = s.seq WHERE {_conditions(others)}"""
        waiting: list[tuple[int, str]] = []
        top, size = END, _FIRST_PAGE
        while top > scope.after:
            edge = max(scope.after, self._edge(mark[0], min(top, scope.before), size))
            found = self.query(sql, [mark[0], edge, top, *mark[1:], *scope, *_terms(others)])
            waiting = sorted({*waiting, *((seq, run) for seq, run in found)})
            while waiting and waiting[-1][0] >= edge:
                yield waiting.pop()
            top, size = edge, min(2 * size, _PAGE)

    def _probed(self, marks: Sequence[Mark], scope: Scope, backwards: bool) -> Iterator[tuple[int, str]]:
        sql = f"""{self.before_a_search} SELECT e.seq, e.run FROM terms t JOIN events e ON e.seq = t.seq
                  WHERE t.term = ? AND t.seq > ? AND t.seq < ? AND {_conditions(marks)}
                  ORDER BY t.seq {"DESC" if backwards else "ASC"} LIMIT ?"""
        size = _FIRST_PAGE
        while page := self.query(sql, [FIRST_OF_RUN, *scope[:2], *scope, *_terms(marks), size]):
            yield from ((seq, run) for seq, run in page)
            if len(page) < size:
                return
            scope = scope._replace(before=page[-1][0]) if backwards else scope._replace(after=page[-1][0])
            size = min(2 * size, _PAGE)

    def runs_begun(self, since: int, until: int, upto: int) -> Iterator[str]:
        """The runs that began in a period, by the position `upto`."""
        sql = f"""SELECT at, seq, run FROM events WHERE run_seq = 1 AND (at, seq) > (?, ?) AND at < ?
                  ORDER BY at, seq LIMIT {_PAGE}"""
        page = self.query(sql, [since, -END, until])
        while page:
            yield from (run for _, seq, run in page if seq <= upto)
            page = self.query(sql, [*page[-1][:2], until]) if len(page) == _PAGE else []

    def runs_written(self, after: int, upto: int) -> list[str]:
        """The runs with an event between two positions."""
        sql = "SELECT DISTINCT run FROM events WHERE seq > ? AND seq <= ?"
        return [row[0] for row in self.query(sql, [after, upto])]

    def whole_runs(self, runs: Sequence[str], upto: int) -> Iterator[list[Row]]:
        """The rows of each run, up to a position."""
        for start in range(0, len(runs), _RUNS_AT_ONCE):
            some = runs[start : start + _RUNS_AT_ONCE]
            sql = f"SELECT {COLUMNS} FROM events e WHERE e.run IN ({', '.join('?' * len(some))})"
            rows = sorted((Row._make(row) for row in self.query(sql, some) if row[0] <= upto), key=_in_run)
            yield from (list(own) for _, own in groupby(rows, lambda row: row.run))


def _in_run(row: Row) -> tuple[str, int]:
    return row.run, row.seq
