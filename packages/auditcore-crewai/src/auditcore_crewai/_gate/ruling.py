"""A rule file over tools that have no decorator."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from crewai import Agent, Crew
from crewai.tools.base_tool import BaseTool
from crewai.utilities.string_utils import sanitize_tool_name

from auditcore import ActionBlocked
from auditcore.adapter import Options, Scope, accepts, declaration, prepare_copy, report_unmatched, ruled_copy
from auditcore_crewai._apps import DELEGATION, body_of, options_of
from auditcore_crewai._gate import mcp as _mcp
from auditcore_crewai._gate.guard import guarded


def prepare(app: Any) -> None:
    """Prepare the guarded copies: a process that only runs reviews finds them by name."""
    if not (isinstance(app, Crew | Agent) and (options := options_of(app))):
        return
    for tool in _tools_of(app):
        accepts(body_of(tool), getattr(tool, "args_schema", None))
        if options.has_rules and not declaration(body_of(tool)):
            prepare_copy(options, tool, sanitize_tool_name(tool.name), partial(ruled, options, tool))
    if options.has_rules and _shows_its_tools(app):
        report_unmatched(_names(tool.name for tool in _tools_of(app)), options.rules)


def report_after_run(app: Any, offered: Iterable[str]) -> None:
    """A Flow builds its crews as it runs, and a server lists its tools only then."""
    if (options := options_of(app)) and options.has_rules and not _shows_its_tools(app):
        names = _names([*offered, *(tool.name for tool in _tools_of(app))])
        report_unmatched(names, options.rules, so_far=True)


def _parts(app: Any) -> list[Any]:
    parts = [*app.tasks, *app.agents, app.manager_agent] if isinstance(app, Crew) else [app]
    return [part for part in parts if part and isinstance(app, Crew | Agent)]


def _tools_of(app: Any) -> list[Any]:
    return [tool for part in _parts(app) for tool in part.tools or ()]


def _shows_its_tools(app: Any) -> bool:
    remote = (getattr(part, field, None) for part in _parts(app) for field in ("mcps", "apps", "a2a"))
    return isinstance(app, Crew | Agent) and not any(remote)


def _names(tools: Iterable[str]) -> list[str]:
    return [*map(sanitize_tool_name, tools), *DELEGATION]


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
