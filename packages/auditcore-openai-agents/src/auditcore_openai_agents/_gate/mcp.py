"""The gate inside a local MCP server's `call_tool`, where every agent and `auditcore.execute` meet it."""

import asyncio
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from agents import FunctionTool

from auditcore import ActionBlocked, InputError, Refusal
from auditcore.adapter import apply_gate, declaration, mcp_value, unwrap_content, warn
from auditcore_openai_agents import _sdk

Function = Callable[..., Any]


class MCPToolError(RuntimeError):
    """The server answered with an error, which does not say whether anything happened."""


@dataclass
class _Exchange:
    """One call from outside. The gate's second reads are made inside it, with its `meta`."""

    meta: dict[str, Any] = field(default_factory=dict)
    answers: dict[str, Any] = field(default_factory=dict)


_exchange: ContextVar[_Exchange | None] = ContextVar("auditcore_mcp_exchange", default=None)
_heard: ContextVar[list[Any] | None] = ContextVar("auditcore_mcp_heard", default=None)


class Tap:
    """Stands in for one server's `call_tool`. With no guards it only passes on the whole answer."""

    def __init__(self, server: Any) -> None:
        self._server, self._call_tool = server, server.call_tool
        self.guards: dict[str, Function] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        server.call_tool, server._auditcore_tap = self.call_tool, self

    def guard(self, decorator: Callable[[Function], Function]) -> None:
        async def mcp_tool(**arguments: Any) -> Any:
            return await self._send(name, arguments)

        gated = apply_gate(decorator, mcp_tool)
        declared = declaration(gated)
        if declared is None or declared.name == mcp_tool.__name__:
            raise InputError('name the tool of the server: guard(server, writes("...", name="pay"))')
        if (name := declared.name) in self.guards:
            raise InputError(f"{name} of the MCP server {self._server.name} is already guarded")
        if why := would_retry(self._server, gated):
            raise InputError(why)
        mcp_tool.__qualname__ = f"{self._server.name}.{name}"
        self.guards[name] = gated

    async def call_tool(
        self, tool_name: str, arguments: dict[str, Any] | None, *more: Any, **meta: Any
    ) -> Any:
        if tool_name not in self.guards:
            answer = await self._request(tool_name, arguments, *more, **meta)
            if (heard := _heard.get()) is not None:
                heard.append(answer)
            return answer
        exchange = _Exchange({"meta": more[0]} if more else meta)
        token = _exchange.set(exchange)
        try:
            require_one_attempt(self._server, self.guards[tool_name])
            value = await self.guards[tool_name](**with_defaults(self._server, tool_name, arguments or {}))
        except Refusal as refusal:
            return _answer(str(refusal), failed=True)
        except MCPToolError:
            return exchange.answers[tool_name]
        finally:
            _exchange.reset(token)
        return exchange.answers.get(tool_name) or _answer(value)

    async def _send(self, name: str, arguments: dict[str, Any]) -> Any:
        exchange = _exchange.get() or _Exchange()
        answer = exchange.answers[name] = await self._request(name, arguments, **exchange.meta)
        return value_of(self._server, name, answer)

    async def _request(self, *args: Any, **keywords: Any) -> Any:
        """A synchronous write reads again from a loop of its own, and the session belongs to one loop."""
        request, loop = self._call_tool(*args, **keywords), self.find_loop()
        if loop is asyncio.get_running_loop():
            return await request
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(request, loop))

    def find_loop(self) -> asyncio.AbstractEventLoop:
        """The session's, which is the one that asks first."""
        if self._loop is None or not self._loop.is_running():
            self._loop = asyncio.get_running_loop()
        return self._loop


def tap(server: Any) -> Tap:
    return vars(server).get("_auditcore_tap") or Tap(server)


def guards(server: Any) -> Mapping[str, Function]:
    found = vars(server).get("_auditcore_tap")
    return found.guards if found else {}


def guard_of(tool: FunctionTool) -> Function | None:
    origin = _sdk.mcp_origin(tool)
    return guards(origin[0]).get(origin[1]) if origin else None


def would_retry(server: Any, gated: Function) -> str | None:
    """Why this server must not carry this write, if it is one."""
    declared, retries = declaration(gated), getattr(server, "max_retry_attempts", 0)
    if not (retries and declared and declared.effect == "write"):
        return None
    return (
        f"the MCP server {server.name} has max_retry_attempts={retries}, so it could "
        "send a write again after the gate had let it through once: set it to 0"
    )


def require_one_attempt(server: Any, gated: Function) -> None:
    """The setting can be changed after `guard` has looked at it."""
    if why := would_retry(server, gated):
        warn(why)
        raise ActionBlocked(f"The write did not run: {why}.")


@contextmanager
def listening(tool: FunctionTool) -> Iterator[list[Any]]:
    """The unguarded answers of the server of `tool`. The SDK drops their errors and structured content."""
    if origin := _sdk.mcp_origin(tool):
        tap(origin[0])
    heard: list[Any] = []
    token = _heard.set(heard if origin else None)
    try:
        yield heard
    finally:
        _heard.reset(token)


def value_of(server: Any, name: str, answer: Any) -> Any:
    """What the tool returned. An error result is raised."""
    fields = _fields(answer)
    if fields.get("isError"):
        raise MCPToolError(str(unwrap_content(answer.content)))
    return mcp_value(
        answer.content, fields.get("structuredContent"), _listed(server, name).get("outputSchema")
    )


def _listed(server: Any, name: str) -> Any:
    return next((_fields(tool) for tool in server.cached_tools or () if tool.name == name), {})


def with_defaults(server: Any, name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Templates and keys see a parameter's default whether or not the model spelt it."""
    properties = _listed(server, name).get("inputSchema", {}).get("properties", {}).items()
    defaults = {key: spec["default"] for key, spec in properties if spec.get("default") is not None}
    return {**defaults, **arguments}


def _fields(model: Any) -> Any:
    """Under their names on the wire, which mcp 1 and 2 share."""
    return model.model_dump(by_alias=True)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _answer(value: Any, *, failed: bool = False) -> Any:
    from mcp.types import CallToolResult

    content = [{"type": "text", "text": as_text(value)}]
    return CallToolResult.model_validate({"content": content, "isError": failed})
