"""Running totals of a log, kept by its reader, so that writers do nothing for them.

A period is counted once, when it is first asked for. From then on only the runs that changed are read.
"""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from typing import Literal, NamedTuple

from auditcore._log.events import Event, Kind, Row
from auditcore._log.log import Log
from auditcore._log.reading.outcomes import NANO, Outcome, calls_in
from auditcore._log.reading.traces import UNREADABLE, step_from
from auditcore._log.stores.queries import END
from auditcore._model.pricing import fill_costs
from auditcore._model.trace import Trace

SLOT_SECONDS = 900
"""Every time zone's hours begin with a slot."""
_SLOT = SLOT_SECONDS * 10**6
_SLOTS_IN_A_DAY = 96
_SPANS = (1024, 256, 64, 16, 4, 1)
"""Totals are kept for blocks of this many slots, so a long period adds up few of them."""
_RUNS_AT_ONCE = 1000
_EVENTS_AT_ONCE = 20_000


class Key(NamedTuple):
    """With no outcome it is about whole runs."""

    unit: Literal["runs", "calls", "cost", "nanodollars", "unpriced"]
    outcome: Outcome | None = None
    tool: str | None = None
    rule: str | None = None


class _Block(NamedTuple):
    totals: Counter[Key]
    details: Counter[Key]
    """By tool and by rule."""


class Tally:
    """A run counts in the slot in which it began, whenever its events came."""

    def __init__(self, log: Log) -> None:
        self._store = log.store
        self._mutex = threading.Lock()
        self._forget()

    def _forget(self) -> None:
        self._blocks: defaultdict[tuple[int, int], _Block] = defaultdict(lambda: _Block(Counter(), Counter()))
        self._upto = 0
        self._floor = END
        """The slots from this one on are counted, up to the position `_upto`."""

    def between(self, edges: Sequence[int]) -> tuple[list[Counter[Key]], Counter[Key]]:
        """The totals from each slot of `edges` to the next, and the details for all of that."""
        while True:
            with self._mutex:
                self._catch_up()
                if edges[0] >= self._floor:
                    spans = (self._covering(*span) for span in pairwise(edges))
                    totals = [_sum(block.totals for block in blocks) for blocks in spans]
                    return totals, _sum(block.details for block in self._covering(edges[0], edges[-1]))
                # A day at a time, so that counting a long period does not hold up a short one.
                first = max(edges[0], min(self._floor, edges[-1]) - _SLOTS_IN_A_DAY)
                self._add(counted := self._count(first, self._floor))
                self._floor = first
            if counted:
                time.sleep(0.001)  # Otherwise this thread takes the lock again at once.

    def _covering(self, first: int, end: int) -> Iterator[_Block]:
        while first < end:
            span = next(span for span in _SPANS if first % span == 0 and first + span <= end)
            if block := self._blocks.get((span, first // span)):
                yield block
            first += span

    def _catch_up(self) -> None:
        size = self._store.settled()
        if size < self._upto:  # The store was put back to an earlier state.
            self._forget()
        while self._floor != END and self._upto < size:
            self._advance(min(size, self._upto + _EVENTS_AT_ONCE))
        self._upto = size

    def _advance(self, upto: int) -> None:
        """Nothing changes until all is read, so a store that fails meanwhile spoils no total."""
        changes: defaultdict[int, Counter[Key]] = defaultdict(Counter)
        erased = set()
        for rows in self._store.whole_runs(self._store.runs_written(self._upto, upto), upto):
            if (slot := rows[0].at // _SLOT) < self._floor:
                continue
            if any(row.kind == Kind.TOMBSTONE and row.seq > self._upto for row in rows):
                erased.add(slot)  # What the run had added can no longer be told.
            changes[slot].update(_share(rows))
            changes[slot].subtract(_share([row for row in rows if row.seq <= self._upto]))
        for slot in erased:
            changes[slot] = self._count(slot, slot + 1, upto)[slot]
            for counted in self._blocks[1, slot]:
                changes[slot].subtract(counted)
        self._add(changes)
        self._upto = upto

    def _count(self, first: int, end: int, upto: int | None = None) -> defaultdict[int, Counter[Key]]:
        upto = self._upto if upto is None else upto
        slots: defaultdict[int, Counter[Key]] = defaultdict(Counter)
        runs = self._store.runs_begun(first * _SLOT, min(end * _SLOT, END), upto)
        while some := list(islice(runs, _RUNS_AT_ONCE)):
            for rows in self._store.whole_runs(some, upto):
                slots[rows[0].at // _SLOT].update(_share(rows))
        return slots

    def _add(self, changes: dict[int, Counter[Key]]) -> None:
        for slot, change in changes.items():
            for span in _SPANS:
                block = self._blocks[span, slot // span]
                for key, count in change.items():
                    (block.totals if key.tool is key.rule is None else block.details)[key] += count


def _sum(counters: Iterable[Counter[Key]]) -> Counter[Key]:
    total: Counter[Key] = Counter()
    for counter in counters:
        total.update(counter)
    return total


def _share(rows: Sequence[Row]) -> Counter[Key]:
    """What one run adds. One that cannot be read counts as a run and no more; `verify` names it."""
    if not rows or rows[0].kind == Kind.PAUSED:
        return Counter()
    share = Counter({Key("runs"): 1})
    with suppress(*UNREADABLE):
        events = [Event(row) for row in rows if row.kind in _COUNTED]
        share.update({**_calls(events), **_cost(events)})
    return share


_COUNTED = frozenset({Kind.INTENT, Kind.VERDICT, Kind.REVIEW, Kind.STEP})


def _calls(events: Sequence[Event]) -> dict[Key, int]:
    calls: Counter[Key] = Counter()
    for outcome, tool, rules, cost in calls_in(events):
        for part in {(None, None), (tool, None), *((None, rule) for rule in rules)}:
            calls[Key("calls", outcome, *part)] += 1
            if cost:
                calls[Key("cost", outcome, *part)] += cost
    return {**calls, **{Key("runs", *key[1:]): 1 for key in calls}}


def _cost(events: Sequence[Event]) -> dict[Key, int]:
    """In whole numbers, so that what is added can be taken away again exactly."""
    taken = {event.step: event for event in events if event.kind == Kind.STEP and _may_cost(event)}
    steps = fill_costs(Trace(list(map(step_from, taken.values())))).steps
    return {
        Key("nanodollars"): sum(round((step.cost_usd or 0) * NANO) for step in steps),
        Key("unpriced"): sum(s.cost_usd is None and (s.kind, s.status) == ("decision", "ok") for s in steps),
    }


def _may_cost(step: Event) -> bool:
    content = step.content
    return content.get("kind") == "decision" or bool(content.get("model") or content.get("cost_usd"))
