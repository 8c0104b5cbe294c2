"""Drafts on their way into a store, in one transaction."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from auditcore._log.events import Draft, Event, Link, Row, sign
from auditcore._log.signing.keys import Signer
from auditcore._model.errors import StoreError


class Overtaken(StoreError):
    """Another writer changed what an append was decided on."""


class Uncertain(StoreError):
    """The events may or may not be stored. Appending the same drafts again stores them once."""


class Unstorable(StoreError):
    """The database refuses these very values, and would again."""


class RunEnd(NamedTuple):
    link: Link = Link()
    seq: int = 0
    """The position of the run's last event."""


class Batch:
    """A draft is only ever stored right after the end that it was signed on. So whoever finds that end
    unchanged, or finds the draft's id after it, knows what became of every earlier try."""

    def __init__(
        self, drafts: Sequence[Draft], fence: Mapping[bytes, int], signer: Signer, secret: str
    ) -> None:
        self.pending = list({draft.id: draft for draft in drafts}.values())
        self._drafts, self._fence, self._signer, self._secret = drafts, fence, signer, secret
        self._stored: dict[str, Event] = {}

    @property
    def runs(self) -> dict[str, list[Draft]]:
        runs: dict[str, list[Draft]] = {}
        for draft in self.pending:
            runs.setdefault(draft.run, []).append(draft)
        return runs

    @property
    def fence(self) -> Mapping[bytes, int]:
        """It guards the last draft, so it has done its work once that is stored."""
        return {} if self._drafts[-1].id in self._stored else self._fence

    @property
    def events(self) -> list[Event]:
        return [self._stored[draft.id] for draft in self._drafts]

    def sign(self, ends: Mapping[str, RunEnd]) -> list[Event]:
        """The pending drafts as the next events of their runs. They have no position yet."""
        last: dict[str, Event] = {}
        events = []
        for draft in self.pending:
            link, after = ends[draft.run]
            if before := last.get(draft.run):
                link = Link(before.row.run_seq, before.hash)
            draft.tried_after = after if draft.tried_after is None else min(after, draft.tried_after)
            last[draft.run] = event = sign(draft, self._signer, link, self._secret)
            events.append(event)
        return events

    def place(self, events: Sequence[Event], positions: Iterable[int]) -> None:
        for draft, event, seq in zip(self.pending, events, positions, strict=True):
            event.row = Row(seq, *event.row[1:])
            self._stored[draft.id] = event
        self.pending = []

    def recognise(self, stored: Iterable[Event]) -> None:
        self._stored.update((event.envelope.get("id", ""), event) for event in stored)
        self.pending = [draft for draft in self.pending if draft.id not in self._stored]

    def sending(self) -> None:
        """From here, an error leaves it open whether the drafts were stored."""
        for draft in self._drafts:
            draft.unanswered += 1

    def answered(self) -> None:
        for draft in self._drafts:
            draft.unanswered -= 1


def tried_after(drafts: Iterable[Draft]) -> int | None:
    """The position after which an earlier try may have stored one of these. None if there was no try."""
    tries = [draft.tried_after for draft in drafts if draft.tried_after is not None]
    return min(tries) if tries else None
