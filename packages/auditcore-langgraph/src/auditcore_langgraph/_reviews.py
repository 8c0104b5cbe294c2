"""A review as a LangGraph interrupt.

`interrupt()` pairs questions with answers by position: once the gate stopped asking, its answer would go to
the next question in the node. The gate raises its interrupt under an id made from the review's instead.
"""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphInterrupt
from langgraph.types import Command, Interrupt, StateSnapshot

import auditcore
from auditcore import AuditError, Review
from auditcore.adapter import warn
from auditcore_langgraph._frames import ambient
from auditcore_langgraph._private import CHECKPOINTER, RESUME_MAP


def pause(review: Review) -> bool:
    """Interrupt the graph. Where it could not be resumed, the review just stays in the queue."""
    frame, config = ambient(), var_child_runnable_config.get() or {}
    configurable = config.get("configurable", {})
    if not (frame and frame.pauses and configurable.get(CHECKPOINTER)):
        return False
    # An app that is nested in an uninstrumented one sees its answer only here.
    if _decide(review.id, (configurable.get(RESUME_MAP) or {}).get(_interrupt_id(review.id))):
        return True
    raise GraphInterrupt((Interrupt(_question(review), _interrupt_id(review.id)),))


def _interrupt_id(review_id: str) -> str:
    return hashlib.sha256(f"auditcore review {review_id}".encode()).hexdigest()[:32]


def _question(review: Review) -> dict[str, Any]:
    return {
        "review": review.id,
        "tool": review.tool,
        "arguments": _storable(review.arguments),
        "reason": review.reason,
        "relies_on": {fact.resource: _storable(fact.live) for fact in review.evidence if not fact.is_check},
        "how_to_answer": f'Command(resume={{"review": "{review.id}", "approve": True}})',
    }


def _storable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _storable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_storable(item) for item in value]
    return str(value) if isinstance(value, auditcore.Withheld) else value


def review_of(interrupt: Interrupt) -> str | None:
    review = interrupt.value.get("review") if isinstance(interrupt.value, dict) else None
    return review if isinstance(review, str) and interrupt.id == _interrupt_id(review) else None


def review_in(error: BaseException) -> str | None:
    raised = error.args[0] if isinstance(error, GraphInterrupt) and error.args else ()
    return next(filter(None, map(review_of, raised)), None)


def waiting_in(snapshot: StateSnapshot) -> list[Interrupt]:
    return [asked for task in snapshot.tasks if not task.result for asked in task.interrupts]


def _decide(review_id: str, answer: Any) -> bool:
    """Record an answer that was addressed to this review. Returns whether that changed its state."""
    given: Mapping[str, Any] = answer if isinstance(answer, Mapping) else {"approve": answer}
    approves = given.get("approve")
    if not isinstance(approves, bool) or given.get("review", review_id) != review_id:
        return False
    state = auditcore.review(review_id).state
    if state != "pending" and (approves or state != "approved"):
        return False
    decide = auditcore.approve if approves else auditcore.reject
    decide(review_id, by=given.get("by"), reason=given.get("reason"))
    return True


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
    elif reviews and not own:
        # An answer that names no review decides none. The gate goes by what the log says.
        by_id = dict.fromkeys(reviews.values(), "look again")
    else:
        return command, {0: resume} if len(waiting) == 1 else {}
    for review, interrupt_id in reviews.items():
        _decide(review, by_id.get(interrupt_id))
    answers = {place: by_id[asked] for place, asked in enumerate(own) if asked in by_id}
    return replace(command, resume=by_id), answers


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
