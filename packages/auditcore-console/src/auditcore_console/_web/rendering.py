"""Templates, and the few files that pages load."""

import hashlib
from functools import cache
from importlib.resources import files
from typing import Annotated, Any, NamedTuple
from urllib.parse import urlencode

from fastapi import Depends, Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from auditcore.adapter import page_asset
from auditcore_console._access.door import session_of
from auditcore_console._jobs.desk import Desk
from auditcore_console._web import words

_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


class Asset(NamedTuple):
    text: str
    media_type: str
    address: str
    """It changes with the text, so that browsers may keep it for good."""


@cache
def assets() -> dict[str, Asset]:
    texts = {file.name: file.read_text("utf-8") for file in (files("auditcore_console") / "static").iterdir()}
    texts |= {"page.css": page_asset("page.css"), "page.js": page_asset("page.js")}
    return {
        name: Asset(text, _TYPES[kind], f"/static/{name}?v={hashlib.sha256(text.encode()).hexdigest()[:12]}")
        for name, text in texts.items()
        if (kind := name.rpartition(".")[2]) in _TYPES
    }


_templates = Environment(
    loader=PackageLoader("auditcore_console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(words=words, assets=assets)
_templates.filters.update(humane=words.humane, shown=words.shown, sentence=words.sentence, query=urlencode)


def render(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    session = session_of(request)
    context = {
        "config": request.app.state.desk.config,
        "person": getattr(request.state, "person", None),
        "csrf": session.csrf if session else "",
        "pulse": getattr(request.state, "pulse", None),
        "address": f"{request.url.path}?{request.url.query}".removesuffix("?"),
        "refusal": None,
        "typed": {},
        "problems": {},
    }
    html = _templates.get_template(template).render(context | values)
    return HTMLResponse(html.encode(errors="replace"), status)


async def _desk(request: Request) -> Desk:
    desk: Desk = request.app.state.desk
    return desk


TheDesk = Annotated[Desk, Depends(_desk)]


def take_pulse(request: Request, desk: TheDesk) -> None:
    """Before a page reads anything: what is stored meanwhile then makes it update."""
    request.state.pulse = desk.pulse()
