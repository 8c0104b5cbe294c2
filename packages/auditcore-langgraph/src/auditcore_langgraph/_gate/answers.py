"""What a resume says about a review. An answer is obeyed or refused, and no part of it is passed over."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python

import auditcore
from auditcore import InputError, Review
from auditcore_langgraph._gate import middleware

_ANSWER_KEYS = frozenset({"review", "approve", "by", "reason", "role", "arguments"})
_EDIT_KEYS = frozenset({"arguments", "args", "decisions", "edited_action"})
"""Ours, and those of LangChain's HumanInTheLoopMiddleware and Agent Inbox."""


@dataclass(frozen=True)
class Decision:
    review: str
    approves: bool
    by: str | None
    reason: str | None
    role: str | None
    arguments: Mapping[str, Any] | None

    def is_news(self) -> bool:
        """False if the review stands so already. Raises if it is too late to follow."""
        state = (review := auditcore.review(self.review)).state
        if state == "pending" or (state == "approved" and not self.approves):
            return True
        if self.approves != (state in ("approved", "executed")):
            wish = "approved" if self.approves else "rejected"
            raise InputError(
                f"review {self.review} cannot be {wish}: it is already {state}. "
                "If the thread is still paused, invoke(None, config) goes on from there"
            )
        settled = _storable(review.edited_arguments or review.arguments)
        if not all(
            name in settled and _is_echo(v, settled[name]) for name, v in (self.arguments or {}).items()
        ):
            raise _refusal(self.review, f"it is already {state}, with other arguments")
        return False

    def record(self) -> None:
        approve = partial(auditcore.approve, role=self.role, arguments=self.arguments)
        decide = approve if self.approves else auditcore.reject
        try:
            decide(self.review, by=self.by, reason=self.reason)
        except InputError:
            if self.is_news():  # Otherwise an overlapping resume has just given the same answer.
                raise


def question_for(review: Review, given: Collection[str] | None = None) -> dict[str, Any]:
    """`given` are the arguments that the model spelt out. The middleware's request has no others."""
    original, arguments = _storable(review.arguments), _storable(review.edited_arguments or review.arguments)
    spelt = arguments
    if given is not None and isinstance(arguments, dict):
        spelt = {name: v for name, v in arguments.items() if name in given or v != original.get(name)}
    return {
        "review": review.id,
        "tool": review.tool,
        "arguments": arguments,
        **(
            {"original_arguments": original, "edited_by": review.edited_by} if review.edited_arguments else {}
        ),
        "reason": review.reason,
        "relies_on": {fact.resource: _storable(fact.live) for fact in review.evidence if not fact.is_check},
        "how_to_answer": _how_to_answer(review.id),
        **middleware.request_for(review, spelt),
    }


def _how_to_answer(review: str) -> str:
    return f'Command(resume={{"review": "{review}", "approve": True}})'


def _storable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _storable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_storable(item) for item in value]
    return str(value) if isinstance(value, auditcore.Withheld) else value


def decision_in(answer: Any, review: str, asked: Mapping[str, Any] | None = None) -> Decision | None:
    """Read an answer to this review, whose interrupt was `asked`. None if it changes nothing."""
    given: Mapping[str, Any] = {"approve": answer} if isinstance(answer, bool) else answer
    if not isinstance(given, Mapping):
        require_no_wish(answer, review)
        return None
    standing = auditcore.review(review)
    question = {**question_for(standing), **(asked or {})}
    if "approve" not in given and middleware.is_response(given):
        try:
            given = middleware.as_answer(given, question["action_requests"][0])
        except InputError as error:
            raise _refusal(review, str(error)) from None
    if given.get("review", review) != review:
        raise _refusal(review, f"it names another review, {given['review']!r}")
    if not isinstance(approves := given.get("approve", False), bool):
        raise _refusal(review, f'"approve" is True or False, not {approves!r}')
    if given.get("approve") is not False:  # Whatever else comes with a rejection, nothing runs.
        _require_followable(given, question)
    if "approve" not in given:
        return None
    if not all(isinstance(given.get(key), str | None) for key in ("by", "reason", "role")):
        raise _refusal(review, '"by", "reason" and "role" are text')
    if approves and standing.awaits and not given.get("by"):  # The server's login name is nobody's.
        raise _refusal(review, f'it waits for {standing.awaits}, so it must say who approves, in "by"')
    arguments = given.get("arguments") if approves and isinstance(standing.arguments, dict) else None
    decision = Decision(review, approves, given.get("by"), given.get("reason"), given.get("role"), arguments)
    return decision if decision.is_news() else None


def _require_followable(given: Mapping[str, Any], question: Mapping[str, Any]) -> None:
    """A front end may send the whole question back, with its answer added."""
    review = question["review"]
    if unknown := given.keys() - _ANSWER_KEYS - question.keys():
        known = "review, approve, by, reason, role and arguments"
        raise _refusal(review, f"an answer has {known}, and no {min(unknown, key=str)!r}")
    changed = {key for key in given.keys() & question.keys() if not _is_echo(given[key], question[key])}
    if keys := changed & {"tool", "action_requests"}:
        raise _refusal(review, f'it changes the {min(keys)}, and only "arguments" can be changed')
    can_change = given.get("approve") and all(
        isinstance(d.get("arguments"), Mapping) for d in (given, question)
    )
    if "arguments" in changed and not can_change:
        raise _refusal(review, 'new "arguments" are a dict of names and values, and go with "approve": True')


def _is_echo(given: Any, asked: Any) -> bool:
    """Over HTTP, a date or a Decimal in the question comes back in its JSON form."""
    return bool(given == asked or given == to_jsonable_python(asked, fallback=str))


def require_no_wish(answer: Any, review: str) -> None:
    """An answer in another form decides nothing, so it must not ask for what would then be passed over."""
    parts = [part for part in (answer if isinstance(answer, list) else [answer]) if isinstance(part, Mapping)]
    if keys := _EDIT_KEYS.intersection(key for part in parts for key in part):
        raise _refusal(review, f"it has {min(keys)!r}, but does not say which review it is for")
    says_no = answer is False or any(part.get("approve") is False for part in parts)
    if says_no and auditcore.review(review).state == "approved":
        raise _refusal(review, "it says no without naming the review, which is approved and would run")


def _refusal(review: str, why: str) -> InputError:
    return InputError(
        f"the answer to review {review} was refused: {why}. "
        f"Nothing was decided. Answer with {_how_to_answer(review)}, or False"
    )
