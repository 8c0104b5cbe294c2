"""Every request passes here first. An address needs a person unless it is listed as open."""

from collections.abc import Awaitable, Callable
from typing import Annotated
from urllib.parse import urlencode, urlsplit

from fastapi import Depends, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from auditcore_console._access.oidc import CALLBACK, SignIn
from auditcore_console._access.people import Person, token_holder
from auditcore_console._access.rates import Rate
from auditcore_console._access.sessions import Session, Sessions, same_secret
from auditcore_console._config import Config, is_loopback

_OPEN = {"/healthz", "/sign-in", CALLBACK, "/signed-out"}
_BY_ANY_NAME = {"/healthz", "/metrics"}  # Probes and scrapers use the machine's own address.
_READING = {"GET", "HEAD"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def is_for_programs(request: Request) -> bool:
    return str(request.scope["path"]).startswith(("/api/", "/metrics", "/healthz", "/openapi.json"))


def local_address(address: str) -> str:
    """`address` if it stays on this site, or else the inbox."""
    stays = address.startswith("/") and not address.startswith(("//", "/\\")) and address.isprintable()
    return address if stays else "/"


def _address_of(request: Request) -> str:
    return request.client.host if request.client else ""


class Access:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.sign_in = SignIn(config, config.provider) if config.provider else None
        self.cookie = config.cookie("session")
        self._sessions = Sessions(config.session_seconds)
        self._token_holder = token_holder(config)
        self._reads, self._changes = Rate(600, 50), Rate(120, 5)  # For each person.
        self._strangers, self._attempts = Rate(600, 50), Rate(60, 1)  # For each address.

    async def admit(self, request: Request) -> Response | None:
        """Notes the person on the request; or answers in the page's place; or raises."""
        path = request.scope["path"]
        if path not in _BY_ANY_NAME:
            self._require_own_host(request)
        if request.method not in _READING:
            self._require_own_origin(request)
        if path in _OPEN or path.startswith("/static/"):
            self._strangers.spend(_address_of(request))
            return None
        is_page = request.method == "GET" and not is_for_programs(request)
        if is_page and "token" in request.query_params and not self.sign_in:
            rest = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"])
            person = await self.by_token(request, request.query_params["token"])
            return self.enter(request, person, f"{path}?{rest}" if rest else path)
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            request.state.person = await self.by_token(request, token.strip())
        elif session := self._sessions.find(request.cookies.get(self.cookie, "")):
            request.state.person, request.state.session = session.person, session
        elif is_page and self.sign_in:
            here = f"{path}?{request.url.query}".removesuffix("?")
            return RedirectResponse(f"/sign-in?{urlencode({'next': here})}", 303)
        else:
            lost = "" if request.method in _READING else " Nothing was changed."
            raise HTTPException(401, f"You are not signed in, or your session has ended.{lost}")
        (self._reads if request.method in _READING else self._changes).spend(request.state.person.id)
        return None

    def count_attempt(self, request: Request) -> None:
        self._attempts.spend(_address_of(request))

    async def by_token(self, request: Request, token: str) -> Person:
        """Only wrong tokens use up attempts. Once they have, a right one waits too, or guessing would pay."""
        self.count_attempt(request)
        if same_secret(token, self.config.token):
            person = self._token_holder
        elif self.sign_in and token.count(".") == 2:
            person = await self.sign_in.bearer(token)
        else:
            raise HTTPException(401, "That token is not this console's.")
        self._attempts.refund(_address_of(request))
        return person

    def enter(self, request: Request, person: Person, then: str) -> Response:
        response = RedirectResponse(local_address(then), 303)
        earlier = self._sessions.find(request.cookies.get(self.cookie, ""))
        if (
            earlier and not self.sign_in
        ):  # The link was opened again, and forms in other tabs must still work.
            return response
        self._sessions.end(request.cookies.get(self.cookie, ""))
        cookie = self._sessions.begin(person)
        response.set_cookie(self.cookie, cookie, secure=self.config.is_https, httponly=True, samesite="lax")
        return response

    def leave(self, request: Request) -> Response:
        self._sessions.end(request.cookies.get(self.cookie, ""))
        response = RedirectResponse("/signed-out", 303)
        response.delete_cookie(self.cookie, secure=self.config.is_https, httponly=True)
        return response

    def _require_own_host(self, request: Request) -> None:
        """A page elsewhere can point a name of its own at this address. A tunnel may change the port."""
        try:
            host = urlsplit(f"//{request.headers.get('host', '')}").hostname
        except ValueError:
            host = None
        if host != urlsplit(self.config.url).hostname and (self.sign_in or not is_loopback(host)):
            raise HTTPException(
                400, f"This console answers at {self.config.url}. A proxy must pass on the Host header."
            )

    def _require_own_origin(self, request: Request) -> None:
        own = {None, self.config.url, None if self.sign_in else f"http://{request.headers.get('host')}"}
        if request.headers.get("origin") not in own:
            raise HTTPException(403, "That request came from another site. Nothing was changed.")


class Door:
    def __init__(
        self, app: ASGIApp, access: Access, explain: Callable[[Request, Exception], Awaitable[Response]]
    ) -> None:
        self._app, self._access, self._explain = app, access, explain
        lasting = {"Strict-Transport-Security": "max-age=31536000"} if access.config.is_https else {}
        self._headers = _HEADERS | lasting

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        has_begun = False

        async def send_with_headers(message: Message) -> None:
            nonlocal has_begun
            if message["type"] == "http.response.start":
                has_begun = True
                headers = MutableHeaders(scope=message)
                for name, value in self._headers.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope)
        try:
            answer = await self._access.admit(request)
        except HTTPException as refusal:
            answer = await self._explain(request, refusal)
        try:
            await (answer or self._app)(scope, receive, send_with_headers)
        except Exception as error:
            if not has_begun:
                await (await self._explain(request, error))(scope, receive, send_with_headers)
            raise  # The server logs it.


def session_of(request: Request) -> Session | None:
    return getattr(request.state, "session", None)


async def require_own_form(request: Request) -> None:
    """A browser sends its cookie whoever made the form, so a change must also show the session's secret."""
    if request.method in _READING or not (session := session_of(request)):
        return
    given = request.headers.get("x-csrf-token") or (await request.form()).get("csrf")
    if not same_secret(str(given), session.csrf):
        raise HTTPException(403, "That form is not from this session. Nothing was changed: open it again.")


async def _person(request: Request) -> Person:
    person: Person = request.state.person
    return person


async def _access(request: Request) -> Access:
    access: Access = request.app.state.access
    return access


Caller = Annotated[Person, Depends(_person)]
TheAccess = Annotated[Access, Depends(_access)]
