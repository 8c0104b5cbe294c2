"""What needs a person: doubts, undos and pauses."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, Request, Response
from fastapi.responses import RedirectResponse

from auditcore.adapter import json_or_text
from auditcore_console._access.door import Caller
from auditcore_console._jobs import operations
from auditcore_console._web.forms import Typed, refused
from auditcore_console._web.problems import REFUSALS
from auditcore_console._web.rendering import TheDesk, render, take_pulse

router = APIRouter(include_in_schema=False, dependencies=[Depends(take_pulse)])
ChosenScope = Annotated[operations.Scope, Form()]


@router.get("/attention")
def attention(request: Request, desk: TheDesk) -> Response:
    return _attention_page(request, desk)


@router.post("/pause")
def pause(request: Request, desk: TheDesk, person: Caller, scope: ChosenScope, typed: Typed) -> Response:
    try:
        operations.pause(person, scope, typed.get("name"), reason=typed.get("reason"))
    except REFUSALS as error:
        return _attention_page(request, desk, **refused(error, typed, "The pause"))
    return RedirectResponse("/attention", 303)


@router.post("/unpause")
def unpause(request: Request, desk: TheDesk, person: Caller, scope: ChosenScope, typed: Typed) -> Response:
    try:
        operations.unpause(person, scope, typed.get("name"), reason=None)
    except REFUSALS as error:
        return _attention_page(request, desk, **refused(error, {}))
    return RedirectResponse("/attention", 303)


@router.get("/actions/{action_id}")
def one(request: Request, desk: TheDesk, action_id: str) -> Response:
    return _action_page(request, desk, action_id)


@router.post("/actions/{action_id}/settle")
def settle(
    request: Request,
    desk: TheDesk,
    person: Caller,
    action_id: str,
    outcome: Annotated[operations.Finding, Form()],
    typed: Typed,
) -> Response:
    result = json_or_text(typed.get("result", "").strip() or None) if outcome == "happened" else None
    try:
        action = operations.settle(
            desk, person, action_id, outcome, reason=typed.get("reason"), result=result
        )
    except REFUSALS as error:
        what = None if outcome == "look_up" else "Your answer"
        return _action_page(request, desk, action_id, **refused(error, typed, what))
    return RedirectResponse(f"/actions/{action.id}", 303)


@router.post("/actions/{action_id}/undo")
def undo(request: Request, desk: TheDesk, person: Caller, action_id: str, typed: Typed) -> Response:
    try:
        action = operations.undo(desk, person, action_id, reason=typed.get("reason"))
    except REFUSALS as error:
        return _action_page(request, desk, action_id, **refused(error, {}))
    return RedirectResponse(f"/actions/{action.id}", 303)


def _attention_page(request: Request, desk: TheDesk, **more: Any) -> Response:
    found = desk.reader.attention()
    tools = (pause.name or "" for pause in found.pauses if pause.scope == "tool")
    unknown = [name for name in tools if operations.is_unknown_tool(desk, name)]
    return render(request, "attention.html", attention=found, unknown=unknown, address="/attention", **more)


def _action_page(request: Request, desk: TheDesk, action_id: str, **more: Any) -> Response:
    action = operations.find(desk, action_id)
    return render(
        request,
        "action.html",
        action=action,
        findings=operations.findings(action),
        may_undo=action.call.state in operations.IN_EFFECT and action.needs != "reversal",
        address=f"/actions/{action.id}",
        **more,
    )
