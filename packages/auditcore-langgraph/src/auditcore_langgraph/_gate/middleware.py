"""The requests and decisions of LangChain's `HumanInTheLoopMiddleware`, which existing inboxes speak."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from auditcore import InputError, Review

_OURS = ("review", "by", "role", "reason")
_PARTS = {"approve": (), "edit": ("edited_action",), "reject": ("message",)}


def request_for(review: Review, arguments: Any) -> dict[str, Any]:
    """A bare "approve" does not say which values were shown, so an edit is joined by sending it again."""
    allowed = ["edit", "reject"] if review.edited_by and review.approvers else list(_PARTS)
    notes = [
        f"{review.tool} waits for review: {review.reason}.",
        review.awaits and f"It needs {review.awaits}.",
        review.edited_by and f"Its arguments were changed by {review.edited_by}.",
    ]
    config = {"action_name": review.tool, "allowed_decisions": allowed}
    return {
        "action_requests": [
            {"name": review.tool, "args": arguments, "description": " ".join(filter(None, notes))}
        ],
        "review_configs": [config | ({"args_schema": review.schema} if review.schema else {})],
    }


def is_response(answer: Any) -> bool:
    return isinstance(answer, Mapping) and ("decisions" in answer or "type" in answer)


def as_answer(response: Mapping[str, Any], request: Mapping[str, Any]) -> dict[str, Any]:
    """A response, or one decision as `per_call` mode has it, in the gate's form. Raises InputError."""
    decisions = response.get("decisions", [response])
    if not (
        isinstance(decisions, list | tuple) and len(decisions) == 1 and isinstance(decisions[0], Mapping)
    ):
        raise InputError('"decisions" is a list of one decision')
    given = {**response, **decisions[0]}
    if (kind := given.get("type")) not in list(_PARTS):
        raise InputError(f'its "type" is approve, edit or reject, not {kind!r}')
    if kind != "reject" and (others := given.keys() - {"decisions", "type", *_OURS, *_PARTS[kind]}):
        raise InputError(f"a decision to {kind} has no {min(others, key=str)!r}")
    answer = {"approve": kind != "reject", **{key: given[key] for key in _OURS if key in given}}
    if given.get("message"):
        answer["reason"] = given["message"]
    if kind == "edit":
        answer["arguments"] = _edited(given.get("edited_action"), request)
    return answer


def _edited(action: Any, request: Mapping[str, Any]) -> Mapping[str, Any]:
    if not (isinstance(action, Mapping) and isinstance(arguments := action.get("args"), Mapping)):
        raise InputError('an edit needs "edited_action", with "name" and "args"')
    if action.get("name", request["name"]) != request["name"]:
        raise InputError("it changes the tool. Reject it, with a reason that tells the model what to ask for")
    # To the middleware, leaving one out means its default, and to the gate that it stays.
    if isinstance(request["args"], Mapping) and (missing := request["args"].keys() - arguments.keys()):
        raise InputError(f"it leaves out {min(missing)!r}: give the value that it should have")
    return arguments


@dataclass(frozen=True)
class Approval:
    """One that a person gave to the middleware itself."""

    name: str
    arguments: Any
    call_id: str | None
    attrs: dict[str, Any]
    """For the step of the call."""

    def is_for(self, name: str, arguments: Any, call_id: str | None) -> bool:
        return call_id == self.call_id if self.call_id else (name, arguments) == (self.name, self.arguments)


def approvals_in(question: Any, answer: Any) -> Iterator[Approval]:
    """Nothing for any other interrupt, or for an answer that the middleware goes on to refuse."""
    match question, answer:
        case {"action_requests": list(requests)}, {"decisions": list(decisions)}:
            pairs = list(zip(requests, decisions, strict=True)) if len(requests) == len(decisions) else []
        case {"type": "tool_approval"}, _:
            pairs = [(question, answer)]
        case _:
            return
    for pair in pairs:
        match pair:
            case {"name": name, "args": asked}, {"type": "approve"}:
                yield Approval(name, asked, pair[0].get("tool_call_id"), {"approved": True})
            case {"args": asked}, {"type": "edit", "edited_action": {"name": name, "args": edited}}:
                attrs = {"approved": True, "original_args": asked}
                yield Approval(name, edited, pair[0].get("tool_call_id"), attrs)
