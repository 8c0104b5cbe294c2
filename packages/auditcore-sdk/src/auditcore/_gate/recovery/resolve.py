"""Settling an action that may or may not have had its effect."""

import getpass
from typing import Any, Literal

from auditcore._gate.call.effects import sequel, unchanged_since
from auditcore._gate.call.lookup import look_up
from auditcore._gate.running.locking import Hold, locked
from auditcore._gate.running.runners import SYNC, finish
from auditcore._log.events import Kind
from auditcore._log.index import term
from auditcore._log.log import Log, Overtaken
from auditcore._log.opening import existing_log
from auditcore._log.outbox import outbox_of
from auditcore._log.payloads import Sequel
from auditcore._log.reading.actions import Attempt, latest_attempt, verified_review
from auditcore._model.errors import ActionInDoubt, DecisionRefused, InputError, suggestion
from auditcore._model.guarded import ActionState


def locks_of(attempt: Attempt) -> list[str]:
    envelope = attempt.intent.envelope
    lasting = [*envelope.get("keys", ())[:1], envelope.get("resource")]
    return list(attempt.call.locks) or [name for name in lasting if name] or [attempt.id]


def recorded(log: Log, action_id: str) -> Attempt:
    outbox_of(log).flush_urgent()
    attempt = latest_attempt(log, action_id.strip().lower())
    if attempt is None:
        raise InputError(f"{log.store.name}: no action {action_id!r} has run")
    return attempt


def person(by: str | None) -> str:
    try:
        return by or getpass.getuser()
    except (KeyError, OSError):
        raise InputError("say who decides: pass by=, or --by") from None


_BY_HAND = "Look at the outside system, then use `auditcore resolve` with --happened or --not-happened."
Finding = Literal["happened", "not_happened", "undone", "not_undone"]
_KINDS = {
    "happened": Kind.COMMITTED,
    "not_happened": Kind.NO_EFFECT,
    "undone": Kind.UNDONE,
    "not_undone": Kind.UNDO_FAILED,
}


def _require_fit(attempt: Attempt, outcome: Finding) -> None:
    """Of an undo in doubt, "happened" could be said of the action or of its undo."""
    if attempt.state == "undo_in_doubt" and outcome in ("happened", "not_happened"):
        raise InputError(f"action {attempt.id} happened, and its undo is in doubt: say undone or not undone")
    if outcome == "not_undone" and attempt.state not in ("undo_in_doubt", "undone"):
        raise InputError(f"action {attempt.id} is {attempt.state}: it has no undo to correct")


def resolve(
    action_id: str,
    outcome: Finding | None = None,
    *,
    result: Any = None,
    by: str | None = None,
    reason: str | None = None,
    was: ActionState | None = None,
) -> str:
    """Say what became of an action: to settle a doubt, or to correct an outcome. Returns its new state.

    With no `outcome`, its `lookup` is asked, and ActionInDoubt is raised if that cannot tell. `was` is the
    state that the person saw: if another has settled it since, DecisionRefused is raised.
    """
    if outcome is not None and outcome not in _KINDS:
        raise InputError(f"unknown outcome {outcome!r}; {suggestion(outcome, _KINDS)}")
    log = existing_log()

    async def settle(hold: Hold) -> str:
        attempt = recorded(log, action_id)
        if was and attempt.state != was:
            raise DecisionRefused(f"action {attempt.id} is no longer {was}, but {attempt.state}", "decided")
        if outcome:
            _require_fit(attempt, outcome)
            told = Sequel(by=log.scrub(person(by)), detail=reason and log.scrub(reason))
            if result is not None:
                told.result = log.conceal(result)
            review = open_undo_review(log, attempt) if outcome == "undone" else None
            draft = sequel(attempt.intent, _KINDS[outcome], told, review)
            log.append([draft], durable=True, fence=unchanged_since(attempt))
        elif attempt.unsettled:
            try:
                why = await look_up(SYNC, log, attempt)
            except Overtaken:  # Its own worker has spoken meanwhile.
                return await settle(hold)
            if why:
                advice = "" if attempt.state == "undo_in_doubt" else f" {_BY_HAND}"
                raise ActionInDoubt(f"Action {attempt.id} is still in doubt: {why}.{advice}", attempt.id)
        return recorded(log, action_id).state

    return finish(locked(SYNC, log, locks_of(recorded(log, action_id)), settle))


def open_undo_review(log: Log, attempt: Attempt) -> str | None:
    """The id of the open request that a person reverse this action."""
    for event in log.find(term("action", attempt.id)):
        if event.kind == Kind.REVIEW and event.seq > attempt.intent.seq and event.review:
            found = verified_review(log, event.review)
            if found and found[1].purpose == "undo" and found[1].state in ("pending", "approved"):
                return event.review
    return None
