"""What the adapter needs from CrewAI besides its seams, and what differs between its releases."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

import crewai
from packaging.version import Version

SAVES_ARTIFACTS = Version(crewai.__version__).release >= (1, 15, 44) or hasattr(crewai.Task, "_save_artifact")
"""A release that should have the method and does not is refused, since a playback might write its files."""
LOOP = f"crewai.{'agents' if find_spec('crewai.agents.agent_executor') else 'experimental'}.agent_executor"
"""The module of the agent loop, which has moved."""
NEEDED = (
    "crewai:Task._original_description",
    "crewai:Agent._original_role",
    "crewai:Agent._times_executed",
    "crewai.flow.runtime:Flow._definition",
    "crewai.flow.runtime:Flow._state",
    "crewai.tools.structured_tool:CrewStructuredTool._original_tool",
    "crewai.tools.base_tool:BaseTool._claim_usage",
)


def mcp_text(result: Any) -> str:
    """What CrewAI shows the model of an MCP result. Its earlier releases show only the first block."""
    if find_spec("crewai.mcp.content"):
        return str(import_module("crewai.mcp.content").content_blocks_to_text(result.content))
    return str(getattr(result.content[0], "text", result.content[0]) if result.content else result)
