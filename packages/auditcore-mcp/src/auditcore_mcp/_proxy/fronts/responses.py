"""JSON-RPC messages as HTTP responses."""

from mcp_types import INVALID_REQUEST, JSONRPCMessage
from starlette.responses import Response

from auditcore_mcp._proxy.wire import messages


def as_text(message: JSONRPCMessage) -> str:
    return message.model_dump_json(by_alias=True, exclude_unset=True)


def respond(message: JSONRPCMessage, status: int) -> Response:
    return Response(as_text(message), status, media_type="application/json")


def reject(status: int, why: str) -> Response:
    return respond(messages.error(None, INVALID_REQUEST, why), status)
