"""What a resume says about a review. An answer is obeyed or refused, and no part of it is passed over."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python

import auditcore
from auditcore import InputError, Review

_ANSWER_KEYS = frozenset({"review", "approve", "by", "reason", "role"})
_EDIT_KEYS = frozenset({"arguments", "args", "decisions", "edited_action"})
"""Ours, and those of LangChain's HumanInTheLoopMiddleware and Agent Inbox."""


@dataclass(frozen=True)
class Decision:
    review: str
    approves: bool
    by: str | None
    reason: str | None
    role: str | None

    def is_news(self) -> bool:
        """False if the review stands so already. Raises if it is too late to follow."""
        state = auditcore.review(self.review).state
        if state == "pending" or (state == "approved" and not self.approves):
            return True
        if self.approves != (state in ("approved", "executed")):
            wish = "approved" if self.approves else "rejected"
            raise InputError(
                f"review {self.review} cannot be {wish}: it is already {state}. "
                "If the thread is still paused, invoke(None, config) goes on from there"
            )
        return False

    def record(self) -> None:
        decide = partial(auditcore.approve, role=self.role) if self.approves else auditcore.reject
        try:
            decide(self.review, by=self.by, reason=self.reason)
        except InputError:
            if self.is_news():  # Otherwise an overlapping resume has just given the same answer.
                raise


def question_for(review: Review) -> dict[str, Any]:
    return {
        "review": review.id,
        "tool": review.tool,
        "arguments": _storable(review.arguments),
        "reason": review.reason,
        "relies_on": {fact.resource: _storable(fact.live) for fact in review.evidence if not fact.is_check},
        "how_to_answer": _how_to_answer(review.id),
    }


def _how_to_answer(review: str) -> str:
    return f'Command(resume={{"review": "{review}", "approve": True}})'


def _storable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _storable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_storable(item) for item in value]
    return str(value) if isinstance(value, auditcore.Withheld) else value


def decision_in(answer: Any, review: str) -> Decision | None:
    """Read an answer that was addressed to this review. None if it leaves the review as it stands."""
    given: Mapping[str, Any] = {"approve": answer} if isinstance(answer, bool) else answer
    if not isinstance(given, Mapping):
        require_no_wish(answer, review)
        return None
    if given.get("review", review) != review:
        raise _refusal(review, f"it names another review, {given['review']!r}")
    if not isinstance(approves := given.get("approve", False), bool):
        raise _refusal(review, f'"approve" is True or False, not {approves!r}')
    if given.get("approve") is not False:  # Whatever else comes with a rejection, nothing runs.
        _require_unchanged(given, review)
    if "approve" not in given:
        return None
    if not all(isinstance(given.get(key), str | None) for key in ("by", "reason", "role")):
        raise _refusal(review, '"by", "reason" and "role" are text')
    decision = Decision(review, approves, given.get("by"), given.get("reason"), given.get("role"))
    return decision if decision.is_news() else None


def _require_unchanged(given: Mapping[str, Any], review: str) -> None:
    """A front end may send the whole question back, with its answer added."""
    question = question_for(auditcore.review(review))
    for key in sorted(given.keys() - _ANSWER_KEYS, key=str):
        if key not in question:
            raise _refusal(review, f"an answer has review, approve, by, reason and role, and no {key!r}")
        if key in ("tool", "arguments") and not _is_echo(given[key], question[key]):
            raise _refusal(
                review,
                f"it changes the {key}, and an approval is only for the call that was asked about. "
                "Reject that, with a reason that tells the model what to ask for instead",
            )


def _is_echo(given: Any, asked: Any) -> bool:
    """Over HTTP, a date or a Decimal in the question comes back in its JSON form."""
    return bool(given == asked or given == to_jsonable_python(asked, fallback=str))


def require_no_wish(answer: Any, review: str) -> None:
    """An answer in another form decides nothing, so it must not ask for what would then be passed over."""
    parts = [part for part in (answer if isinstance(answer, list) else [answer]) if isinstance(part, Mapping)]
    if keys := _EDIT_KEYS.intersection(key for part in parts for key in part):
        raise _refusal(review, f"the gate cannot follow {min(keys)!r}")
    says_no = answer is False or any(part.get("approve") is False for part in parts)
    if says_no and auditcore.review(review).state == "approved":
        raise _refusal(review, "it says no without naming the review, which is approved and would run")


def _refusal(review: str, why: str) -> InputError:
    return InputError(
        f"the answer to review {review} was refused: {why}. "
        f"Nothing was decided. Answer with {_how_to_answer(review)}, or False"
    )
