"""The actions that need a person: those in doubt, failed undos, and requests to reverse one by hand."""

from dataclasses import dataclass
from typing import Literal

from auditcore._log.log import Log
from auditcore._log.reading.actions import Attempt, guarded_call, latest_attempt
from auditcore._log.reading.health import Troubles, cause, is_running, late_outcome
from auditcore._log.reading.inbox import OPEN, Inbox
from auditcore._log.reading.pauses import Pause, pauses
from auditcore._model.errors import InputError
from auditcore._model.guarded import GuardedCall

Need = Literal["in_doubt", "failed_undo", "late_outcome", "reversal"]


@dataclass(frozen=True, kw_only=True)
class ActionStanding:
    """Its latest attempt."""

    id: str
    run: str
    labels: dict[str, str]
    call: GuardedCall
    needs: Need | None
    """Why it needs a person. None if it does not, as while it is running."""
    since: float
    """When it came to stand as it does."""
    detail: str | None


@dataclass(frozen=True, kw_only=True)
class Attention:
    """The actions that need a person, and the pauses that are in force."""

    actions: list[ActionStanding]
    """The one that has waited longest first."""
    pauses: list[Pause]


def attention(log: Log, inbox: Inbox, troubles: Troubles, silent_before: float) -> Attention:
    troubled = [attempt.id for attempt in troubles.attempts()]
    reversals = filter(None, (inbox.read(review) for _, review in inbox.waiting("undo")))
    named = dict.fromkeys([*troubled, *(review.action_id for review in reversals)])
    actions = (action_named(log, action, silent_before) for action in named)
    needy = sorted((action for action in actions if action.needs), key=lambda action: action.since)
    return Attention(actions=needy, pauses=pauses(log))


def action_named(log: Log, action_id: str, silent_before: float) -> ActionStanding:
    if not (attempt := latest_attempt(log, action_id.strip().lower())):
        raise InputError(f"{log.store.name}: there is no action {action_id!r}")
    call = guarded_call(log, attempt.intent)
    needs, since, detail = _standing(log, attempt, call, silent_before)
    return ActionStanding(
        id=attempt.id,
        run=attempt.intent.run,
        labels=dict(attempt.call.labels),
        call=call,
        needs=needs,
        since=since,
        detail=detail,
    )


def _standing(
    log: Log, attempt: Attempt, call: GuardedCall, silent_before: float
) -> tuple[Need | None, float, str | None]:
    if attempt.unsettled and not is_running(log, attempt, silent_before):
        return "in_doubt", attempt.last.at, cause(attempt)
    if attempt.state == "undo_failed":
        return "failed_undo", attempt.last.at, cause(attempt)
    if late := late_outcome(log, attempt):
        return "late_outcome", *late
    if call.reversal and call.reversal.state in OPEN:
        return "reversal", call.reversal.asked_at, call.reversal.reason
    return None, attempt.last.at, None
