"""Where `audit` can put its records besides the store, and how to read them back."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from auditcore._log.events import Kind
from auditcore._log.identity import Identity
from auditcore._log.integrity.verify import Verification, check_unsigned, verify
from auditcore._log.lines import LineFile, TornTail, read_lines
from auditcore._log.opening import is_database, open_log
from auditcore._model.errors import VerificationError, warn
from auditcore._model.records import DecisionRecord, record_from, seal
from auditcore._model.settings import StrPath, settings


class Sink(Protocol):
    def append(self, record: DecisionRecord, /) -> object: ...


class MemorySink:
    """Keeps chained records in `records`, unsigned, for tests."""

    def __init__(self) -> None:
        self.records: list[DecisionRecord] = []
        self._mutex = threading.Lock()

    def append(self, record: DecisionRecord) -> DecisionRecord:
        """Link the record to the one before it, and keep it."""
        with self._mutex:
            seal(record, self.records[-1].record_id if self.records else None)
            self.records.append(record)
        return record


class FileSink:
    """Appends each record to a file as one signed line of JSON. Threads and processes may share the file."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).absolute()
        self._file = LineFile(self.path, Identity(settings()))
        if self.path.exists():
            self._file.check()

    def append(self, record: DecisionRecord) -> DecisionRecord:
        """Sign the record, and add it to the file."""
        record._conceal = self._file.identity.redactor.conceal
        self._file.append(lambda previous: seal(record, previous))
        record.signed = True
        return record


def load_log(path: StrPath, *, keys: Sequence[StrPath] = ()) -> list[DecisionRecord]:
    """Verify a log and return its decision records, or raise VerificationError (a ValueError).

    `keys` are files of trusted public keys. auditable's records come back with `signed` false.
    """
    if is_database(path):
        size = _verified(path, keys).size
        events = open_log(path).events()
        wanted = (e for e in events if e.kind == Kind.RECORD and not e.erased and e.seq <= size)
        return [record_from(event.content, signed=True) for event in wanted]
    records: list[DecisionRecord] = []
    try:
        for line in read_lines(Path(path)):
            if line.event is None:
                unsigned = line.unsigned or {}
                check_unsigned(unsigned, records[-1].record_id if records else None, line.number)
                records.append(record_from(unsigned, signed=False))
            elif line.event.kind == Kind.RECORD:
                records.append(record_from(line.event.content, signed=True))
    except TornTail as torn:
        warn(f"{path}: {torn}")
    except (AttributeError, KeyError, TypeError, VerificationError) as error:
        raise VerificationError(f"{path}: after {len(records)} records: {error}") from error
    if any(record.signed for record in records):
        _verified(path, keys)
    return records


def _verified(path: StrPath, keys: Sequence[StrPath]) -> Verification:
    result = verify(path, keys=keys)
    if not result.ok and not result.torn:
        raise VerificationError(f"{path}: {result.problem}")
    return result
