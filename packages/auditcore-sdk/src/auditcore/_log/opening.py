"""Finds the log that a setting, a path or a URL names."""

import os
import threading
from collections.abc import Iterable
from contextvars import ContextVar
from itertools import islice
from pathlib import Path

from auditcore._inputs.files import require_within_limit
from auditcore._log.events import Event, Kind, Row, dump_content
from auditcore._log.identity import Identity
from auditcore._log.lines import TornTail, is_line_log, read_lines
from auditcore._log.log import Log
from auditcore._log.outbox import settle
from auditcore._log.stores import tables
from auditcore._log.stores.base import Store
from auditcore._log.stores.sqlite import MAGIC, SqliteStore
from auditcore._model.errors import InputError, VerificationError, missing_extra, warn
from auditcore._model.records import record_from
from auditcore._model.settings import Settings, StrPath, are_resolved, is_postgres, settings

UNSIGNED_RUN = "unsigned"

context_log: ContextVar[Log | None] = ContextVar("auditcore_log", default=None)
process_logs: list[Log] = []
"""Logs that stand in for the configured one in every thread. The last wins."""

_configured: Log | None = None
_mutex = threading.Lock()


def current_log() -> Log:
    """The log that this code writes to. Nothing is opened or made until it is used."""
    global _configured
    if log := context_log.get() or (process_logs[-1] if process_logs else None):
        return log
    chosen, log = settings(), _configured
    if log is None or log.identity.settings is not chosen:
        with _mutex:
            if _configured is None or _configured.identity.settings is not chosen:
                _configured = Log(_store(chosen.store, chosen, create=True), Identity(chosen))
            log = _configured
    return log


def is_ready() -> bool:
    """Whether `current_log` can be had, and tags made for it, without reading a file."""
    return are_resolved() and current_log().identity.has_secret


def existing_log() -> Log:
    """As `current_log`, for work on what was recorded: a store that is not there is an error."""
    log = current_log()
    log.store.require_existing()
    return log


def _on_server(location: StrPath) -> bool:
    """A file may have a name like `host=web1/log.db`."""
    return is_postgres(os.fspath(location)) and not os.path.isfile(location)  # noqa: PTH113


def _store(location: str, chosen: Settings, *, create: bool) -> Store:
    if not location:
        raise InputError(
            "AUDITCORE_STORE, or the store setting, is empty. Name a path or a postgresql:// URL, "
            "or unset it to use a local file."
        )
    if not _on_server(location):
        return SqliteStore(Path(location), create=create, timeout=chosen.lock_timeout)
    try:
        from auditcore._log.stores.postgres.store import PostgresStore
    except ImportError as error:
        raise missing_extra("A PostgreSQL store", "postgres") from error
    return PostgresStore(location, create=create, timeout=chosen.lock_timeout)


def _start(path: StrPath) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(len(MAGIC))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def is_database(location: StrPath) -> bool:
    return _on_server(location) or SqliteStore.is_open(Path(location)) or _start(location) == MAGIC


def is_log(location: StrPath) -> bool:
    """Whether this is a store, a FileSink's file or auditable's log, by its content."""
    if not _on_server(location) and not Path(location).is_file():
        return False
    return is_database(location) or is_line_log(location)


def require_log(location: StrPath) -> None:
    if not is_database(location) and not is_log(location):
        cause = "not an auditcore store or log" if _start(location).strip() else "the file is empty"
        raise InputError(f"{location}: {cause}")


def open_log(location: StrPath | None = None) -> Log:
    """An existing log, by default the current one. A file of lines is loaded into memory, for reading."""
    settle()
    chosen = settings()
    if location is None:
        log = existing_log()
        if log is not _configured:
            return log
        location = chosen.store
        if is_postgres(location):
            return log
    require_log(location)
    if is_database(location):
        return Log(_store(os.fspath(location), chosen, create=False), Identity(chosen))
    return scratch_log(os.fspath(location), _events_in_lines(Path(location)))


def scratch_log(name: str, events: Iterable[Event]) -> Log:
    """Events from a file, behind the same queries as a store."""
    store, remaining = SqliteStore(None), iter(events)
    store.name, store.spills = name, True
    with store.writing() as session:
        while some := list(islice(remaining, 100)):
            tables.insert(session, some)
    return Log(store, Identity(settings()))


def _events_in_lines(path: Path) -> list[Event]:
    require_within_limit(path, path.stat().st_size)
    events: list[Event] = []
    try:
        for seq, line in enumerate(read_lines(path), 1):
            if line.event:
                events.append(Event(line.event.row._replace(seq=seq), line.event.envelope))
                continue
            try:
                record = record_from(line.unsigned or {}, signed=False)
                at, content = int(record.decided_at * 1e6), dump_content(record.to_dict())
            except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
                raise VerificationError(f"line {line.number} is not a decision record") from None
            events.append(
                Event(Row(seq, UNSIGNED_RUN, seq, Kind.RECORD.value, at, b"{}", b"", None, content))
            )
    except TornTail as torn:
        warn(f"{path}: {torn}")
    except VerificationError as error:
        raise InputError(f"{path}: {error}") from error
    return events


def _new_mutex() -> None:
    global _mutex
    _mutex = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_mutex)
