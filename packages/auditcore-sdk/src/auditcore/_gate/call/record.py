"""A ruling and its outcome, written into the log."""

import os
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from auditcore._capture.call_site import CallSite
from auditcore._gate.call import recall as acting
from auditcore._gate.call.decide import Ruling
from auditcore._gate.call.lookup import sequel
from auditcore._gate.call.request import Request, described
from auditcore._gate.declare.signatures import RECEIVERS, Bound
from auditcore._gate.declare.tools import Write
from auditcore._gate.running.locking import Hold
from auditcore._log.events import Draft, Event, Kind
from auditcore._log.index import term
from auditcore._log.log import Fence, Log
from auditcore._log.reading.actions import Attempt, review_from
from auditcore._model.guarded import Review


class Clerk:
    """It keeps what it stored, since a cancellation may keep a method's result from its caller."""

    def __init__(self, site: CallSite) -> None:
        self._site = site
        self.intent: Event | None = None
        self.outcome: Event | None = None
        self.asked: Review | None = None

    def record(self, request: Request, ruling: Ruling, hold: Hold, newest: Mapping[bytes, int]) -> Ruling:
        """The fence makes the ruling and its record one step, even if a lock was lost in between."""
        draft = self._draft(request, ruling)
        drafts = [draft]
        if old := ruling.outdated:
            content = {"detail": request.log.scrub(ruling.reason)}
            drafts.insert(0, Draft(Kind.SUPERSEDED, old.run, content, action=old.action_id, review=old.id))
        if draft.kind == Kind.VERDICT and not ruling.outdated:
            self._site.journal.append(drafts, durable=bool(draft.keys))
            return ruling
        if draft.kind == Kind.INTENT and request.log.store.locks.outlives_loss:
            draft.content["holder"] = acting.this_process()
        watched = [
            *(term("key", key) for key in draft.keys),
            *(term("writes", tag) for tag in request.resource_tags),
            *(term("review", review.id) for review in (ruling.review, ruling.outdated) if review),
        ]
        hold.confirm()
        fence = Fence({name: newest[name] for name in watched})
        if draft.kind == Kind.INTENT and request.relies_on_itself:
            draft.keys = [*draft.keys, request.arguments_tag]  # So that `ran_since` finds it.
        event = self._site.journal.append(drafts, durable=True, fence=fence)[-1]
        if draft.kind == Kind.INTENT:
            self.intent, hold.acting_on = event, event.action
        _remember(request, ruling, event)
        if draft.kind == Kind.REVIEW:
            self.asked = review_from([event])
            return replace(ruling, review=self.asked)
        return ruling

    def record_shadow(self, request: Request, ruling: Ruling, action_id: str) -> None:
        """It uses up its keys, for the day that the gate is switched on. It blocks no resource."""
        draft = self._draft(request, replace(ruling, decision="allowed", action_id=action_id, review=None))
        draft.content.update(decision=ruling.decision, shadow=True, holder=acting.this_process())
        draft.keys, draft.resource = request.keys, None
        (self.intent,) = self._site.journal.append([draft], durable=True)
        _remember(request, ruling, self.intent)

    def record_unchecked(self, write: Write, bound: Bound, cause: str, *, shadow: bool = False) -> None:
        site = self._site

        def draft(log: Log) -> Draft:
            content = described(write, bound.arguments, site)
            reason = log.scrub(f"it could not be checked: {cause}")
            content.update(decision="blocked", reason=reason, shadow=shadow)
            return Draft(Kind.VERDICT, site.run, content, site.step)

        site.journal.add(draft)

    def record_outcome(self, kind: Kind, fields: dict[str, Any]) -> None:
        if (intent := self.intent) is None:
            return
        log = self._site.journal.log
        content = {name: log.conceal(v) if name == "result" else log.scrub(v) for name, v in fields.items()}
        (event,) = log.append([sequel(Attempt(intent, ()), kind, content)], durable=True)
        self.outcome = event
        acting.results.keep(event.hash, (fields.get("result"),), fields)

    def _draft(self, request: Request, ruling: Ruling) -> Draft:
        log, site, write = request.log, self._site, request.write
        content = request.content()
        content.update(decision=ruling.decision, verdict=ruling.verdict, reason=log.scrub(ruling.reason))
        content.update(evidence=[fact.content(log) for fact in ruling.facts], deps=site.dependencies())
        if ruling.verdict:
            content["policy"], content["policy_digest"] = write.policy_identity
        review = ruling.review.id if ruling.review else None
        draft = Draft(Kind.VERDICT, site.run, content, site.step, ruling.action_id, review)
        if ruling.decision == "allowed":
            content["locks"] = request.locks
            draft.kind, draft.resource = Kind.INTENT, request.resource.tag
            draft.keys = list(dict.fromkeys([request.key, *ruling.keys, *request.own_keys]))
        elif ruling.decision == "held" and not review:
            content.update(basis=ruling.basis, turn=site.turn)
            content.update(expires_at=None if write.review_ttl is None else time.time() + write.review_ttl)
            draft.kind, draft.review, draft.keys = Kind.REVIEW, os.urandom(8).hex(), request.keys
        elif ruling.decision in ("duplicate", "held") and request.call_key not in ruling.keys:
            # Dispatched again after that action is undone or rejected, this call must not look new.
            draft.keys = [request.call_key]
        return draft


def _remember(request: Request, ruling: Ruling, event: Event) -> None:
    receiver = {name: value for name, value in request.bound.injected.items() if name in RECEIVERS}
    call = acting.Recalled(
        request.write, request.action_with(event.action), list(ruling.facts), receiver, request.lists
    )
    values = [(f.source.arguments, f.seen, f.live) for f in ruling.facts]
    acting.calls.keep(event.hash, call, (call.action, values))
