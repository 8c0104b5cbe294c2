"""Each failure as a status and a sentence: JSON for programs, and a page for people."""

import logging
from dataclasses import dataclass, field
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

import auditcore
from auditcore.adapter import readable
from auditcore_console._access.door import is_for_programs
from auditcore_console._jobs.reviews import NoReason
from auditcore_console._web.rendering import render
from auditcore_console._web.words import sentence

REFUSALS = (HTTPException, auditcore.InputError, auditcore.Refusal)
"""What a form shows beside what was typed."""
_OF_CAUSE = {"unknown": 404, "decided": 409, "edited": 409, "forbidden": 403, "arguments": 422}
_TITLES = {401: "Sign in", 403: "Not allowed", 404: "Not found", 503: "The store does not answer"}
_logger = logging.getLogger("auditcore.console")


@dataclass(frozen=True)
class Problem:
    status: int
    detail: str
    problems: dict[str, str] = field(default_factory=dict)
    """What is wrong, by the name of the field or argument."""
    review: auditcore.Review | None = None
    """As it stands now, after a decision that was refused."""


def problem_of(error: Exception) -> Problem:
    match error:
        case HTTPException():
            return Problem(error.status_code, str(error.detail))
        case RequestValidationError(body=bytes()):
            return Problem(422, "Send the body as JSON, with the header Content-Type: application/json.")
        case RequestValidationError():
            found = {str(entry["loc"][-1]): entry["msg"] for entry in error.errors()}
            return Problem(422, " ".join(f"{name}: {text}." for name, text in found.items()), found)
        case auditcore.DecisionRefused():
            return Problem(_OF_CAUSE[error.cause], sentence(error), dict(error.problems), error.review)
        case NoReason():
            return Problem(422, str(error), {"reason": str(error)})
        case auditcore.InputError():
            return Problem(422, sentence(error))
        case auditcore.Refusal():
            return Problem(409, sentence(error))
        case auditcore.StoreError():
            _logger.warning("%s", error)
            return Problem(503, "The store is down, or refused this. The console's own log says why.")
        case auditcore.AuditError():
            return Problem(500, sentence(error))
    return Problem(500, "Something went wrong. The console's own log says what.")


async def explain(request: Request, error: Exception) -> Response:
    """It asks nothing of the store, which may be what failed."""
    problem = problem_of(error)
    response: Response
    if is_for_programs(request):
        body: dict[str, Any] = readable(problem)
        response = JSONResponse({name: value for name, value in body.items() if value}, problem.status)
    else:
        is_get = request.method == "GET"
        response = render(
            request,
            "problem.html",
            problem.status,
            title=_TITLES.get(problem.status, "That did not work"),
            detail=problem.detail,
            unsure=problem.status >= 500 and not is_get,
            sign_in=problem.status == 401 or request.url.path.startswith("/sign-in"),
            afresh=problem.status == 403,
            then=request.url.path if is_get and not request.url.path.startswith("/sign-in") else "/",
            pulse=None,
        )
    response.headers.update(getattr(error, "headers", None) or {})
    if problem.status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
