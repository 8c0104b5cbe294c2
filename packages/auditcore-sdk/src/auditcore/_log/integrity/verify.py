"""Checks a whole log on its stored bytes, with public keys only, in constant memory."""

import heapq
import os
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from auditcore._log import index
from auditcore._log.events import Event, Kind, Link, Row, envelope_hash, is_chained, refuse_newer
from auditcore._log.lines import TornTail, read_lines
from auditcore._log.opening import is_database, open_log, require_log
from auditcore._log.order import BadEvent, Order, Pin, retirement_pins
from auditcore._log.seals import EFFECTS, has_intent, last_seal, seal_pins
from auditcore._log.signing.trust import Trust, load_trust
from auditcore._log.statements import read_checkpoint
from auditcore._log.stores.base import Store
from auditcore._log.stores.queries import END
from auditcore._model.errors import VerificationError
from auditcore._model.records import digest_of
from auditcore._model.settings import StrPath, settings

_BATCH = 128
_RUNS_REMEMBERED = 10_000
_ORPHANS_LISTED = 100


@dataclass
class Verification:
    source: str
    events: int = 0
    erased: int = 0
    unsigned: int = 0
    """auditable's records before the first signed one, which that one's `prev_digest` covers."""
    size: int = 0
    """The position of the last event that verified."""
    head: str | None = None
    root: str | None = None
    unsealed: int = 0
    """How many events of a store no seal, checkpoint or chain of format 1 holds in place."""
    orphans: list[int] = field(default_factory=list)
    """The first outcomes that have no intent before them, as after a restore."""
    keys: Counter[str] = field(default_factory=Counter)
    """How many events each key signed."""
    checkpoint: int | None = None
    problem: str | None = None
    bad_event: int | None = None
    indexes_differ: bool = False
    torn: bool = False
    """The only problem is an unfinished last line."""

    @property
    def ok(self) -> bool:
        return self.problem is None


def verify(
    location: StrPath | None = None, *, keys: Sequence[StrPath] = (), checkpoint: StrPath | None = None
) -> Verification:
    """Check a store or a file of lines. Tampering is the result's `problem`; unusable input raises."""
    emptied = location is not None and checkpoint is not None and _is_empty_file(location)
    if location is not None and not emptied:
        require_log(location)
    log = open_log(location) if location is None or is_database(location) else None
    trust = log.identity.trust if log and not keys else load_trust(settings(), keys)
    result = Verification(log.store.name if log else str(location))
    try:
        pins = retirement_pins(trust) if log else []
        if checkpoint is not None:
            pins.append(pinned := read_checkpoint(checkpoint, trust))
            result.checkpoint = pinned.size
        pins.sort(key=_size)
        if log is None:
            _Chain(result, trust, Order(pins, dense=True)).follow(_signed_rows(Path(location or ""), result))
        elif not _follow_store(log.store, result, trust, pins):
            result.indexes_differ = True
            result.problem = "the events are whole, but the indexes differ from them; run `auditcore repair`"
    except BadEvent as bad:
        result.bad_event, result.problem = bad.seq, str(bad)
    except VerificationError as error:
        result.problem, result.torn = str(error), isinstance(error, TornTail)
    return result


def _size(pin: Pin) -> int:
    return pin.size


def _is_empty_file(location: StrPath) -> bool:
    return os.access(location, os.R_OK) and not Path(location).stat().st_size


def _follow_store(store: Store, result: Verification, trust: Trust, pins: list[Pin]) -> bool:
    """Check the events, and return whether the indexes that the gate relies on agree with them."""
    seal = last_seal(store, trust)  # First, so that a seal made meanwhile is not taken for a cut tail.
    sealed, size = seal["size"] if seal else 0, store.settled()
    order = Order(heapq.merge(pins, seal_pins(store, trust, 0, sealed), key=_size), dense=store.dense)
    chain = _Chain(result, trust, order, store, max([sealed, *map(_size, pins)]))
    chain.follow(store.rows(after=-END, upto=size))
    stored = sum(hash(entry) for entry in store.all_terms() if entry[1] <= size)
    unfinished = store.all_unfinished()
    # Erasures and outcomes that came during the check have changed the indexes, rightly.
    erased, touched = False, set()
    for event in map(Event, store.rows(after=size)):
        erased |= event.kind == Kind.TOMBSTONE
        touched |= {event.run, event.action, event.review}
    differing = {entry[0] for entry in unfinished ^ set(chain.unfinished.values())}
    return (erased or stored == chain.term_sum) and differing <= touched


def _signed_rows(path: Path, result: Verification) -> Iterator[Row]:
    """A file's signed rows. Unsigned records may only come first, linked to each other and to those."""
    previous, signed = None, False
    for line in read_lines(path):
        if line.event and not signed:
            content = line.event.content
            if content.get("prev_digest", content.get("after")) != previous and line.event.seq == 1:
                raise VerificationError(f"line {line.number}: the unsigned records before it were changed")
        if line.event:
            signed = True
            yield line.event.row
        elif signed:
            raise VerificationError(f"line {line.number} is not signed")
        else:
            previous = check_unsigned(line.unsigned or {}, previous, line.number)
            result.unsigned += 1
    if result.unsigned and not signed:
        raise VerificationError(
            f"its {result.unsigned} records are unsigned: their hash chain is whole, but anyone can make one"
        )


def check_unsigned(record: dict[str, object], previous: object, number: int) -> object:
    """Check one of auditable's records against the id of the one before it, and return its own."""
    if (
        digest_of({name: value for name, value in record.items() if name != "record_id"})
        != record["record_id"]
    ):
        raise VerificationError(f"line {number}: the record does not match its record_id")
    if record.get("prev_digest") != previous:
        raise VerificationError(f"line {number}: the record does not follow the one before it")
    return record["record_id"]


class _Chain:
    """The checks that need events in order."""

    def __init__(
        self, result: Verification, trust: Trust, order: Order, store: Store | None = None, pinned: int = END
    ) -> None:
        self._result, self._trust, self._order, self._store, self._pinned = (
            result,
            trust,
            order,
            store,
            pinned,
        )
        self._runs: dict[str, Link] = {}
        self._forgetful = False
        self._tombstones = Tombstones(trust)
        self.term_sum = 0
        self.unfinished: dict[str, tuple[str, str, str]] = {}

    def follow(self, rows: Iterable[Row]) -> None:
        for row, event in _checked(iter(rows), self._trust):
            self._order.expect(row.seq)
            if isinstance(event, str):
                raise BadEvent(row.seq, event)
            self._link(event)
        self._order.finish()
        self._result.head, self._result.root = self._order.head, self._order.tree.root

    def _link(self, event: Event) -> None:
        result, envelope, seq = self._result, event.envelope, event.seq
        refuse_newer(envelope["v"], f"{result.source}: event {seq}")
        follows = (envelope["run_seq"] - 1, envelope["run_prev"]) == self._run_end(event)
        if follows or is_chained(envelope):  # The one chain of format 1 names a missing event better.
            self._order.take(seq, event.row.envelope, envelope)
        if not follows:
            raise BadEvent(seq, "it does not follow the event before it in its run")
        if event.erased and not self._has_tombstone(event):
            raise BadEvent(seq, "its content is missing, and no signed tombstone covers it")
        if len(self._runs) >= _RUNS_REMEMBERED:
            self._runs, self._forgetful = {}, True
        self._runs[event.run] = Link(envelope["run_seq"], event.hash)
        result.events, result.size = result.events + 1, seq
        result.erased += event.erased
        result.unsealed += seq > self._pinned and not is_chained(envelope)
        result.keys[envelope["key"]] += 1
        if self._store:
            self._index(self._store, event)

    def _index(self, store: Store, event: Event) -> None:
        unforeseen = event.kind in EFFECTS and event.action not in self.unfinished
        orphans = self._result.orphans
        if (
            unforeseen
            and len(orphans) < _ORPHANS_LISTED
            and not has_intent(store, event.action or "", event.seq)
        ):
            orphans.append(event.seq)
        self.term_sum += sum(hash((term, event.seq)) for term in index.terms_of(event))
        for closed in index.closed_by(event):
            self.unfinished.pop(closed, None)
        if opened := index.opened_by(event):
            self.unfinished.setdefault(opened[0], opened)

    def _run_end(self, event: Event) -> Link:
        if (known := self._runs.get(event.run)) or not self._store:
            return known or Link()
        # Until runs have been forgotten, an unknown one is new.
        found = self._store.latest(event.run, before=event.seq) if self._forgetful else None
        return Link(found.run_seq, envelope_hash(found.envelope)) if found else Link()

    def _has_tombstone(self, event: Event) -> bool:
        if self._store and not self._tombstones.cover(event.run, event.seq, event.row.run_seq):
            self._tombstones = Tombstones(self._trust)
            for row in self._store.of_kind(event.run, Kind.TOMBSTONE):
                self._tombstones.add(Event(row))
        return self._tombstones.cover(event.run, event.seq, event.row.run_seq)


class Tombstones:
    """Which events trusted tombstones have erased: by place in the run, or in format 1 by position."""

    def __init__(self, trust: Trust) -> None:
        self._trust = trust
        self._listed: set[tuple[str, str, int]] = set()

    def add(self, event: Event) -> None:
        if event.kind == Kind.TOMBSTONE and event.flaw(self._trust) is None:
            member = "events" if is_chained(event.envelope) else "places"
            self._listed.update((event.run, member, number) for number in event.content.get(member, ()))

    def cover(self, run: str, seq: int, place: int) -> bool:
        return (run, "events", seq) in self._listed or (run, "places", place) in self._listed


def _check_batch(rows: list[Row], trust: Trust) -> list[tuple[Row, Event | str]]:
    checked: list[tuple[Row, Event | str]] = []
    for row in rows:
        try:
            event = Event(row)
            checked.append((row, event.flaw(trust) or event))
        except (TypeError, VerificationError):
            checked.append((row, "its envelope or content is not in the stored format"))
    return checked


def _checked(rows: Iterator[Row], trust: Trust) -> Iterator[tuple[Row, Event | str]]:
    """Each row with its event, or with what is wrong with it. Signatures are checked on several cores."""
    workers = min(os.cpu_count() or 1, 8)
    ahead: deque[Future[list[tuple[Row, Event | str]]]] = deque()
    unreadable = None
    with ThreadPoolExecutor(workers) as pool:
        while unreadable is None:
            batch: list[Row] = []
            try:
                batch.extend(islice(rows, _BATCH))
            except VerificationError as error:  # Reported after the rows before it, which may be bad too.
                unreadable = error
            if not batch:
                break
            ahead.append(pool.submit(_check_batch, batch, trust))
            if len(ahead) > 2 * workers:
                yield from ahead.popleft().result()
        while ahead:
            yield from ahead.popleft().result()
    if unreadable:
        raise unreadable
