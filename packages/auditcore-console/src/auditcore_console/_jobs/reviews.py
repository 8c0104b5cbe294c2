"""Deciding a review. The console knows who has which role; the core counts the people."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from fastapi import HTTPException

import auditcore
from auditcore import Review
from auditcore_console._access.people import Person
from auditcore_console._jobs.desk import Desk, finding

OPEN = ("pending", "approved")


@dataclass(frozen=True, kw_only=True)
class Rights:
    """What one person may do about one review."""

    roles: tuple[str | None, ...] = ()
    """Those in which they may approve or edit, the still awaited first. None stands for no special role."""
    awaited: tuple[str | None, ...] = ()
    """Those in which their approval would bring it nearer to running."""
    may_reject: bool = False
    objection: str | None = None
    """Why they are not awaited."""


def rights(person: Person, review: Review) -> Rights:
    missing = {need.role: 0 for need in review.needs} or {None: 1}
    for need in review.needs:
        missing[need.role] += need.missing
    held = [role for role in missing if role in person.roles or (role is None and not person.only_views)]
    held.sort(key=lambda role: (not missing[role], role is None))
    may_reject = bool(held) or person.operates
    if person.only_views:
        return Rights(objection="You can look, but not decide.")
    if review.purpose == "undo":
        return Rights(may_reject=person.operates, objection="A person must undo this action by hand.")
    if person.is_named(review.labels.get("actor")):
        return Rights(
            may_reject=may_reject, objection="This is your own request, so another must approve it."
        )
    if not held:
        wanted = " or ".join(filter(None, missing))
        return Rights(may_reject=may_reject, objection=f"To approve this you need the role {wanted}.")
    given = Rights(roles=tuple(held), may_reject=True)
    if own := [approver for approver in review.approvers if person.is_named(approver.by)]:
        # They may still edit, but not be a second person in a second role.
        roles = tuple(approver.role for approver in own if approver.role in held and approver.by == person.id)
        return replace(given, roles=roles, objection="You have approved this already.")
    awaited = tuple(role for role in held if missing[role])
    return replace(given, awaited=awaited, objection=None if awaited else "Enough people of your role agree.")


def find(review_id: str) -> Review:
    with finding("review"):
        return auditcore.review(review_id)


def look(desk: Desk, review_id: str) -> Review:
    """With the app at hand, what an open review rests on is read again."""
    review = find(review_id)
    if desk.config.has_tools and review.state in OPEN and review.evidence:
        return replace(review, evidence=desk.read_again(review.id).evidence)
    return review


def successor(desk: Desk, review: Review) -> Review | None:
    """The review in which a superseded one's action was put to people again, in the same run."""
    asked = (step.guard.review for step in desk.reader.run(review.run).steps if step.guard)
    later = (r for r in asked if r and r.action_id == review.action_id and r.asked_at > review.asked_at)
    return next(later, None)


def approve(
    person: Person,
    review_id: str,
    *,
    reason: str | None,
    role: str | None,
    arguments: Mapping[str, Any] | None,
) -> Review:
    allowed = rights(person, find(review_id))
    if not allowed.roles:
        raise HTTPException(403, allowed.objection)
    role = (role or "").strip().casefold() or allowed.roles[0]
    if role not in allowed.roles:
        raise HTTPException(403, f"You cannot approve this in the role {role}.")
    return auditcore.approve(review_id, by=person.id, role=role, reason=said(reason), arguments=arguments)


def reject(person: Person, review_id: str, *, reason: str | None) -> Review:
    allowed = rights(person, find(review_id))
    if not allowed.may_reject:
        raise HTTPException(403, allowed.objection)
    return auditcore.reject(review_id, by=person.id, reason=required(reason))


class NoReason(auditcore.InputError):
    pass


def said(reason: str | None) -> str | None:
    return (reason or "").replace("\r\n", "\n").strip() or None


def required(reason: str | None) -> str:
    if not (given := said(reason)):
        raise NoReason("Give a reason.")
    return given
