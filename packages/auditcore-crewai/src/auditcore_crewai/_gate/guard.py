"""`guard`: the gate inside a tool that somebody else wrote."""

import inspect
import json
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from crewai.tools.base_tool import BaseTool, Tool
from crewai.tools.tool_failure import ToolFailure
from crewai.utilities.string_utils import sanitize_tool_name
from pydantic import Field

from auditcore import InputError
from auditcore.adapter import accepts, apply_gate, declaration, function_from_schema, unwrap_content
from auditcore_crewai._apps import body_of
from auditcore_crewai._gate import mcp as _mcp

_KEPT = ("name", "description", "args_schema", "result_schema", "env_vars", "result_as_answer")
_LIMITS = ("max_usage_count", "tool_failure_policy")
_latest: ContextVar[_mcp.Answer | None] = ContextVar("auditcore_crewai_mcp_answer", default=None)
"""CrewAI words a result for the model just after the call, and passes only the value."""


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
    copy = guarded(tool, decorator)
    if _mcp.may_send_again(tool, declaration(body_of(copy))):
        raise InputError(
            f"{type(tool).__name__} has its own _run, inside which CrewAI may send a write three times: "
            "guard the MCP tool that it extends"
        )
    return copy


def guarded(tool: BaseTool, decorator: Callable[[Any], Any]) -> BaseTool:
    body = body_of(tool)
    from_mcp = _mcp.is_from_mcp(tool)

    def unwrapped(result: Any) -> Any:
        if isinstance(result, ToolFailure):
            raise RuntimeError(result.as_agent_message())
        return unwrap_content(result) if from_mcp else result

    def synchronous(**given: Any) -> Any:
        if isinstance(tool, _mcp.MCPTool) and not _mcp.is_overridden(tool):
            is_write = getattr(declaration(function), "effect", None) == "write"
            _latest.set(answer := _mcp.ask(tool, given, once=is_write))
            return answer.value
        return unwrapped(body(**given))

    async def asynchronous(**given: Any) -> Any:
        return unwrapped(await body(**given))

    def present(result: Any) -> str:
        if (answer := _latest.get()) and answer.value is result and answer.text:
            return answer.text
        is_data = from_mcp and not isinstance(result, str | ToolFailure)
        return json.dumps(result, ensure_ascii=False) if is_data else tool.format_output_for_agent(result)

    call = asynchronous if inspect.iscoroutinefunction(body) else synchronous
    schema = tool.args_schema.model_json_schema(by_alias=False)
    if schema.get("properties"):
        schema["additionalProperties"] = (
            False  # CrewAI drops other arguments, so a misspelt template is caught.
        )
    function = apply_gate(decorator, function_from_schema(sanitize_tool_name(tool.name), schema, call), body)
    accepts(function, tool.args_schema)
    fields = {name: getattr(tool, name) for name in (*_KEPT, *_LIMITS)}
    return _GuardedTool(func=function, present=present, **fields)
