"""An evidence bundle as bytes: a ZIP file of a signed statement, events, and files for people to read.

docs/format.md is its specification. It is read in memory, so no name in it is ever used as a path.
"""

import io
import json
import os
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import orjson

from auditcore._inputs.files import read_bytes, require_within_limit
from auditcore._log.events import Event, Kind, Row, dump_content, refuse_newer
from auditcore._log.log import Log
from auditcore._log.opening import is_database, memory_log
from auditcore._log.reading.traces import read_trace
from auditcore._model.errors import InputError, StoreError, VerificationError
from auditcore._model.settings import StrPath
from auditcore._model.trace import Trace

STATEMENT, EVENTS = "statement.json", "events.jsonl"
_ZIP = b"PK\x03\x04"
_HEADER = struct.Struct("<4s22xHH")
_LONGEST_DESCRIPTOR = 24
_MALFORMED = (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError)
_UNDISCLOSED_REVIEW = {
    **dict.fromkeys(("arguments", "resource", "request")),
    "tool": "[withheld]",
    "decision": "held",
    "reason": "it was asked for in another conversation, which this bundle does not disclose",
}


def is_bundle(location: StrPath) -> bool:
    if not os.access(location, os.R_OK) or not Path(location).is_file() or is_database(location):
        return False
    with Path(location).open("rb") as file:
        return file.read(len(_ZIP)) == _ZIP


def event_lines(events: Iterable[Event]) -> bytes:
    return b"".join(_line(event.row) for event in events)


def _line(row: Row) -> bytes:
    fields = {
        "envelope": row.envelope.decode(),
        "signature": row.signature.hex(),
        "salt": row.salt and row.salt.hex(),
        "content": row.content and row.content.decode(),
    }
    return orjson.dumps(fields, option=orjson.OPT_APPEND_NEWLINE)


def pack(statement: Mapping[str, Any], files: Mapping[str, bytes]) -> bytes:
    """Nothing is compressed, so a search of the file's bytes shows all that it discloses."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in {STATEMENT: json.dumps(statement, indent=2).encode() + b"\n", **files}.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, data)
    return buffer.getvalue()


class Bundle:
    """What a bundle holds, unverified. Damage raises VerificationError, and other files InputError."""

    def __init__(self, path: StrPath) -> None:
        self.name = os.fspath(path)
        self.files: dict[str, bytes] = {}
        self.bad_checksums: list[str] = []
        """They are reported last, since a signature says better where the change is."""
        self._unpack(read_bytes(path))
        self.statement = self._statement()

    def _unpack(self, data: bytes) -> None:
        try:
            archive = zipfile.ZipFile(io.BytesIO(data))
        except (zipfile.BadZipFile, NotImplementedError, *_MALFORMED) as error:
            ours = data[_HEADER.size :].startswith(STATEMENT.encode())
            problem = "the ZIP file is damaged or cut short"
            raise (VerificationError(problem) if ours else InputError(f"{self.name}: {problem}")) from error
        entries = sorted(archive.infolist(), key=lambda entry: entry.header_offset)
        if not {STATEMENT, EVENTS} & {entry.filename for entry in entries}:
            raise InputError(f"{self.name}: a ZIP file, but not an auditcore bundle: it has no {STATEMENT}")
        require_within_limit(f"{self.name}, unpacked", sum(entry.file_size for entry in entries))
        followers = [*(entry.header_offset for entry in entries[1:]), archive.start_dir]
        if entries[0].header_offset:
            raise VerificationError("the ZIP file holds bytes that its directory does not list")
        for entry, following in zip(entries, followers, strict=True):
            if entry.filename in self.files:
                raise VerificationError(f"{entry.filename}: it is in the bundle twice")
            content = self.files[entry.filename] = _member(data, entry, following)
            if (len(content), zlib.crc32(content)) != (entry.file_size, entry.CRC):
                self.bad_checksums.append(entry.filename)

    def _statement(self) -> dict[str, Any]:
        if STATEMENT not in self.files:
            raise VerificationError(f"{STATEMENT}: it is missing")
        statement = _parse_statement(self.files.pop(STATEMENT))
        refuse_newer(statement["v"], f"{self.name}: the bundle")
        if EVENTS not in self.files:
            raise VerificationError(f"{EVENTS}: it is missing")
        return statement

    def events(self) -> Iterator[Event]:
        for number, line in enumerate(io.BytesIO(self.files[EVENTS]), 1):
            try:
                event = _parse_event(line)
            except _MALFORMED:
                raise VerificationError(f"{EVENTS}: line {number} is not an event") from None
            yield event


def _member(data: bytes, entry: zipfile.ZipInfo, following: int) -> bytes:
    """Tools differ on whether they go by the directory or by the entries, so the two must agree."""
    name, start = entry.filename, entry.header_offset + _HEADER.size
    try:
        mark, name_size, extra_size = _HEADER.unpack_from(data, entry.header_offset)
        end = start + name_size + extra_size + entry.compress_size
        if (mark, data[start : start + name_size]) != (_ZIP, name.encode()):
            raise VerificationError(f"{name}: its entry in the ZIP file is damaged")
        if not 0 <= following - end <= _LONGEST_DESCRIPTOR:
            raise VerificationError(f"{name}: the bytes after it are not those that the ZIP directory lists")
        stored = data[end - entry.compress_size : end]
        if entry.compress_type == zipfile.ZIP_STORED:
            return stored
        if entry.compress_type == zipfile.ZIP_DEFLATED:
            return zlib.decompressobj(-zlib.MAX_WBITS).decompress(stored, entry.file_size + 1)
    except (OverflowError, struct.error, zlib.error):
        raise VerificationError(f"{name}: its entry in the ZIP file is damaged") from None
    raise VerificationError(f"{name}: it is neither stored nor deflated")


def _parse_statement(data: bytes) -> dict[str, Any]:
    def once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        """A reader would see a repeated member, and the signature would not cover it."""
        if len(members := dict(pairs)) < len(pairs):
            raise ValueError
        return members

    try:
        statement: dict[str, Any] = json.loads(data, object_pairs_hook=once)
        if statement["type"] == "bundle" and type(statement["v"]) is int:
            return statement
    except _MALFORMED:
        pass
    raise VerificationError(f"{STATEMENT}: it is not the statement of a bundle")


def _parse_event(line: bytes) -> Event:
    fields = orjson.loads(line)
    envelope, salt, content = orjson.loads(fields["envelope"]), fields["salt"], fields["content"]
    columns = [envelope[name] for name in Row._fields[:5]]
    if list(map(type, columns)) != [int, str, int, str, int]:
        raise TypeError
    columns += [fields["envelope"].encode(), bytes.fromhex(fields["signature"])]
    columns += [None if salt is None else bytes.fromhex(salt), None if content is None else content.encode()]
    return Event(Row._make(columns), envelope)


def readable_log(name: str, events: Iterable[Event], withheld: Iterable[int]) -> Log:
    """A bundle's events behind a store's queries. A withheld review must not read as an erased one."""
    undisclosed, stand_in = set(withheld), dump_content(_UNDISCLOSED_REVIEW)
    shown = [
        Event(event.row._replace(content=stand_in), event.envelope)
        if event.kind == Kind.REVIEW and event.seq in undisclosed
        else event
        for event in events
    ]
    return memory_log(name, shown)


def bundle_traces(path: StrPath) -> list[Trace]:
    """The runs that a bundle is about. Nothing is verified here: `verify` does that."""
    try:
        bundle = Bundle(path)
        withheld = [entry["seq"] for entry in bundle.statement["borrowed"] if entry["withheld"]]
        log = readable_log(bundle.name, bundle.events(), withheld)
        return [read_trace(log, run["id"]) for run in bundle.statement["runs"]]
    except InputError:
        raise
    except (StoreError, *_MALFORMED) as error:
        cause = error if isinstance(error, VerificationError) else "it is not in the format of a bundle"
        raise InputError(f"{path}: {cause}; run `auditcore verify`") from error
