"""A ruling and its outcome, written into the log."""

import os
import time
from contextlib import suppress
from dataclasses import replace

from auditcore._capture.call_site import CallSite
from auditcore._gate.call import recall, refusals
from auditcore._gate.call.edits import EditedRequest
from auditcore._gate.call.effects import Effect
from auditcore._gate.call.facts import to_store
from auditcore._gate.call.past import Past
from auditcore._gate.call.request import Request, described
from auditcore._gate.call.ruling import Ruling
from auditcore._gate.declare.arguments import schema_of
from auditcore._gate.declare.signatures import Bound
from auditcore._gate.declare.tools import Write
from auditcore._gate.running.deferred import Finished
from auditcore._gate.running.locking import Hold
from auditcore._log.events import Draft, Event, Kind
from auditcore._log.log import Fence, Log
from auditcore._log.payloads import Intent, ReviewAnswered, ReviewAsked, Sequel
from auditcore._log.reading.actions import review_from
from auditcore._model.guarded import Review
from auditcore._model.values import decode, detached, find_withheld


class Recorder:
    def __init__(self, write: Write, site: CallSite) -> None:
        self._write, self._site = write, site
        self._effect: Effect | None = None
        self._in_shadow = False
        self.asked: Review | None = None
        """A review that it has queued, of which nobody has been told."""

    @property
    def is_announced(self) -> bool:
        return bool(self._effect and self._effect.announced)

    def ruling(self, request: Request, ruling: Ruling, hold: Hold, past: Past) -> Ruling:
        journal, draft = self._site.journal, self._draft(request, ruling)
        drafts = [draft]
        if old := ruling.outdated:
            why = ReviewAnswered(detail=request.log.scrub(ruling.reason))
            drafts.insert(
                0, Draft(Kind.SUPERSEDED, old.run, why.content, action=old.action_id, review=old.id)
            )
        elif draft.kind == Kind.VERDICT:
            journal.append(drafts, durable=bool(draft.keys))
            return ruling
        fence = past.fence(draft.keys, (ruling.review, ruling.outdated))
        if draft.kind == Kind.INTENT:
            if request.log.store.locks.outlives_loss:
                Intent.of(draft.content).holder = recall.this_process()
            self._announce(request, ruling, drafts, fence, hold)
            return ruling
        hold.confirm()
        event = journal.append(drafts, durable=True, fence=fence)[-1]
        if draft.kind == Kind.VERDICT:
            return ruling
        _remember(request, ruling, event)
        self.asked = review_from([event])
        return replace(ruling, review=self.asked, action_id=event.action)

    def shadow(self, request: Request, ruling: Ruling, action_id: str) -> None:
        """It uses up its keys, for the day that the gate is switched on. It blocks no resource."""
        draft = self._draft(request, replace(ruling, decision="allowed", action_id=action_id, review=None))
        intent = Intent.of(draft.content)
        intent.decision, intent.shadow, intent.holder = ruling.decision, True, recall.this_process()
        draft.keys, draft.resource, self._in_shadow = request.keys, None, True
        self._announce(request, ruling, [draft], None, None)

    def _announce(
        self, request: Request, ruling: Ruling, drafts: list[Draft], fence: Fence | None, hold: Hold | None
    ) -> None:
        if request.relies_on_itself:
            drafts[-1].keys = [*drafts[-1].keys, request.arguments_tag]  # So that `ran_since` finds it.
        self._effect = Effect(request.log, self._site.journal.append)
        _remember(request, ruling, self._effect.announce(drafts, fence, hold))

    def unchecked(self, bound: Bound, cause: str, *, shadow: bool = False) -> None:
        site = self._site

        def draft(log: Log) -> Draft:
            call = described(self._write, bound.arguments, site)
            call.decision, call.reason, call.shadow = (
                "blocked",
                log.scrub(f"it could not be checked: {cause}"),
                shadow,
            )
            return Draft(Kind.VERDICT, site.run, call.content, site.step.id)

        site.journal.add(draft)

    def outcome(self, kind: Kind, finished: Finished | str) -> None:
        """With what the body returned, or else with why it did not."""
        if self._effect is None:
            return
        log, result, message = self._site.journal.log, None, None
        if isinstance(finished, str):
            told = Sequel(detail=log.scrub(finished))
        else:
            told = Sequel(result=log.conceal(result := detached(finished.value)))
            if finished.form:
                told.form = finished.form
            # A secret that was found by its name in the value may be plain text in the message.
            if (message := finished.message) is not None and not find_withheld(decode(told.result)):
                told.message = log.conceal(message)

        def stored(event: Event) -> None:
            recall.results.keep(event.hash, (result, message), (result, message))
            if kind == Kind.COMMITTED:
                refusals.warn_if_withheld(self._write, event)

        announced = self._effect.announced
        unused = announced.review if announced and kind == Kind.ABSENT else None
        self._effect.conclude(kind, told, review=unused, then=stored, waits=not self._in_shadow)

    def _draft(self, request: Request, ruling: Ruling) -> Draft:
        log, site, write, asks = request.log, self._site, request.write, ruling.decision == "held"
        call = (_as_made(request) if asks else request).described()
        call.decision, call.verdict, call.reason = ruling.decision, ruling.verdict, log.scrub(ruling.reason)
        call.evidence, call.deps = to_store(log, ruling.facts), site.step.dependencies()
        if ruling.verdict:
            call.policy, call.policy_digest = write.policy_identity
        if write.ruled:
            call.rules = [dict(vars(verdict)) for verdict in ruling.rules.verdicts]
        review = ruling.review.id if ruling.review else None
        draft = Draft(Kind.VERDICT, site.run, call.content, site.step.id, ruling.action_id, review)
        if ruling.decision == "allowed":
            Intent.of(call.content).locks = request.locks
            if ruling.rules.charges:
                Intent.of(call.content).charges = ruling.rules.charges
            draft.kind, draft.resource, draft.limits = Kind.INTENT, request.resource.tag, ruling.limits
            draft.keys = list(dict.fromkeys([request.key, *ruling.keys, *request.own_keys]))
            if request.approved:  # So that `unreported_actions` finds it.
                draft.keys.append(request.request_tag)
        elif ruling.decision == "held" and not review:
            asked, turn = ReviewAsked.of(call.content), site.place.deciding_turn
            asked.basis, asked.turn = ruling.basis, turn.step if turn else None
            asked.expires_at = None if write.review_ttl is None else time.time() + write.review_ttl
            if ruling.rules.needs:
                asked.needs = ruling.rules.needs
            draft.kind, draft.review, draft.keys = Kind.REVIEW, os.urandom(8).hex(), request.keys
            with suppress(Exception):  # Without one, changes are still checked before the body runs.
                asked.schema = schema_of(write, _as_made(request).bound.arguments)
            if isinstance(request, EditedRequest):
                asked.changes, asked.edited_by = log.conceal(request.changes), request.review.edited_by
                draft.action, keys = request.review.action_id, request.asked.envelope["keys"]
                draft.keys = list(dict.fromkeys([*keys, *request.original.own_keys]))
        elif ruling.decision in ("duplicate", "held") and request.call_key not in ruling.keys:
            # Dispatched again after that action is undone or rejected, this call must not look new.
            draft.keys = [request.call_key]
        if ruling.decision == "duplicate" and ruling.earlier and not request.approved:
            reported = {ruling.earlier.call.request} & {*ruling.earlier.intent.envelope["keys"]}
            draft.keys = [*draft.keys, *filter(None, reported)]
        return draft


def _as_made(request: Request) -> Request:
    """A review is always of the agent's call, which finds it so. Any edit is recorded beside that."""
    return request.original if isinstance(request, EditedRequest) else request


def _remember(request: Request, ruling: Ruling, event: Event) -> None:
    action = (_as_made(request) if event.kind == Kind.REVIEW else request).action_with(event.action)
    call = recall.Recalled(request.write, action, list(ruling.facts), request.bound.receiver, request.lists)
    recall.calls.keep(event.hash, call, (action, [(f.given.arguments, f.seen, f.live) for f in ruling.facts]))
