"""Chooses and checks the events that go into a bundle. Of other runs it takes only what these rest on."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any

import orjson

from auditcore._inputs.files import require_within_limit
from auditcore._log.bundles.archive import EVENTS, event_lines, pack
from auditcore._log.bundles.check import BadEvent, BundleVerification, check_events, cited_reads, counts
from auditcore._log.events import Event, Kind, Link, envelope_hash
from auditcore._log.index import term
from auditcore._log.integrity.verify import verify
from auditcore._log.log import Log
from auditcore._log.opening import open_log
from auditcore._log.reading.search import as_stored, find
from auditcore._log.reading.traces import find_run, read_trace
from auditcore._log.signing.keys import Signer, load_signer
from auditcore._log.statements import sign_statement
from auditcore._model.errors import InputError, StoreError, VerificationError
from auditcore._model.filters import RunFilter
from auditcore._model.settings import StrPath

SOURCE_NAME = "this bundle"
"""The store's own name may hold a path or a host, so the files in a bundle never give it."""
_OF_REVIEW = (Kind.REVIEW, Kind.APPROVED, Kind.REJECTED, Kind.WITHDRAWN, Kind.SUPERSEDED)


@dataclass(frozen=True)
class Evidence:
    """Verified events, and the statement about them that is yet to be signed."""

    events: list[Event]
    claims: dict[str, Any]
    verification: BundleVerification
    signer: Signer

    @property
    def runs(self) -> list[str]:
        return [run["id"] for run in self.claims["runs"]]

    @property
    def withheld(self) -> list[int]:
        return [entry["seq"] for entry in self.claims["borrowed"] if entry["withheld"]]

    def sealed(self, documents: Mapping[str, bytes]) -> tuple[dict[str, Any], bytes]:
        """The signed statement, and the bundle with these files in it."""
        files = {EVENTS: event_lines(self.events), **documents}
        digests = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
        statement = sign_statement(self.signer, "bundle", **self.claims, files=digests)
        data = pack(statement, files)
        require_within_limit("the bundle", len(data))
        return statement, data


def gather(location: StrPath | None, run: str | None, where: RunFilter) -> Evidence:
    """Raises VerificationError rather than put a signature on what does not verify."""
    log = open_log(location)
    size = log.store.size()
    trust, signer = log.identity.trust, load_signer(log.identity.settings, create=False)
    if objection := trust.objection(signer.id, None, size):
        raise InputError(f"a bundle signed here would not verify: {objection}")
    run, where = run if run is None else find_run(log, run), as_stored(log, where)
    result = BundleVerification(SOURCE_NAME)
    try:
        # Only the whole log can show that no run which matches has been hidden.
        if run is None and not (whole := verify(location)).ok:
            raise VerificationError(whole.problem)
        runs = _own_events(log, _matching(log, run, where), size)
        if run in runs:
            _prove_end(log, runs[run][-1], size)
        events, claims = _claims(log, runs, size)
        check_events(events, claims, trust, result)
    except (VerificationError, AttributeError, LookupError, TypeError) as error:
        if any(row.kind == Kind.TOMBSTONE for row in log.store.rows(after=size)):
            raise StoreError(f"{log.store.name}: an erasure ran meanwhile; export again") from error
        cause = error if isinstance(error, VerificationError) else "an event is not in the stored format"
        raise VerificationError(f"{log.store.name}: {cause}") from error
    return Evidence(events, {"selection": _selection(run, where), **claims}, result, signer)


def _matching(log: Log, run: str | None, where: RunFilter) -> list[str]:
    candidates = find(log, run, where)
    if where == RunFilter():
        return list(candidates)
    passing = (found for found in candidates if where.matches(read_trace(log, found)))
    chosen = list(islice(passing, where.last or where.limit))
    return chosen[::-1] if where.last else chosen


def _selection(run: str | None, where: RunFilter) -> dict[str, Any]:
    given = {name: value for name, value in {"run": run, **asdict(where)}.items() if value not in (None, {})}
    return given | {name: round(given[name] * 1e6) for name in ("since", "until") if name in given}


def _own_events(log: Log, runs: Sequence[str], size: int) -> dict[str, list[Event]]:
    found: dict[str, list[Event]] = {}
    total = 0
    for run in runs:
        for row in log.store.rows(run=run, upto=size):
            found.setdefault(run, []).append(Event(row))
            total += len(row.envelope) + len(row.content or b"")
        require_within_limit("the bundle", total)
    return found


def _prove_end(log: Log, last: Event, size: int) -> None:
    """A run's own chain cannot show that its last events were taken away. The log's chain after it does."""
    end = Link(last.seq, last.hash)
    for _, stored in log.store.envelopes(end.size, size):
        try:
            envelope = orjson.loads(stored)
        except orjson.JSONDecodeError:
            envelope = {}
        if envelope.get("prev") != end.head or envelope["run"] == last.run:
            why = f"it is missing or was changed, and may have been part of run {last.run}"
            raise BadEvent(end.size + 1, why)
        end = Link(end.size + 1, envelope_hash(stored))
    if (newest := log.event(size)) and (flaw := newest.flaw(log.identity.trust)):
        raise BadEvent(size, flaw)


def _claims(log: Log, runs: Mapping[str, list[Event]], size: int) -> tuple[list[Event], dict[str, Any]]:
    own = [event for events in runs.values() for event in events]
    needed: dict[int, Event] = {}
    disclosed: set[int] = set()
    for event in own:
        for other, disclose in _grounds(log, event):
            if other.run not in runs and other.seq <= size:
                needed[other.seq] = other
                disclosed.update([other.seq] if disclose else [])
    for seq in sorted(disclosed):
        for stone in _tombstones(log, needed[seq], size):
            needed[stone.seq] = stone
            disclosed.add(stone.seq)
    borrowed = [
        event if seq in disclosed else Event(event.row._replace(salt=None, content=None), event.envelope)
        for seq, event in sorted(needed.items())
    ]
    events, newest = sorted([*own, *borrowed], key=lambda event: event.seq), log.event(size)
    return events, {
        "counts": counts(events, runs),
        "size": size,
        "head": newest and newest.hash,
        "runs": [
            {"id": run, "size": last.row.run_seq, "head": last.hash} for run, (*_, last) in runs.items()
        ],
        "borrowed": [{"seq": e.seq, "hash": e.hash, "withheld": e.seq not in disclosed} for e in borrowed],
    }


def _grounds(log: Log, event: Event) -> Iterator[tuple[Event, bool]]:
    """What an event rests on, each with whether its content may be shown.

    A read's value is in the verdict already. A call that another run made under the same review is that
    run's business: its envelope is enough to show that the approval was used.
    """
    for seq in cited_reads(event):
        if (read := log.event(seq)) and read.kind == Kind.READ:
            yield read, True
    if not event.review:
        return
    for other in log.find(term("review", event.review)):
        if other.review != event.review or other.kind == Kind.VERDICT:
            continue
        if other.kind == Kind.REVIEW:
            yield other, not event.erased and (other.erased or _party(other) == _party(event))
        else:
            yield other, other.kind in _OF_REVIEW


def _party(event: Event) -> tuple[object, ...]:
    """Equal calls share a review, even when they are made for different people."""
    labels = event.content.get("labels", {})
    return event.content.get("conversation"), labels.get("subject"), labels.get("tenant")


def _tombstones(log: Log, event: Event, size: int) -> Iterator[Event]:
    for row in log.store.rows(run=event.run, after=event.seq, upto=size) if event.erased else ():
        if row.kind == Kind.TOMBSTONE and event.seq in (stone := Event(row)).content.get("events", ()):
            yield stone
