"""A log of its own for a test, a repeat or a playback, so that the real store is never touched."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from auditcore._capture import scopes
from auditcore._log import opening
from auditcore._log.identity import Identity
from auditcore._log.log import Log
from auditcore._log.outbox import outbox_of
from auditcore._log.reading.traces import read_traces
from auditcore._log.stores.sqlite import SqliteStore
from auditcore._model.settings import settings
from auditcore._model.trace import Trace


@dataclass(frozen=True)
class Scratch:
    log: Log

    def traces(self) -> list[Trace]:
        outbox_of(self.log).flush()
        return list(read_traces(self.log))


@contextmanager
def isolated(*, everywhere: bool = False) -> Iterator[Scratch]:
    """Send this context's runs and gate calls to a fresh log in memory; if `everywhere`, every thread's.

    Nobody is notified of its reviews.
    """
    log = Log(SqliteStore(None), Identity.throwaway(replace(settings(), trust=None, on_review=None)))
    log_token, scope_token = opening.context_log.set(log), scopes._active.set(None)
    if everywhere:
        opening.process_logs.append(log)
    try:
        yield Scratch(log)
    finally:
        if everywhere:
            opening.process_logs.remove(log)
        scopes._active.reset(scope_token)
        opening.context_log.reset(log_token)
