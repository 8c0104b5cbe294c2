"""Signing in and out."""

from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from auditcore_console._access.door import TheAccess, local_address
from auditcore_console._access.oidc import CALLBACK
from auditcore_console._web.rendering import render

router = APIRouter(include_in_schema=False)


@router.get("/sign-in")
async def begin(
    request: Request,
    access: TheAccess,
    then: Annotated[str, Query(alias="next")] = "/",
    afresh: bool = False,
) -> Response:
    if not access.sign_in:
        return RedirectResponse(local_address(then), 303)
    request.session["next"] = then if len(then) < 1000 else "/"  # It must fit in a cookie.
    return await access.sign_in.begin(request, afresh=afresh)


@router.get(CALLBACK)
async def finish(request: Request, access: TheAccess) -> Response:
    if not access.sign_in:
        raise HTTPException(404)
    access.count_attempt(request)
    person = await access.sign_in.finish(request)
    return access.enter(request, person, request.session.pop("next", "/"))


@router.post("/sign-in")
async def with_token(
    request: Request,
    access: TheAccess,
    token: Annotated[str, Form()] = "",
    then: Annotated[str, Form(alias="next")] = "/",
) -> Response:
    if access.sign_in:
        raise HTTPException(404)
    return access.enter(request, await access.by_token(request, token.strip()), then)


@router.post("/sign-out")
async def sign_out(request: Request, access: TheAccess) -> Response:
    return access.leave(request)


@router.get("/signed-out")
async def signed_out(request: Request) -> Response:
    return render(request, "problem.html", title="You are signed out", sign_in=True, afresh=True)
