"""What the adapter needs from the SDK beyond its stable interface, and the check that it is still there."""

import copy
import json
from collections.abc import Callable
from functools import cache, reduce
from importlib import import_module
from inspect import getattr_static
from typing import Any, TypeVar

import agents
from agents import Agent, FunctionTool, Handoff, RunContextWrapper, RunState

from auditcore import AuditError

TESTED_WITH = "0.28.0"
T = TypeVar("T")

_NEEDED = {
    "agents.agent": ["AgentBase.get_all_tools"],
    "agents.handoffs": ["Handoff._agent_ref"],
    "agents.result": ["RunResultBase._trace_state", "RunResultStreaming.run_loop_task"],
    "agents.run": ["AgentRunner", "get_default_agent_runner", "set_default_agent_runner"],
    "agents.tool": [
        "FunctionTool.__wrapped__",
        "FunctionTool._agent_instance",
        "FunctionTool._mcp_server_ref",
        "FunctionTool._mcp_tool_binding",
        "_DEFAULT_FAILURE_HANDLED_ATTR",
        "_get_function_tool_invoke_context",
        "maybe_invoke_function_tool_failure_error_function",
        "set_function_tool_failure_error_function",
        "with_function_tool_failure_error_handler",
    ],
    "agents.tracing.traces": ["TraceState.from_json"],
    "agents.util._approvals": ["evaluate_function_tool_approval"],
}
_NEEDED_ON_A_STATE = ("_context", "_trace_state")


@cache
def check() -> None:
    """Raise rather than record less in silence."""
    state: RunState[Any] = RunState(RunContextWrapper(None), "", Agent("probe"))
    missing = [f"agents.RunState.{name}" for name in _NEEDED_ON_A_STATE if not hasattr(state, name)]
    for module, names in _NEEDED.items():
        for name in names:
            try:
                reduce(getattr_static, name.split("."), import_module(module))
            except (ImportError, AttributeError):
                missing.append(f"{module}.{name}")
    if missing:
        raise AuditError(
            f"openai-agents {agents.__version__} has no {', '.join(missing)}, which auditcore-openai-agents "
            f"needs. It was tested with openai-agents=={TESTED_WITH}: install that, or a newer adapter."
        )


def altered(original: T, **changes: Any) -> T:
    """A shallow copy. `copy.copy` would validate a tool's schema again, on every turn."""
    twin = object.__new__(type(original))
    vars(twin).update(vars(original), **changes)
    return twin


def with_failure_handler(tool: FunctionTool, handler: Callable[..., Any] | None) -> FunctionTool:
    """A copy to invoke, which gives what its body raises to `handler`, or with None lets it through."""
    twin = copy.copy(altered(tool, strict_json_schema=False))
    return agents.tool.set_function_tool_failure_error_function(twin, handler)


def with_body(tool: FunctionTool, body: Callable[..., Any], **changes: Any) -> FunctionTool:
    """A copy that runs `body(context, arguments)`, and reports its failures as `tool` does."""
    invoker = agents.tool.with_function_tool_failure_error_handler(body, lambda *_: None)
    return copy.copy(altered(tool, on_invoke_tool=invoker, **changes))


async def invoke(tool: FunctionTool, context: Any, arguments: str) -> Any:
    """A hand-made tool that asks for a plain run context is given one, as the SDK would."""
    if not hasattr(tool.on_invoke_tool, "__agents_bind_function_tool__"):
        context = agents.tool._get_function_tool_invoke_context(tool, context)
    return await tool.on_invoke_tool(context, arguments)


async def failure_text(tool: FunctionTool, context: Any, error: Exception) -> str | None:
    """What the tool's own settings tell the model about an exception. None: it ends the run."""
    return await agents.tool.maybe_invoke_function_tool_failure_error_function(
        function_tool=tool, context=context, error=error
    )


def exempt_from_output_schema(context: Any) -> None:
    """This call's result is an error message, and not a value of the tool's `output_type`."""
    setattr(context, agents.tool._DEFAULT_FAILURE_HANDLED_ATTR, True)


async def asks_for_approval(tool: FunctionTool, context: Any, given: dict[str, Any], call_id: str) -> bool:
    """The tool's own `needs_approval`, with the SDK's rules for arguments that it cannot inspect."""
    if isinstance(tool.needs_approval, bool):
        return tool.needs_approval
    evaluate = import_module("agents.util._approvals").evaluate_function_tool_approval
    return bool((await evaluate(tool, context, json.dumps(given), call_id)).outcome != "invoke")


def nested_agent(tool: object) -> Agent[Any] | None:
    """The agent behind `as_tool`."""
    return getattr(tool, "_agent_instance", None)


def handoff_name(handoff: Any) -> str:
    return Handoff.default_tool_name(handoff) if isinstance(handoff, Agent) else handoff.tool_name


def handoff_target(handoff: Any) -> Agent[Any] | None:
    return handoff if isinstance(handoff, Agent) else handoff._agent_ref and handoff._agent_ref()


def mcp_origin(tool: FunctionTool) -> tuple[Any, str] | None:
    """The local MCP server that a tool came from, and its name there."""
    server = tool._mcp_server_ref and tool._mcp_server_ref()
    return (server, tool._mcp_tool_binding[1]) if server and tool._mcp_tool_binding else None


def context_of(state: RunState[Any]) -> RunContextWrapper[Any]:
    return state._context or RunContextWrapper(None)


def extras(holder: Any) -> dict[str, Any]:
    """The fields beside a result's or a state's trace id. They are saved with it, also with tracing off."""
    return holder._trace_state.extra if holder._trace_state else {}


def set_extra(holder: Any, name: str, value: Any) -> None:
    kind = agents.tracing.traces.TraceState
    trace = holder._trace_state or kind.from_trace(getattr(holder, "trace", None)) or kind()
    holder._trace_state = altered(trace, extra={**trace.extra, name: value})
