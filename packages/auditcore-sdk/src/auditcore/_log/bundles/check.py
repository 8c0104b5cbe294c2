"""Checks a bundle against its signed statement, with public keys only."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from auditcore._log.bundles.archive import STATEMENT, Bundle, is_bundle
from auditcore._log.events import Event, Kind, Link, refuse_newer
from auditcore._log.integrity.verify import Verification, tombstoned, verify
from auditcore._log.signing.trust import Trust, load_trust
from auditcore._log.statements import check_statement
from auditcore._model.errors import InputError, VerificationError
from auditcore._model.settings import StrPath, settings


@dataclass
class BundleVerification(Verification):
    statement: dict[str, Any] | None = None
    """What its exporter signed. It is set only once all of it has been found true."""
    retired: list[str] = field(default_factory=list)
    """The signing keys that have since been retired."""


class BadEvent(VerificationError):
    def __init__(self, seq: int, why: str) -> None:
        super().__init__(f"event {seq}: {why}")
        self.seq = seq


def verify_source(
    location: StrPath | None = None, *, keys: Sequence[StrPath] = (), checkpoint: StrPath | None = None
) -> Verification:
    """`verify`, for a bundle too."""
    if location is None or not is_bundle(location):
        return verify(location, keys=keys, checkpoint=checkpoint)
    if checkpoint is not None:
        raise InputError(f"{location}: a checkpoint is for a whole log; a bundle states where its runs end")
    trust = load_trust(settings(), keys)
    result = BundleVerification(str(location))
    try:
        _check(Bundle(location), trust, result)
    except VerificationError as error:
        result.problem, result.bad_event = str(error), error.seq if isinstance(error, BadEvent) else None
    return result


def _check(bundle: Bundle, trust: Trust, result: BundleVerification) -> None:
    statement = bundle.statement
    size = statement.get("size")
    check_statement(statement, "bundle", trust, STATEMENT, size=size if isinstance(size, int) else 0)
    try:
        check_events(bundle.events(), statement, trust, result)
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
        yield from filter(None, (entry.get("read_event") for entry in event.content.get("evidence", ())))


def counts(events: Sequence[Event], runs: Iterable[str]) -> dict[str, int]:
    """Envelopes give them all, so they outlast an erasure."""
    ids = set(runs)
    actions = sum(event.kind == Kind.INTENT and event.run in ids for event in events)
    return {"runs": len(ids), "actions": actions, "events": len(events)}


def check_events(
    events: Iterable[Event], statement: Mapping[str, Any], trust: Trust, result: Verification
) -> None:
    """Raise unless these are exactly the events that the statement pins, each signed by a trusted key."""
    pinned = {run["id"]: Link(run["size"], run["head"]) for run in statement["runs"]}
    borrowed = {entry["seq"]: entry for entry in statement["borrowed"]}
    ends = dict.fromkeys(pinned, Link())
    found: dict[int, Event] = {}
    last = Link()
    for event in events:
        _check_alone(event, trust, result.source)
        if event.seq <= last.size:
            raise BadEvent(event.seq, "it is repeated or out of order")
        if event.run in pinned:
            ends[event.run] = _extended(ends[event.run], event, pinned[event.run])
        elif borrowed.get(event.seq, {}).get("hash") != event.hash:
            raise BadEvent(event.seq, "the statement does not list it, so it was added")
        if event.seq == last.size + 1 and event.envelope["prev"] != last.head:
            raise BadEvent(event.seq, "it does not follow the event before it")
        found[event.seq], last = event, Link(event.seq, event.hash)
        result.events += 1
        result.keys[event.envelope["key"]] += 1
    for run, end in ends.items():
        if end.size < pinned[run].size:
            raise VerificationError(f"run {run}: its end is missing: {end.size} of {pinned[run].size} events")
        if end != pinned[run]:
            raise VerificationError(f"run {run}: its last event is not the one that the statement names")
    if missing := borrowed.keys() - found.keys():
        raise BadEvent(min(missing), "it is missing")
    _check_grounds(found, pinned)
    withheld = {seq for seq, entry in borrowed.items() if entry["withheld"] and found[seq].run not in pinned}
    result.erased = _check_erasures(found.values(), withheld, trust)
    if statement["counts"] != counts(list(found.values()), pinned) or statement["size"] < last.size:
        raise VerificationError(f"{STATEMENT}: its counts differ from the events")
    result.head = statement["head"]


def _check_alone(event: Event, trust: Trust, source: str) -> None:
    if flaw := event.flaw(trust):
        raise BadEvent(event.seq, flaw)
    refuse_newer(event.envelope.get("v"), f"{source}: event {event.seq}")
    for name, key in trust.keys.items():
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


def _check_grounds(found: Mapping[int, Event], runs: Mapping[str, Link]) -> None:
    """The runs' own signed events say which reads and reviews belong, whatever the exporter signed."""
    asked = {event.review for event in found.values() if event.kind == Kind.REVIEW}
    for event in found.values():
        if event.run not in runs:
            continue
        if missing := [seq for seq in cited_reads(event) if seq not in found]:
            raise BadEvent(min(missing), f"it is missing, and event {event.seq} rests on it")
        if event.review and event.review not in asked:
            raise BadEvent(event.seq, f"its review {event.review} is missing")


def _check_erasures(events: Iterable[Event], withheld: set[int], trust: Trust) -> int:
    by_run: dict[str, list[Event]] = defaultdict(list)
    for event in events:
        by_run[event.run].append(event)
    total = 0
    for members in by_run.values():
        erased = {event.seq for event in members if event.erased} - withheld
        if uncovered := erased - tombstoned(members, trust):
            raise BadEvent(min(uncovered), "its content is missing, and no signed tombstone covers it")
        total += len(erased)
    return total
