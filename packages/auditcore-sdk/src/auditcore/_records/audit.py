"""`audit`: one record that binds a decision's data, model and action."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self
from weakref import WeakKeyDictionary

from auditcore._capture.scopes import current
from auditcore._log.events import Draft, Kind
from auditcore._log.log import Log, new_id
from auditcore._log.opening import current_log
from auditcore._model.errors import InputError, describe, suggestion, warn
from auditcore._model.records import (
    Action,
    DataSpan,
    DecisionRecord,
    DependencySnapshot,
    Report,
    record_from,
    seal,
)
from auditcore._model.values import detached
from auditcore._records.sinks import Sink

_STAGES = ("data", "model", "harness")


class Decision:
    """The handle of an `audit` block. Values are copied as they are given."""

    def __init__(self, record: DecisionRecord) -> None:
        self.record = record
        self._acted = False

    def read(self, /, **inputs: Any) -> Self:
        """Record the inputs that the decision used."""
        self.record.data.inputs.update(detached(inputs))
        return self

    def model(self, model_id: str, decision_basis: str = "", output: Any = None) -> Self:
        """Record which model decided, why, and what it answered."""
        span = self.record.model
        span.model_id, span.decision_basis, span.output = model_id, decision_basis, detached(output)
        return self

    def act(self, action: Action) -> Self:
        """Record the action. It does not run it. A later `act` takes its place."""
        span = self.record.harness
        if self._acted:
            self.record.earlier_actions.append(Action(span.action_type, span.arguments, span.cost))
        span.action_type, span.arguments, span.cost = action.type, detached(action.arguments), action.cost
        self._acted = True
        return self

    def attach(self, report: Report) -> Self:
        """Add an auditor's report to the stage that it names."""
        if report.stage not in _STAGES:
            raise InputError(
                f"a report has the unknown stage {report.stage!r}; {suggestion(report.stage, _STAGES)}"
            )
        getattr(self.record, report.stage).report = detached(report)
        return self


class _Chain:
    """The records that one process has put in one log. Those made outside any run share a run."""

    def __init__(self) -> None:
        self.process = os.getpid()
        self.mutex = threading.Lock()
        self.own_run = new_id()
        self.runs: dict[str, None] = {}
        self.head: str | None = None


class StoreSink:
    """The default sink: the configured store."""

    def __init__(self) -> None:
        self._chains: WeakKeyDictionary[Log, _Chain] = WeakKeyDictionary()

    def _chain(self, log: Log) -> _Chain:
        chain = self._chains.get(log) or self._chains.setdefault(log, _Chain())
        if chain.process != os.getpid():
            chain = self._chains[log] = _Chain()
        return chain

    def append(self, record: DecisionRecord) -> DecisionRecord:
        scope = current()
        log = scope._run.journal.log if scope else current_log()
        chain, step = self._chain(log), None
        if scope:
            scope._run.journal.flush()
            step = scope._run.journal.next_step()[0]
        run = scope.run_id if scope else chain.own_run
        record._conceal = log.conceal
        with chain.mutex:
            log.append([Draft(Kind.RECORD, run, seal(record, chain.head), step=step)])
            chain.head, record.signed = record.record_id, True
            chain.runs[run] = None
        return record

    @property
    def records(self) -> list[DecisionRecord]:
        """This process's records, read back from the store."""
        log = current_log()
        events = (event for run in list(self._chain(log).runs) for event in log.events(run=run))
        kept = sorted((e for e in events if e.kind == Kind.RECORD and not e.erased), key=lambda e: e.seq)
        return [record_from(event.content, signed=True) for event in kept]


default_sink = StoreSink()
"""Where `audit` puts a record unless you pass `sink=`: signed, in the configured store."""


@contextmanager
def audit(action_type: str, *, snapshot: DependencySnapshot, sink: Sink | None = None) -> Iterator[Decision]:
    """Record one decision. It is appended when the block ends, also by an exception.

    A record that cannot be appended raises, so that the action need not follow it.
    """
    copied = DependencySnapshot(detached(snapshot.state), snapshot.captured_at)
    record = DecisionRecord(action_type, DataSpan(snapshot=copied))
    try:
        yield Decision(record)
    except BaseException as error:
        record.error = describe(error)
        try:
            _append(record, sink)
        except Exception as failure:
            warn(f"auditcore could not record the failed decision {action_type!r}: {describe(failure)}")
        raise
    _append(record, sink)


def _append(record: DecisionRecord, sink: Sink | None) -> None:
    if sink is not None and sink is not default_sink:
        record._conceal = current_log().conceal
        seal(record, None)
    (default_sink if sink is None else sink).append(record)
