"""`guard`: the gate inside a tool that the user does not own."""

import inspect
import json
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar, cast

from agents import FunctionTool, ModelBehaviorError
from agents.tool_context import ToolContext

from auditcore import InputError
from auditcore.adapter import (
    Options,
    Scope,
    apply_gate,
    declaration,
    function_from_schema,
    ruled_copy,
    unwrap_content,
)
from auditcore_openai_agents import _items, _sdk
from auditcore_openai_agents._gate import mcp as _mcp

T = TypeVar("T")
Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
GATED = "_auditcore_gated"
"""On a tool that `guard` made: the decorated function, which takes the JSON arguments as keywords."""
_outputs: ContextVar[dict[int, Any]] = ContextVar("auditcore_guarded_outputs")
"""What each guarded tool gave the SDK during one call. The gate gets the value, and the model this."""


def body_of(tool: FunctionTool) -> Callable[..., Any] | None:
    """The function that may carry `reads` or `writes`."""
    return getattr(tool, GATED, None) or _mcp.guard_of(tool) or getattr(tool, "__wrapped__", None)


def context_parameter(tool: FunctionTool) -> str:
    """What the templates of a guarded tool call the run's context, unless an argument has that name."""
    return "_context" if "ctx" in tool.params_json_schema.get("properties", ()) else "ctx"


def guard(tool: T, decorator: Decorator) -> T:
    """Put `reads(...)` or `writes(...)` on a tool that you do not own.

    For a `FunctionTool` it returns a guarded copy. An MCP server is changed in place and returned, and the
    decorator's `name=` says which of its tools is meant.
    """
    _sdk.check()
    if isinstance(tool, FunctionTool):
        guarded, origin = _guarded(tool, decorator), _sdk.mcp_origin(tool)
        if origin and (why := _mcp.would_retry(origin[0], getattr(guarded, GATED))):
            raise InputError(why)
        return cast(T, guarded)
    if not (hasattr(tool, "call_tool") and hasattr(tool, "list_tools")):
        raise InputError(
            f"guard takes a FunctionTool or a local MCP server. A {type(tool).__name__} cannot be gated"
        )
    _mcp.tap(tool).guard(decorator)
    return tool


def ruled(under: Scope | Options, tool: FunctionTool) -> FunctionTool:
    """The copy through which the rule file gates a tool. One with a decorator is returned as it is."""
    if declaration(body := body_of(tool)):
        return tool
    origin = _sdk.mcp_origin(tool)
    server, schema = (origin[0], json.dumps(tool.params_json_schema)) if origin else (None, None)
    return ruled_copy(under, tool, tool.qualified_name, _guarded, body=body, holder=server, key=schema)


def _guarded(tool: FunctionTool, decorator: Decorator) -> FunctionTool:
    raising, origin = _sdk.with_failure_handler(tool, None), _sdk.mcp_origin(tool)

    ctx = context_parameter(tool)

    async def call(**arguments: Any) -> Any:
        context, text = arguments.pop(ctx, None), json.dumps(arguments)
        if context is None:
            context = ToolContext(None, tool_name=tool.name, tool_call_id="auditcore", tool_arguments=text)
        with _mcp.listening(tool) as heard:
            result = _outputs.get({})[id(tool)] = await _sdk.invoke(raising, context, text)
        if origin is None:
            return result
        return _mcp.value_of(*origin, heard[-1]) if heard else unwrap_content(result)

    injected = inspect.Parameter(ctx, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=ToolContext)
    function = function_from_schema(tool.name, tool.params_json_schema, call, [injected])
    gated = apply_gate(decorator, function, body_of(tool))

    async def invoke(context: ToolContext[Any], text: str) -> Any:
        if (arguments := _items.json_object(text or "{}")) is None:
            raise ModelBehaviorError(f"Invalid JSON input for tool {tool.name}")
        if origin is None:
            return await gated(**arguments, **{ctx: context})
        _mcp.require_one_attempt(origin[0], gated)
        outputs: dict[int, Any] = {}
        token = _outputs.set(outputs)
        try:
            value = await gated(**arguments, **{ctx: context})
        except _mcp.MCPToolError as error:
            return str(error)
        finally:
            _outputs.reset(token)
        return outputs.get(id(tool)) or _mcp.as_text(value)  # A repeat has only the stored value.

    asks = partial(_sdk.asks_for_approval, tool) if callable(tool.needs_approval) else tool.needs_approval
    return _sdk.with_body(tool, invoke, needs_approval=asks, **{GATED: gated})
