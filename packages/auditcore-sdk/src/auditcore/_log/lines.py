"""The log as a file of JSON lines, one decision record on each.

A line is the record's own JSON with one more member at its end, `auditcore`, which holds the envelope, the
salt and the signature. Cutting that member out gives back the signed content, byte for byte.
"""

import base64
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from filelock import FileLock

from auditcore._log.events import Draft, Event, Kind, Link, is_chained, new_id, row_from, sign
from auditcore._log.identity import Identity
from auditcore._model.errors import InputError, StoreError, VerificationError
from auditcore._model.settings import StrPath

_MARK = b',"auditcore":{"envelope":'
_SIGNED = re.compile(rb'(\{.*\}),"salt":"([0-9a-f]{32})","signature":"([0-9a-f]{128})"\}\}')
_BOM = b"\xef\xbb\xbf"
_RECORD_FIELDS = frozenset({"action_type", "data", "model", "harness", "record_id"})


class Line(NamedTuple):
    """A signed event, or else one of auditable's unsigned records."""

    number: int
    event: Event | None
    unsigned: dict[str, Any] | None = None


class TornTail(VerificationError):
    """The last line was not written to its end."""


def is_line_log(path: StrPath) -> bool:
    """By its first record, or a signature near its start: one with a spoilt first line is still a log."""
    with Path(path).open("rb") as file:
        start = file.read(2**16).removeprefix(_BOM).lstrip()
        if b"\n" not in start and b'"action_type"' in start[:100]:
            start += file.readline()
    return _MARK in start or _is_record(start.partition(b"\n")[0])


def _is_record(line: bytes) -> bool:
    try:
        _parse(line.removeprefix(_BOM).strip(), 1)
    except VerificationError:
        return False
    return True


def read_lines(path: Path) -> Iterator[Line]:
    """Raises TornTail after the whole lines, and VerificationError at any other that is not a record."""
    try:
        with path.open("rb") as file:
            for number, raw in enumerate(file, 1):
                if not (text := (raw.removeprefix(_BOM) if number == 1 else raw).strip()):
                    continue
                if raw.endswith(b"\n") or (_is_record(text) and _MARK not in text):
                    yield _parse(text, number)
                    continue
                if _is_record(text):
                    yield _parse(text, number)
                raise TornTail(
                    f"line {number} was not written to its end; run `auditcore repair` on the file"
                )
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def _parse(text: bytes, number: int) -> Line:
    content, mark, rest = text.rpartition(_MARK)
    try:
        if mark and (parts := _SIGNED.fullmatch(rest)):
            envelope = json.loads(parts[1])
            salt, signature = bytes.fromhex(parts[2].decode()), bytes.fromhex(parts[3].decode())
            seq = envelope["seq" if is_chained(envelope) else "run_seq"]
            return Line(
                number, Event(row_from(seq, envelope, parts[1], signature, salt, content + b"}"), envelope)
            )
        if not mark and (record := json.loads(text)).keys() >= _RECORD_FIELDS:
            return Line(number, None, record)
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        pass
    raise VerificationError(f"line {number} is not a decision record")


def _line(event: Event) -> bytes:
    row = event.row
    assert row.content and row.salt
    ending = f',"salt":"{row.salt.hex()}","signature":"{row.signature.hex()}"}}}}\n'
    return row.content[:-1] + _MARK + row.envelope + ending.encode()


class LineFile:
    def __init__(self, path: Path, identity: Identity) -> None:
        self.path = path
        self.identity = identity

    def check(self) -> None:
        """Raise if a line is not a record. The lock keeps another writer's line from looking torn."""
        with self._opened():
            try:
                for _ in read_lines(self.path):
                    pass
            except VerificationError as error:
                raise type(error)(f"{self.path}: {error}") from None

    def append(self, content_after: Callable[[str | None], dict[str, Any]]) -> None:
        """Append the record that `content_after` makes, given the id of the one before it."""
        with self._opened() as file:
            last, torn = _tail(file)
            if torn:
                raise TornTail(
                    f"{self.path}: its last line is unfinished; run `auditcore repair` on the file"
                )
            file.write(self._next(last, Kind.RECORD, content_after))

    def repair(self) -> int:
        """End a torn last line, keeping its bytes in a signed event. Returns how many there were."""
        with self._opened() as file:
            last, torn = _tail(file)
            if not torn:
                return 0
            whole = _is_record(torn)
            kept = {"torn_base64": base64.b64encode(torn).decode(), "was_whole": whole}
            event = self._next(torn if whole else last, Kind.REPAIR, lambda after: {"after": after, **kept})
            # The event takes the place of the torn bytes. A copy guards the moment between.
            spare = self.path.with_name(f"{self.path.name}.torn")
            with spare.open("ab") as copy:
                copy.write(torn)
                os.fsync(copy.fileno())
            file.truncate(file.seek(0, os.SEEK_END) - (0 if whole else len(torn)))
            file.write(b"\n" * whole + event)
            file.flush()
            os.fsync(file.fileno())
            spare.unlink()
            return len(torn)

    def _next(self, last: bytes, kind: Kind, content_after: Callable[[str | None], dict[str, Any]]) -> bytes:
        run, end, record_id = new_id(), Link(), None
        if last:
            try:
                line = _parse(last.removeprefix(_BOM).strip(), 0)
            except VerificationError:
                raise VerificationError(f"{self.path}: its last line is not a decision record") from None
            fields = line.event.content if line.event else line.unsigned or {}
            record_id = fields.get("record_id", fields.get("after"))
            if line.event:
                run, end = line.event.run, Link(line.event.seq, line.event.hash)
        return _line(sign(Draft(kind, run, content_after(record_id)), self.identity.signer, end))

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            lock = FileLock(f"{self.path}.lock", timeout=self.identity.settings.lock_timeout)
            with lock.acquire(poll_interval=0.002), self.path.open("a+b") as file:
                yield file
        except OSError as error:
            raise StoreError(f"{self.path}: cannot append: {error.strerror or error}") from error


def _tail(file: IO[bytes]) -> tuple[bytes, bytes]:
    """The last whole line, and whatever follows its newline."""
    size, span = file.seek(0, os.SEEK_END), 8192
    while True:
        file.seek(max(0, size - span))
        lines, _, torn = file.read().rpartition(b"\n")
        _, newline, last = lines.rstrip().rpartition(b"\n")
        if newline or span >= size:
            return last, torn if torn.strip() else b""
        span *= 4
