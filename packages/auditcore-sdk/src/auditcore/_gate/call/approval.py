"""The part of a ruling that people have: pauses, reviews, and what an approval covers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from auditcore._gate.call.answers import Asked
from auditcore._gate.call.edits import EditedRequest, changes_of
from auditcore._gate.call.policies import why_review
from auditcore._gate.call.request import Request
from auditcore._gate.call.ruling import OPAQUE, Ruling
from auditcore._gate.declare.identity import same
from auditcore._gate.running.runners import Runner
from auditcore._log.reading.actions import needs_of
from auditcore._log.reading.pauses import Pause
from auditcore._model.errors import InputError
from auditcore._model.records import FixAction


def answered(request: Request, asked: Asked | None, *, acts: bool) -> Ruling | None:
    """The ruling that a review gives by itself. None if the call is yet to be judged."""
    review = asked.review if asked else None
    if asked and not request.is_edited and (difference := request.difference_from(asked.call)):
        return Ruling("blocked", f"its key was already put up for review {difference}")
    if review and review.state in ("rejected", "withdrawn"):
        reason = f"its review was {review.state}" + (f": {review.note}" if review.note else "")
        return Ruling("blocked", reason, review.action_id, review=review)
    if isinstance(request, EditedRequest):
        stands = review and review.state == "approved" and same(changes_of(review), request.changes)
        return None if stands else Ruling("blocked", "its review changed meanwhile", instead=request.original)
    if request.approved and request.approved.needs_approval and not review:
        return Ruling("blocked", "its approval is used up, or no longer stands")
    if not (asked and review and review.edited_arguments is not None):
        return None
    # The original is not judged: it will not run. Nor is the edit, until all whom the review needs agree.
    if review.state == "pending" or not acts:
        return Ruling("held", "a reviewer has changed it", review.action_id, review=review)
    try:
        return Ruling("held", "", instead=EditedRequest(request, *asked))
    except InputError as error:
        reason = f"a reviewer changed its arguments, and they cannot be used: {error}"
        return Ruling("blocked", reason, review.action_id, outdated=review)


def pause_of(request: Request, pauses: Sequence[Pause]) -> str | None:
    turn = request.site.place.deciding_turn
    tools = {request.write.name, request.site.step.taken.name or ""}
    model = (turn.model or "") if turn else None
    found = (pause for pause in pauses if pause.covers(tools, request.resource_tags, model))
    return None if request.write.only_reads else next(map(str, found), None)


async def reviewed(
    runner: Runner, request: Request, ruling: Ruling, asked: Asked | None, held_for: str | None
) -> Ruling:
    """A judged call, held if it needs people who have not approved it. `held_for` holds it in any case."""
    if ruling.verdict is FixAction.HUMAN_REVIEW or ruling.decision == "blocked":
        own = None if ruling.rules.blocks else ruling.reason
    else:
        own = await why_review(runner, request.write.review, request.action_with(ruling.action_id))
    said = ruling.rules.reason, ruling.rules.told
    wanted, told = ("; ".join(filter(None, (held_for, text, own))) for text in said)
    basis = _basis(request, ruling)
    current = asked.review if asked and _covers(request, asked, basis) else None
    if current and current.state == "approved":  # The caller has refused it if it is paused, or blocked.
        return replace(ruling, review=current, outdated=None)
    if not wanted:
        return replace(ruling, review=asked.review, outdated=None) if asked and request.is_edited else ruling
    if not request.comparable:
        return replace(ruling, decision="blocked", reason=f"it needs approval, but {OPAQUE}")
    if current:
        return replace(ruling, decision="held", reason=wanted, told=told, review=current, outdated=None)
    again = ""
    if request.is_edited:
        again = "; the approval of its changed arguments did not cover that"
    elif asked:
        again = "; what it rests on has changed since it was first put up for review"
    return replace(ruling, decision="held", reason=wanted + again, told=told + again, basis=basis)


def _basis(request: Request, ruling: Ruling) -> dict[str, Any]:
    """A policy that passes vouches for new values. Without one, the person vouched for those shown."""
    write, facts, basis = request.write, ruling.facts, dict[str, Any]()
    if not request.approved:
        basis["defaults"] = request.defaults_tag
    elif shown := request.approved.basis.get("defaults"):  # A queued call runs with the values shown.
        basis["defaults"] = shown
    if write.policy is None:
        basis["seen"] = [fact.seen_digest for fact in facts]
    if ruling.verdict is FixAction.HUMAN_REVIEW:
        basis["doubt"] = [*write.policy_identity, *(fact.live_digest for fact in facts)]
    for name, of_values in ruling.rules.holding.items():
        basis[f"rule {name}"] = [fact.live_digest for fact in facts if of_values]
    if ruling.rules.needs:
        basis["needs"] = ruling.rules.needs
    return basis


def _covers(request: Request, asked: Asked, basis: dict[str, Any]) -> bool:
    """Whether the review showed all that holds the call, and asked for the people whom it needs today."""
    shown = dict(asked.call.basis)
    if asked.review.state == "approved":
        needs, actor = basis.get("needs", []), request.site.labels.get("actor", "")
        if any(need.missing for need in needs_of([*needs, *asked.call.needs], actor, asked.review.approvers)):
            return False
        shown["needs"] = needs
    return basis.items() <= shown.items()
