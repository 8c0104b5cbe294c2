"""Chooses and checks the events that go into a bundle. Of other runs it takes only what these rest on."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any

from auditcore._inputs.files import require_within_limit
from auditcore._inputs.filters import RunFilter
from auditcore._log.bundles.archive import EVENTS, Line, Packer, as_shown
from auditcore._log.bundles.check import BundleVerification, EventCheck, cited_reads
from auditcore._log.events import Event, Kind, is_chained
from auditcore._log.index import term
from auditcore._log.integrity.proofs import Prover
from auditcore._log.integrity.verify import Tombstones, verify
from auditcore._log.log import Log
from auditcore._log.opening import open_log, scratch_log
from auditcore._log.order import BadEvent, Pin
from auditcore._log.payloads import Labelled
from auditcore._log.reading.search import as_stored, find
from auditcore._log.reading.traces import find_run, read_trace
from auditcore._log.signing.keys import Signer, load_signer
from auditcore._log.statements import read_checkpoint, sign_statement
from auditcore._log.stores.queries import END
from auditcore._model.errors import InputError, StoreError, VerificationError
from auditcore._model.settings import StrPath

SOURCE_NAME = "this bundle"
"""The store's own name may hold a path or a host, so the files in a bundle never give it."""
_OF_REVIEW = (Kind.REVIEW, Kind.APPROVED, Kind.REJECTED, Kind.WITHDRAWN, Kind.SUPERSEDED)


@dataclass(frozen=True)
class Gathered:
    """Verified events, and the statement about them that is yet to be signed."""

    log: Log
    """Those events alone, as a reader of the bundle will see them."""
    claims: dict[str, Any]
    verification: BundleVerification
    signer: Signer

    @property
    def runs(self) -> list[str]:
        return [run["id"] for run in self.claims["runs"]]

    def sign(self, packer: Packer) -> dict[str, Any]:
        return sign_statement(self.signer, "bundle", **self.claims, files=packer.digests())


def gather(
    location: StrPath | None, run: str | None, where: RunFilter, checkpoint: StrPath | None, packer: Packer
) -> Gathered:
    """Packs the events. Raises VerificationError rather than put a signature on what does not verify."""
    log = open_log(location)
    size = log.store.settled()
    trust, signer = log.identity.trust, load_signer(log.identity.settings, create=False)
    if objection := trust.objection(signer.id, None, size):
        raise InputError(f"a bundle signed here would not verify: {objection}")
    run, where = run if run is None else find_run(log, run), as_stored(log, where)
    result = BundleVerification(SOURCE_NAME)
    try:
        pin = None if checkpoint is None else read_checkpoint(checkpoint, trust)
        # Only the whole log can show that no run which matches has been hidden.
        if run is None and not (whole := verify(location)).ok:
            raise VerificationError(whole.problem)
        chosen = _Selection(log, _matching(log, run, where), size)
        copy = scratch_log(SOURCE_NAME, chosen.events())
        claims = _pack_events(log, copy, chosen, pin, result, packer)
    except (VerificationError, AttributeError, LookupError, TypeError) as error:
        if any(row.kind == Kind.TOMBSTONE for row in log.store.rows(after=size)):
            raise StoreError(f"{log.store.name}: an erasure ran meanwhile; export again") from error
        cause = error if isinstance(error, VerificationError) else "an event is not in the stored format"
        raise VerificationError(f"{log.store.name}: {cause}") from error
    log.try_to_seal()
    return Gathered(copy, {"selection": _selection(run, where), **claims}, result, signer)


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


class _Selection:
    """The runs' events up to `size`, then those that they rest on. Going through them fills `claims`."""

    def __init__(self, log: Log, runs: list[str], size: int) -> None:
        self._log, self.size = log, size
        self.runs = dict.fromkeys(runs)
        self.claims: dict[str, list[dict[str, Any]]] = {"runs": [], "borrowed": []}

    def events(self) -> Iterator[Event]:
        disclosed: dict[int, bool] = {}
        total = 0
        for run in self.runs:
            event = None
            for event in map(Event, self._log.store.rows(run=run, upto=self.size)):
                total += len(event.row.envelope) + len(event.row.content or b"")
                for other, disclose in _grounds(self._log, event):
                    if other.run not in self.runs and other.seq <= self.size:
                        disclosed[other.seq] = disclose or disclosed.get(other.seq, False)
                        disclosed.update(dict.fromkeys(self._tombstones(other) if disclose else (), True))
                yield event
            require_within_limit("the bundle", total)
            if event:
                self.claims["runs"].append({"id": run, "size": event.row.run_seq, "head": event.hash})
        for event in filter(None, map(self._log.event, sorted(disclosed))):
            withheld = not disclosed[event.seq]
            self.claims["borrowed"].append({"seq": event.seq, "hash": event.hash, "withheld": withheld})
            yield as_shown(event, withheld=withheld)

    def _tombstones(self, event: Event) -> Iterator[int]:
        for row in self._log.store.of_kind(event.run, Kind.TOMBSTONE) if event.erased else ():
            (stone := Tombstones(self._log.identity.trust)).add(Event(row))
            if row.seq <= self.size and stone.cover(event.run, event.seq, event.row.run_seq):
                yield row.seq


def _pack_events(
    log: Log,
    copy: Log,
    chosen: _Selection,
    checkpoint: Pin | None,
    result: BundleVerification,
    packer: Packer,
) -> dict[str, Any]:
    """A run's own chain cannot show that its last events were taken away. The log's order after it does."""
    trust = log.identity.trust
    first, _ = next(copy.store.envelopes(-END, END, 1), (chosen.size + 1, b""))
    prover = Prover(log.store, trust, first, chosen.size, checkpoint, chosen.runs)
    check = EventCheck(chosen.claims, trust, result, checkpoint)
    withheld = {entry["seq"] for entry in chosen.claims["borrowed"] if entry["withheld"]}
    packer.add(EVENTS, b"")
    for row in copy.store.rows():
        event = Event(row._replace(content=None) if row.seq in withheld else row)
        check.take(line := Line(event, prover.before(row.seq)))
        packer.add(EVENTS, line.encode())
    proof = prover.before(None)
    # In format 1 the last signature is what vouches for the chain.
    if (newest := log.event(chosen.size)) and is_chained(newest.envelope) and (flaw := newest.flaw(trust)):
        raise BadEvent(chosen.size, flaw)
    claims = {"counts": check.counts, **prover.order.claims, **chosen.claims, "proof": proof}
    check.finish(claims)
    return claims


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
    named = Labelled.of(event)
    return named.conversation, named.labels.get("subject"), named.labels.get("tenant")
