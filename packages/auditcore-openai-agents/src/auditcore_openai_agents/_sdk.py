"""What the adapter needs from the SDK beyond its stable interface, and the check that it is still there."""

import copy
import json
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from inspect import getclosurevars, isawaitable
from typing import Any, TypeVar

import agents
from agents import Agent, FunctionTool, Handoff, RunContextWrapper, RunState
from packaging.version import Version

from auditcore_openai_agents._versions import FRAMEWORK

T = TypeVar("T")

_RELEASE = Version(agents.__version__).release
_NEEDED = (
    "agents.agent:AgentBase.get_all_tools",
    "agents.handoffs:Handoff._agent_ref",
    "agents.result:RunResultBase._trace_state",
    "agents.result:RunResultStreaming.run_loop_task",
    "agents.run:AgentRunner",
    "agents.run:get_default_agent_runner",
    "agents.run:set_default_agent_runner",
    "agents.run_internal.turn_resolution:execute_handoffs",
    "agents.tool:FunctionTool.__wrapped__",
    "agents.tool:FunctionTool._agent_instance",
    "agents.tool:_DEFAULT_FAILURE_HANDLED_ATTR",
    "agents.tool:_get_function_tool_invoke_context",
    "agents.tool:maybe_invoke_function_tool_failure_error_function",
    "agents.tool:set_function_tool_failure_error_function",
    "agents.tool:with_function_tool_failure_error_handler",
    "agents.tracing.traces:TraceState.from_json",
)
_NEEDED_ON_A_STATE = ("_context", "_trace_state")
_MCP_ORIGIN = "_auditcore_mcp_origin"

# A release that should have one of these and has not is refused: the older way may be wrong for it.
_NAMES_MCP_SERVERS = _RELEASE >= (0, 28) or hasattr(FunctionTool, "_mcp_server_ref")
_INSPECTS_APPROVALS = _RELEASE >= (0, 22, 3) or hasattr(
    import_module("agents.util._approvals"), "evaluate_function_tool_approval"
)


@cache
def check() -> None:
    state: RunState[Any] = RunState(RunContextWrapper(None), "", Agent("probe"))
    missing = [f"agents:RunState.{name}" for name in _NEEDED_ON_A_STATE if not hasattr(state, name)]
    needed = list(_NEEDED)
    if _NAMES_MCP_SERVERS:
        needed += ["agents.tool:FunctionTool._mcp_server_ref", "agents.tool:FunctionTool._mcp_tool_binding"]
    if _INSPECTS_APPROVALS:
        needed += ["agents.util._approvals:evaluate_function_tool_approval"]
    FRAMEWORK.require(needed, missing=missing)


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
    if not _NAMES_MCP_SERVERS:
        changes[_MCP_ORIGIN] = mcp_origin(tool)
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
    if not _INSPECTS_APPROVALS:
        answer = tool.needs_approval(context, given, call_id)
        return bool(await answer if isawaitable(answer) else answer)
    evaluate = import_module("agents.util._approvals").evaluate_function_tool_approval
    return bool((await evaluate(tool, context, json.dumps(given), call_id)).outcome != "invoke")


def nested_agent(tool: object) -> Agent[Any] | None:
    """The agent behind `as_tool`."""
    return getattr(tool, "_agent_instance", None)


def handoff_name(handoff: Any) -> str:
    return Handoff.default_tool_name(handoff) if isinstance(handoff, Agent) else handoff.tool_name


def handoff_target(handoff: Any) -> Agent[Any] | None:
    return handoff if isinstance(handoff, Agent) else handoff._agent_ref and handoff._agent_ref()


def agents_from(first: Agent[Any]) -> list[Agent[Any]]:
    """It, and those that its handoffs and tools can be seen to reach."""
    agents = [first]
    for agent in agents:
        for reached in (*map(nested_agent, agent.tools), *map(handoff_target, agent.handoffs)):
            if reached and not any(reached is known for known in agents):
                agents.append(reached)
    return agents


def tool_names(agents: list[Agent[Any]]) -> list[str]:
    own = [getattr(tool, "qualified_name", tool.name) for agent in agents for tool in agent.tools]
    return [*own, *(handoff_name(handoff) for agent in agents for handoff in agent.handoffs)]


def mcp_origin(tool: FunctionTool) -> tuple[Any, str] | None:
    """The local MCP server that a tool came from, and its name there."""
    if not _NAMES_MCP_SERVERS:
        return vars(tool).get(_MCP_ORIGIN) or _mcp_origin_in_body(tool)
    server = tool._mcp_server_ref and tool._mcp_server_ref()
    return (server, tool._mcp_tool_binding[1]) if server and tool._mcp_tool_binding else None


def _mcp_origin_in_body(tool: FunctionTool) -> tuple[Any, str] | None:
    """Before 0.28 only the body knows: a partial function, and from 0.26 a closure."""
    body: Any = getattr(tool.on_invoke_tool, "_invoke_tool_impl", None)
    if getattr(getattr(body, "func", body), "__module__", None) != "agents.mcp.util":
        return None
    if isinstance(body, partial):
        return body.args[0], body.args[1].name
    held = getclosurevars(body).nonlocals
    return held["server"], held["tool"].name


def context_of(state: RunState[Any]) -> RunContextWrapper[Any]:
    return state._context or RunContextWrapper(None)


def take_back_approval(state: RunState[Any], item: Any, call_id: str) -> None:
    """The SDK can only turn an approval into a rejection. This leaves the call undecided."""
    context = context_of(state)
    records: list[Any] = list(context._approvals.values())
    for record in records:
        if isinstance(record.approved, list) and call_id in record.approved:
            record.approved.remove(call_id)

    def stands() -> bool:
        return bool(context.get_approval_status(item.tool_name or "", call_id, existing_pending=item))

    for record in records:  # Of those that `always_approve` has made, only the one for this tool goes.
        for name, undecided in (("approved", list[str]()), ("default_decision", None)):
            if getattr(record, name, None) is True and stands():
                setattr(record, name, undecided)
                if stands():
                    setattr(record, name, True)


def extras(holder: Any) -> dict[str, Any]:
    """The fields beside a result's or a state's trace id. They are saved with it, also with tracing off."""
    return holder._trace_state.extra if holder._trace_state else {}


def set_extra(holder: Any, name: str, value: Any) -> None:
    kind = agents.tracing.traces.TraceState
    trace = holder._trace_state or kind.from_trace(getattr(holder, "trace", None)) or kind()
    holder._trace_state = altered(trace, extra={**trace.extra, name: value})
