"""What was typed into a form, and how a page shows it again with a refusal."""

from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request

from auditcore import DecisionRefused
from auditcore_console._web.api import MAX_REASON
from auditcore_console._web.problems import problem_of


async def _typed(request: Request) -> dict[str, str]:
    typed = {name: value for name, value in (await request.form()).items() if isinstance(value, str)}
    if len(typed.get("reason", "").replace("\r\n", "\n")) > MAX_REASON:
        raise HTTPException(422, f"A reason can have {MAX_REASON:,} characters at most.")
    return typed


Typed = Annotated[dict[str, str], Depends(_typed)]


def refused(error: Exception, typed: dict[str, str], what: str | None = None) -> dict[str, Any]:
    """The values for `render`."""
    problem = problem_of(error)
    detail = problem.detail
    if (
        isinstance(error, DecisionRefused) and problem.status == 409
    ):  # The core's message is worded for programmers.
        detail = "It had been decided or changed just before. This is how it stands now."
    return {
        "status": problem.status,
        "refusal": f"{what} was not recorded. {detail}" if what else detail,
        "problems": dict(problem.problems),
        "typed": typed,
    }
