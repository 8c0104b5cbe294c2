"""Proofs that some events, and an earlier checkpoint, are part of the tree under a signed root.

A proof gives the subtrees that lie between those events. None of them spans the checkpoint's end, so whoever
rebuilds the tree from left to right passes through the checkpoint's root on the way.
"""

import heapq
from collections.abc import Container, Iterable, Mapping
from typing import Any

from auditcore._log.events import Event, parse
from auditcore._log.order import BadEvent, Order, Pin, retirement_pins
from auditcore._log.seals import last_seal, seal_pins
from auditcore._log.signing.trust import Trust
from auditcore._log.stores.base import Store
from auditcore._log.tree import Proof, Tree, leaf
from auditcore._model.errors import InputError, VerificationError


def require_root(checkpoint: Pin | None) -> None:
    if checkpoint and checkpoint.root is None:
        raise InputError(
            "a checkpoint of format 1 has no Merkle root, so only a whole log can be held to it. Do that "
            "with `auditcore verify --checkpoint FILE`, then make a new one with `auditcore checkpoint`."
        )


class Prover:
    """Reads the envelopes from the last seal before `first` up to `size`, and holds them to later seals."""

    def __init__(
        self,
        store: Store,
        trust: Trust,
        first: int,
        size: int,
        checkpoint: Pin | None,
        whole: Container[str] = (),
    ) -> None:
        """Every event of the runs in `whole` must be asked for."""
        require_root(checkpoint)
        self._cut, self._whole = checkpoint.size if checkpoint else 0, whole
        seal = last_seal(store, trust, min(first, self._cut or first) - 1)
        start = seal["size"] if seal else 0
        given = sorted([*retirement_pins(trust), *filter(None, [checkpoint])], key=lambda pin: pin.size)
        pins = heapq.merge(given, seal_pins(store, trust, start, size), key=lambda pin: pin.size)
        self.order = Order(pins, seal, dense=store.dense)
        self._envelopes = store.envelopes(start, size)
        self._passed = self.order.tree.nodes

    def before(self, wanted: int | None) -> Proof:
        """The subtrees between the last event that was asked for and this one, or with None the log's end."""
        proof, self._passed, between = self._passed, [], Tree(start=self.order.tree.count)
        for seq, stored in self._envelopes:
            node = self.order.take(seq, stored, envelope := parse(stored, seq, "envelope"))
            if seq == wanted:
                break
            if str(envelope.get("run")) in self._whole:
                raise BadEvent(seq, f"it was signed into run {envelope['run']}, and is not stored there")
            between.add(node)
            if seq == self._cut:
                proof += between.nodes
                between = Tree(start=between.count)
        else:
            self.order.finish()
        return proof + between.nodes


class Rebuilder:
    """Rebuilds a tree from a proof. With a `checkpoint`, every event must be in that one's tree too."""

    def __init__(self, checkpoint: Pin | None) -> None:
        require_root(checkpoint)
        self._tree, self._checkpoint = Tree(), checkpoint
        self._reached = self._broken = False
        self._look()

    def take(self, before: Iterable[Any], event: Event | None = None) -> None:
        try:
            for node in before:
                self._tree.extend([node])
                self._look()
            if event and self._reached:
                raise BadEvent(event.seq, "it came after the checkpoint")
            if event:
                self._tree.add(leaf(event.seq, event.row.envelope))
                self._look()
        except BadEvent:
            raise
        except (OverflowError, TypeError, ValueError):
            self._broken = True  # A missing event does this, and other checks say which it is.

    def finish(self, statement: Mapping[str, Any], remedy: str) -> None:
        self.take(statement["proof"])
        if self._broken or (self._tree.count, self._tree.root) != (statement["count"], statement["root"]):
            raise VerificationError("its proof does not lead to the signed root")
        if self._checkpoint and not self._reached:
            raise VerificationError(f"its proof does not pass through the checkpoint; {remedy}")

    def _look(self) -> None:
        if (pin := self._checkpoint) and pin.events == self._tree.count:
            self._reached = pin.root == self._tree.root
