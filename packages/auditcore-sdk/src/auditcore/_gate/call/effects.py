"""An effect in the log: announced before it begins, and concluded after. For writes, undos and rails."""

from collections.abc import Callable, Sequence
from concurrent.futures import wait
from contextlib import suppress

from auditcore._gate.running.locking import Hold
from auditcore._log.events import Draft, Event, Kind
from auditcore._log.index import term
from auditcore._log.log import Fence, Log, Overtaken, Wanted
from auditcore._log.outbox import outbox_of
from auditcore._log.payloads import Sequel
from auditcore._log.reading.actions import STATE_AFTER, Attempt
from auditcore._model.errors import cause_of, warn
from auditcore._model.guarded import ActionState
from auditcore._model.threads import promise

_PATIENCE_SECONDS = 2.5


def sequel(intent: Event, kind: Kind, told: Sequel, review: str | None = None) -> Draft:
    """A later event of an action. It joins the action's own run, so that the run tells the whole story."""
    resource = intent.envelope.get("resource") if kind in (Kind.IN_DOUBT, Kind.UNDO_STARTED) else None
    return Draft(
        kind,
        intent.run,
        told.content,
        intent.step,
        intent.action,
        review,
        resource=resource,
        limits=intent.envelope.get("limits", ()),
    )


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
        except BaseException:
            if drafts[-1].unanswered:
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
        drafts = list[Draft]()

        def store() -> None:
            if announced := self._announcement():
                if not drafts:  # Each try must send the same events.
                    drafts.extend([sequel(announced, kind, told, review), _as_late(announced, kind, told)])
                    drafts[0].keys = keys
                if (event := self._store(announced, *drafts)) and then:
                    then(event)

        try:
            store()
        except Exception as error:
            stored = promise()

            def again() -> None:
                store()
                stored.set_result(None)

            outbox_of(self._log).insist(again)
            if self.announced and not wait([stored], _PATIENCE_SECONDS * waits).done:
                warn(f"action {self.announced.action} stays in doubt in the log for now: {cause_of(error)}")

    def _announcement(self) -> Event | None:
        """One that got no answer is sent again: that stores it once, and leaves none on its way."""
        if self._unanswered and not self.announced:
            with suppress(Overtaken):
                self.announced = self._unanswered()[-1]
        return self.announced

    def _store(self, announced: Event, draft: Draft, late: Draft) -> Event | None:
        """None if someone else has settled the action meanwhile. That stands, and any dissent is noted."""
        log, story, newest = self._log, Wanted(term("action", announced.action or "")), announced.seq
        settled = None
        while not settled:
            with suppress(Overtaken):
                return log.append([draft], durable=True, fence=Fence({story.term: newest}))[0]
            survey = log.survey([story])
            changes = [log.vouch(e) for e in reversed(survey.events[story]) if e.kind in STATE_AFTER]
            settled, newest = _settled_as(announced, changes), survey.newest[story.term]
        if draft.kind != Kind.IN_DOUBT and settled != STATE_AFTER[draft.kind]:
            log.append([late], durable=True)
            detail = Sequel.of(late.content).detail
            warn(f"action {late.action}: {detail}. Correct it with `auditcore resolve`.")
        return None


def _settled_as(announced: Event, changes: Sequence[Event]) -> ActionState | None:
    """What others have made of an announced effect, if anything."""
    hashes, states = [event.hash for event in changes], [STATE_AFTER[event.kind] for event in changes]
    if announced.hash in hashes:
        return next(iter(states[hashes.index(announced.hash) + 1 :]), None)
    # A restore has lost the announcement. If the action has moved on since, the effect may have repeated.
    before = ("no_effect",) if announced.kind == Kind.INTENT else ("committed", "undo_failed")
    return "in_doubt" if states and states[-1] not in before else None


def _as_late(announced: Event, kind: Kind, told: Sequel) -> Draft:
    """It changes no state, and `auditcore status` shows it to a person."""
    late = Sequel.of(dict(told.content))
    late.late, late.detail = kind.value, f"its worker reports {kind.value}, but it had been settled otherwise"
    return sequel(announced, Kind.LATE_OUTCOME, late)
