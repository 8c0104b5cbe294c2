"""A review as a LangGraph interrupt.

`interrupt()` pairs questions with answers by position: once the gate stopped asking, its answer would go to
the next question in the node. The gate raises its interrupt under an id made from the review's instead.
"""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from langchain_core.messages import convert_to_messages
from langgraph.errors import GraphInterrupt
from langgraph.types import Command, Interrupt, StateSnapshot

import auditcore
from auditcore import AuditError, InputError, Review
from auditcore.adapter import warn
from auditcore_langgraph._context.frames import ambient, current_config
from auditcore_langgraph._gate import middleware
from auditcore_langgraph._gate.answers import decision_in, question_for, require_no_wish
from auditcore_langgraph._gate.tool_calls import spelt_out
from auditcore_langgraph._messages import fields, role
from auditcore_langgraph._private import CHECKPOINTER, PUSH


def pause(review: Review) -> bool:
    """Interrupt the graph. Where it could not be resumed, the review just stays in the queue."""
    frame, config = ambient(), current_config()
    configurable = config.get("configurable", {})
    if not (frame and frame.pauses and configurable.get(CHECKPOINTER)):
        return False
    raise GraphInterrupt((Interrupt(question_for(review, spelt_out(review.tool)), _interrupt_id(review.id)),))


def _interrupt_id(review_id: str) -> str:
    return hashlib.sha256(f"auditcore review {review_id}".encode()).hexdigest()[:32]


def review_of(interrupt: Interrupt) -> str | None:
    review = interrupt.value.get("review") if isinstance(interrupt.value, dict) else None
    return review if isinstance(review, str) and interrupt.id == _interrupt_id(review) else None


def review_in(error: BaseException) -> str | None:
    raised = error.args[0] if isinstance(error, GraphInterrupt) and error.args else ()
    return next(filter(None, map(review_of, raised)), None)


def waiting_in(snapshot: StateSnapshot) -> list[Interrupt]:
    return [asked for task in snapshot.tasks if not task.result for asked in task.interrupts]


def require_same_calls(update: Mapping[str, Any], snapshot: StateSnapshot) -> None:
    """A task that a `Send` started keeps the call that it was sent, whatever the history says afterwards."""
    sent = (
        asked
        for task in snapshot.tasks
        if task.path[0] == PUSH and not task.result
        for asked in task.interrupts
    )
    tools = {asked.value["tool"] for asked in sent if review_of(asked)}
    if not tools:
        return
    before = _tool_calls(fields(snapshot.values))
    for call_id, call in _tool_calls(update).items():
        if call_id in before and before[call_id]["name"] in tools and call["args"] != before[call_id]["args"]:
            raise InputError(
                f"this resume was refused: its update changes the arguments of {call['name']}, but the call "
                "that waits for review would run with the old ones. Reject it, with a reason for the model"
            )


def _tool_calls(state: Mapping[str, Any]) -> dict[str, Any]:
    items = (item for value in state.values() for item in (value if isinstance(value, list) else [value]))
    messages = convert_to_messages([item for item in items if role(item) == "ai"])
    return {call["id"]: call for message in messages for call in getattr(message, "tool_calls", ())}


def settle(command: Command[Any], waiting: Sequence[Interrupt]) -> tuple[Command[Any], dict[int, Any]]:
    """Record the decisions in a resume.

    Returns the command to go on with, in which no other question can receive them, and the answers to the
    app's own interrupts by their place among those.
    """
    resume = command.resume
    reviews = {review: asked.id for asked in waiting if (review := review_of(asked))}
    own = [asked.id for asked in waiting if asked.id not in reviews.values()]
    if isinstance(resume, dict) and any(asked.id in resume for asked in waiting):
        by_id = resume
    elif (
        isinstance(resume, dict)
        and isinstance(named := resume.get("review"), str)
        and _is_answer(resume, reviews)
    ):
        by_id = {_interrupt_id(named): resume}
        if named not in reviews:
            decision_in(resume, named)  # It is late and decides nothing, but must not seem to be obeyed.
    elif len(waiting) == len(reviews) == 1 and isinstance(resume, dict) and "decisions" in resume:
        by_id = {waiting[0].id: resume}  # As the middleware is answered.
    elif reviews and not own:
        # An answer that names no review decides none. The gate goes by what the log says.
        for review in reviews:
            require_no_wish(resume, review)
        by_id = dict.fromkeys(reviews.values(), "look again")
    else:
        return command, {0: resume} if len(waiting) == 1 else {}
    _record(by_id, {review: asked.value for asked in waiting if (review := review_of(asked))})
    answers = {place: by_id[asked] for place, asked in enumerate(own) if asked in by_id}
    return replace(command, resume=by_id), answers


def own_approvals(waiting: Sequence[Interrupt], answers: Mapping[int, Any]) -> list[middleware.Approval]:
    """Those among the answers to the app's own interrupts that a `HumanInTheLoopMiddleware` had asked for."""
    own = [asked.value for asked in waiting if not review_of(asked)]
    pairs = ((own[place], answer) for place, answer in answers.items() if place < len(own))
    return [approval for pair in pairs for approval in middleware.approvals_in(*pair)]


def settle_nested(by_id: Mapping[str, Any]) -> None:
    """For an app inside a graph that is not instrumented, which sees the answers but not the questions."""
    _record(by_id, {review.id: None for review in auditcore.reviews()})


def _record(by_id: Mapping[str, Any], questions: Mapping[str, Any]) -> None:
    """All the answers are read first, so that one that is refused leaves the others undecided too."""
    read = [
        decision_in(by_id.get(_interrupt_id(review)), review, asked) for review, asked in questions.items()
    ]
    for decision in sorted(filter(None, read), key=lambda decision: not decision.arguments):
        decision.record()


def _is_answer(resume: dict[str, Any], waiting: Mapping[str, str]) -> bool:
    """Whether it is meant for the gate, even if late, and not for an interrupt of the app's own."""
    with suppress(AuditError):
        return resume["review"] in waiting or bool(auditcore.review(resume["review"]))
    return False


def warn_of_lost_resume(conversation: str | None) -> None:
    with suppress(AuditError):
        for review in auditcore.reviews(conversation=conversation) if conversation else ():
            warn(
                f"this resume ran nothing: thread {conversation} is no longer paused. Review {review.id} of "
                f"{review.tool} is still {review.state}; once approved, auditcore.execute runs it"
            )
