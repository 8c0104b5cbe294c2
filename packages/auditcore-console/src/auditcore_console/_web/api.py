"""The JSON API. Its docstrings are its manual."""

from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field

from auditcore import Review, Step, Trace, analyze_run
from auditcore.adapter import ActionStanding, Attention, Overview, RunSummary, readable
from auditcore_console._access.door import Caller, session_of
from auditcore_console._jobs import operations, reviews, runs
from auditcore_console._web.rendering import TheDesk

# The door has checked the token. This only tells OpenAPI of it.
router = APIRouter(prefix="/api", dependencies=[Depends(HTTPBearer(auto_error=False))])
MAX_REASON = 2000


class Reasoned(BaseModel):
    # A mistyped `arguments` must not approve the original ones.
    model_config = ConfigDict(extra="forbid")
    reason: str | None = Field(None, max_length=MAX_REASON, description="Why. It is recorded.")


class Approval(Reasoned):
    arguments: dict[str, Any] | None = Field(
        None, description="New values, by name. To agree with another's edit, send the values that you saw."
    )
    role: str | None = Field(None, description="One of yours. By default, the first that the review awaits.")


class Settlement(Reasoned):
    outcome: operations.Finding = Field(description="`look_up` asks the tool's lookup, and needs no reason.")
    result: Any = Field(None, description="What a repeat of the action returns.")


class PauseOrder(Reasoned):
    scope: operations.Scope
    name: str | None = Field(None, max_length=500, description="Of the tool, resource or model.")


class Me(BaseModel):
    id: str
    roles: list[str]
    csrf: str | None = Field(description="With a session cookie, send this as X-CSRF-Token in each POST.")


class Version(BaseModel):
    version: str


class Reviews(BaseModel):
    reviews: list[Review]
    next: str | None
    total: int | None


class OneReview(BaseModel):
    review: Review


class Conversation(BaseModel):
    steps: list[Step]


class OneAction(BaseModel):
    action: ActionStanding


class Runs(BaseModel):
    runs: list[RunSummary]
    next: str | None


class OneRun(BaseModel):
    run: Trace
    findings: list[dict[str, Any]] = Field(description="Those of an open run may be taken back.")


def _json(value: Any) -> Response:
    """Arguments and results may be of any type. The models above describe the answers, and check nothing."""
    return JSONResponse(readable(value))


@router.get("/me", tags=["Session"])
async def me(request: Request, person: Caller) -> Me:
    """Who you are. Your decisions are recorded under this `id`."""
    session = session_of(request)
    return Me(id=person.id, roles=sorted(person.roles), csrf=session.csrf if session else None)


@router.get("/version", tags=["Session"])
def version(desk: TheDesk) -> Version:
    """It differs once anything more is stored. It is cheap to ask often."""
    return Version(version=desk.reader.revision())


@router.get("/reviews", tags=["Reviews"], response_model=Reviews)
def list_reviews(desk: TheDesk, closed: bool = False, after: str | None = None, limit: int = 100) -> Response:
    """The open reviews, oldest first, or the closed ones, newest first. Give `next` as `after` for more."""
    page = desk.reader.reviews(closed=closed, after=after, limit=limit)
    return _json({"reviews": page.items, "next": page.next, "total": page.total})


@router.get("/reviews/{review_id}", tags=["Reviews"], response_model=OneReview)
def one_review(desk: TheDesk, review_id: str) -> Response:
    """One review, with what the agent saw and the latest values."""
    return _json({"review": reviews.look(desk, review_id)})


@router.get("/reviews/{review_id}/conversation", tags=["Reviews"], response_model=Conversation)
def conversation(desk: TheDesk, review_id: str) -> Response:
    """The last steps of its conversation, up to the call that was held."""
    return _json({"steps": desk.reader.conversation(reviews.find(review_id).id)})


@router.post("/reviews/{review_id}/approve", tags=["Reviews"], response_model=OneReview)
def approve(person: Caller, review_id: str, body: Approval | None = None) -> Response:
    """Approve it, as it is or with other arguments. It stays pending until enough people have."""
    return _json({"review": reviews.approve(person, review_id, **dict(body or Approval.model_validate({})))})


@router.post("/reviews/{review_id}/reject", tags=["Reviews"], response_model=OneReview)
def reject(person: Caller, review_id: str, body: Reasoned) -> Response:
    """Reject it, or take back an approval that has not been used. The model is told the reason."""
    return _json({"review": reviews.reject(person, review_id, reason=body.reason)})


@router.get("/attention", tags=["Needs a person"], response_model=Attention)
def attention(desk: TheDesk) -> Response:
    """The actions that need a person, and the pauses in force."""
    return _json(desk.reader.attention())


@router.get("/actions/{action_id}", tags=["Needs a person"], response_model=OneAction)
def one_action(desk: TheDesk, action_id: str) -> Response:
    """One action that began, as it stands now."""
    return _json({"action": operations.find(desk, action_id)})


@router.post("/actions/{action_id}/settle", tags=["Needs a person"], response_model=OneAction)
def settle(desk: TheDesk, person: Caller, action_id: str, body: Settlement) -> Response:
    """Say what became of an action that needs a person."""
    return _json({"action": operations.settle(desk, person, action_id, **dict(body))})


@router.post("/actions/{action_id}/undo", tags=["Needs a person"], response_model=OneAction)
def undo(desk: TheDesk, person: Caller, action_id: str, body: Reasoned) -> Response:
    """Undo an action. If its tool has no undo, it comes back with `needs` set to `reversal`."""
    return _json({"action": operations.undo(desk, person, action_id, reason=body.reason)})


@router.post("/pause", tags=["Needs a person"], response_model=Attention)
def pause(desk: TheDesk, person: Caller, body: PauseOrder) -> Response:
    """Hold writes for review, in every worker."""
    operations.pause(person, body.scope, body.name, reason=body.reason)
    return attention(desk)


@router.post("/unpause", tags=["Needs a person"], response_model=Attention)
def unpause(desk: TheDesk, person: Caller, body: PauseOrder) -> Response:
    """Lift a pause. What it held stays in the inbox."""
    operations.unpause(person, body.scope, body.name, reason=body.reason)
    return attention(desk)


@router.get("/runs", tags=["Runs"], response_model=Runs)
def search(desk: TheDesk, wanted: Annotated[runs.Search, Query()]) -> Response:
    """The runs that meet every condition, newest first."""
    page = runs.search(desk, wanted)
    return _json({"runs": page.items, "next": page.next})


@router.get("/runs/{run_id}", tags=["Runs"], response_model=OneRun)
def one_run(desk: TheDesk, run_id: str) -> Response:
    """One run's steps, with what each rested on and each action's story. It may still be running."""
    trace = runs.find(desk, run_id)
    return _json({"run": trace, "findings": analyze_run(trace).findings if trace.steps else []})


@router.post("/runs/{run_id}/bundle", tags=["Runs"], response_class=Response)
def bundle(desk: TheDesk, run_id: str) -> Response:
    """The run's signed evidence, as a ZIP file. This is a POST because it seals the log first."""
    run = runs.find(desk, run_id).id
    headers = {"Content-Disposition": f'attachment; filename="run-{quote(run, safe="")}.zip"'}
    return Response(desk.reader.bundle(run), media_type="application/zip", headers=headers)


@router.get("/overview", tags=["Runs"], response_model=Overview)
def overview(
    desk: TheDesk, since: str = "7d", until: str | None = None, by: Literal["hour", "day"] = "day"
) -> Response:
    """Figures over time, by tool and by rule. Each has the `filter` that finds its runs."""
    return _json(desk.reader.overview(since, until, by=by))
