"""An evidence bundle as bytes: a ZIP file of a signed statement, events, and files for people to read.

docs/format.md is its specification. It is read in memory, so no name in it is ever used as a path.
"""

import hashlib
import io
import json
import os
import shutil
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from auditcore._inputs.files import new_file, read_bytes, require_within_limit
from auditcore._log.events import Event, Kind, dump_content, refuse_newer, row_from
from auditcore._log.opening import is_database, scratch_log
from auditcore._log.reading.traces import read_trace
from auditcore._log.tree import Proof
from auditcore._model.errors import InputError, StoreError, VerificationError
from auditcore._model.settings import StrPath
from auditcore._model.trace import Trace

STATEMENT, EVENTS = "statement.json", "events.jsonl"
_ZIP = b"PK\x03\x04"
_HEADER = struct.Struct("<4s22xHH")
_LONGEST_DESCRIPTOR = 24
_ZIP_BYTES_PER_FILE = 256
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


class Line(NamedTuple):
    event: Event
    before: Proof
    """The part of the log's tree between the previous line's event and this one."""

    def encode(self) -> bytes:
        row = self.event.row
        fields = {
            "seq": row.seq,
            "envelope": row.envelope.decode(),
            "signature": row.signature.hex(),
            "salt": row.salt and row.salt.hex(),
            "content": row.content and row.content.decode(),
            "before": self.before,
        }
        return orjson.dumps(fields, option=orjson.OPT_APPEND_NEWLINE)


class Packer:
    """A bundle's files. They wait in temporary files, since the statement that comes first needs digests."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._files: dict[str, io.BufferedRandom] = {}
        self._size = 0

    def add(self, name: str, data: bytes) -> None:
        """Append to a file."""
        self._size += len(data)
        require_within_limit("the bundle", self._size)
        if name not in self._files:
            self._files[name] = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._files[name].write(data)

    def digests(self) -> dict[str, str]:
        for file in self._files.values():
            file.seek(0)
        return {name: hashlib.file_digest(file, "sha256").hexdigest() for name, file in self._files.items()}

    def pack(self, statement: Mapping[str, Any], out: StrPath) -> None:
        """Nothing is compressed, so a search of the file's bytes shows all that it discloses."""
        self.add(STATEMENT, json.dumps(statement, indent=2).encode() + b"\n")
        require_within_limit("the bundle", self._size + _ZIP_BYTES_PER_FILE * len(self._files))
        with new_file(out) as target, zipfile.ZipFile(target, "w") as archive:
            for name in sorted(self._files, key=lambda name: name != STATEMENT):
                entry, file = zipfile.ZipInfo(name), self._files[name]
                entry.external_attr, entry.file_size = 0o644 << 16, file.seek(0, os.SEEK_END)
                file.seek(0)
                with archive.open(entry, "w") as member:
                    shutil.copyfileobj(file, member)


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

    def lines(self) -> Iterator[Line]:
        for number, line in enumerate(io.BytesIO(self.files[EVENTS]), 1):
            try:
                parsed = _parse_line(line, self.statement["v"])
            except _MALFORMED:
                raise VerificationError(f"{EVENTS}: line {number} is not an event") from None
            yield parsed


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


def _parse_line(line: bytes, version: int) -> Line:
    fields = orjson.loads(line)
    envelope, salt, content = orjson.loads(fields["envelope"]), fields["salt"], fields["content"]
    seq, before = (envelope["seq"], []) if version == 1 else (fields["seq"], fields["before"])
    stored = [fields["envelope"].encode(), bytes.fromhex(fields["signature"])]
    stored += [None if salt is None else bytes.fromhex(salt), None if content is None else content.encode()]
    return Line(Event(row_from(seq, envelope, *stored), envelope), before)


def as_shown(event: Event, *, withheld: bool) -> Event:
    """A withheld review must not read as an erased one."""
    if not withheld:
        return event
    content = dump_content(_UNDISCLOSED_REVIEW) if event.kind == Kind.REVIEW else None
    return Event(event.row._replace(salt=None, content=content), event.envelope)


def bundle_traces(path: StrPath) -> list[Trace]:
    """The runs that a bundle is about. Nothing is verified here: `verify` does that."""
    try:
        bundle = Bundle(path)
        withheld = {entry["seq"] for entry in bundle.statement["borrowed"] if entry["withheld"]}
        log = scratch_log(bundle.name, (as_shown(e, withheld=e.seq in withheld) for e, _ in bundle.lines()))
        return [read_trace(log, run["id"]) for run in bundle.statement["runs"]]
    except InputError:
        raise
    except (StoreError, *_MALFORMED) as error:
        cause = error if isinstance(error, VerificationError) else "it is not in the format of a bundle"
        raise InputError(f"{path}: {cause}; run `auditcore verify`") from error
