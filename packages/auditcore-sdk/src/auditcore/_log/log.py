"""A store with the key that signs into it."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from auditcore._log.events import Draft, Event, Link, role_for, seal
from auditcore._log.identity import Identity
from auditcore._log.stores import tables
from auditcore._log.stores.base import Store
from auditcore._log.stores.queries import END, Wanted
from auditcore._log.stores.tables import Session
from auditcore._model.errors import StoreError, VerificationError

__all__ = ["Fence", "Log", "Overtaken", "Survey", "Wanted", "new_id"]


class Fence(NamedTuple):
    """Append only if each term's newest position is still the one given: 0 if it had no event."""

    newest: Mapping[bytes, int]


class Survey(NamedTuple):
    """What the log held at one moment."""

    events: Mapping[Wanted, list[Event]]
    """Newest first, and unverified."""
    newest: Mapping[bytes, int]
    """Each wanted term's newest position, whatever `limit` and `upto` were: what a `Fence` takes."""
    unsettled: Mapping[str, list[str]]
    """By resource tag, the ids of the actions on it that are running or in doubt."""


class Overtaken(StoreError):
    """Another writer changed what an append was decided on."""


def new_id() -> str:
    return os.urandom(16).hex()


class Log:
    def __init__(self, store: Store, identity: Identity) -> None:
        self.store = store
        self.identity = identity
        self.conceal = identity.redactor.conceal
        self.scrub = identity.redactor.scrub
        self._admitted = False

    def tag(self, *parts: str | bytes) -> str:
        return self.identity.secret.tag(*parts)

    def append(
        self,
        drafts: Sequence[Draft],
        *,
        durable: bool = False,
        fence: Fence | None = None,
        also: Callable[[Session], None] | None = None,
    ) -> list[Event]:
        """Sign and store all of `drafts`, or none. `also` runs in the same transaction."""
        signer, secret = self.identity.signer, None if self._admitted else self.tag("store")
        with self.store.writing(durable=durable) as session:
            if secret:
                self._admit(tables.first_envelope(session))
            end, run_end, overtaken = tables.ends(session, drafts[0].run, fence.newest if fence else None)
            if overtaken:
                raise Overtaken(f"{self.store.name}: another writer got there first")
            run_ends = {drafts[0].run: run_end}
            events = []
            for draft in drafts:
                self._require_role(draft.kind, end.size + 1)
                run_end = run_ends.get(draft.run) or tables.ends(session, draft.run).run
                event = seal(draft, signer, end, run_end, None if end.size else self.tag("store"))
                events.append(event)
                end = Link(event.seq, event.hash)
                run_ends[draft.run] = Link(event.row.run_seq, end.head)
            tables.insert(session, events)
            if also:
                also(session)
        return events

    def admit(self) -> None:
        """Refuse a writer whose secret is not the store's: it would not recognise used keys."""
        if not self._admitted:
            _ = self.identity.signer
            self._admit(next(self.store.envelopes(0, END, 1), (0, b""))[1])

    def _admit(self, first: bytes) -> None:
        if first and f'"secret":"{self.tag("store")}"'.encode() not in first:
            raise StoreError(
                f"{self.store.name}: this process has another secret than the store's writers. "
                "Point AUDITCORE_SECRET at theirs."
            )
        self._admitted = bool(first)

    def _require_role(self, kind: str, seq: int) -> None:
        """An event that would not verify is never written: it would spoil the log for good."""
        identity = self.identity
        if identity.settings.trust and (
            why := identity.trust.objection(identity.signer.id, role_for(kind), seq)
        ):
            raise StoreError(f"cannot record {kind!s}: by {identity.settings.trust}, {why}")

    def events(self, *, run: str | None = None, after: int = 0) -> Iterator[Event]:
        return map(Event, self.store.rows(run=run, after=after))

    def event(self, seq: int) -> Event | None:
        return next(map(Event, self.store.rows(after=seq - 1, upto=seq)), None)

    def survey(self, wanted: Sequence[Wanted], resources: Sequence[str] = ()) -> Survey:
        """Several look-ups in one round trip."""
        rows, newest, unsettled = self.store.survey(wanted, resources)
        events = {asked: list(map(Event, found)) for asked, found in zip(wanted, rows, strict=True)}
        return Survey(events, newest, unsettled)

    def find(self, term: bytes) -> list[Event]:
        """The events under an index term, oldest first."""
        return list(map(Event, self.store.tagged(term)))[::-1]

    def newest(self, term: bytes, *, upto: int | None = None, page: int = 1) -> Iterator[Event]:
        """The events under an index term, newest first, fetched `page` at a time."""
        bound = {} if upto is None else {"upto": upto}
        return map(Event, self.store.tagged(term, page=page, **bound))

    def authentic(self, event: Event) -> bool:
        return event.flaw(self.identity.trust) is None

    def vouch(self, event: Event) -> Event:
        """The event, if a trusted key signed it. The gate acts on nothing else."""
        if flaw := event.flaw(self.identity.trust):
            raise VerificationError(f"{self.store.name}: event {event.seq}: {flaw}")
        return event
