"""Prometheus metrics. They are read from the store, so they cover every agent that writes to it."""

import threading
import time
from collections import Counter
from collections.abc import Iterator

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from auditcore import AuditError
from auditcore.adapter import Overview, Reader
from auditcore_console._notices.notifier import Notifier

_WEEK = 7 * 86400
_NEEDS = ("in_doubt", "failed_undo", "late_outcome", "reversal")
_COUNTERS = {
    "runs": ("Runs that began.", ()),
    "calls": ("Guarded calls, by what became of them.", ("tool", "outcome")),
    "rule_calls": ("Guarded calls that a rule objected to, by what became of them.", ("rule", "outcome")),
    "model_cost_usd": ("The cost of the model turns that have a price.", ()),
    "unpriced_turns": ("Model turns that have no price.", ()),
}
_Values = dict[tuple[str, ...], float]
"""By a counter's name and the values of its labels."""


class Metrics:
    def __init__(self, reader: Reader, notifier: Notifier | None = None) -> None:
        self._reader, self._senders = reader, notifier.senders if notifier else ()
        self._mutex = threading.Lock()
        self._since = 0.0
        self._seen: _Values = {}
        self._totals: _Values = {}

    def exposition(self) -> tuple[bytes, str]:
        return generate_latest(self), CONTENT_TYPE_LATEST

    def collect(self) -> Iterator[Metric]:
        """What cannot be read is left out, and not given as zero."""
        try:
            stored = [*self._standing(), *self._counters()]
        except AuditError:
            stored = []
        yield GaugeMetricFamily("auditcore_store_up", "Whether the store could be read.", bool(stored))
        yield from stored
        yield from self._notices()

    def _standing(self) -> Iterator[Metric]:
        reviews, attention = self._reader.reviews(limit=1), self._reader.attention()
        age = time.time() - reviews.items[0].asked_at if reviews.items else 0
        for name, meaning, value in (
            ("reviews_open", "Reviews that wait, or are approved and have not run.", reviews.total),
            ("oldest_review_age_seconds", "How long the oldest of them has waited.", age),
            ("pauses", "Pauses in force.", len(attention.pauses)),
        ):
            yield GaugeMetricFamily(f"auditcore_{name}", meaning, value)
        needy = GaugeMetricFamily("auditcore_actions_waiting", "Actions that need a person.", labels=["need"])
        counts = Counter(str(action.needs) for action in attention.actions)
        for need in _NEEDS:
            needy.add_metric([need], counts[need])
        yield needy

    def _counters(self) -> Iterator[Metric]:
        with self._mutex:
            self._count()
            totals = sorted(self._totals.items())
        for name, (meaning, labels) in _COUNTERS.items():
            family = CounterMetricFamily(f"auditcore_{name}", meaning, labels=labels)
            for (counter, *values), total in totals:
                if counter == name:
                    family.add_metric(values, total)
            yield family

    def _count(self) -> None:
        """Counters start at zero and only rise, though an erasure lowers the figures that they follow."""
        if self._since:
            now = _values(self._reader.overview(self._since))
            for key, value in now.items():
                self._totals[key] = self._totals.get(key, 0) + max(0, value - self._seen.get(key, 0))
            self._seen = now
        if self._since < time.time() - 2 * _WEEK:
            since = time.time() - _WEEK
            self._seen, self._since = _values(self._reader.overview(since)), since
            self._totals = dict.fromkeys(self._seen, 0) | self._totals

    def _notices(self) -> Iterator[Metric]:
        waiting = GaugeMetricFamily(
            "auditcore_notices_waiting", "Notices that are yet to be delivered.", labels=["receiver"]
        )
        results = CounterMetricFamily(
            "auditcore_notices",
            "Notices delivered, tries that failed, and notices missed because their matter closed first.",
            labels=["receiver", "result"],
        )
        for sender in self._senders:
            waiting.add_metric([sender.receiver.name], len(sender.waiting))
            for result, count in sender.counts.items():
                results.add_metric([sender.receiver.name, result], count)
        yield from (waiting, results)


def _values(overview: Overview) -> _Values:
    total = overview.total
    values: _Values = {
        ("runs",): total.runs,
        ("model_cost_usd",): total.cost_usd,
        ("unpriced_turns",): total.unpriced_turns,
    }
    for counter, rows in (("calls", overview.tools), ("rule_calls", overview.rules)):
        for name, row in rows.items():
            values |= {(counter, name, outcome): figure.calls for outcome, figure in row.items()}
    return values
