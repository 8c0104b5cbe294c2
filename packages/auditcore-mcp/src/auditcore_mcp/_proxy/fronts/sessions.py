"""HTTP in the handshake revisions. Each session has its own connection to the server."""

import asyncio
import json
import secrets
from contextlib import suppress
from functools import partial

from mcp.server.streamable_http import MCP_SESSION_ID_HEADER, StreamableHTTPServerTransport
from starlette.requests import Request
from starlette.types import Message, Send

from auditcore_mcp._proxy.fronts.connection import LAST_SECONDS, Connection
from auditcore_mcp._proxy.fronts.responses import reject
from auditcore_mcp._proxy.gate.conversations import IDLE_SECONDS
from auditcore_mcp._proxy.gate.proxy import Proxy
from auditcore_mcp._proxy.wire.exchange import Exchange
from auditcore_mcp._proxy.wire.messages import part

MOST_SESSIONS = 256
"""Each may be a process."""
_HAS_CLOSED = "auditcore.has_closed"


class Sessions:
    def __init__(self, proxy: Proxy) -> None:
        self._proxy = proxy
        self._open: dict[str, StreamableHTTPServerTransport] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def handle(self, request: Request, send: Send) -> None:
        scope, body = request.scope, await request.body()
        if session := request.headers.get(MCP_SESSION_ID_HEADER):
            if (transport := self._open.get(session)) is None:
                return await reject(404, "Session not found")(scope, request.receive, send)
        elif request.method != "POST" or not _is_handshake(body):
            return await reject(400, "Missing session ID")(scope, request.receive, send)
        elif len(self._open) >= MOST_SESSIONS:
            return await reject(503, "Too many open sessions")(scope, request.receive, send)
        else:
            transport = await self._begin()
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive() -> Message:
            return unread.pop() if unread else await request.receive()

        async def watch(message: Message) -> None:
            await send(message)
            if not session and message.get("status", 200) >= 400:
                await transport.terminate()

        has_closed = scope[_HAS_CLOSED] = asyncio.get_running_loop().create_future()
        try:
            return await transport.handle_request(scope, receive, watch)
        finally:
            has_closed.set_result(None)

    async def close(self) -> None:
        for transport in list(self._open.values()):
            await transport.terminate()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _begin(self) -> StreamableHTTPServerTransport:
        session, ready = secrets.token_hex(16), asyncio.Event()
        transport = self._open[session] = StreamableHTTPServerTransport(session, idle_timeout=IDLE_SECONDS)
        self._tasks.add(task := asyncio.create_task(self._serve(session, transport, ready)))
        task.add_done_callback(self._tasks.discard)
        await ready.wait()
        return transport

    async def _serve(
        self, session: str, transport: StreamableHTTPServerTransport, ready: asyncio.Event
    ) -> None:
        async with transport.connect() as streams:
            ready.set()
            connection, streaming = Connection(self._proxy), set[asyncio.Future[None]]()
            connection.on_exchange = partial(_follow, streaming)
            # In a task of its own, so that the idle scope does not cancel its tidying up too.
            serving = asyncio.create_task(connection.serve(*streams))
            assert transport.idle_scope
            with transport.idle_scope:
                await asyncio.wait([serving, connection.server_has_left], return_when=asyncio.FIRST_COMPLETED)
            del self._open[session]
            if streaming:  # The last replies, which may say that a write is in doubt, are on their way.
                await asyncio.wait(streaming, timeout=LAST_SECONDS)
            if not transport.is_terminated:
                await transport.terminate()
            await serving


def _follow(streaming: set[asyncio.Future[None]], exchange: Exchange, request: Request) -> None:
    """In these revisions a closed stream cancels nothing. But the reply has nowhere to go."""
    exchange.headers = request.headers
    streaming.add(has_closed := request.scope[_HAS_CLOSED])
    has_closed.add_done_callback(streaming.discard)
    has_closed.add_done_callback(lambda _: exchange.abandon())


def _is_handshake(body: bytes) -> bool:
    with suppress(ValueError, RecursionError):
        return part(json.loads(body)).get("method") == "initialize"
    return False
