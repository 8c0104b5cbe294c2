"""What a reply to `tools/call` says about the call."""

import json
from typing import Any

import mcp_types
from mcp_types import JSONRPCError, JSONRPCRequest

from auditcore.adapter import NotBegun, Unanswered, mcp_value, unwrap_content
from auditcore_mcp._proxy.gate.tools import Tool, violation
from auditcore_mcp._proxy.wire import messages
from auditcore_mcp._proxy.wire.messages import Json, Reply

_BEFORE_THE_TOOL = {
    mcp_types.METHOD_NOT_FOUND,
    mcp_types.HEADER_MISMATCH,
    mcp_types.MISSING_REQUIRED_CLIENT_CAPABILITY,
    mcp_types.UNSUPPORTED_PROTOCOL_VERSION,
    mcp_types.URL_ELICITATION_REQUIRED,
}
"""Not INVALID_PARAMS: some servers also send that when a tool's result does not fit its schema."""
_FROM_THE_TRANSPORT = {
    mcp_types.CONNECTION_CLOSED,
    mcp_types.REQUEST_TIMEOUT,
    mcp_types.PARSE_ERROR,
    mcp_types.INVALID_REQUEST,
    mcp_types.INTERNAL_ERROR,
}
"""The SDK gives these for an answer that was lost or garbled, such as a gateway's 504."""


class MCPToolError(RuntimeError):
    """The server answered with an error, which does not say whether anything happened."""


def value_of(reply: Reply, output_schema: Json | None) -> Any:
    """What the tool returned. Any other reply is raised."""
    if isinstance(reply, JSONRPCError):
        code, text = reply.error.code, reply.error.message
        if code in _BEFORE_THE_TOOL:
            raise NotBegun(text)
        raise Unanswered(text) if code in _FROM_THE_TRANSPORT else MCPToolError(text)
    result = reply.result
    if (kind := result.get("resultType", "complete")) == "input_required":
        raise NotBegun("the server asked the client for input")
    if kind != "complete" or ("task" in result and "content" not in result):
        raise Unanswered("the server answered with a task, whose result the proxy does not follow")
    if result.get("isError"):
        raise MCPToolError(str(unwrap_content(result.get("content"))))
    return mcp_value(result.get("content"), result.get("structuredContent"), output_schema)


def rebuilt(request: JSONRPCRequest, tool: Tool, value: Any) -> Reply:
    """For a repeat of which the log has only the value, as when a person settled its doubt."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    content = {"content": [{"type": "text", "text": text}]}
    if not tool.output_schema:
        return messages.result(request, content)
    for structured in (value, {"result": value}):
        if isinstance(structured, dict) and not violation(tool.output_schema, structured):
            return messages.result(request, {**content, "structuredContent": structured})
    return messages.tool_error(request, f"{tool.name} was already done, and its result was: {text}")
