"""Every question that is put to a store, in the SQL that SQLite and PostgreSQL share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from auditcore._log.events import FORMAT, Kind, Row, refuse_newer

END = 2**62
"""Beyond every position and time."""
NEWEST = "coalesce((SELECT max(seq) FROM terms WHERE term = ?), 0)"
FORMAT_QUERY = "SELECT value FROM meta WHERE name = 'format'"

COLUMNS = ", ".join(f"e.{name}" for name in Row._fields)
_PAGE = 500
_NARROW_PAGE = 5000
_SCAN = 50_000
_WANTED_AT_ONCE = 200
"""SQLite joins at most 500 selects."""
_OVERTAKEN = 256
"""A writer may commit after others who drew later positions, but hardly after this many."""


class Wanted(NamedTuple):
    """The newest events under an index term: at most `limit`, and none after the position `upto`."""

    term: bytes
    limit: int | None = None
    upto: int | None = None


class Found(NamedTuple):
    rows: list[list[Row]]
    """For each `Wanted`, newest first."""
    newest: dict[bytes, int]
    unsettled: dict[str, list[str]]


def _listed(kinds: Sequence[Kind]) -> str:
    return ", ".join(f"'{kind}'" for kind in kinds)


class Queries(ABC):
    """Long answers come a page at a time, so that no transaction stays open."""

    name: str
    """For messages. It holds no password."""
    _is_current = False

    @abstractmethod
    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """The rows of one statement that only reads. Raises StoreError."""

    def is_current(self) -> bool:
        """Whether it has today's format. Another process may upgrade it at any time."""
        if not self._is_current:
            self._check_format(self.query(FORMAT_QUERY))
        return self._is_current

    def _check_format(self, found: list[Any]) -> None:
        version = found[0][0] if found else ""
        refuse_newer(int(version) if version.isdecimal() else version or None, self.name)
        self._is_current = version == str(FORMAT)

    def size(self) -> int:
        """The highest position in use. An event that is being stored just now may get a lower one."""
        return int(self.query("SELECT max(seq) FROM events")[0][0] or 0)

    def revision(self) -> str:
        """It changes with each event that is stored, even one that is not the last by position."""
        sql = "SELECT max(seq), sum(seq) FROM (SELECT seq FROM events ORDER BY seq DESC LIMIT ?) AS latest"
        ((last, total),) = self.query(sql, [_OVERTAKEN])
        return f"{last or 0}-{total or 0}"

    def rows(self, *, run: str | None = None, after: int = 0, upto: int = END) -> Iterator[Row]:
        of_run, runs = ("e.run = ? AND", [run]) if run is not None else ("", [])
        sql = f"SELECT {COLUMNS} FROM events e WHERE {of_run} e.seq > ? AND e.seq <= ? ORDER BY e.seq LIMIT ?"
        while page := self.query(sql, [*runs, after, upto, _PAGE]):
            yield from map(Row._make, page)
            if len(page) < _PAGE:
                return
            after = page[-1][0]

    def rows_at(self, positions: Sequence[int]) -> list[Row]:
        sql = f"SELECT {COLUMNS} FROM events e WHERE e.seq IN ({', '.join('?' * len(positions))})"
        return list(map(Row._make, self.query(sql, positions)))

    def count(self, after: int) -> int:
        return int(self.query("SELECT count(*) FROM events WHERE seq > ?", [after])[0][0])

    def seals(
        self, *, after: int = 0, upto: int = END, backwards: bool = False
    ) -> Iterator[tuple[int, bytes]]:
        """Each seal's position and statement."""
        order, limit = ("DESC", 2) if backwards else ("ASC", _PAGE)
        sql = (
            f"SELECT seq, statement FROM seals WHERE seq > ? AND seq <= ? ORDER BY seq {order} LIMIT {limit}"
        )
        while self.is_current() and (page := self.query(sql, [after, upto])):
            yield from page
            after, upto = (after, page[-1][0] - 1) if backwards else (page[-1][0], upto)

    def tagged(self, term: bytes, *, upto: int = END, page: int = _PAGE) -> Iterator[Row]:
        """The rows under an index term, newest first."""
        sql = f"""SELECT {COLUMNS} FROM terms t JOIN events e ON e.seq = t.seq
                  WHERE t.term = ? AND t.seq <= ? ORDER BY t.seq DESC LIMIT ?"""
        while found := self.query(sql, [term, upto, page]):
            yield from map(Row._make, found)
            if len(found) < page:
                return
            upto = found[-1][0] - 1

    def survey(self, wanted: Sequence[Wanted], resources: Sequence[str]) -> Found:
        """One statement. If it takes several, a position is still read no later than what it stands for."""
        found = Found([[] for _ in wanted], {}, {resource: [] for resource in resources})
        selects: list[tuple[str, list[Any]]] = []
        for n, (term, limit, upto) in enumerate(wanted):
            sql = f"""SELECT {n}, {NEWEST}, f.* FROM (SELECT 1) AS one LEFT JOIN (
                SELECT {COLUMNS} FROM terms t JOIN events e ON e.seq = t.seq
                WHERE t.term = ? AND t.seq <= ? ORDER BY t.seq DESC LIMIT ?) AS f ON true"""
            selects.append(
                (sql, [term, term, END if upto is None else upto, END if limit is None else limit])
            )
        sql = """SELECT -1, 0, 0, id, 0, resource, 0, NULL, NULL, NULL, NULL
                 FROM unfinished WHERE resource = ? AND resource <> '' """
        selects += [(sql, [resource]) for resource in found.unsettled]
        for start in range(0, len(selects), _WANTED_AT_ONCE):
            part = selects[start : start + _WANTED_AT_ONCE]
            sql = " UNION ALL ".join(select for select, _ in part)
            for n, newest, *row in self.query(sql, [value for _, values in part for value in values]):
                if n < 0:
                    found.unsettled[row[3]].append(row[1])
                    continue
                found.newest.setdefault(wanted[n].term, newest)
                if row[0] is not None:
                    found.rows[n].append(Row._make(row))
        for rows in found.rows:
            rows.sort(reverse=True)
        return found

    def unfinished(self, sort: str) -> list[str]:
        return [row[0] for row in self.query("SELECT id FROM unfinished WHERE sort = ?", [sort])]

    def blocking(self, resource: str) -> list[str]:
        """The unsettled actions on a resource, given its tag."""
        sql = "SELECT id FROM unfinished WHERE resource = ? AND resource <> ''"
        return [row[0] for row in self.query(sql, [resource])]

    def envelopes(self, after: int, upto: int, page: int = _NARROW_PAGE) -> Iterator[tuple[int, bytes]]:
        """Each position with its envelope, in order."""
        sql = "SELECT seq, envelope FROM events WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT ?"
        while found := self.query(sql, [after, upto, page]):
            yield from found
            if len(found) < page:
                return
            after = found[-1][0]

    def latest(self, run: str, kinds: Sequence[Kind] = (), *, before: int = END) -> Row | None:
        """A run's last row, or its last of these kinds."""
        of_kind = f"AND e.kind IN ({_listed(kinds)})" if kinds else ""
        sql = f"""SELECT {COLUMNS} FROM events e WHERE e.run = ? AND e.seq < ? {of_kind}
                  ORDER BY e.seq DESC LIMIT 1"""
        return next(map(Row._make, self.query(sql, [run, before])), None)

    def of_kind(self, run: str, kind: Kind) -> list[Row]:
        sql = f"SELECT {COLUMNS} FROM events e WHERE e.run = ? AND e.kind = ? ORDER BY e.seq"
        return list(map(Row._make, self.query(sql, [run, kind.value])))

    def runs_with_content(
        self, kinds: Sequence[Kind], before: int, others: Sequence[Kind], others_before: int
    ) -> Iterator[str]:
        """The runs with content of `kinds` or of `others` from before its time. A run may come twice."""
        sql = f"""SELECT run FROM events WHERE seq > ? AND seq <= ? AND content IS NOT NULL
                  AND (at < ? AND kind IN ({_listed(kinds)}) OR at < ? AND kind IN ({_listed(others)}))
                  GROUP BY run ORDER BY min(seq)"""
        for start in range(0, self.size(), _SCAN):
            yield from (row[0] for row in self.query(sql, [start, start + _SCAN, before, others_before]))

    def all_terms(self) -> Iterator[tuple[bytes, int]]:
        sql = (
            f"SELECT term, seq FROM terms WHERE (term, seq) > (?, ?) ORDER BY term, seq LIMIT {_NARROW_PAGE}"
        )
        page = self.query(sql, [b"", 0])
        while page:
            yield from page
            page = self.query(sql, page[-1])

    def all_unfinished(self) -> set[tuple[str, str, str]]:
        return set(self.query("SELECT id, sort, resource FROM unfinished"))
