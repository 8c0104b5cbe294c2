"""Seals: signed Merkle roots, kept in the store, that fix which events it has and in what order.

Each covers the whole log up to its position, and holds the subtrees that the next one starts from. So two
that are made at once agree, and sealing takes no lock.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import orjson

from auditcore._log.events import Kind, parse
from auditcore._log.index import term
from auditcore._log.order import Order, Pin
from auditcore._log.signing.keys import Signer
from auditcore._log.signing.trust import Trust
from auditcore._log.statements import check_statement, sign_statement
from auditcore._log.stores.base import Store
from auditcore._log.stores.queries import END
from auditcore._model.errors import InputError, StoreError, VerificationError

EFFECTS = frozenset({Kind.COMMITTED, Kind.IN_DOUBT, Kind.UNDONE})
"""Outcomes that say something happened, or may have."""
_WATCHED = EFFECTS | {Kind.INTENT}
_MOST_EVENTS = 2048
_MOST_SUSPECTS = 20

Seal = dict[str, Any]


def _trusted(store: Store, trust: Trust, found: Iterable[tuple[int, bytes]]) -> Iterator[Seal]:
    """A seal by a key that is not trusted proves nothing, and so is passed over."""
    for size, stored in found:
        where = f"the seal at event {size}"
        try:
            seal = orjson.loads(stored)
            if seal["size"] != size:
                raise VerificationError(f"{where}: it was signed for event {seal['size']}")
            if not trust.objection(seal["key"], None, size):
                check_statement(seal, "seal", trust, where)
                yield seal
        except (InputError, LookupError, TypeError, orjson.JSONDecodeError) as error:
            raise VerificationError(f"{where}: it is not in the stored format") from error


def last_seal(store: Store, trust: Trust, upto: int = END) -> Seal | None:
    return next(_trusted(store, trust, store.seals(upto=upto, backwards=True)), None)


def seal_pins(store: Store, trust: Trust, after: int, upto: int) -> Iterator[Pin]:
    for seal in _trusted(store, trust, store.seals(after=after, upto=upto)):
        yield Pin.of(seal, f"the seal at event {seal['size']}")


def order_now(store: Store, trust: Trust) -> Order:
    order = Order(seal=last_seal(store, trust), dense=store.dense)
    for seq, stored in store.envelopes(order.size, store.settled()):
        order.take(seq, stored, parse(stored, seq, "envelope"))
    return order


def seal_events(store: Store, signer: Signer, trust: Trust, *, once: bool = False) -> Seal | None:
    """Seal all that is stored, or if `once` a bounded part of it, and return the last seal."""
    seal = last_seal(store, trust)
    upto = store.settled()
    if objection := trust.objection(signer.id, None, upto):
        raise InputError(f"a seal signed here would not verify: {objection}")
    while (order := Order(seal=seal, dense=store.dense)).size < upto:
        suspects = Suspects(store, trust, seal)
        for seq, stored in islice(store.envelopes(order.size, upto, _MOST_EVENTS), _MOST_EVENTS):
            order.take(seq, stored, envelope := parse(stored, seq, "envelope"))
            suspects.take(seq, envelope)
        if order.size == (seal["size"] if seal else 0):
            raise StoreError(f"{store.name}: events were deleted while it was being sealed")
        seal = sign_statement(signer, "seal", **order.claims, subtrees=order.tree.nodes, **suspects.claims)
        store.add_seal(order.size, orjson.dumps(seal))
        if once:
            break
    return seal


class Suspects:
    """Events that `status` must hear of. Seals pass the latest on, so that it need not read the log."""

    def __init__(self, store: Store, trust: Trust, seal: Seal | None) -> None:
        self._store, self._trust = store, trust
        self._begun: set[str] = set()
        self.strangers: dict[str, int] = dict(seal["strangers"]) if seal else {}
        """By untrusted key, the last event that it signed."""
        self.orphans: list[int] = list(seal["orphans"]) if seal else []
        """Outcomes with no intent before them."""

    def take(self, seq: int, envelope: Mapping[str, Any]) -> None:
        if self._trust.objection(key := str(envelope.get("key")), None, seq):
            self.strangers[key] = seq
        kind, action = str(envelope.get("kind")), str(envelope.get("action"))
        if kind not in _WATCHED:
            return
        if kind == Kind.INTENT:
            self._begun.add(action)
        elif action not in self._begun and not has_intent(self._store, action, seq):
            self.orphans.append(seq)

    @property
    def claims(self) -> dict[str, Any]:
        latest = sorted(self.strangers.items(), key=lambda item: item[1])[-_MOST_SUSPECTS:]
        return {"strangers": dict(latest), "orphans": self.orphans[-_MOST_SUSPECTS:]}


def has_intent(store: Store, action: str, before: int) -> bool:
    return any(row.kind == Kind.INTENT for row in store.tagged(term("action", action), upto=before))
