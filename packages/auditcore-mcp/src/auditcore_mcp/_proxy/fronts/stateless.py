"""HTTP in the stateless revision. Each request stands alone, and closing it cancels it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import pydantic_core
from mcp.server.streamable_http import check_accept_headers
from mcp.shared.inbound import (
    ERROR_CODE_HTTP_STATUS,
    InboundLadderRejection,
    classify_inbound_request,
    find_duplicated_routing_header,
    validate_mcp_param_headers,
)
from mcp_types import (
    HEADER_MISMATCH,
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    PARSE_ERROR,
    JSONRPCError,
    JSONRPCMessage,
    JSONRPCNotification,
    JSONRPCRequest,
    JSONRPCResponse,
)
from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Send

from auditcore_mcp._proxy.fronts.responses import as_text, reject, respond
from auditcore_mcp._proxy.gate.proxy import Proxy
from auditcore_mcp._proxy.wire import messages
from auditcore_mcp._proxy.wire.exchange import Exchange
from auditcore_mcp._proxy.wire.link import Link
from auditcore_mcp._proxy.wire.messages import CALL, Reply, part

_PING_SECONDS = 15
_STREAM_HEADERS = {"cache-control": "no-cache, no-transform", "x-accel-buffering": "no"}
_ORDINARY_ERRORS = (PARSE_ERROR, INVALID_REQUEST, INVALID_PARAMS)
"""For a request that is well formed, these are the handler's, and go with status 200."""


class Stateless:
    def __init__(self, proxy: Proxy) -> None:
        self._proxy = proxy
        self._shared: Link | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    async def handle(self, http: Request, send: Send) -> None:
        request = await _parsed(http)
        if isinstance(request, Response):
            return await request(http.scope, http.receive, send)
        told = asyncio.Queue[JSONRPCMessage]()
        self._tasks.add(working := asyncio.create_task(self._answer(request, http, told)))
        working.add_done_callback(self._tasks.discard)
        leaving, first = asyncio.ensure_future(http.receive()), asyncio.create_task(told.get())
        try:
            # The status depends on the reply, so the stream begins only when something else must be sent.
            await asyncio.wait([first, leaving], timeout=_PING_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if first.done() and isinstance(reply := first.result(), JSONRPCResponse | JSONRPCError):
                await respond(reply, _status(reply))(http.scope, http.receive, send)
            else:
                stream = StreamingResponse(
                    _events(first, told, leaving), 200, _STREAM_HEADERS, "text/event-stream"
                )
                await stream.stream_response(send)
        finally:
            for task in (leaving, first, working):
                task.cancel()
        return None

    async def close(self) -> None:
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._shared:
            await self._shared.close()

    async def _answer(
        self, request: JSONRPCRequest, http: Request, told: asyncio.Queue[JSONRPCMessage]
    ) -> None:
        def tell(message: JSONRPCMessage) -> None:
            self._proxy.overhear(message)
            told.put_nowait(message)

        async with self._link() as link:
            exchange = Exchange(request, link, tell, headers=http.headers)
            tell(await self._header_mismatch(exchange) or await self._proxy.reply(exchange))

    @asynccontextmanager
    async def _link(self) -> AsyncIterator[Link]:
        """Requests share one process. To a URL each has its own stream, which tells what belongs to it."""
        if not self._proxy.server.is_remote:
            if self._shared is None or self._shared.trouble:
                self._shared = Link(self._proxy.server)
            yield self._shared
            return
        link = Link(self._proxy.server)
        try:
            yield link
        finally:
            self._tasks.add(closing := asyncio.create_task(link.close()))
            closing.add_done_callback(self._tasks.discard)

    async def _header_mismatch(self, exchange: Exchange) -> Reply | None:
        """The server cannot check them for a call that the gate answers, nor over standard input."""
        request, catalog = exchange.request, self._proxy.catalog
        if request.method != CALL:
            return None
        await catalog.complete(exchange)
        tool = catalog.tools.get(str(part(request.params).get("name")))
        arguments = part(request.params, "arguments")
        found = tool and validate_mcp_param_headers(tool.schema, arguments, exchange.headers or {})
        return messages.error(request.id, found.code, found.message) if found else None


async def _parsed(http: Request) -> JSONRPCRequest | Response:
    """The request, or the response that ends the matter."""
    if http.method != "POST":
        return Response(status_code=405, headers={"Allow": "POST"})
    if not all(check_accept_headers(http)):
        return reject(406, "The client must accept application/json and text/event-stream")
    try:
        body = pydantic_core.from_json(await http.body())
        if isinstance(body, dict) and "id" not in body:
            JSONRPCNotification.model_validate(body)
            return Response(status_code=202)  # The revision has none that a client sends over HTTP.
        request = JSONRPCRequest.model_validate(body)
    except ValidationError:
        return reject(400, "The body must be one JSON-RPC request or notification")
    except ValueError:
        return respond(messages.error(None, PARSE_ERROR, "Parse error"), 400)
    if twice := find_duplicated_routing_header(http.headers.items()):
        return respond(messages.error(request.id, HEADER_MISMATCH, f"{twice} appears more than once"), 400)
    if isinstance(fault := classify_inbound_request(body, headers=http.headers), InboundLadderRejection):
        return respond(messages.error(request.id, fault.code, fault.message, fault.data), 400)
    if request.method == "initialize":  # It would turn the process that all share to a handshake revision.
        return respond(messages.error(request.id, METHOD_NOT_FOUND, "Method not found"), 404)
    return request


def _status(reply: Reply) -> int:
    if isinstance(reply, JSONRPCResponse) or reply.error.code in _ORDINARY_ERRORS:
        return 200
    return ERROR_CODE_HTTP_STATUS.get(reply.error.code, 200)


async def _events(
    upcoming: asyncio.Task[JSONRPCMessage],
    told: asyncio.Queue[JSONRPCMessage],
    leaving: asyncio.Future[Any],
) -> AsyncIterator[str]:
    try:
        while not leaving.done():
            if not upcoming.done():
                yield ": ping\r\n\r\n"
            else:
                yield f"event: message\r\ndata: {as_text(message := upcoming.result())}\r\n\r\n"
                if isinstance(message, JSONRPCResponse | JSONRPCError):
                    return
                upcoming = asyncio.create_task(told.get())
            await asyncio.wait(
                [upcoming, leaving], timeout=_PING_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
    finally:
        upcoming.cancel()
