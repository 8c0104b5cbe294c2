"""The stored form of an event. docs/format.md is its specification, and it is kept for good.

An envelope holds no personal data and is never erased. It says enough for the gate to know, from envelopes
alone, which keys are used and where each action stands.
"""

import hashlib
import json
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

import orjson

from auditcore._log.signing.keys import Signer
from auditcore._log.signing.trust import Trust
from auditcore._model.errors import InputError, VerificationError
from auditcore._model.values import canonical_json, encode

FORMAT = 2
_KNOWN_FORMATS = (1, 2)
SIGNING_PREFIX = b"auditcore.event\n"
SALT_BYTES = 16


class Kind(StrEnum):
    RUN_STARTED = "run_started"
    RUN_ENDED = "run_ended"
    CONTEXT = "context"
    STEP = "step"
    READ = "read"
    RECORD = "record"
    RUN_PASSED = "run_passed"
    RUN_FAILED = "run_failed"

    VERDICT = "verdict"
    INTENT = "intent"
    COMMITTED = "committed"
    NO_EFFECT = "no_effect"
    ABSENT = "absent"
    IN_DOUBT = "in_doubt"
    UNDO_STARTED = "undo_started"
    UNDONE = "undone"
    UNDO_FAILED = "undo_failed"
    LATE_OUTCOME = "late_outcome"

    REVIEW = "review"
    APPROVED = "approved"
    REJECTED = "rejected"
    WITHDRAWN = "withdrawn"
    SUPERSEDED = "superseded"

    PAUSED = "paused"
    UNPAUSED = "unpaused"

    TOMBSTONE = "tombstone"
    REPAIR = "repair"


def role_for(kind: str) -> str:
    return _ROLES.get(kind, "record")


_ROLES: dict[str, str] = {
    Kind.APPROVED: "approve",
    Kind.REJECTED: "approve",
    Kind.UNPAUSED: "approve",
    Kind.TOMBSTONE: "erase",
}


def new_id() -> str:
    return os.urandom(16).hex()


@dataclass(slots=True)
class Draft:
    """An event before it has a place. `content` is JSON-ready, and users' values in it are concealed."""

    kind: Kind
    run: str
    content: dict[str, Any]
    step: str | None = None
    action: str | None = None
    review: str | None = None
    keys: Sequence[str] = ()
    resource: str | None = None
    limits: Sequence[str] = ()
    id: str = field(default_factory=new_id, init=False, compare=False)
    """However often this draft is appended, it is stored once. A copy by `replace` is another event."""
    tried_after: int | None = field(default=None, init=False, compare=False)
    """The lowest position at which its run has ended when it was signed."""
    unanswered: int = field(default=0, init=False, compare=False)
    """How many tries ended without word of whether it was stored."""


class Row(NamedTuple):
    """An event as a store holds it. `seq` is its position. The next four repeat the envelope's."""

    seq: int
    run: str
    run_seq: int
    kind: str
    at: int
    envelope: bytes
    signature: bytes
    salt: bytes | None
    content: bytes | None


class Link(NamedTuple):
    """The end of a chain: how many events it has, and the hash of the last."""

    size: int = 0
    head: str | None = None


def is_chained(envelope: Mapping[str, Any]) -> bool:
    """In format 1 an event was also signed with its position, and the hash of the event before it."""
    return envelope.get("v") == 1


def envelope_hash(envelope: bytes) -> str:
    return hashlib.sha256(envelope).hexdigest()


def dump_content(content: Any) -> bytes:
    try:
        return orjson.dumps(content)
    except orjson.JSONEncodeError:  # orjson stops at 255 levels, which type tags can pass.
        return canonical_json(content)


class Event:
    """A row with its envelope parsed, and its content parsed on first use."""

    __slots__ = ("_content", "envelope", "row")

    def __init__(self, row: Row, envelope: Any = None) -> None:
        self.row = row
        self.envelope: dict[str, Any] = envelope or parse(row.envelope, row.seq, "envelope")
        self._content: dict[str, Any] | None = None

    @property
    def seq(self) -> int:
        return self.row.seq

    @property
    def kind(self) -> str:
        return self.row.kind

    @property
    def run(self) -> str:
        return self.row.run

    @property
    def at(self) -> float:
        return self.row.at / 1e6

    @property
    def hash(self) -> str:
        return envelope_hash(self.row.envelope)

    @property
    def step(self) -> str | None:
        return self.envelope.get("step")

    @property
    def action(self) -> str | None:
        return self.envelope.get("action")

    @property
    def review(self) -> str | None:
        return self.envelope.get("review")

    @property
    def erased(self) -> bool:
        return self.row.content is None

    @property
    def content(self) -> dict[str, Any]:
        """Still encoded; empty once erased."""
        if self._content is None:
            self._content = {} if self.row.content is None else parse(self.row.content, self.seq, "content")
        return self._content

    def flaw(self, trust: Trust) -> str | None:
        """What is wrong with this event taken alone, or None. Missing content is for the caller to judge."""
        row, envelope = self.row, self.envelope
        key = str(envelope.get("key"))
        if objection := trust.objection(key, role_for(row.kind), row.seq):
            return objection
        if not trust.signed(key, row.signature, SIGNING_PREFIX + row.envelope):
            return "its signature does not match its envelope"
        if is_chained(envelope) and envelope.get("seq") != row.seq:
            return f"it was signed as event {envelope.get('seq')}, so events were removed, added or moved"
        if tuple(map(envelope.get, Row._fields[1:5])) != row[1:5]:
            return "its run, kind or time differs from its envelope"
        if row.content is None and row.salt is None:
            return None
        if len(row.salt or b"") != SALT_BYTES or _digest(row.salt, row.content) != envelope.get("digest"):
            return "its content does not match the signed digest"
        return None


def _digest(salt: bytes | None, content: bytes | None) -> str:
    return hashlib.sha256((salt or b"") + (content or b"")).hexdigest()


def _loads(data: bytes) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:  # JSON can escape half of a surrogate pair, which orjson refuses.
        return json.loads(data.decode())


def parse(data: bytes, seq: int, part: str) -> dict[str, Any]:
    try:
        parsed = _loads(data)
    except (AttributeError, RecursionError, ValueError):
        parsed = None
    if not isinstance(parsed, dict):
        raise VerificationError(f"event {seq}: its {part} is not a JSON object")
    return parsed


def _readable(content: dict[str, Any]) -> bytes:
    """Bytes that can be read back. A member that cannot is encoded as a value is, which bounds its depth."""
    with suppress(orjson.JSONEncodeError):
        return orjson.dumps(content)

    def member(value: Any) -> Any:
        try:
            return _loads(canonical_json(value))
        except (RecursionError, TypeError, ValueError):
            return encode(value)

    return _FALLBACK.encode({name: member(value) for name, value in content.items()}).encode()


_FALLBACK = json.JSONEncoder(separators=(",", ":"))


def row_from(seq: Any, envelope: Mapping[str, Any], *stored: bytes | None) -> Row:
    """An event from a file, given its four byte strings. Raises LookupError or TypeError if it is none."""
    columns = [seq, *(envelope[name] for name in Row._fields[1:5])]
    if list(map(type, columns)) != [int, str, int, str, int]:
        raise TypeError
    return Row._make([*columns, *stored])


def refuse_newer(version: Any, where: str) -> None:
    if version not in _KNOWN_FORMATS:
        raise InputError(
            f"{where} has format {version!r}, and this auditcore knows format {FORMAT}: upgrade it"
        )


def sign(draft: Draft, signer: Signer, run: Link, secret: str | None = None) -> Event:
    """The next event of its run, at no position yet. A run's first event names the store's `secret`."""
    salt, content = os.urandom(SALT_BYTES), _readable(draft.content)
    run_seq, kind, at = run.size + 1, draft.kind.value, time.time_ns() // 1000
    envelope: dict[str, Any] = {
        "v": FORMAT,
        "id": draft.id,  # Stores find both of these by their offset.
        "run": draft.run,
        "run_seq": run_seq,
        "run_prev": run.head,
        "kind": kind,
        "at": at,
        "key": signer.id,
        "digest": _digest(salt, content),
    }
    for name in ("step", "action", "review", "keys", "resource", "limits"):
        if value := getattr(draft, name):
            envelope[name] = value
    if secret and run_seq == 1:
        envelope["secret"] = secret
    signed = orjson.dumps(envelope)
    row = Row(0, draft.run, run_seq, kind, at, signed, signer.sign(SIGNING_PREFIX + signed), salt, content)
    return Event(row, envelope)  # Its content is parsed again, so that it is indexed as a reader finds it.
