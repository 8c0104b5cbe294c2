"""What reviewers have said, or are being asked, about a call or an equal one."""

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from auditcore._gate.call.edits import EditedRequest
from auditcore._gate.call.request import Request
from auditcore._log.events import Event, Kind
from auditcore._log.index import term
from auditcore._log.payloads import ReviewAsked
from auditcore._log.reading.actions import verified_review
from auditcore._model.guarded import Review

Watch = Callable[[Event], None]
"""Is given a review's first event before the review is read, so that a fence can show any later change."""


class Asked(NamedTuple):
    event: Event
    review: Review

    @property
    def call(self) -> ReviewAsked:
        return ReviewAsked.of(self.event)


def own_review(request: Request, watch: Watch) -> Asked | None:
    """For a call that comes out of a review, edited or from the queue: that review as it stands."""
    event = (
        request.asked if isinstance(request, EditedRequest) else request.approved and request.approved.asked
    )
    return _verified(request, event, watch) if event else None


def review_for(request: Request, action_id: str, watch: Watch) -> Asked | None:
    """The review that speaks for this call: its action's own, else that of an equal call.

    A model that asks again in a later turn joins the review that still waits, so that clearing the queue
    pays once, or gets the rejection that was just given. Two equal calls of one turn were both meant, and
    each has its own review.
    """
    turn, rejected = request.site.place.deciding_turn, None
    for found in _of_equal_calls(request, action_id, watch):
        review, mine = found.review, found.review.action_id == action_id
        asked_again = turn and found.call.turn != turn.step
        if review.state == "approved" or (review.state == "pending" and (mine or asked_again)):
            return found
        if review.state in ("rejected", "withdrawn") and _waited_on(request, review):
            return found
        if review.state == "rejected" and _answers_this_too(request, found, mine):
            rejected = rejected or found
    return rejected


def edited_actions(request: Request) -> dict[str, bool]:
    """The actions that ran in this call's place, and for each whether this very call had waited for it."""
    equal = list(_of_equal_calls(request, None, lambda _: None))
    open_ones = (review for _, review in equal if review.state in ("pending", "approved"))
    found = {}
    for asked in equal:
        if asked.review.state == "executed" and asked.review.edited_arguments is not None:
            waited = _waited_on(request, asked.review)
            if waited or _answers_this_too(request, asked, False):
                found[asked.review.action_id] = waited
    if found and any(_waited_on(request, review) for review in open_ones):  # It has a review of its own.
        return {action: waited for action, waited in found.items() if waited}
    return found


def unreported_actions(request: Request, marked: Sequence[Event]) -> list[str]:
    """Equal actions that ran from the queue, so that the model still takes them for waiting.

    Such an intent has its request's tag as a key, and so has the verdict that gives a caller its result.
    `marked` are those events, newest first.
    """
    latest = {event.action: event for event in reversed(marked)}
    return [
        event.action or ""
        for event in latest.values()
        if event.kind == Kind.INTENT
        and _is_recent(request, event.at)
        and (found := verified_review(request.log, event.review or ""))
        and not _is_twin(request, asked := Asked(*found))
        and not request.difference_from(asked.call)
    ]


def _answers_this_too(request: Request, asked: Asked, mine: bool) -> bool:
    is_equal = asked.call.request == request.request_tag
    return (
        is_equal and _is_recent(request, asked.review.decided_at) and (mine or not _is_twin(request, asked))
    )


def _is_recent(request: Request, moment: float | None) -> bool:
    return time.time() < (moment or 0) + request.log.identity.settings.answer_ttl


def _is_twin(request: Request, asked: Asked) -> bool:
    turn = request.site.place.deciding_turn
    return bool(turn and (asked.review.run, asked.call.turn) == (turn.run, turn.step))


def _of_equal_calls(request: Request, action_id: str | None, watch: Watch) -> Iterator[Asked]:
    log = request.log
    story = log.newest(term("action", action_id), page=20) if action_id else ()
    own = (event for event in story if event.kind == Kind.REVIEW)
    for event in chain(islice(own, 1), log.newest(term("request", request.request_tag), page=20)):
        if (found := _verified(request, event, watch)) and found.review.purpose == "act":
            is_equal = found.call.request == request.request_tag and not request.difference_from(found.call)
            if is_equal or found.review.action_id == action_id:
                yield found


def _verified(request: Request, event: Event, watch: Watch) -> Asked | None:
    watch(event)
    found = verified_review(request.log, event.review or "")
    return Asked(*found) if found else None


def _waited_on(request: Request, review: Review) -> bool:
    events = request.log.find(term("review", review.id))
    return any(request.call_key in event.envelope.get("keys", ()) for event in events)
