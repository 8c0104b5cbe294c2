"""The tables that SQLite and PostgreSQL share, and the statements that change them."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from auditcore._log import index
from auditcore._log.events import FORMAT, Event, Link, Row, envelope_hash
from auditcore._log.stores.batch import Batch, Overtaken, RunEnd, tried_after
from auditcore._log.stores.queries import NEWEST

UPGRADED = "this store now has format 2: upgrade auditcore"
"""What the first release is told when it appends to a store that it opened before the upgrade."""
_ENDS = """SELECT coalesce((SELECT max(seq) FROM events), 0), run_seq, envelope, seq
    FROM (SELECT 1) LEFT JOIN events ON seq = (SELECT max(seq) FROM events WHERE run = ?)"""


def schema(blob: str, integer: str, clustered: str = "") -> list[str]:
    """`events` and `seals` are the log, and `meta` its format. `terms` and `unfinished` are its indexes."""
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
        *_new_in_format_2(blob, integer),
        f"INSERT INTO meta VALUES ('format', '{FORMAT}')",
    ]


def _new_in_format_2(blob: str, integer: str) -> list[str]:
    return [
        f"CREATE TABLE seals (seq {integer} PRIMARY KEY, statement {blob} NOT NULL)",
        "CREATE INDEX runs_by_start ON events (at, seq) WHERE run_seq = 1",
    ]


class Session(Protocol):
    """Runs SQL with `?` placeholders."""

    def execute(self, sql: str, parameters: Sequence[Any] = ..., /) -> Iterable[Any]: ...

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> object: ...


def upgrade(session: Session, blob: str, integer: str, refuse_format_1: str) -> bool:
    """No event changes. Returns False if another process got there first."""
    if not list(session.execute("SELECT 1 FROM meta WHERE name = 'format' AND value = '1'")):
        return False
    for statement in (*_new_in_format_2(blob, integer), refuse_format_1):
        session.execute(statement)
    session.execute("UPDATE meta SET value = ? WHERE name = 'format'", [str(FORMAT)])
    return True


def append(session: Session, batch: Batch, store: str) -> bool:
    """For a transaction that excludes all other writers. Returns whether anything was left to store."""
    ends, size = {}, 0
    for run, drafts in batch.runs.items():
        ((size, place, stored, seq),) = session.execute(_ENDS, [run])
        ends[run] = RunEnd(Link(place, _hash(stored)), seq) if seq else RunEnd()
        if (after := tried_after(drafts)) is not None:
            since = session.execute("SELECT * FROM events WHERE run = ? AND seq > ?", [run, after])
            batch.recognise(Event(Row._make(row)) for row in since)
    if not batch.pending:
        return False
    if fence := batch.fence:
        moved = f"SELECT 1 WHERE 0 IN ({', '.join([f'{NEWEST} = ?'] * len(fence))})"
        if list(session.execute(moved, [value for pair in fence.items() for value in pair])):
            raise Overtaken(f"{store}: another writer got there first")
    events = batch.sign(ends)
    batch.place(events, range(size + 1, size + 1 + len(events)))
    insert(session, events)
    return True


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
