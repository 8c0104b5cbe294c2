"""The model's tool boundary: each turn gets copies of the tools that record, pause and word refusals."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from agents import (
    Agent,
    FunctionTool,
    ModelBehaviorError,
    ProgrammaticToolCallingTool,
    RunContextWrapper,
    Tool,
    ToolOutputText,
    ToolSearchTool,
)
from agents.function_schema import FuncSchema, function_schema
from agents.tool_context import ToolContext

from auditcore import ActionBlocked, Refusal, Review
from auditcore.adapter import (
    accepts,
    declaration,
    pending_review,
    report_ungated,
    undeclared,
    unwrap_content,
    warn,
)
from auditcore_openai_agents import _items, _sdk
from auditcore_openai_agents._capture import pauses as _pauses
from auditcore_openai_agents._capture.recorder import Call
from auditcore_openai_agents._capture.watch import Watch, delegating, watching
from auditcore_openai_agents._gate import mcp as _mcp
from auditcore_openai_agents._gate.guard import GATED, body_of, context_parameter, ruled
from auditcore_openai_agents._options import options_of

_schemas: WeakKeyDictionary[Callable[..., Any], FuncSchema] = WeakKeyDictionary()
"""Weak, since a tool that is made for one request closes over that request's data."""


def acts_by_itself(tool: Tool) -> bool:
    """Hosted, shell, patch and computer tools, which have no function for the gate to be inside."""
    return not isinstance(tool, FunctionTool | ToolSearchTool | ProgrammaticToolCallingTool)


def offered(watch: Watch, agent: Agent[Any], tools: list[Tool]) -> list[Tool]:
    own = options_of(agent)
    blocks = watch.blocks_undeclared or bool(own and own.undeclared == "block")
    pauses = watch.pauses and not (own and own.review == "queue")
    watch.tools, result = {}, list[Tool]()
    for tool in tools:
        if isinstance(tool, FunctionTool):
            boundary = _boundary_of(tool) or Boundary(watch, tool, agent, blocks=blocks, pauses=pauses)
            watch.tools[tool.qualified_name] = boundary
            result.append(boundary.copy)
        elif blocks and acts_by_itself(tool):
            warn(f'{agent.name} is not offered {tool.name}: it cannot be gated, and undeclared="block"')
        else:
            report_ungated(watch.run, tool.name)
            result.append(tool)
    watch.offered.update(watch.tools)
    return result


def _boundary_of(tool: Tool) -> "Boundary | None":
    owner = getattr(getattr(tool, "on_invoke_tool", None), "__self__", None)
    return owner if isinstance(owner, Boundary) else None


def original(tool: Tool) -> Tool:
    boundary = _boundary_of(tool)
    return boundary.tool if boundary else tool


class Boundary:
    """A saved state may keep the copy, so it finds its run when it is called."""

    def __init__(
        self, watch: Watch, tool: FunctionTool, agent: Agent[Any], *, blocks: bool, pauses: bool
    ) -> None:
        is_ruled = watch.run.is_ruled(tool.qualified_name)
        self.tool, self._agent = tool, agent
        self._gated = ruled(watch.run, tool) if is_ruled and watch.stage.runs_tools else tool
        self._body = body_of(self._gated)
        declared = declaration(self._body)
        if self._gated is tool and _mcp.guard_of(tool):
            accepts(self._body, tool.params_json_schema)
        if (declared or is_ruled) and (origin := _sdk.mcp_origin(tool)):
            _mcp.tap(origin[0]).find_loop()  # A worker's thread may be the first to send a request.
        self._refused = blocks and not (declared or is_ruled or _sdk.nested_agent(tool))
        self._may_hold = pauses and declared is not None and (is_ruled or declared.effect == "write")
        self.copy = _sdk.altered(tool, on_invoke_tool=self.invoke)
        if self._refused:
            self.copy.needs_approval = False
        elif self._may_hold or callable(tool.needs_approval):
            self.copy.needs_approval = self.needs_approval

    def expect(self, call: Call) -> None:
        """The SDK pauses on malformed JSON whenever `needs_approval` is a function, so ours steps aside."""
        if self._may_hold and self.tool.needs_approval is False and not _items.is_well_formed(call.item):
            self.copy.needs_approval = False

    async def needs_approval(
        self, context: RunContextWrapper[Any], given: dict[str, Any], call_id: str
    ) -> bool:
        native, review = await _sdk.asks_for_approval(self.tool, context, given, call_id), None
        if not (self._may_hold and (watch := watching()) and (call := watch.recorder.calls.get(call_id))):
            return native
        with watch.run.observing():  # If this fails, the gate in the body still rules.
            review = await self._review(watch, call, context, given)
        if review:
            watch.recorder.hold(call)
            call.review = review.id
            watch.reviews[_pauses.key(call.agent, call.item)] = review.id
        return native or review is not None

    async def _review(
        self, watch: Watch, call: Call, context: RunContextWrapper[Any], given: dict[str, Any]
    ) -> Review | None:
        own = ToolContext.from_agent_context(context, call.request.id, tool_call=call.item, agent=self._agent)
        if (bound := bind(self._gated, own, given)) is None or not self._fits(own, given):
            return None
        with watch.recorder.begin(call, self._body).active():
            return await pending_review(self._body, *bound[0], **bound[1])

    def _fits(self, context: Any, given: dict[str, Any] | None) -> bool:
        """A ruled function checks its arguments inside the gate, where a failure would leave it in doubt."""
        if (
            self._gated is self.tool
            or given is None
            or _sdk.nested_agent(self.tool)
            or not inspect.isfunction(body_of(self.tool))
        ):
            return True
        return bind(self.tool, context, given) is not None

    async def invoke(self, context: ToolContext[Any], arguments: str) -> Any:
        watch, tool = watching(), self.tool
        if watch is None or not getattr(context, "tool_call", None):
            return await _sdk.invoke(tool, context, arguments)
        await self._require_enabled(context)
        if task := asyncio.current_task():
            watch.tool_tasks.add(task)
        call = watch.recorder.call(context.tool_call, self._agent.name)
        call.held = False
        nested, origin, failures = _sdk.nested_agent(tool), _sdk.mcp_origin(tool), list[Exception | str]()
        attrs = {"delegate": nested.name} if nested else {"mcp_server": origin[0].name} if origin else None

        async def on_failure(context: Any, error: Exception) -> str | None:
            failures.append(error)
            if isinstance(error, Refusal):
                return _told(context, error)
            return await _sdk.failure_text(tool, context, error)

        # An agent inside a gated call queues its reviews: a pause would pass for the call's result.
        token = delegating.set(call if nested and self._gated is tool else None)
        try:
            with watch.recorder.begin(call, self._body).active(), _mcp.listening(tool) as heard:
                if self._refused:
                    raise undeclared(call.request.name)
                if not self._fits(context, _items.json_object(arguments or "{}")):
                    raise ActionBlocked(f"{tool.name} did not run: its arguments do not fit its schema.")
                if origin and self._body:
                    _mcp.require_one_attempt(origin[0], self._body)
                result = await _sdk.invoke(
                    _sdk.with_failure_handler(self._gated, on_failure), context, arguments
                )
        except Refusal as refusal:
            watch.recorder.finish(call, error=refusal, attrs=attrs)
            return _told(context, refusal)
        except BaseException as error:
            watch.recorder.finish(call, error=error, attrs=attrs)
            raise
        finally:
            delegating.reset(token)
        notice = call.step.notice if call.step else ""
        value = _mcp_value(origin, heard, result, failures.append) if origin else result
        if failures:
            watch.recorder.finish(call, error=failures[0], attrs=attrs)
        elif call.held:  # The agent inside it has paused.
            watch.recorder.hold(call)
        else:
            watch.recorder.finish(call, value, attrs=attrs)
        return _with_notice(context, result, notice) if notice else result

    async def _require_enabled(self, context: ToolContext[Any]) -> None:
        """The SDK looks again just before a call, but only at the agent's own tool objects."""
        enabled: Any = self.tool.is_enabled
        if callable(enabled):
            enabled = enabled(context, self._agent)
        if not (await enabled if inspect.isawaitable(enabled) else enabled):
            raise ModelBehaviorError(
                f"Tool {self.tool.name} is currently disabled for agent {self._agent.name}."
            )


def _mcp_value(
    origin: tuple[Any, str], heard: list[Any], result: Any, on_error: Callable[[str], None]
) -> Any:
    try:
        return _mcp.value_of(*origin, heard[-1]) if heard else unwrap_content(result)
    except _mcp.MCPToolError as error:
        return on_error(str(error))


def _told(context: Any, refusal: Refusal) -> str:
    _sdk.exempt_from_output_schema(context)
    return str(refusal)


def _with_notice(context: Any, result: Any, notice: str) -> Any:
    _sdk.exempt_from_output_schema(context)
    parts = list(result) if isinstance(result, list | tuple) and result else [result]
    if all(_items.field(part, "type") in ("text", "image", "file") for part in parts):
        return [ToolOutputText(text=notice), *parts]
    return f"{notice}\n{result}"


def bind(tool: FunctionTool, context: Any, given: dict[str, Any]) -> tuple[list[Any], dict[str, Any]] | None:
    """The arguments as the body will get them. None if they are invalid, which the SDK goes on to report."""
    if gated := getattr(tool, GATED, None):
        try:
            return [], inspect.signature(gated).bind(**given, **{context_parameter(tool): context}).kwargs
        except TypeError:
            return None
    if origin := _sdk.mcp_origin(tool):
        return [], _mcp.with_defaults(*origin, given)
    schema = _schema(tool.__wrapped__)
    try:
        args, keywords = schema.to_call_args(schema.params_pydantic_model(**given))
    except Exception:  # A validator of the user's may raise anything.
        return None
    return [context, *args] if schema.takes_context else args, keywords


def _schema(function: Callable[..., Any]) -> FuncSchema:
    if function not in _schemas:
        _schemas[function] = function_schema(function, use_docstring_info=False, strict_json_schema=False)
    return _schemas[function]
