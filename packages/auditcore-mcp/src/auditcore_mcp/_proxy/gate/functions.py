"""A function for each tool, for the core's gate to go inside."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from auditcore.adapter import by_rules, function_from_schema
from auditcore_mcp._proxy.gate.tools import Tool
from auditcore_mcp._proxy.wire.messages import Json, without

Send = Callable[[str, Json], Awaitable[Any]]
_send: ContextVar[Send] = ContextVar("auditcore_mcp_send")
_NO_PARAMETERS = ("self", "cls", "_rest")
"""As parameters, these would not be taken for data. Left out, they arrive like any unlisted argument."""


def gated_function(tool: Tool, rules: str) -> Callable[..., Awaitable[Any]]:
    """It belongs to no connection, so a second read goes out on that of the write which needs it."""
    name = tool.name

    async def body(**arguments: Any) -> Any:
        return await _send.get()(name, arguments)

    properties = {
        key: spec if _is_plain(spec) else without(spec, "anyOf", "oneOf", "type", "enum")
        for key, spec in without(tool.properties, *_NO_PARAMETERS).items()
    }
    schema = {
        **without(tool.schema, "additionalProperties"),
        "properties": properties,
        "required": tool.required,
    }
    return by_rules(name, rules)(function_from_schema(name, schema, body))


def _is_plain(spec: Any) -> bool:
    """Whether its types are spelt with objects and lists. JSON Schema also allows `true`."""
    members = isinstance(spec, dict) and (spec.get("anyOf") or spec.get("oneOf") or [])
    return (
        isinstance(members, list)
        and all(map(_is_plain, members))
        and isinstance(spec.get("type", ""), str | list)
        and isinstance(spec.get("enum", []), list)
    )


@contextmanager
def sending_with(send: Send) -> Iterator[None]:
    token = _send.set(send)
    try:
        yield
    finally:
        _send.reset(token)
