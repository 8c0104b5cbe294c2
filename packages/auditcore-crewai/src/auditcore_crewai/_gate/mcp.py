"""A call of one of CrewAI's MCP tools that the gate can vouch for.

CrewAI's own call sends a request up to three times, and gives back only text, for some errors too.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

from crewai.mcp.client import MCPClient
from crewai.mcp.transports.http import HTTPTransport
from crewai.tools import mcp_tool_wrapper
from crewai.tools.mcp_native_tool import MCPNativeTool
from crewai.tools.mcp_tool_wrapper import MCPToolWrapper

from auditcore.adapter import Declaration, mcp_value
from auditcore_crewai._private import mcp_text

MCPTool = MCPNativeTool | MCPToolWrapper


@dataclass(frozen=True)
class Answer:
    value: Any
    text: str
    """What CrewAI would show the model."""


def is_overridden(tool: MCPTool) -> bool:
    return type(tool)._run not in (MCPNativeTool._run, MCPToolWrapper._run)


def is_from_mcp(tool: object) -> bool:
    return isinstance(tool, MCPTool) or "MCP" in type(tool).__name__


def may_send_again(tool: object, declared: Declaration | None) -> bool:
    """Whether it is a write whose call the gate cannot make itself."""
    return bool(declared and declared.effect == "write" and isinstance(tool, MCPTool) and is_overridden(tool))


def ask(tool: MCPTool, arguments: dict[str, Any], *, once: bool) -> Answer:
    """Any failure, and an error result, is raised."""
    with ThreadPoolExecutor(1) as pool:  # The caller's thread may have a loop running.
        asked = pool.submit(copy_context().run, asyncio.run, _ask(tool, arguments, once))
    if error := asked.exception():  # A transport that fails cancels the call.
        why = str(error) or type(error).__name__
        raise RuntimeError(f"Error executing MCP tool {tool.original_tool_name}: {why}") from error
    result, schema = asked.result()
    text = mcp_text(result)
    if result.isError:
        raise RuntimeError(text)
    return Answer(mcp_value(result.content, result.structuredContent, schema), text)


async def _ask(tool: MCPTool, arguments: dict[str, Any], once: bool) -> tuple[Any, Any]:
    """The server's whole result, and the tool's output schema."""
    client, name, results = _client(tool), tool.original_tool_name, []
    if once:
        client.max_retries = 1
    await client.connect()
    try:
        session: Any = client.session
        send = session.call_tool

        async def call_tool(name: str, cleaned: dict[str, Any]) -> Any:
            # Only a native tool's arguments lose their nulls and empty lists on the way.
            results.append(await send(name, cleaned if isinstance(tool, MCPNativeTool) else arguments))
            return results[-1]

        session.call_tool = call_tool
        # The session would ask for this after the call, when a failure would leave a write in doubt.
        listed = await asyncio.wait_for(session.list_tools(), client.discovery_timeout)
        await client.call_tool_result(name, arguments)
    finally:
        with suppress(Exception):  # It would hide the result, or the first error.
            await client.disconnect()
    return results[-1], next((found.outputSchema for found in listed.tools if found.name == name), None)


def _client(tool: MCPTool) -> MCPClient:
    """A new one for each call."""
    if isinstance(tool, MCPNativeTool):
        return tool._client_factory()  # type: ignore[no-any-return]
    transport = HTTPTransport(url=tool.mcp_server_params["url"])
    return MCPClient(transport, execution_timeout=mcp_tool_wrapper.MCP_TOOL_EXECUTION_TIMEOUT)
