"""What a paused run carries in its `RunState`, and how decisions pass between that and the review queue."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from agents import RunState

import auditcore
from auditcore import AuditError, InputError, Review
from auditcore.adapter import warn
from auditcore_openai_agents import _items, _sdk
from auditcore_openai_agents._recorder import Recorder

_FIELD, _VERSION = "auditcore", 1


@dataclass(frozen=True)
class Saved:
    run: str
    conversation: str | None
    waiting: list[str]
    """The calls of this run that wait. A state also lists those of the agents inside it."""
    reviews: dict[str, str]
    """Review ids by call, for all of them."""


def key(agent: str, item: Any) -> str:
    """Nested runs may use one call id."""
    spelt = repr((agent, _items.call_id(item), _items.field(item, "name"), _items.field(item, "arguments")))
    return hashlib.sha256(spelt.encode()).hexdigest()[:32]


def save_in(holder: Any, recorder: Recorder, reviews: Mapping[str, str]) -> None:
    waiting = [key(call.agent, call.item) for call in recorder.calls.values()]
    saved = Saved(recorder.scope.run_id, recorder.scope.conversation, waiting, dict(reviews))
    _sdk.set_extra(holder, _FIELD, {"version": _VERSION, **asdict(saved)})


def saved_in(state: RunState[Any]) -> Saved | None:
    fields = dict(_sdk.extras(state).get(_FIELD) or {})
    if not fields:
        return None
    if (version := fields.pop("version", None)) != _VERSION:
        raise InputError(
            f"this RunState has auditcore's format {version}, and this release reads format {_VERSION}: "
            "upgrade auditcore-openai-agents"
        )
    return Saved(**fields)


def take_up(state: RunState[Any], saved: Saved, recorder: Recorder) -> None:
    """Note the calls that wait, and copy what `state.approve` and `state.reject` said into the queue."""
    context = _sdk.context_of(state)
    with recorder.scope.observing():
        for item in state.get_interruptions():
            if (name := key(item.agent.name, item.raw_item)) not in saved.waiting:
                continue
            call = recorder.call(item.raw_item, item.agent.name)
            call.held, call.review = True, saved.reviews.get(name)
            asked = (item.tool_name or "", call.request.id)
            approved = call.approved = context.get_approval_status(*asked, existing_pending=item)
            if call.review and approved is not None:
                _decide(call.review, approved, context.get_rejection_message(*asked, existing_pending=item))


def _decide(review_id: str, approved: bool, reason: str | None) -> None:
    """If this worker's key may not approve, the review stays open and the gate goes on holding the write."""
    try:
        state = auditcore.review(review_id).state
        if approved and state == "pending":
            auditcore.approve(review_id, reason="approved in the RunState")
        elif not approved and state in ("pending", "approved"):
            auditcore.reject(review_id, reason=reason)
    except AuditError as error:
        warn(f"the RunState's decision on review {review_id} could not be recorded: {error}")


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
