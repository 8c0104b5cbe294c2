"""One connection to the server. It numbers requests itself, so callers' ids and its own never meet."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any
from uuid import uuid4

import httpx2
from mcp.shared.exceptions import SessionNotFoundError
from mcp.shared.inbound import (
    MCP_METHOD_HEADER,
    MCP_NAME_HEADER,
    MCP_PROTOCOL_VERSION_HEADER,
    NAME_BEARING_METHODS,
    encode_header_value,
)
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY
from mcp_types import (
    METHOD_NOT_FOUND,
    JSONRPCError,
    JSONRPCMessage,
    JSONRPCNotification,
    JSONRPCRequest,
    JSONRPCResponse,
)

from auditcore.adapter import NotBegun, Unanswered
from auditcore_mcp._proxy.wire import messages
from auditcore_mcp._proxy.wire.messages import CANCELLED, LISTEN, Reply, part, with_meta
from auditcore_mcp._proxy.wire.servers import Server, TurnedAway

Tell = Callable[[JSONRPCMessage], None]
_TOKEN = "progressToken"
_UNSENT = (httpx2.ConnectError, httpx2.ConnectTimeout, TurnedAway)


@dataclass
class _Asked:
    request: JSONRPCRequest
    tell: Tell
    reply: asyncio.Future[Reply]

    @property
    def token(self) -> Any:
        return part(self.request.params, "_meta").get(_TOKEN)


class Link:
    """`tell` gets what belongs to no request. Without it, the link serves callers who must be kept apart."""

    def __init__(self, server: Server, tell: Tell | None = None) -> None:
        self.name = uuid4().hex
        self.conversation = f"mcp-{self.name[:16]}"
        """For a client that has this link to itself, and names none."""
        self._server, self._tell = server, tell
        self._asked: dict[Any, _Asked] = {}
        self._ids = count(1)
        self._outgoing = asyncio.Queue[SessionMessage | None]()
        self._revision: str | None = None
        """The one that a handshake has agreed on."""
        self._was_open = False
        self.trouble: str | None = None
        """Why it carries no more messages."""
        self.failed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._ended = asyncio.create_task(self._run())

    def send(self, message: JSONRPCMessage, headers: Mapping[str, str] | None = None) -> None:
        agreed = {MCP_PROTOCOL_VERSION_HEADER: self._revision} if self._revision else {}
        metadata = ClientMessageMetadata(headers={**agreed, **(headers or {})})
        self._outgoing.put_nowait(SessionMessage(message, metadata))

    async def ask(self, request: JSONRPCRequest, tell: Tell, headers: Mapping[str, str]) -> Reply:
        """Raises NotBegun or Unanswered if the server gives no reply. Cancelling it cancels the request."""
        if self.trouble:
            raise NotBegun(self.trouble)
        number = next(self._ids)
        asked = self._asked[number] = _Asked(request, tell, asyncio.get_running_loop().create_future())
        sent = request.model_copy(update={"id": number})
        if self._tell is None and asked.token is not None:
            sent.params = with_meta(request.params, _TOKEN, number)
        self.send(sent, headers)
        try:
            return await asked.reply
        except asyncio.CancelledError as cancellation:
            reason = {"reason": cancellation.args[0]} if cancellation.args else {}
            self.send(messages.notification(CANCELLED, {"requestId": number, **reason}))
            raise
        finally:
            self._asked.pop(number, None)

    async def close(self) -> None:
        self._outgoing.put_nowait(None)
        await asyncio.wait([self._ended], timeout=1)  # A server that does not read would hold it for ever.
        if not self.trouble:
            self._ended.cancel()
        await asyncio.wait([self._ended])

    async def _run(self) -> None:
        try:
            async with self._server.connect() as (incoming, outgoing):
                self._was_open = True
                halves = [
                    asyncio.create_task(self._read(incoming)),
                    asyncio.create_task(self._write(outgoing)),
                ]
                try:
                    await asyncio.wait(halves, return_when=asyncio.FIRST_COMPLETED)
                finally:
                    self._fail("the connection to the server has closed")
                    for half in halves:
                        half.cancel()
                    await asyncio.gather(*halves, return_exceptions=True)
        except Exception as error:
            cause = error.strerror if isinstance(error, OSError) else type(error).__name__
            self._fail(f"the server {self._server.name} could not be started: {cause}")

    def _fail(self, trouble: str) -> None:
        if self.trouble:
            return
        self.trouble = trouble
        self.failed.set_result(None)
        for asked in self._asked.values():
            if not asked.reply.done():
                asked.reply.set_exception((Unanswered if self._was_open else NotBegun)(self.trouble))

    async def _write(self, outgoing: Any) -> None:
        while message := await self._outgoing.get():
            await outgoing.send(message)

    async def _read(self, incoming: Any) -> None:
        async for item in incoming:
            if isinstance(item, Exception):  # A line that is no message. The SDK has logged it.
                continue
            message = self._server.screened(item.message)
            if isinstance(message, JSONRPCRequest | JSONRPCNotification):
                self._pass_on(message)
            elif message.id is None and self._tell:
                self._tell(message)
            elif (asked := self._asked.pop(message.id, None)) and not asked.reply.done():
                self._answer(asked, message, item.metadata)
            if getattr(item.metadata, "error_type", None) is SessionNotFoundError:
                return

    def _answer(self, asked: _Asked, reply: Reply, metadata: object) -> None:
        if isinstance(reply, JSONRPCError) and (failure := getattr(metadata, "error_type", None)):
            # The transport made this error up.
            cause = getattr(metadata, "cause", None)
            unsent = failure is SessionNotFoundError or isinstance(cause, _UNSENT)
            why = str(cause) if isinstance(cause, TurnedAway) else reply.error.message
            if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
                why = f"the server {self._server.name} could not be reached ({type(cause).__name__})"
            asked.reply.set_exception((NotBegun if unsent else Unanswered)(why))
            return
        reply.id = asked.request.id
        if isinstance(reply, JSONRPCResponse):
            if asked.request.method == "initialize":
                self._revision = str(reply.result.get("protocolVersion", ""))
            if SUBSCRIPTION_ID_META_KEY in part(reply.result, "_meta"):
                reply.result = with_meta(reply.result, SUBSCRIPTION_ID_META_KEY, reply.id)
        asked.reply.set_result(reply)

    def _pass_on(self, message: JSONRPCRequest | JSONRPCNotification) -> None:
        if isinstance(message, JSONRPCRequest) and self._tell is None:
            self.send(messages.error(message.id, METHOD_NOT_FOUND, "a stateless client takes no requests"))
        elif (subscription := part(message.params, "_meta").get(SUBSCRIPTION_ID_META_KEY)) is not None:
            if asked := self._numbered(subscription):
                message.params = with_meta(message.params, SUBSCRIPTION_ID_META_KEY, asked.request.id)
                asked.tell(message)
        elif message.method == CANCELLED and (
            asked := self._listening(part(message.params).get("requestId"))
        ):
            message.params = {**part(message.params), "requestId": asked.request.id}
            asked.tell(message)
        elif tell := self._audience(message):
            tell(message)

    def _numbered(self, number: Any) -> _Asked | None:
        return self._asked.get(number) if isinstance(number, int) else None

    def _listening(self, number: Any) -> _Asked | None:
        asked = self._numbered(number)
        return asked if asked and asked.request.method == LISTEN else None

    def _audience(self, message: JSONRPCRequest | JSONRPCNotification) -> Tell | None:
        """Only progress says which request it is about, but over HTTP each request has its own stream."""
        waiting = [asked for asked in self._asked.values() if asked.request.method != LISTEN]
        if message.method == "notifications/progress":
            token = part(message.params).get(_TOKEN)
            if self._tell:
                return next((asked.tell for asked in waiting if asked.token == token), self._tell)
            if asked := self._numbered(token):
                message.params = {**part(message.params), _TOKEN: asked.token}
            return asked.tell if asked else None
        if message.method.endswith(("/list_changed", "/updated")):
            return self._tell
        return waiting[-1].tell if len(waiting) == 1 or (waiting and self._tell) else self._tell


def routing_headers(request: JSONRPCRequest) -> dict[str, str]:
    """What a stateless request repeats in its HTTP headers."""
    if not (revision := messages.stateless_revision(request)):
        return {}
    headers = {MCP_PROTOCOL_VERSION_HEADER: revision, MCP_METHOD_HEADER: request.method}
    name = part(request.params).get(NAME_BEARING_METHODS.get(request.method, "taskId"))
    if isinstance(name, str):
        headers[MCP_NAME_HEADER] = name
    return {header: encode_header_value(value) for header, value in headers.items()}
