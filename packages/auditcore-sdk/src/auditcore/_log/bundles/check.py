"""Checks a bundle against its signed statement, with public keys only."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from auditcore._log.bundles.archive import STATEMENT, Bundle, Line, is_bundle
from auditcore._log.events import Event, Kind, Link, is_chained, refuse_newer
from auditcore._log.integrity.checkpoints import is_checkpoint, verify_checkpoint
from auditcore._log.integrity.proofs import Rebuilder
from auditcore._log.integrity.verify import Tombstones, Verification, verify
from auditcore._log.order import BadEvent, Pin
from auditcore._log.payloads import WithEvidence
from auditcore._log.signing.trust import Trust, load_trust
from auditcore._log.statements import check_statement, read_checkpoint
from auditcore._model.errors import InputError, VerificationError
from auditcore._model.settings import StrPath, settings


@dataclass
class BundleVerification(Verification):
    statement: dict[str, Any] | None = None
    """What its exporter signed. It is set only once all of it has been found true."""
    retired: list[str] = field(default_factory=list)
    """The signing keys that have since been retired."""


def verify_source(
    location: StrPath | None = None, *, keys: Sequence[StrPath] = (), checkpoint: StrPath | None = None
) -> Verification:
    """`verify`, for a bundle or a checkpoint too."""
    if location is not None and is_checkpoint(location):
        return verify_checkpoint(location, keys, checkpoint)
    if location is None or not is_bundle(location):
        return verify(location, keys=keys, checkpoint=checkpoint)
    trust = load_trust(settings(), keys)
    result = BundleVerification(str(location))
    try:
        bundle = Bundle(location)
        if checkpoint is not None and bundle.statement["v"] == 1:
            raise InputError(
                f"{location}: a bundle of format 1 cannot be held to a checkpoint; export it again"
            )
        _check(bundle, trust, result, None if checkpoint is None else read_checkpoint(checkpoint, trust))
    except VerificationError as error:
        result.problem, result.bad_event = str(error), error.seq if isinstance(error, BadEvent) else None
    return result


def _check(bundle: Bundle, trust: Trust, result: BundleVerification, checkpoint: Pin | None) -> None:
    statement = bundle.statement
    size = statement.get("size")
    check_statement(statement, "bundle", trust, STATEMENT, size=size if isinstance(size, int) else 0)
    try:
        check = EventCheck(statement, trust, result, checkpoint)
        for line in bundle.lines():
            check.take(line)
        check.finish(statement)
        _check_files(bundle, statement["files"])
    except (AttributeError, LookupError, TypeError) as error:
        raise VerificationError("it is signed, but is not in the format of a bundle") from error
    signers = dict.fromkeys([statement["key"], *result.keys])
    result.retired = [key for key in signers if trust.keys[key].retired_size is not None]
    result.statement = statement


def _check_files(bundle: Bundle, digests: Mapping[str, str]) -> None:
    for name in sorted({*bundle.files, *digests}):
        if name not in digests:
            raise VerificationError(f"{name}: the statement does not list it, so it was added")
        if name not in bundle.files:
            raise VerificationError(f"{name}: it is missing")
        if hashlib.sha256(bundle.files[name]).hexdigest() != digests[name]:
            raise VerificationError(f"{name}: it does not match the signed digest")
    if bundle.bad_checksums:
        raise VerificationError(f"{bundle.bad_checksums[0]}: it does not match its checksum in the ZIP file")


def cited_reads(event: Event) -> Iterator[int]:
    """The seq of each read that this verdict, review or undo rested on."""
    if event.action or event.kind == Kind.VERDICT:
        yield from filter(None, (entry.read_event for entry in WithEvidence.of(event).stored_evidence))


class EventCheck:
    """Raises unless it is given exactly the events that a statement names, each signed by a trusted key."""

    def __init__(
        self, claims: Mapping[str, Any], trust: Trust, result: Verification, checkpoint: Pin | None
    ) -> None:
        self._trust, self._result, self._checkpoint = trust, result, checkpoint
        self._pinned = {run["id"]: Link(run["size"], run["head"]) for run in claims["runs"]}
        self._borrowed = {entry["seq"]: entry for entry in claims["borrowed"]}
        self._ends = dict.fromkeys(self._pinned, Link())
        self._last, self._actions = Link(), 0
        self._tree, self._tombstones = Rebuilder(checkpoint), Tombstones(trust)
        self._erased: list[tuple[str, int, int]] = []
        self._reads: set[int] = set()
        self._reviews: set[str | None] = set()
        self._baseless: BadEvent | None = None

    @property
    def counts(self) -> dict[str, int]:
        """Envelopes give them all, so they outlast an erasure."""
        return {"runs": len(self._pinned), "actions": self._actions, "events": self._result.events}

    def take(self, line: Line) -> None:
        event, last, withheld = line.event, self._last, False
        _check_alone(event, self._trust, self._result.source)
        if event.seq <= last.size:
            raise BadEvent(event.seq, "it is repeated or out of order")
        if event.kind == Kind.READ:
            self._reads.add(event.seq)
        elif event.kind == Kind.REVIEW:
            self._reviews.add(event.review)
        if event.run in self._pinned:
            self._ends[event.run] = _extended(self._ends[event.run], event, self._pinned[event.run])
            self._actions += event.kind == Kind.INTENT
            self._baseless = self._baseless or self._missing_ground(event)
        elif (entry := self._borrowed.pop(event.seq, {})).get("hash") == event.hash:
            withheld = entry["withheld"]
        else:
            raise BadEvent(event.seq, "the statement does not list it, so it was added")
        if is_chained(event.envelope) and event.seq == last.size + 1 and event.envelope["prev"] != last.head:
            raise BadEvent(event.seq, "it does not follow the event before it")
        if event.erased and not withheld:
            self._erased.append((event.run, event.seq, event.row.run_seq))
        self._tombstones.add(event)
        self._tree.take(line.before, event)
        self._last = Link(event.seq, event.hash)
        self._result.events += 1
        self._result.keys[event.envelope["key"]] += 1

    def _missing_ground(self, event: Event) -> BadEvent | None:
        """The runs' own signed events say which reads and reviews belong, whatever the exporter signed."""
        if missing := set(cited_reads(event)) - self._reads:
            return BadEvent(min(missing), f"it is missing, and event {event.seq} rests on it")
        if event.review and event.review not in self._reviews:
            return BadEvent(event.seq, f"its review {event.review} is missing")
        return None

    def finish(self, statement: Mapping[str, Any]) -> None:
        for run, end in self._ends.items():
            if end.size < (pinned := self._pinned[run]).size:
                raise VerificationError(f"run {run}: its end is missing: {end.size} of {pinned.size} events")
            if end != pinned:
                raise VerificationError(f"run {run}: its last event is not the one that the statement names")
        if self._borrowed:
            raise BadEvent(min(self._borrowed), "it is missing")
        if self._baseless:
            raise self._baseless
        for run, seq, place in self._erased:
            if not self._tombstones.cover(run, seq, place):
                raise BadEvent(seq, "its content is missing, and no signed tombstone covers it")
        if statement["counts"] != self.counts or statement["size"] < self._last.size:
            raise VerificationError(f"{STATEMENT}: its counts differ from the events")
        if statement.get("v") != 1:
            self._tree.finish(statement, "export it again with this --checkpoint")
        self._result.erased, self._result.head = len(self._erased), statement["head"]
        self._result.checkpoint = self._checkpoint.size if self._checkpoint else None


def _check_alone(event: Event, trust: Trust, source: str) -> None:
    if flaw := event.flaw(trust):
        raise BadEvent(event.seq, flaw)
    refuse_newer(event.envelope.get("v"), f"{source}: event {event.seq}")
    for name, key in trust.keys.items() if is_chained(event.envelope) else ():
        if key.retired_size == event.seq and key.retired_head not in (None, event.hash):
            raise BadEvent(event.seq, f"it differs from the checkpoint at which key {name} was retired")


def _extended(end: Link, event: Event, pinned: Link) -> Link:
    place = event.row.run_seq
    if place > pinned.size:
        raise BadEvent(event.seq, f"run {event.run} ends before it by the statement, so it was added")
    if place != end.size + 1:
        raise BadEvent(event.seq, f"number {end.size + 1} of its run, {event.run}, is missing before it")
    if event.envelope["run_prev"] != end.head:
        raise BadEvent(event.seq, "it does not follow the event before it in its run")
    return Link(place, event.hash)
