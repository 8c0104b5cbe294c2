"""`guard`: the gate inside a tool that somebody else wrote."""

import inspect
import json
from collections.abc import Callable
from typing import Any

from crewai.tools.base_tool import BaseTool, Tool
from crewai.tools.tool_failure import ToolFailure
from crewai.utilities.string_utils import sanitize_tool_name
from pydantic import Field

from auditcore import InputError
from auditcore.adapter import declaration, function_from_schema, unwrap_content
from auditcore_crewai._apps import body_of

_KEPT = ("name", "description", "args_schema", "result_schema", "env_vars", "result_as_answer")
_LIMITS = ("max_usage_count", "tool_failure_policy")


class _GuardedTool(Tool[..., Any]):
    present: Callable[[Any], str] = Field(exclude=True)

    def format_output_for_agent(self, raw_result: Any) -> str:
        return self.present(raw_result)


def guard(tool: BaseTool, decorator: Callable[[Any], Any]) -> BaseTool:
    """A tool like `tool`, which calls it through `auditcore.reads(...)` or `auditcore.writes(...)`.

    Templates name the arguments of its schema. A failure that it reports is raised, so that it is neither
    taken for a value that was read nor for a write that succeeded.
    """
    if not isinstance(tool, BaseTool):
        raise InputError(
            f"guard takes a CrewAI tool, not {type(tool).__name__}; decorate a function directly"
        )
    body = body_of(tool)
    if declaration(body):
        raise InputError(f"{tool.name} is already marked with reads or writes")
    from_mcp = "MCP" in type(tool).__name__

    def unwrapped(result: Any) -> Any:
        if isinstance(result, ToolFailure):
            raise RuntimeError(result.as_agent_message())
        return unwrap_content(result) if from_mcp else result

    def synchronous(**given: Any) -> Any:
        return unwrapped(body(**given))

    async def asynchronous(**given: Any) -> Any:
        return unwrapped(await body(**given))

    def present(result: Any) -> str:
        is_data = from_mcp and not isinstance(result, str | ToolFailure)
        return json.dumps(result, ensure_ascii=False) if is_data else tool.format_output_for_agent(result)

    call = asynchronous if inspect.iscoroutinefunction(body) else synchronous
    schema = tool.args_schema.model_json_schema(by_alias=False)
    if schema.get("properties"):
        schema["additionalProperties"] = (
            False  # CrewAI drops other arguments, so a misspelt template is caught.
        )
    function = decorator(function_from_schema(sanitize_tool_name(tool.name), schema, call))
    if declaration(function) is None:
        raise InputError("guard's second argument is auditcore.reads(...) or auditcore.writes(...)")
    fields = {name: getattr(tool, name) for name in (*_KEPT, *_LIMITS)}
    return _GuardedTool(func=function, present=present, **fields)
