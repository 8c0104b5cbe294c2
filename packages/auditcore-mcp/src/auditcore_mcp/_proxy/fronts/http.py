"""Serving Streamable HTTP, and who may use it."""

import asyncio
import hmac
import ipaddress
import os
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress

import uvicorn
from mcp.server.transport_security import (
    RequestBodyLimitMiddleware,
    TransportSecurityMiddleware,
    TransportSecuritySettings,
)
from mcp.shared.inbound import MCP_PROTOCOL_VERSION_HEADER
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from auditcore import InputError
from auditcore_mcp._proxy.fronts.connection import LAST_SECONDS, uninterrupted
from auditcore_mcp._proxy.fronts.responses import reject
from auditcore_mcp._proxy.fronts.sessions import Sessions
from auditcore_mcp._proxy.fronts.stateless import Stateless
from auditcore_mcp._proxy.gate.proxy import Proxy

TOKEN_VARIABLE = "AUDITCORE_MCP_TOKEN"
PATH = "/mcp"
_SHORTEST_TOKEN = 16
_MOST_BYTES = 32 * 2**20


class Endpoint:
    """Raises InputError if it must not, or cannot, listen there."""

    def __init__(self, host: str, port: int, origins: Sequence[str]) -> None:
        self._token = os.environ.get(TOKEN_VARIABLE, "").strip()
        if not self._token and not _is_loopback(host):
            raise InputError(f"--host {host} lets other machines in, so set {TOKEN_VARIABLE} to a token")
        if self._token and len(self._token) < _SHORTEST_TOKEN:
            raise InputError(f"{TOKEN_VARIABLE} must have at least {_SHORTEST_TOKEN} characters")
        family, spelt = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
        try:
            self._socket = socket.create_server((host, port), family=family)
        except OSError as error:
            raise InputError(f"cannot listen on {spelt}:{port}: {error.strerror}") from error
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._url = f"http://{spelt}:{self._socket.getsockname()[1]}{PATH}"
        names = ["127.0.0.1", "localhost", "[::1]", *([spelt] if _is_loopback(host) else [])]
        local = [name + port for name in names for port in ("", ":*")]
        self._security = TransportSecurityMiddleware(
            TransportSecuritySettings(
                allowed_hosts=local,
                allowed_origins=[*(f"http://{name}" for name in local), *(o.rstrip("/") for o in origins)],
                validate_host=not self._token,  # A page that has rebound a name does not have the token.
            )
        )

    async def serve(self, proxy: Proxy) -> None:
        sessions, stateless = Sessions(proxy), Stateless(proxy)

        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            request = Request(scope, receive)
            if refusal := await self._refusal(request):
                await refusal(scope, receive, send)
                return
            revision = request.headers.get(MCP_PROTOCOL_VERSION_HEADER)
            front = sessions if revision in (None, *HANDSHAKE_PROTOCOL_VERSIONS) else stateless
            with suppress(ClientDisconnect):
                await RequestBodyLimitMiddleware(
                    lambda scope, receive, send: front.handle(Request(scope, receive), send), _MOST_BYTES
                )(scope, receive, send)

        config = uvicorn.Config(
            app, log_level="warning", lifespan="off", ws="none", timeout_graceful_shutdown=LAST_SECONDS
        )
        print(f"auditcore: listening on {self._url}", file=sys.stderr, flush=True)
        try:
            await uvicorn.Server(config).serve([self._socket])
        finally:
            await uninterrupted(asyncio.gather(sessions.close(), stateless.close()))

    async def _refusal(self, request: Request) -> Response | None:
        if refusal := await self._security.validate_request(request, is_post=request.method == "POST"):
            return refusal
        if request.url.path.rstrip("/") != PATH:
            return reject(404, f"The endpoint is {PATH}")
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if self._token and not (
            scheme.lower() == "bearer" and hmac.compare_digest(token.strip().encode(), self._token.encode())
        ):
            refusal = reject(401, "The proxy needs its token, as `Authorization: Bearer TOKEN`")
            refusal.headers["WWW-Authenticate"] = "Bearer"
        return refusal


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"
