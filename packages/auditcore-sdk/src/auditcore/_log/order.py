"""The one order of a log's events, and the signed claims about it: checkpoints, seals and retirements."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from auditcore._log.events import envelope_hash, is_chained
from auditcore._log.signing.trust import Trust
from auditcore._log.tree import Tree, leaf
from auditcore._model.errors import VerificationError


class BadEvent(VerificationError):
    def __init__(self, seq: int, why: str) -> None:
        super().__init__(f"event {seq}: {why}")
        self.seq = seq


class Pin(NamedTuple):
    """How a log stood at the position `size`. Format 1 and retirements give no count and no root."""

    size: int
    head: str | None
    name: str
    events: int | None = None
    root: str | None = None

    @classmethod
    def of(cls, statement: Mapping[str, Any], name: str) -> "Pin":
        return cls(statement["size"], statement["head"], name, statement.get("count"), statement.get("root"))


def retirement_pins(trust: Trust) -> list[Pin]:
    return [
        Pin(key.retired_size, key.retired_head, f"the checkpoint at which key {name} was retired")
        for name, key in trust.keys.items()
        if key.retired_size and key.retired_head
    ]


class Order:
    """Takes events by rising position, and raises BadEvent where they depart from a pin.

    `pins` come by rising size. With a `seal`, it goes on from there. A `dense` log skips no position.
    """

    def __init__(
        self, pins: Iterable[Pin] = (), seal: Mapping[str, Any] | None = None, *, dense: bool
    ) -> None:
        self.size: int = seal["size"] if seal else 0
        self.tree = Tree(seal["subtrees"] if seal else ())
        self._head: str | None = seal["head"] if seal else None
        self._dense = dense
        self._pins = (pin for pin in pins if pin.size > self.size)
        self._next = next(self._pins, None)
        self._agreed = self.size, self.tree.count
        self._first_gap = 0

    @property
    def head(self) -> str | None:
        """In format 1 the last event's hash covers all before it. After that, the tree's root does."""
        return self._head or (self.tree.root if self.size else None)

    @property
    def claims(self) -> dict[str, Any]:
        """What a checkpoint, a seal or a bundle says of the log."""
        return {"size": self.size, "head": self.head, "count": self.tree.count, "root": self.tree.root}

    def expect(self, seq: int) -> None:
        if seq == self.size + 1:
            return
        if self._dense or seq <= self.size:
            raise BadEvent(self.size + 1, f"it is missing or was moved: event {seq} stands in its place")
        self._first_gap = self._first_gap or self.size + 1
        self.finish(seq - 1)

    def take(self, seq: int, stored: bytes, envelope: Mapping[str, Any]) -> bytes:
        """Returns the event's leaf."""
        self.expect(seq)
        chained = is_chained(envelope)
        if chained and seq != self.size + 1:
            raise BadEvent(self.size + 1, f"it is missing or was moved: event {seq} stands in its place")
        if chained and envelope.get("prev") != self.head:
            raise BadEvent(seq, "it does not follow the event before it")
        self.tree.add(node := leaf(seq, stored))
        self.size, self._head = seq, envelope_hash(stored) if chained else None
        while self._next and self._next.size == seq:
            self._compare(self._next)
            self._next = next(self._pins, None)
        return node

    def finish(self, upto: int | None = None) -> None:
        """There are no more events, or none up to a position."""
        if (pin := self._next) and (upto is None or pin.size <= upto):
            raise BadEvent(self.size + 1, f"it is missing: the log had {pin.size} events at {pin.name}")

    def _compare(self, pin: Pin) -> None:
        if pin.head == self.head and pin.root in (None, self.tree.root):
            self._agreed, self._first_gap = (self.size, self.tree.count), 0
            return
        size, count = self._agreed
        if pin.events is None or (lost := pin.events - self.tree.count) <= 0:
            raise BadEvent(self.size, f"the log up to here differs from {pin.name}")
        if pin.events - count == self.size - size:
            raise BadEvent(self._first_gap, f"it is missing: {pin.name} covers {lost} more than the log has")
        raise BadEvent(size + 1, f"{lost} of the events from here to {pin.name} are missing")
