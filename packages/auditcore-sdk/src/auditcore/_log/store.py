"""The tables and queries that SQLite and PostgreSQL share. A subclass supplies connections and locks."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from auditcore._log import index
from auditcore._log.events import Event, Link, Row, envelope_hash
from auditcore._log.locks import LockSpace

_COLUMNS = ", ".join(f"e.{name}" for name in Row._fields)
_PAGE = 500
_END = 2**62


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

    def unfinished(self, sort: str) -> list[str]:
        return [row[0] for row in self.query("SELECT id FROM unfinished WHERE sort = ?", [sort])]

    def blocking(self, resource: str) -> list[str]:
        """The unsettled actions on a resource, given its tag."""
        sql = "SELECT id FROM unfinished WHERE resource = ? AND resource <> ''"
        return [row[0] for row in self.query(sql, [resource])]


def log_end(session: Session) -> Link:
    return _link(session.execute("SELECT seq, envelope FROM events ORDER BY seq DESC LIMIT 1"))


def run_end(session: Session, run: str) -> Link:
    sql = "SELECT run_seq, envelope FROM events WHERE run = ? ORDER BY seq DESC LIMIT 1"
    return _link(session.execute(sql, [run]))


def _link(rows: Iterable[Any]) -> Link:
    for size, envelope in list(rows):
        return Link(size, envelope_hash(envelope if isinstance(envelope, bytes) else str(envelope).encode()))
    return Link()


def any_since(session: Session, terms: Sequence[bytes], seq: int) -> bool:
    marks = ", ".join("?" * len(terms))
    return bool(
        list(session.execute(f"SELECT 1 FROM terms WHERE term IN ({marks}) AND seq > ?", [*terms, seq]))
    )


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
