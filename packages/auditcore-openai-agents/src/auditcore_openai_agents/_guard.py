"""`guard`: the gate inside a tool that the user does not own."""

import inspect
import json
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

from agents import FunctionTool, ModelBehaviorError
from agents.tool_context import ToolContext

from auditcore import InputError
from auditcore.adapter import declaration, function_from_schema, unwrap_content
from auditcore_openai_agents import _items, _mcp, _sdk
from auditcore_openai_agents._tools import GATED, body_of

T = TypeVar("T")
Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
_CONTEXT = inspect.Parameter("_context", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=ToolContext)


def guard(tool: T, decorator: Decorator) -> T:
    """Put `reads(...)` or `writes(...)` on a tool that you do not own.

    For a `FunctionTool` it returns a guarded copy. An MCP server is changed in place and returned, and the
    decorator's `name=` says which of its tools is meant.
    """
    _sdk.check()
    if isinstance(tool, FunctionTool):
        return cast(T, _guarded(tool, decorator))
    if not (hasattr(tool, "call_tool") and hasattr(tool, "list_tools")):
        raise InputError(
            f"guard takes a FunctionTool or a local MCP server. A {type(tool).__name__} cannot be gated"
        )
    _mcp.tap(tool).guard(decorator)
    return tool


def _guarded(tool: FunctionTool, decorator: Decorator) -> FunctionTool:
    if declaration(body_of(tool)):
        raise InputError(f"{tool.name} is already marked with reads or writes")
    raising, origin = _sdk.with_failure_handler(tool, None), _sdk.mcp_origin(tool)

    async def call(_context: Any = None, **arguments: Any) -> Any:
        text, errors = json.dumps(arguments), list[str]()
        if _context is None:
            _context = ToolContext(None, tool_name=tool.name, tool_call_id="auditcore", tool_arguments=text)
        with _mcp.reporting(tool, errors.append):
            result = await _sdk.invoke(raising, _context, text)
        if errors:
            raise _mcp.MCPToolError(errors[0])
        return unwrap_content(result) if origin else result

    gated = decorator(function_from_schema(tool.name, tool.params_json_schema, call, [_CONTEXT]))
    if (declared := declaration(gated)) is None:
        raise InputError(f"guard takes reads(...) or writes(...), not {decorator!r}")
    if origin and declared.effect == "write":
        _mcp.refuse_retries(origin[0])

    async def invoke(context: ToolContext[Any], text: str) -> Any:
        if (arguments := _items.json_object(text or "{}")) is None:
            raise ModelBehaviorError(f"Invalid JSON input for tool {tool.name}")
        try:
            result = await gated(**arguments, _context=context)
        except _mcp.MCPToolError as error:
            return str(error)
        return json.dumps(result, ensure_ascii=False) if origin and not isinstance(result, str) else result

    asks = partial(_sdk.asks_for_approval, tool) if callable(tool.needs_approval) else tool.needs_approval
    return _sdk.with_body(tool, invoke, needs_approval=asks, **{GATED: gated})
