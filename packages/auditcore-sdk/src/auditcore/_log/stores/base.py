"""The tables and queries that SQLite and PostgreSQL share. A subclass supplies connections and locks."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from auditcore._log import index
from auditcore._log.events import Event, Link, Row, envelope_hash
from auditcore._log.stores.locks import LockSpace

_COLUMNS = ", ".join(f"e.{name}" for name in Row._fields)
_PAGE = 500
_END = 2**62
_WANTED_AT_ONCE = 200
"""SQLite joins at most 500 selects."""
_NEWEST = "coalesce((SELECT max(seq) FROM terms WHERE term = ?), 0)"


def schema(blob: str, integer: str, clustered: str = "") -> list[str]:
    """`events` is the log, and `meta` its format. `terms` and `unfinished` are indexes of it."""
    return [
        "CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
        f"""CREATE TABLE events (
            seq {integer} PRIMARY KEY, run TEXT NOT NULL, run_seq {integer} NOT NULL, kind TEXT NOT NULL,
            at {integer} NOT NULL, envelope {blob} NOT NULL, signature {blob} NOT NULL,
            salt {blob}, content {blob})""",
        "CREATE INDEX events_by_run ON events (run, seq)",
        f"""CREATE TABLE terms (
            term {blob} NOT NULL, seq {integer} NOT NULL, PRIMARY KEY (term, seq)) {clustered}""",
        f"""CREATE TABLE unfinished (
            id TEXT PRIMARY KEY, sort TEXT NOT NULL, resource TEXT NOT NULL) {clustered}""",
        "CREATE INDEX unfinished_by_resource ON unfinished (resource) WHERE resource <> ''",
    ]


class Session(Protocol):
    """Runs SQL with `?` placeholders."""

    def execute(self, sql: str, parameters: Sequence[Any] = ..., /) -> Iterable[Any]: ...

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> object: ...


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


class Store(ABC):
    name: str
    """For messages. It holds no password."""
    locks: LockSpace

    @abstractmethod
    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """The rows of one statement that only reads. Raises StoreError."""

    @abstractmethod
    def writing(self, *, durable: bool = False) -> AbstractContextManager[Session]:
        """A transaction that excludes every other writer. If `durable`, its commit survives a power cut."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def require_existing(self) -> None:
        """Raise InputError if there is no store here yet, without making one."""

    def size(self) -> int:
        return int(self.query("SELECT max(seq) FROM events")[0][0] or 0)

    def rows(self, *, run: str | None = None, after: int = 0, upto: int = _END) -> Iterator[Row]:
        """Rows in order, a page at a time, so that no transaction stays open."""
        of_run, runs = ("e.run = ? AND", [run]) if run is not None else ("", [])
        sql = (
            f"SELECT {_COLUMNS} FROM events e WHERE {of_run} e.seq > ? AND e.seq <= ? ORDER BY e.seq LIMIT ?"
        )
        while page := self.query(sql, [*runs, after, upto, _PAGE]):
            yield from map(Row._make, page)
            if len(page) < _PAGE:
                return
            after = page[-1][0]

    def tagged(self, term: bytes, *, upto: int = _END, page: int = _PAGE) -> Iterator[Row]:
        """The rows under an index term, newest first."""
        sql = f"""SELECT {_COLUMNS} FROM terms t JOIN events e ON e.seq = t.seq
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
            sql = f"""SELECT {n}, {_NEWEST}, f.* FROM (SELECT 1) AS one LEFT JOIN (
                SELECT {_COLUMNS} FROM terms t JOIN events e ON e.seq = t.seq
                WHERE t.term = ? AND t.seq <= ? ORDER BY t.seq DESC LIMIT ?) AS f ON true"""
            selects.append(
                (sql, [term, term, _END if upto is None else upto, _END if limit is None else limit])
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


class Ends(NamedTuple):
    log: Link
    run: Link
    overtaken: bool


_ENDS = """SELECT 0, * FROM (SELECT seq, envelope FROM events ORDER BY seq DESC LIMIT 1) AS l UNION ALL
    SELECT 1, * FROM (SELECT run_seq, envelope FROM events WHERE run = ? ORDER BY seq DESC LIMIT 1) AS r"""


def ends(session: Session, run: str = "", fence: Mapping[bytes, int] | None = None) -> Ends:
    """Where the log and a run end, and whether a term's newest position is not the one in `fence`.

    It is one statement, because every other writer waits for it.
    """
    sql, parameters = _ENDS, [run, *(value for pair in (fence or {}).items() for value in pair)]
    if fence:
        moved = ", ".join([f"{_NEWEST} = ?"] * len(fence))
        sql += f" UNION ALL SELECT 2, 0, NULL WHERE false IN ({moved})"
    found = {part: Link(size, _hash(envelope)) for part, size, envelope in session.execute(sql, parameters)}
    return Ends(found.get(0, Link()), found.get(1, Link()), 2 in found)


def _hash(envelope: Any) -> str:
    """Honest events go on after a row that someone has spoilt, and `verify` names it."""
    return envelope_hash(envelope if isinstance(envelope, bytes) else str(envelope).encode())


def insert(session: Session, events: Sequence[Event]) -> None:
    session.executemany(
        "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", [event.row for event in events]
    )
    add_to_indexes(session, events)


def add_to_indexes(session: Session, events: Sequence[Event]) -> None:
    if terms := [(term, event.seq) for event in events for term in index.terms_of(event)]:
        session.executemany("INSERT INTO terms VALUES (?, ?)", terms)
    for event in events:
        for closed in index.closed_by(event):
            session.execute("DELETE FROM unfinished WHERE id = ?", [closed])
        if opened := index.opened_by(event):
            session.execute("INSERT INTO unfinished VALUES (?, ?, ?) ON CONFLICT DO NOTHING", opened)
