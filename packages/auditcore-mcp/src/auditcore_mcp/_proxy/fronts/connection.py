"""A client that has the server to itself: over standard input and output, or in an HTTP session."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from mcp.shared.message import ServerMessageMetadata, SessionMessage
from mcp_types import JSONRPCMessage, JSONRPCNotification, JSONRPCRequest, RequestId

from auditcore_mcp._proxy.gate.proxy import Proxy
from auditcore_mcp._proxy.wire.exchange import Exchange
from auditcore_mcp._proxy.wire.link import Link
from auditcore_mcp._proxy.wire.messages import CALL, CANCELLED, LISTEN, part

LAST_SECONDS = 10
"""How long requests may go on after their client has left. A write that is cut short is in doubt."""


async def uninterrupted(ending: Awaitable[object]) -> None:
    """A signal that comes while the proxy is ending anyway must not leave a server running."""
    task = asyncio.ensure_future(ending)
    with suppress(asyncio.CancelledError):
        await asyncio.shield(task)
    await task


class Connection:
    def __init__(self, proxy: Proxy, conversation: str | None = None) -> None:
        self._outgoing = asyncio.Queue[SessionMessage | None]()
        self._working: dict[asyncio.Task[None], Exchange] = {}
        self._link = Link(proxy.server, self._tell)
        self._proxy, self._conversation = proxy, conversation or self._link.conversation
        self.server_has_left = self._link.failed
        self.on_exchange: Callable[[Exchange, Any], None] | None = None
        """Is shown each request, with the HTTP request that brought it."""
        self.trouble: str | None = None
        """Why it ended, if the server ended it."""

    async def serve(self, incoming: Any, outgoing: Any) -> None:
        """Until the client or the server leaves."""
        reading, writing = (
            asyncio.create_task(self._read(incoming)),
            asyncio.create_task(self._write(outgoing)),
        )
        try:
            await asyncio.wait([reading, self.server_has_left], return_when=asyncio.FIRST_COMPLETED)
            self.trouble = self._link.trouble
            if finite := [task for task, about in self._working.items() if about.request.method != LISTEN]:
                await asyncio.wait(finite, timeout=LAST_SECONDS)
        finally:
            await uninterrupted(self._end(reading, writing))

    async def _end(self, reading: asyncio.Task[None], writing: asyncio.Task[None]) -> None:
        tasks = [reading, *self._working]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._proxy.conversations.end(self._conversation, self.trouble)
        self._outgoing.put_nowait(None)
        await asyncio.wait([writing], timeout=1)
        writing.cancel()
        await asyncio.gather(writing, self._link.close(), return_exceptions=True)

    def _tell(self, message: JSONRPCMessage, about: RequestId | None = None) -> None:
        self._proxy.overhear(message)
        self._outgoing.put_nowait(SessionMessage(message, ServerMessageMetadata(related_request_id=about)))

    async def _write(self, outgoing: Any) -> None:
        async with outgoing:
            while message := await self._outgoing.get():
                await outgoing.send(message)

    async def _read(self, incoming: Any) -> None:
        async for item in incoming:
            if isinstance(item, Exception):  # It is no message, and the SDK has told the client so.
                continue
            message = item.message
            if isinstance(message, JSONRPCRequest):
                self._begin(message, item.metadata)
                await asyncio.sleep(0)  # It goes out before whatever follows it.
            elif isinstance(message, JSONRPCNotification) and message.method == CANCELLED:
                self._cancel(message)
            elif not (isinstance(message, JSONRPCNotification) and message.method == CALL):
                self._link.send(message)  # A lenient server would run a call that has no id.

    def _begin(self, request: JSONRPCRequest, metadata: ServerMessageMetadata | None) -> None:
        exchange = Exchange(
            request, self._link, lambda told: self._tell(told, request.id), self._conversation
        )
        if self.on_exchange and metadata:
            self.on_exchange(exchange, metadata.request_context)
        task = asyncio.create_task(self._answer(exchange, metadata))
        self._working[task] = exchange
        task.add_done_callback(self._working.pop)

    async def _answer(self, exchange: Exchange, metadata: ServerMessageMetadata | None) -> None:
        try:
            self._tell(await self._proxy.reply(exchange))
        except asyncio.CancelledError:
            if metadata and metadata.on_request_unanswered:
                await metadata.on_request_unanswered()
            raise

    def _cancel(self, notification: JSONRPCNotification) -> None:
        params = part(notification.params)
        for task, exchange in self._working.items():
            if exchange.request.id == params.get("requestId") and not task.cancelling():
                task.cancel(params.get("reason"))
