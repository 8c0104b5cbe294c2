"""Addresses for browsers, probes and programmers."""

from typing import Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from auditcore_console._web.rendering import TheDesk, assets, render, take_pulse

router = APIRouter()


@router.get("/static/{name}", include_in_schema=False)
async def static(name: str) -> Response:
    if not (asset := assets().get(name)):
        raise HTTPException(404)
    return Response(asset.text, headers={"Cache-Control": "max-age=31536000"}, media_type=asset.media_type)


@router.get("/healthz", tags=["Monitoring"])
def health(desk: TheDesk) -> dict[str, str]:
    """200 while the store answers, and 503 while it does not. It needs no token."""
    desk.reader.revision()
    return {"status": "ok"}


@router.get("/metrics", tags=["Monitoring"], response_class=Response)
def metrics(request: Request) -> Response:
    """For Prometheus. It needs a token."""
    body, media_type = request.app.state.metrics.exposition()
    return Response(body, media_type=media_type)


@router.get("/docs", include_in_schema=False, dependencies=[Depends(take_pulse)])
def manual(request: Request) -> Response:
    document = request.app.openapi()
    groups: dict[str, list[dict[str, Any]]] = {}
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            groups.setdefault(operation["tags"][0], []).append({"method": method, "path": path, **operation})
    return render(request, "api.html", groups=groups, schemas=document["components"]["schemas"], address=None)
