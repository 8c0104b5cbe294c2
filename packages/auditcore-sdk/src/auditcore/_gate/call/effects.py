"""An effect in the log: announced before it begins, and concluded after. For writes, undos and rails."""

from collections.abc import Callable, Sequence
from concurrent.futures import wait
from contextlib import suppress

from auditcore._gate.running.locking import Hold
from auditcore._log.events import Draft, Event, Kind
from auditcore._log.index import term
from auditcore._log.log import Fence, Log, Overtaken, Uncertain
from auditcore._log.outbox import outbox_of
from auditcore._log.payloads import Sequel
from auditcore._log.reading.actions import STATE_AFTER, Attempt, latest_attempt
from auditcore._model.errors import describe, warn
from auditcore._model.threads import promise

_PATIENCE_SECONDS = 2.5


def sequel(intent: Event, kind: Kind, told: Sequel, review: str | None = None) -> Draft:
    """A later event of an action. It joins the action's own run, so that the run tells the whole story."""
    resource = intent.envelope.get("resource") if kind in (Kind.IN_DOUBT, Kind.UNDO_STARTED) else None
    return Draft(kind, intent.run, told.content, intent.step, intent.action, review, resource=resource)


def unchanged_since(attempt: Attempt) -> Fence:
    return Fence({term("action", attempt.id): attempt.as_of})


class Effect:
    """It keeps what it stored, since a cancellation may keep a method's result from its caller."""

    def __init__(self, log: Log, append: Callable[..., list[Event]] | None = None) -> None:
        self._log, self._append = log, append or log.append
        self._unanswered: Callable[[], list[Event]] | None = None
        self.announced: Event | None = None

    def announce(self, drafts: Sequence[Draft], fence: Fence | None, hold: Hold | None = None) -> Event:
        """The last draft announces it. The fence makes ruling and record one step, even without a lock."""
        if hold:
            hold.confirm()
        try:
            self.announced = self._append(drafts, durable=True, fence=fence)[-1]
        except Uncertain:
            self._unanswered = lambda: self._log.append(drafts, durable=True, fence=fence)
            raise
        if hold:
            hold.acting_on = self.announced.action
        return self.announced

    def conclude(
        self,
        kind: Kind,
        told: Sequel,
        *,
        review: str | None = None,
        keys: Sequence[str] = (),
        then: Callable[[Event], None] | None = None,
        waits: bool = True,
    ) -> None:
        """Say what became of it, if it was announced. It never raises, and goes on trying."""
        stored, drafts = promise(), dict[Kind, Draft]()

        def store() -> None:
            if announced := self._announcement():
                draft = drafts.setdefault(kind, sequel(announced, kind, told, review))
                draft.keys = keys
                if event := self._store(announced, draft):
                    if then:
                        then(event)
                elif self._is_news(announced, kind):
                    self._store_late(announced, kind, told, drafts)
            stored.set_result(None)

        try:
            store()
        except Exception as error:
            outbox_of(self._log).insist(store)
            if self.announced and not wait([stored], _PATIENCE_SECONDS * waits).done:
                cause = describe(error)
                warn(f"action {self.announced.action} stays in doubt in the log for now: {cause}")

    def _announcement(self) -> Event | None:
        """One that got no answer is sent again: that stores it once, and leaves none on its way."""
        if self._unanswered and not self.announced:
            with suppress(Overtaken):
                self.announced = self._unanswered()[-1]
        return self.announced

    def _store(self, announced: Event, draft: Draft) -> Event | None:
        """None if someone else has settled the action meanwhile."""
        attempt: Attempt | None = Attempt(announced, (), announced.seq)
        while attempt and attempt.last.seq == announced.seq:
            with suppress(Overtaken):
                return self._log.append([draft], durable=True, fence=unchanged_since(attempt))[0]
            attempt = latest_attempt(self._log, attempt.id)
        return None

    def _is_news(self, announced: Event, kind: Kind) -> bool:
        events = self._log.find(term("action", announced.action or ""))
        since = [e for e in events if e.seq > announced.seq and e.kind in STATE_AFTER]
        return kind != Kind.IN_DOUBT and STATE_AFTER[since[0].kind] != STATE_AFTER[kind]

    def _store_late(self, announced: Event, kind: Kind, told: Sequel, drafts: dict[Kind, Draft]) -> None:
        """It changes no state, and `auditcore status` shows it to a person."""
        late = Sequel.of(dict(told.content))
        late.late, late.detail = (
            kind.value,
            f"its worker reports {kind.value}, but it had been settled otherwise",
        )
        self._log.append(
            [drafts.setdefault(Kind.LATE_OUTCOME, sequel(announced, Kind.LATE_OUTCOME, late))], durable=True
        )
        warn(f"action {announced.action}: {late.detail}. Correct it with `auditcore resolve`.")
