"""Parts of messages. They stay JSON, since the SDK's models would drop the fields that they do not know."""

from typing import Any

from mcp_types import (
    PROTOCOL_VERSION_META_KEY,
    ErrorData,
    JSONRPCError,
    JSONRPCNotification,
    JSONRPCRequest,
    JSONRPCResponse,
    RequestId,
)

Json = dict[str, Any]
Reply = JSONRPCResponse | JSONRPCError
CALL, LIST, LISTEN = "tools/call", "tools/list", "subscriptions/listen"
CANCELLED = "notifications/cancelled"


def part(holder: Any, *path: str) -> Json:
    """The object at that path, or an empty one if anything else is there."""
    for name in path:
        holder = holder.get(name) if isinstance(holder, dict) else None
    return holder if isinstance(holder, dict) else {}


def without(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}


def with_meta(holder: Json | None, name: str, value: Any) -> Json:
    return {**(holder or {}), "_meta": {**part(holder, "_meta"), name: value}}


def stateless_revision(request: JSONRPCRequest) -> str | None:
    """The revision that a request names. One that follows a handshake names none."""
    revision = part(request.params, "_meta").get(PROTOCOL_VERSION_META_KEY)
    return revision if isinstance(revision, str) else None


def request(method: str, params: Json) -> JSONRPCRequest:
    """One of the proxy's own. The link gives it its id."""
    return JSONRPCRequest(jsonrpc="2.0", id=0, method=method, params=params)


def notification(method: str, params: Json) -> JSONRPCNotification:
    return JSONRPCNotification(jsonrpc="2.0", method=method, params=params)


def error(request_id: RequestId | None, code: int, message: str, data: Any = None) -> JSONRPCError:
    told = ErrorData(code=code, message=message, **({} if data is None else {"data": data}))
    return JSONRPCError(jsonrpc="2.0", id=request_id, error=told)


def result(asked: JSONRPCRequest, fields: Json) -> JSONRPCResponse:
    required = {"resultType": "complete"} if stateless_revision(asked) else {}
    return JSONRPCResponse(jsonrpc="2.0", id=asked.id, result={**required, **fields})


def tool_error(asked: JSONRPCRequest, text: str) -> JSONRPCResponse:
    return result(asked, {"content": [{"type": "text", "text": text}], "isError": True})
