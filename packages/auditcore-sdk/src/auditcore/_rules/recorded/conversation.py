"""The `History` of recorded runs: a fold over their steps, in memory.

Each thing is kept with its position, so that a call can ask about the moment when it was decided on.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

from auditcore._model.sameness import without
from auditcore._rules.questions import Bucket, Precedent
from auditcore._rules.values import DECIMAL, unknown


class Reading(NamedTuple):
    position: int
    value: Any
    ignore: Sequence[str]
    new_at: int
    """Where the model first saw this value."""

    def differs(self, value: Any) -> bool:
        return bool(without(self.value, self.ignore) != without(value, self.ignore))


@dataclass
class Conversation:
    succeeded: dict[Precedent, int] = field(default_factory=dict)
    may_have_run: set[Precedent] = field(default_factory=set)
    tokens: dict[str, int] = field(default_factory=dict)
    results: dict[str, dict[str, list[tuple[int, Any]]]] = field(default_factory=lambda: defaultdict(dict))
    """By tool, and then by arguments."""
    readings: dict[str, list[Reading]] = field(default_factory=dict)
    latest: dict[str, Any] = field(default_factory=dict)
    """Each resource's last recorded value, which a write may have given."""
    reader: dict[str, str] = field(default_factory=dict)
    """The tool that last read each resource."""
    carried: dict[str, set[str]] = field(default_factory=dict)
    """By resource: the conversation's own writes since its last read, if nothing else has changed it."""
    spoke_at: int | None = None
    steps_lost: bool = False
    """Some steps are erased or were not recorded, so nothing is known not to have happened."""
    text_lost: bool = False
    """A message or a result is not in the log, so no token is known not to have been given."""

    def vouch(self, tokens: Iterable[str], position: int) -> None:
        for token in tokens:
            self.tokens.setdefault(token, position)

    def read(self, resource: str, value: Any, position: int, ignore: Sequence[str] | None = None) -> None:
        readings = self.readings.setdefault(resource, [])
        same = readings and not readings[-1].differs(value)
        if ignore is None:
            ignore = readings[-1].ignore if readings else ()
        readings.append(Reading(position, value, ignore, readings[-1].new_at if same else position))
        self.latest[resource] = value
        self.carried.pop(resource, None)

    def write(self, resource: str, result: Any, relying: str | None = None) -> None:
        """The result stands for the record if it has all of the record's fields.

        `relying` identifies the call, if it relied on the resource. The read is then carried over.
        """
        record = self.readings[resource][-1].value if resource in self.readings else None
        fits = (
            record
            and isinstance(record, dict)
            and isinstance(result, dict)
            and record.keys() <= result.keys()
        )
        if fits and relying and (resource in self.carried or self.latest[resource] is record):
            self.carried.setdefault(resource, set()).add(relying)
        else:
            self.carried.pop(resource, None)
        self.latest[resource] = result if fits else unknown("was written, and not read again")


class Totals:
    """What each limit's bucket has been charged, in all conversations."""

    def __init__(self) -> None:
        self._times: dict[Bucket, list[float]] = defaultdict(list)
        self._running: dict[Bucket, list[Decimal]] = defaultdict(lambda: [Decimal()])
        self._untimed: set[Bucket] = set()

    def charge(self, bucket: Bucket, amount: Decimal, at: float | None) -> None:
        times, running = self._times[bucket], self._running[bucket]
        if at is None:
            self._untimed.add(bucket)
        times.append(max([at or 0.0, *times[-1:]]))
        running.append(DECIMAL.add(running[-1], amount))

    def total(self, bucket: Bucket, seconds: float | None, now: float | None) -> Decimal | None:
        running = self._running[bucket]
        if seconds is None:
            return running[-1]
        if now is None or bucket in self._untimed:
            return None
        return DECIMAL.subtract(running[-1], running[bisect_right(self._times[bucket], now - seconds)])


@dataclass(slots=True)
class Past:
    """A conversation as one call finds it."""

    conversation: Conversation
    totals: Totals
    decided_at: int
    """The position of the deciding turn. What stands before it is "earlier"."""
    now: float | None

    def succeeded(self, precedent: Precedent) -> bool | None:
        return self._known(self.conversation.succeeded.get(precedent, self.decided_at) < self.decided_at)

    def may_have_run(self, precedent: Precedent) -> bool | None:
        return self._known(precedent in self.conversation.may_have_run)

    def user_spoke(self, resources: Sequence[str]) -> bool | None:
        spoke_at = self.conversation.spoke_at
        readings = filter(None, map(self.snapshot, resources))
        return self._known(spoke_at is not None and all(seen.new_at < spoke_at for seen in readings))

    def results(self, tool: str) -> Sequence[Any] | None:
        if self.conversation.steps_lost:
            return None
        found = []
        for calls in self.conversation.results[tool].values():
            if call := next((call for call in reversed(calls) if call[0] < self.decided_at), None):
                found.append(call[1])
        return found

    def vouched(self, token: str) -> bool | None:
        if self.conversation.tokens.get(token, self.decided_at) < self.decided_at:
            return True
        return None if self.conversation.text_lost else self._known(False)

    def total(self, bucket: Bucket, seconds: float | None) -> Decimal | None:
        if bucket.scope and self.conversation.steps_lost:
            return None
        return self.totals.total(bucket, seconds, self.now)

    def snapshot(self, resource: str) -> Reading | None:
        """What the model had last been shown of it."""
        readings = reversed(self.conversation.readings.get(resource, ()))
        return next((reading for reading in readings if reading.position < self.decided_at), None)

    def _known(self, found: bool) -> bool | None:
        return found or (None if self.conversation.steps_lost else False)
