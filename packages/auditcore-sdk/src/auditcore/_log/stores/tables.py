"""The tables that SQLite and PostgreSQL share, and the statements that change them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from auditcore._log import index
from auditcore._log.events import Event, Link, Row, envelope_hash
from auditcore._log.stores.queries import NEWEST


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
        moved = ", ".join([f"{NEWEST} = ?"] * len(fence))
        sql += f" UNION ALL SELECT 2, 0, NULL WHERE false IN ({moved})"
    found = {part: Link(size, _hash(envelope)) for part, size, envelope in session.execute(sql, parameters)}
    return Ends(found.get(0, Link()), found.get(1, Link()), 2 in found)


def first_envelope(session: Session) -> bytes:
    return next((row[0] for row in session.execute("SELECT envelope FROM events ORDER BY seq LIMIT 1")), b"")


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


def rebuild_indexes(session: Session) -> None:
    session.execute("DELETE FROM terms")
    session.execute("DELETE FROM unfinished")
    after = 0
    while page := list(session.execute("SELECT * FROM events WHERE seq > ? ORDER BY seq LIMIT 500", [after])):
        add_to_indexes(session, [Event(Row._make(row)) for row in page])
        after = page[-1][0]


def count_after(session: Session, run: str, seq: int) -> int:
    ((count,),) = session.execute("SELECT count(*) FROM events WHERE run = ? AND seq > ?", [run, seq])
    return int(count)


def erase(session: Session, events: Sequence[Event]) -> None:
    """Delete these events' content, and the index entries that came from it."""
    session.executemany(
        "UPDATE events SET salt = NULL, content = NULL WHERE seq = ?", [(event.seq,) for event in events]
    )
    session.executemany(
        "DELETE FROM terms WHERE term = ? AND seq = ?",
        [
            (entry, event.seq)
            for event in events
            for entry in {*index.erasable_terms(event)} - {*index.lasting_terms(event)}
        ],
    )
