"""The inbox, and the pages of one review."""

from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from auditcore import InputError, Review
from auditcore.adapter import readable
from auditcore_console._access.door import Caller
from auditcore_console._jobs import reviews
from auditcore_console._web import arguments
from auditcore_console._web.forms import Typed, refused
from auditcore_console._web.problems import REFUSALS
from auditcore_console._web.rendering import TheDesk, render, take_pulse

router = APIRouter(include_in_schema=False, dependencies=[Depends(take_pulse)])
_CHANGED = "Someone changed this request after you opened it. Look at it again."


@router.get("/")
def inbox(request: Request, desk: TheDesk, closed: bool = False, after: str | None = None) -> Response:
    page = desk.reader.reviews(closed=closed, after=after)
    return render(request, "inbox.html", page=page, closed=closed, after=after, rights=reviews.rights)


@router.get("/reviews/{review_id}")
def one(request: Request, desk: TheDesk, person: Caller, review_id: str) -> Response:
    return _review_page(request, desk, person, review_id)


@router.get("/reviews/{review_id}/edit")
def edit(request: Request, person: Caller, review_id: str) -> Response:
    review = reviews.find(review_id)
    if review.state != "pending" or not reviews.rights(person, review).roles:
        return _back_to(review)
    return _edit_page(request, person, review)


@router.post("/reviews/{review_id}/approve")
def approve(request: Request, desk: TheDesk, person: Caller, review_id: str, typed: Typed) -> Response:
    try:
        return _approve(person, _as_shown(review_id, typed), typed, None)
    except REFUSALS as error:
        return _review_page(request, desk, person, review_id, **refused(error, typed, "Your approval"))


@router.post("/reviews/{review_id}/edit")
def approve_changed(
    request: Request, desk: TheDesk, person: Caller, review_id: str, typed: Typed
) -> Response:
    review, problems = reviews.find(review_id), dict[str, str]()
    try:
        changed, problems = arguments.edited(review := _as_shown(review_id, typed), typed)
        if problems or changed is None:
            raise InputError("Correct what is marked" if problems else "You have changed nothing")
        reviews.required(typed.get("reason"))
        return _approve(person, review, typed, changed)
    except REFUSALS as error:
        answer = refused(error, typed, "Your change")
    if answer["status"] != 422:
        return _review_page(request, desk, person, review_id, **answer)
    answer["problems"] |= problems
    return _edit_page(request, person, review, **answer)


@router.post("/reviews/{review_id}/reject")
def reject(request: Request, desk: TheDesk, person: Caller, review_id: str, typed: Typed) -> Response:
    try:
        return _back_to(reviews.reject(person, review_id, reason=typed.get("reason")))
    except REFUSALS as error:
        return _review_page(request, desk, person, review_id, **refused(error, typed, "Your rejection"))


def _as_shown(review_id: str, typed: Typed) -> Review:
    review = reviews.find(review_id)
    if typed.get("shown") != arguments.mark(review):
        raise HTTPException(409, _CHANGED)
    return review


def _approve(person: Caller, review: Review, typed: Typed, changed: dict[str, Any] | None) -> Response:
    given = changed or (readable(arguments.current(review)) if review.edited_by else None)
    reason, role = typed.get("reason"), typed.get("role")
    return _back_to(reviews.approve(person, review.id, reason=reason, role=role, arguments=given))


def _back_to(review: Review) -> Response:
    return RedirectResponse(f"/reviews/{review.id}", 303)


def _review_page(request: Request, desk: TheDesk, person: Caller, review_id: str, **more: Any) -> Response:
    review, action = reviews.look(desk, review_id), None
    if review.state == "executed":
        with suppress(InputError):
            action = desk.reader.action(review.action_id)
    return render(
        request,
        "review.html",
        review=review,
        action=action,
        successor=reviews.successor(desk, review) if review.state == "superseded" else None,
        rights=reviews.rights(person, review),
        steps=desk.reader.conversation(review.id),
        mark=arguments.mark(review),
        editable=bool(arguments.fields(review)),
        address=f"/reviews/{review.id}",
        **more,
    )


def _edit_page(request: Request, person: Caller, review: Review, **more: Any) -> Response:
    return render(
        request,
        "edit.html",
        review=review,
        rights=reviews.rights(person, review),
        fields=arguments.fields(review),
        mark=arguments.mark(review),
        address=None,
        **more,
    )
