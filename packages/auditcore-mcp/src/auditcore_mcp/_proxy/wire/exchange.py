"""One request of a client, while the proxy has it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from mcp.shared.inbound import mcp_param_headers, x_mcp_header_map
from mcp_types import CLIENT_CAPABILITIES_META_KEY, LOG_LEVEL_META_KEY, JSONRPCRequest

from auditcore_mcp._proxy.wire import messages
from auditcore_mcp._proxy.wire.link import Link, Tell, routing_headers
from auditcore_mcp._proxy.wire.messages import Json, Reply, part, with_meta, without

CONVERSATION_KEY, CALL_KEY = "auditcore/conversation", "auditcore/call"
CONVERSATION_HEADER = "Auditcore-Conversation"
_TASKS = "io.modelcontextprotocol/tasks"


@dataclass
class Exchange:
    request: JSONRPCRequest
    link: Link
    tell: Tell
    """Sends the client a message about this request."""
    connection: str | None = None
    """The conversation of its connection or session, if it came in one."""
    headers: Mapping[str, str] | None = None
    """Those that the client sent, by their names in lower case."""
    is_first_call: bool = False
    """No tool call came before it in its conversation, in this process."""
    abandoned: bool = False
    """The client has not cancelled it, but can no longer get the reply."""
    on_abandoned: Callable[[], None] | None = None

    @property
    def meta(self) -> Json:
        return part(self.request.params, "_meta")

    @property
    def conversation(self) -> str | None:
        named = self.meta.get(CONVERSATION_KEY) or (self.headers or {}).get(CONVERSATION_HEADER.lower())
        return str(named) if named else self.connection

    @property
    def has_own_conversation(self) -> bool:
        """Its conversation has no name that another connection could give, and so ends with this one."""
        return self.conversation == self.link.conversation

    @property
    def identity(self) -> str | None:
        """What this request shares with a copy of itself. Only a handshake forbids using an id twice."""
        if named := self.meta.get(CALL_KEY):
            return f"named/{named}"
        return None if messages.stateless_revision(self.request) else f"{self.link.name}/{self.request.id!r}"

    def abandon(self) -> None:
        self.abandoned = True
        if self.on_abandoned:
            self.on_abandoned()

    async def forward(self, schema: Json | None = None) -> Reply:
        """Send it as it came. `schema` is its tool's, which may want arguments repeated in headers."""
        if self.headers is None or not messages.stateless_revision(self.request):
            return await self.ask(self.request, schema)
        given = {name: value for name, value in self.headers.items() if name.startswith("mcp-")}
        return await self.link.ask(self.request, self.tell, without(given, "mcp-session-id"))

    async def ask(self, request: JSONRPCRequest, schema: Json | None = None) -> Reply:
        headers = routing_headers(request)
        if headers and schema:
            headers |= mcp_param_headers(x_mcp_header_map(schema), part(request.params, "arguments"))
        return await self.link.ask(request, self.tell, headers)

    def own_request(self, method: str, params: Json) -> JSONRPCRequest:
        """A request that the proxy makes for this client, and of which the client hears nothing."""
        meta = without(self.meta, "progressToken", LOG_LEVEL_META_KEY, CALL_KEY)
        return messages.request(method, without_tasks({**params, "_meta": meta} if meta else params))


def without_tasks(params: Json) -> Json:
    """Without the client's offer to take a task, whose work would go on after the gate had closed."""
    offered = part(params, "_meta", CLIENT_CAPABILITIES_META_KEY)
    if _TASKS not in (extensions := part(offered, "extensions")):
        return params
    return with_meta(
        params, CLIENT_CAPABILITIES_META_KEY, {**offered, "extensions": without(extensions, _TASKS)}
    )
