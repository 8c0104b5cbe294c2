"""What a paused run carries in its `RunState`, and how decisions pass between that and the review queue."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from agents import RunState, ToolApprovalItem

import auditcore
from auditcore import AuditError, DecisionRefused, InputError, Review, Trace
from auditcore.adapter import fetch_run, warn
from auditcore_openai_agents import _items, _sdk
from auditcore_openai_agents._capture.recorder import Recorder

_FIELD, _VERSION = "auditcore", 1
_PAUSE_FIELD = "auditcore_pause"
"""Beside the others, which workers of an earlier release must still be able to read."""


@dataclass(frozen=True)
class Saved:
    run: str
    conversation: str | None
    waiting: list[str]
    """The calls of this run that wait. A state also lists those of the agents inside it."""
    reviews: dict[str, str]
    """Review ids by call, for all of them."""
    pause: str
    """What all resumes of this state have in common."""


def key(agent: str, item: Any) -> str:
    """Nested runs may use one call id."""
    spelt = repr((agent, _items.call_id(item), _items.field(item, "name"), _items.field(item, "arguments")))
    return _digest(spelt)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def next_pause(resumed: Saved | None, *, moved: bool) -> str:
    """Rival resumes that pause again are still rivals. One that did nothing is at the same pause."""
    if resumed is None:
        return os.urandom(16).hex()
    return _digest(resumed.pause) if moved else resumed.pause


def save_in(holder: Any, recorder: Recorder, reviews: Mapping[str, str], pause: str) -> None:
    waiting = [key(call.agent, call.item) for call in recorder.calls.values()]
    fields = asdict(Saved(recorder.scope.run_id, recorder.scope.conversation, waiting, dict(reviews), pause))
    _sdk.set_extra(holder, _PAUSE_FIELD, fields.pop("pause"))
    _sdk.set_extra(holder, _FIELD, {"version": _VERSION, **fields})


def saved_in(state: RunState[Any]) -> Saved | None:
    fields = dict(_sdk.extras(state).get(_FIELD) or {})
    if not fields:
        return None
    if (version := fields.pop("version", None)) != _VERSION:
        raise InputError(
            f"this RunState has auditcore's format {version}, and this release reads format {_VERSION}: "
            "upgrade auditcore-openai-agents"
        )
    pause = _sdk.extras(state).get(_PAUSE_FIELD) or _digest(repr((fields["run"], fields["waiting"])))
    saved = Saved(**fields, pause=pause)
    _refuse_edits(state, saved)
    return saved


def _refuse_edits(state: RunState[Any], saved: Saved) -> None:
    """A call under review has gone from the state, and one that never paused stands there."""
    shown = {key(item.agent.name, item.raw_item) for item in state.get_interruptions()}
    gone = [saved.reviews[name] for name in saved.waiting if name in saved.reviews and name not in shown]
    if gone and shown - {*saved.waiting, *saved.reviews}:
        raise InputError(
            f"the call of review {gone[0]} was changed in this RunState, so nothing ran. A review covers the "
            "call as it was asked: resume the unchanged state after auditcore.approve(id, arguments=...)"
        )


def consult_log(state: RunState[Any]) -> Trace | str | None:
    """All that a resume waits for the store to do, so that a thread can do it.

    It copies what `state.approve` and `state.reject` said into the queue, and gives the run to go on with.
    """
    if (saved := saved_in(state)) is None:
        return None
    answers = [(item, review, _answer(state, item)) for item, review in _waiting(state, saved)]
    too_early = []
    for item, review, approved in answers:
        if review and approved is not None:
            asked = (item.tool_name or "", _items.call_id(item.raw_item))
            reason = _sdk.context_of(state).get_rejection_message(*asked, existing_pending=item)
            if not _decide(review, approved, reason) and approved:
                too_early.append(item)
    for item in too_early:  # The run pauses again.
        _sdk.take_back_approval(state, item, _items.call_id(item.raw_item))
    for item, _, approved in answers if too_early else ():
        if approved and _answer(state, item) is None and not any(item is early for early in too_early):
            state.approve(item)  # It had only the `always_approve` that has just gone.
    return fetch_run(saved.run)


def take_up(state: RunState[Any], saved: Saved, recorder: Recorder) -> None:
    """Note the calls that wait."""
    with recorder.scope.observing():
        for item, review in _waiting(state, saved):
            call = recorder.call(item.raw_item, item.agent.name)
            call.held, call.review, call.approved = True, review, _answer(state, item)


def _waiting(state: RunState[Any], saved: Saved) -> list[tuple[ToolApprovalItem, str | None]]:
    keyed = ((key(item.agent.name, item.raw_item), item) for item in state.get_interruptions())
    return [(item, saved.reviews.get(name)) for name, item in keyed if name in saved.waiting]


def _answer(state: RunState[Any], item: ToolApprovalItem) -> bool | None:
    asked = (item.tool_name or "", _items.call_id(item.raw_item))
    return _sdk.context_of(state).get_approval_status(*asked, existing_pending=item)


def _decide(review_id: str, approved: bool, reason: str | None) -> bool:
    """False if the review still waits. A state names no person or role, and shows no reviewer's changes."""
    try:
        review = auditcore.review(review_id)
        if approved and review.state == "pending":
            if review.needs or review.edited_arguments:
                return False
            auditcore.approve(review_id, reason="approved in the RunState")
        elif not approved and review.state in ("pending", "approved"):
            auditcore.reject(review_id, reason=reason)
    except AuditError as error:
        warn(f"the RunState's decision on review {review_id} could not be recorded: {error}")
        return isinstance(error, DecisionRefused) and error.cause in ("decided", "unknown")
    return True


def apply_reviews(state: RunState[Any]) -> list[Review]:
    """Copy the queue's decisions into a paused run's state. Returns the reviews that are still pending.

    Interruptions that the gate did not ask for are left to `state.approve` and `state.reject`.
    """
    if not isinstance(state, RunState):
        raise InputError(f"apply_reviews takes `result.to_state()`, not a {type(state).__name__}")
    saved, pending = saved_in(state), []
    for item in state.get_interruptions():
        if not (saved and (review_id := saved.reviews.get(key(item.agent.name, item.raw_item)))):
            continue
        if _answer(state, item) is False:  # It stands, and reaches the queue on resume.
            continue
        review = auditcore.review(review_id)
        if review.state == "pending":
            pending.append(review)
        elif review.state in ("approved", "executed"):
            state.approve(item)
        else:
            why = f": {review.note}" if review.note else ""
            message = f"{review.tool} did not run: its review was {review.state}{why}."
            state.reject(item, rejection_message=message)
    return pending
