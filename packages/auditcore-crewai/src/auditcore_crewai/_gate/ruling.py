"""A rule file over tools that have no decorator."""

from contextlib import suppress
from typing import Any

from crewai import Agent, Crew
from crewai.tools.base_tool import BaseTool
from crewai.utilities.string_utils import sanitize_tool_name

from auditcore import ActionBlocked
from auditcore.adapter import Options, Scope, declaration, report_unmatched, ruled_copy
from auditcore_crewai._apps import DELEGATION, body_of, options_of
from auditcore_crewai._gate import mcp as _mcp
from auditcore_crewai._gate.guard import guarded


def prepare(app: Any) -> None:
    """Make the guarded copies now: a process that only runs reviews finds them by name."""
    if not (isinstance(app, Crew | Agent) and (options := options_of(app)) and options.has_rules):
        return
    parts = [*app.tasks, *app.agents, app.manager_agent] if isinstance(app, Crew) else [app]
    tools = [tool for part in parts if part for tool in part.tools or ()]
    for tool in tools:
        if not declaration(body_of(tool)):
            with suppress(Exception):  # One with no JSON Schema, say. It fails if a rule ever names it.
                ruled(options, tool)
    if not any(getattr(part, field, None) for part in parts for field in ("mcps", "apps", "a2a")):
        report_unmatched([*(sanitize_tool_name(tool.name) for tool in tools), *DELEGATION], options.rules)


def ruled(under: Scope | Options, tool: Any) -> BaseTool:
    """The copy through which the rule file gates a tool."""
    if not isinstance(tool, BaseTool):
        raise ActionBlocked("The call did not run: the rule file names its tool, which is no BaseTool.")
    return ruled_copy(under, tool, sanitize_tool_name(tool.name), _uncounted, body=body_of(tool))


def _uncounted(tool: BaseTool, decorator: Any) -> BaseTool:
    return guarded(tool, decorator).model_copy(update={"max_usage_count": None})


def call_ruled(tool: BaseTool, copy: BaseTool, given: dict[str, Any]) -> Any:
    """The agent still holds `tool`, which counts its uses and words its results."""
    if _mcp.may_send_again(tool, declaration(body_of(copy))):
        raise ActionBlocked(f"{tool.name} did not run: CrewAI may send it three times inside its own _run.")
    if used_up := tool._claim_usage():
        return used_up
    result = copy.run(**given)
    return copy.format_output_for_agent(result) if _mcp.is_from_mcp(tool) else result
