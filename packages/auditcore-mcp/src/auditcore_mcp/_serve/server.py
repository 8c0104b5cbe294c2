"""Offers the tools through the SDK."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

import auditcore
from auditcore.adapter import Reader
from auditcore_mcp._serve.answers import NOTICE
from auditcore_mcp._serve.recorded import recorded
from auditcore_mcp._serve.tools import Tools

_INSTRUCTIONS = (
    "These tools read auditcore's log of what an AI agent did and what each step relied on. Find runs with "
    f"find_runs, then use rank_run, show_run and show_step. They change nothing. {NOTICE}"
)
_READS_ONLY = ToolAnnotations(read_only_hint=True, open_world_hint=False)
_LONGEST_ERROR = 4000


class _Server(MCPServer):
    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        """The SDK would drop a misspelt filter, and the answer would seem to be filtered."""
        for tool in await self.list_tools():
            known = tool.input_schema["properties"]
            if tool.name == name and (unknown := sorted(arguments.keys() - known.keys())):
                raise ToolError(f"{name} has no argument {unknown[0]!r}. It takes: {', '.join(known)}")
        return await super().call_tool(name, arguments, context)


def build(reader: Reader, source: str | None, rules: str | None) -> MCPServer:
    server = _Server(
        "auditcore", instructions=_INSTRUCTIONS, version=auditcore.__version__, log_level="WARNING"
    )
    tools = Tools(reader, source, rules)
    offered: list[Callable[..., Any]]
    offered = [
        tools.find_runs,
        tools.show_run,
        tools.show_step,
        tools.read_text,
        tools.rank_run,
        tools.status,
    ]
    for tool in [*offered, tools.check_rules] if rules else offered:
        description = " ".join((inspect.getdoc(tool) or "").split())
        server.add_tool(_explaining(tool), description=description, annotations=_READS_ONLY)
    return server


def _explaining(tool: Callable[..., Any]) -> Callable[..., Any]:
    """The SDK keeps the text of any other exception from the client."""

    @functools.wraps(tool)
    def call(**arguments: Any) -> Any:
        try:
            return tool(**arguments)
        except auditcore.AuditError as error:
            raise ToolError(recorded(_LONGEST_ERROR, text=str(error))["text"]) from error

    return call
