"""Checks a whole log on its stored bytes, with public keys only, in constant memory."""

import os
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from auditcore._log import index
from auditcore._log.events import Event, Kind, Link, Row, envelope_hash, refuse_newer
from auditcore._log.lines import TornTail, read_lines
from auditcore._log.log import Log
from auditcore._log.opening import is_database, open_log, require_log
from auditcore._log.signing.trust import Trust, load_trust
from auditcore._log.statements import read_checkpoint
from auditcore._log.stores.base import Store
from auditcore._model.errors import VerificationError
from auditcore._model.records import digest_of
from auditcore._model.settings import StrPath, settings

_BATCH = 128
_RUNS_REMEMBERED = 10_000


@dataclass
class Verification:
    source: str
    events: int = 0
    erased: int = 0
    unsigned: int = 0
    """auditable's records before the first signed one, which that one's `prev_digest` covers."""
    head: str | None = None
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


class _Bad(Exception):
    def __init__(self, seq: int, why: str) -> None:
        self.seq, self.why = seq, why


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
    chain = _Chain(result, trust, log)
    try:
        if checkpoint is not None:
            pinned = read_checkpoint(checkpoint, trust)
            chain.pins.append((pinned, "the checkpoint"))
            result.checkpoint = pinned.size
        if log:
            result.indexes_differ = not _follow_store(log.store, chain)
            if result.indexes_differ:
                result.problem = (
                    "the events are whole, but the indexes differ from them; run `auditcore repair`"
                )
        else:
            chain.follow(_signed_rows(Path(location or ""), result))
    except _Bad as bad:
        result.bad_event, result.problem = bad.seq, f"event {bad.seq}: {bad.why}"
    except VerificationError as error:
        result.problem, result.torn = str(error), isinstance(error, TornTail)
    return result


def _is_empty_file(location: StrPath) -> bool:
    return os.access(location, os.R_OK) and not Path(location).stat().st_size


def _follow_store(store: Store, chain: "_Chain") -> bool:
    """Check the events, and return whether the indexes that the gate relies on agree with them."""
    size = store.size()
    chain.follow(store.rows(after=-(2**62), upto=size))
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

    def __init__(self, result: Verification, trust: Trust, log: Log | None) -> None:
        self._result, self._trust, self._log = result, trust, log
        self._runs: dict[str, Link] = {}
        self._tombstoned: tuple[str, set[int]] = ("", set())
        self.term_sum = 0
        self.unfinished: dict[str, tuple[str, str, str]] = {}
        self.pins = [
            (Link(key.retired_size, key.retired_head), f"the checkpoint at which key {name} was retired")
            for name, key in trust.keys.items()
            if log and key.retired_size and key.retired_head
        ]

    def follow(self, rows: Iterable[Row]) -> None:
        result = self._result
        for row, event in _checked(iter(rows), self._trust):
            expected = result.events + 1
            if row.seq != expected:
                raise _Bad(expected, f"it is missing or was moved: event {row.seq} stands in its place")
            if isinstance(event, str):
                raise _Bad(row.seq, event)
            self._link(event)
        for pin, name in self.pins:
            if result.events < pin.size:
                raise _Bad(result.events + 1, f"it is missing: the log had {pin.size} events at {name}")

    def _link(self, event: Event) -> None:
        result, envelope, seq = self._result, event.envelope, event.seq
        refuse_newer(envelope["v"], f"{result.source}: event {seq}")
        if envelope["prev"] != result.head:
            raise _Bad(seq, "it does not follow the event before it")
        if (envelope["run_seq"] - 1, envelope["run_prev"]) != self._run_end(event):
            raise _Bad(seq, "it does not follow the event before it in its run")
        if event.erased and not self._has_tombstone(event):
            raise _Bad(seq, "its content is missing, and no signed tombstone covers it")
        head = event.hash
        for pin, name in self.pins:
            if pin.size == seq and pin.head != head:
                raise _Bad(seq, f"the log up to here differs from {name}")
        if len(self._runs) >= _RUNS_REMEMBERED:
            self._runs.clear()
        self._runs[event.run] = Link(envelope["run_seq"], head)
        result.events, result.head = seq, head
        result.erased += event.erased
        result.keys[envelope["key"]] += 1
        if self._log:
            self._index(event)

    def _index(self, event: Event) -> None:
        self.term_sum += sum(hash((term, event.seq)) for term in index.terms_of(event))
        for closed in index.closed_by(event):
            self.unfinished.pop(closed, None)
        if opened := index.opened_by(event):
            self.unfinished.setdefault(opened[0], opened)

    def _run_end(self, event: Event) -> Link:
        if (known := self._runs.get(event.run)) or not self._log:
            return known or Link()
        found = self._log.store.latest(event.run, before=event.seq)
        return Link(found.run_seq, envelope_hash(found.envelope)) if found else Link()

    def _has_tombstone(self, event: Event) -> bool:
        if self._log and (self._tombstoned[0] != event.run or event.seq not in self._tombstoned[1]):
            found = map(Event, self._log.store.of_kind(event.run, Kind.TOMBSTONE))
            self._tombstoned = event.run, tombstoned(found, self._trust)
        return event.seq in self._tombstoned[1]


def tombstoned(events: Iterable[Event], trust: Trust) -> set[int]:
    """The seq of each event whose content a trusted tombstone among `events` erased."""
    return {
        seq
        for event in events
        if event.kind == Kind.TOMBSTONE and event.flaw(trust) is None
        for seq in event.content.get("events", ())
    }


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
