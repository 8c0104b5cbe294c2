"""Looking back: the search, one run, and the overview."""

from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from markupsafe import Markup

from auditcore import InputError
from auditcore.adapter import run_html
from auditcore_console._jobs import runs
from auditcore_console._web import api
from auditcore_console._web.forms import refused
from auditcore_console._web.rendering import TheDesk, render, take_pulse

router = APIRouter(include_in_schema=False, dependencies=[Depends(take_pulse)])
router.post("/runs/{run_id}/bundle")(api.bundle)


@router.get("/runs")
def search(request: Request, desk: TheDesk, wanted: Annotated[runs.Search, Query()]) -> Response:
    conditions = [pair for pair in request.query_params.multi_items() if pair[1] and pair[0] != "after"]
    values: dict[str, Any] = {"wanted": wanted, "conditions": conditions}
    try:
        return render(request, "runs.html", page=runs.search(desk, wanted), **values)
    except InputError as error:
        return render(request, "runs.html", page=None, address=None, **values, **refused(error, {}))


@router.get("/runs/{run_id}")
def one(request: Request, desk: TheDesk, run_id: str) -> Response:
    trace = runs.find(desk, run_id)
    calls = [step.guard for step in trace.steps if step.guard and (step.guard.state or step.guard.review)]
    view = Markup(run_html(trace, page_of=_page_of))
    return render(request, "run.html", run=trace, calls=calls, view=view, page_of=_page_of)


def _page_of(call: Any) -> str:
    return f"/reviews/{call.review.id}" if call.review and not call.state else f"/actions/{call.action_id}"


@router.get("/overview")
def overview(request: Request, desk: TheDesk, period: Literal["24h", "7d", "30d"] = "7d") -> Response:
    # The hour or day that has begun is one of them.
    since = {"24h": "23h", "7d": "6d", "30d": "29d"}[period]
    figures = desk.overview(since, "hour" if period == "24h" else "day")
    if figures is None:
        return render(request, "overview.html", period=period, overview=None)
    spelling = "%a %H:%M" if period == "24h" else "%a %d %b"
    names = [f"{datetime.fromtimestamp(part.since):{spelling}}" for part in figures.periods]
    return render(
        request,
        "overview.html",
        period=period,
        overview=figures,
        periods=list(zip(names, figures.periods, strict=True)),
        zone=datetime.now().astimezone().tzname(),
    )
