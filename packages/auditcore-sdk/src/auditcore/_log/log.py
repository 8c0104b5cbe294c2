"""A store with the key that signs into it."""

import atexit
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from auditcore._log.events import Draft, Event, new_id, role_for
from auditcore._log.identity import Identity
from auditcore._log.index import FIRST_OF_RUN
from auditcore._log.seals import seal_events
from auditcore._log.stores.base import Store
from auditcore._log.stores.batch import Batch, Overtaken, Uncertain
from auditcore._log.stores.queries import END, Wanted
from auditcore._log.stores.tables import Session
from auditcore._model.errors import AuditError, StoreError, VerificationError

__all__ = ["Fence", "Log", "Overtaken", "Survey", "Uncertain", "Wanted", "new_id"]

SEAL_EVERY = 256
"""Whoever stores an event at a multiple of this position seals the log."""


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


class Log:
    def __init__(self, store: Store, identity: Identity) -> None:
        self.store = store
        self.identity = identity
        self.conceal = identity.redactor.conceal
        self.scrub = identity.redactor.scrub
        self._admitted = self._has_written = False
        self._secret_tag = ""
        self._sealer: threading.Thread | None = None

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
        """Sign and store all of `drafts`, or none. `also` runs in the same transaction.

        Drafts that an earlier call stored are not stored again; if the last is one, the fence does not apply.
        It raises Uncertain if they may have been stored, and any other StoreError if they were not.
        """
        newest = fence.newest if fence else {}
        try:
            self.admit()
            self._require_roles(drafts)
            if not self._admitted:
                # Of several first writers one wins, and the others' secrets are checked against its own.
                with suppress(Overtaken):
                    return self._store(drafts, {**newest, FIRST_OF_RUN: 0}, durable, also)
                self.admit()
            return self._store(drafts, newest, durable, also)
        except StoreError as error:
            if isinstance(error, Overtaken) or not any(draft.unanswered for draft in drafts):
                raise
            raise Uncertain(str(error)) from error

    def _store(
        self,
        drafts: Sequence[Draft],
        fence: Mapping[bytes, int],
        durable: bool,
        also: Callable[[Session], None] | None,
    ) -> list[Event]:
        batch = Batch(drafts, fence, self.identity.signer, self._secret_tag)
        self.store.append(batch, durable=durable, also=also)
        events, self._admitted = batch.events, True
        if not self._has_written and self.store.is_local:
            self._has_written = True
            _writers.add(self)
        if any(event.seq % SEAL_EVERY == 0 for event in events):
            self._seal_soon()
        return events

    def admit(self) -> None:
        """Refuse a writer whose secret is not the store's: it would not recognise used keys."""
        if self._admitted:
            return
        _, self._secret_tag = self.identity.signer, self.tag("store")
        first = next(self.store.envelopes(0, END, 1), None)
        if first and f'"secret":"{self._secret_tag}"'.encode() not in first[1]:
            raise StoreError(
                f"{self.store.name}: this process has another secret than the store's writers. "
                "Point AUDITCORE_SECRET at theirs."
            )
        self._admitted = bool(first)

    def _require_roles(self, drafts: Sequence[Draft]) -> None:
        """An event that would not verify is never written: it would spoil the log for good."""
        identity = self.identity
        for kind in dict.fromkeys(draft.kind for draft in drafts) if identity.settings.trust else ():
            if why := identity.trust.objection(identity.signer.id, role_for(kind), END):
                raise StoreError(f"cannot record {kind!s}: by {identity.settings.trust}, {why}")

    def _seal_soon(self) -> None:
        if self.store.is_local:
            self.try_to_seal(once=True)
        elif not (self._sealer and self._sealer.is_alive()):
            self._sealer = threading.Thread(
                target=self.try_to_seal, kwargs={"once": True}, name="auditcore-seal", daemon=True
            )
            with suppress(RuntimeError):  # No thread can start while the interpreter shuts down.
                self._sealer.start()

    def try_to_seal(self, *, once: bool = False) -> None:
        """Whatever is left unsealed goes to the next sealer, and `verify` and `status` count it."""
        with suppress(Exception):
            if self.store.is_current():
                seal_events(self.store, self.identity.signer, self.identity.trust, once=once)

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


_writers: weakref.WeakSet[Log] = weakref.WeakSet()


@atexit.register
def _seal_at_exit() -> None:
    """Only local stores: a server that does not answer must not keep a process from ending."""
    for log in list(_writers):
        with suppress(AuditError):
            log.store.require_existing()
            log.try_to_seal(once=True)
