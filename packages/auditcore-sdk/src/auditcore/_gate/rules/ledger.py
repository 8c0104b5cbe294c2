"""What the actions under one tag add up to. A process reads each of their events once."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from itertools import chain, takewhile
from weakref import WeakKeyDictionary

from auditcore._log.events import Event, Kind
from auditcore._log.index import term
from auditcore._log.log import Log, Survey, Wanted
from auditcore._log.payloads import Intent
from auditcore._log.reading.actions import STATE_AFTER
from auditcore._rules.values import DECIMAL

_USUALLY_NEW = 4
_CLOCKS_DIFFER_SECONDS = 300


class Ledger:
    """An action counts from its intent until it proves to have had no effect, is undone, or grows too old."""

    def __init__(self, tag: str, seconds: float | None, *, sums: bool) -> None:
        self.wanted = Wanted(term("limit", tag), _USUALLY_NEW)
        self._tag, self._seconds, self._sums = tag, seconds, sums
        self._mutex = threading.Lock()
        self._clear()

    def _clear(self) -> None:
        self._actions: OrderedDict[str, tuple[float, Decimal | None]] = OrderedDict()
        self._counted: set[str] = set()
        self._total, self._unknown, self._position = Decimal(), 0, 0

    def total(self, log: Log, survey: Survey) -> Decimal | None:
        """None if an amount in it was erased."""
        since = time.time() - self._seconds if self._seconds is not None else 0.0
        with self._mutex:
            if survey.newest[self.wanted.term] < self._position:  # The store was restored.
                self._clear()
            try:
                for event in reversed(self._news(log, survey, since)):
                    self._take(log, event)
            except BaseException:
                self._clear()
                raise
            self._position = survey.newest[self.wanted.term]
            while self._actions and next(iter(self._actions.values()))[0] <= since:
                self._count(action := next(iter(self._actions)), False)
                del self._actions[action]
            return None if self._unknown else self._total

    def _news(self, log: Log, survey: Survey, since: float) -> list[Event]:
        first = survey.events[self.wanted]
        rest = (
            log.newest(self.wanted.term, upto=first[-1].seq - 1, page=500)
            if len(first) == _USUALLY_NEW
            else ()
        )
        return list(
            takewhile(
                lambda e: e.seq > self._position and e.at > since - _CLOCKS_DIFFER_SECONDS, chain(first, rest)
            )
        )

    def _take(self, log: Log, event: Event) -> None:
        action = event.action or ""
        counts = STATE_AFTER.get(event.kind) not in ("no_effect", "undone")
        if event.kind == Kind.INTENT:
            self._count(action, False)
            charge = Intent.of(log.vouch(event)).charges.get(self._tag) if self._sums else "1"
            self._actions.pop(action, None)
            self._actions[action] = event.at, None if charge is None else Decimal(charge)
        elif not counts:
            log.vouch(event)
        if event.kind in STATE_AFTER:
            self._count(action, counts)

    def _count(self, action: str, counts: bool) -> None:
        if action in self._actions and counts != (action in self._counted):
            self._counted ^= {action}
            sign, amount = 1 if counts else -1, self._actions[action][1]
            self._unknown += sign * (amount is None)
            self._total = DECIMAL.fma(sign, amount or 0, self._total)


_ledgers: WeakKeyDictionary[Log, Callable[..., Ledger]] = WeakKeyDictionary()


def ledger(log: Log, tag: str, seconds: float | None = None, *, sums: bool = False) -> Ledger:
    of_log = _ledgers.get(log) or _ledgers.setdefault(log, lru_cache(maxsize=4096)(Ledger))
    return of_log(tag, seconds, sums=sums)
