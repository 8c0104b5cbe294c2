"""`playback`: today's agents, against a recorded run's model answers and tool results."""

import asyncio
import contextvars
import inspect
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, get_type_hints

from agents import Agent, FunctionTool, RunConfig, RunContextWrapper, Tool
from agents.tool_context import ToolContext
from pydantic import TypeAdapter

import auditcore
from auditcore import InputError, Step, Trace
from auditcore.adapter import OpenStep, Playback, Recording, current, declaration
from auditcore_openai_agents import _items, _sdk
from auditcore_openai_agents._capture import runner as _runner
from auditcore_openai_agents._capture import tools as _tools
from auditcore_openai_agents._capture.watch import ListTools, Stage, Watch
from auditcore_openai_agents._gate import mcp as _mcp
from auditcore_openai_agents._gate.guard import GATED, body_of, ruled
from auditcore_openai_agents._instrument import require_agent


def playback(app: Agent[Any], run: Trace | str, *, context: Any = None) -> Playback:
    """Run `app` on a recorded run's input, with no request and no tool body, and find where it departs.

    Instructions, guardrails and handoffs run for real, and get `context`.
    """
    require_agent(app, "playback")
    runner, recording = _runner.install(), _recording(run)
    trace, stage = recording.trace, _Recorded(recording)

    async def one(given: Any) -> Any:
        given = recording.need(given, "its input")
        result = await runner.run(app, given, stage, context=context, max_turns=stage.turns)
        return result.final_output

    async def whole() -> Any:
        if trace.input is not None:
            return await one(trace.input)
        if runs := [
            step for step in trace.steps if step.kind == "node" and step.parent is None and step.args
        ]:
            with auditcore.capture(trace.name or "playback"):
                return [await one(step.args) for step in runs][-1]
        return await one([{"role": "user", "content": s.result} for s in trace.steps if s.kind == "message"])

    with ThreadPoolExecutor(1) as pool:  # The caller's thread may have a loop running.
        return recording.play(
            lambda: pool.submit(contextvars.copy_context().run, asyncio.run, whole()).result()
        )


def _recording(run: Trace | str) -> Recording:
    trace = Recording(run).trace
    if trace.format != "auditcore" or trace.attrs.get("framework") not in (None, "openai-agents"):
        source = trace.attrs.get("framework") or trace.format
        raise InputError(f"run {trace.id} was not recorded by this adapter: it comes from {source}")
    if trace.final_output is None and (last := trace.steps[-1:]) and not trace.attrs.get("framework"):
        # A capture block has no output. Around `AuditHooks`, the last turn's text stands for it.
        trace = replace(trace, final_output=last[0].result if last[0].parent is None else None)
    return Recording(trace)


class _Recorded(Stage):
    runs_tools = False

    def __init__(self, recording: Recording) -> None:
        self._recording, self._steps = recording, recording.trace.steps
        turns = sum(step.kind == "decision" and not self._inside_a_tool(step) for step in self._steps)
        self.turns = turns if "MaxTurnsExceeded" in (recording.trace.error or "") else turns + 1
        self._calls = {
            step.call_id: step for step in recording.trace.tool_calls if not self._inside_a_tool(step)
        }

    def _inside_a_tool(self, step: Step) -> bool:
        around = None if step.parent is None else self._steps[step.parent]
        return around is not None and (around.kind == "tool_call" or self._inside_a_tool(around))

    def arrange(self, watch: Watch, settings: dict[str, Any]) -> None:
        from agents.testing import ModelStep, ScriptedModel

        model = ScriptedModel([ModelStep.respond(partial(self._answer, watch))] * (self.turns + 1))
        unknown_tools = any(step.node_attrs.get("ran") is False for step in self._calls.values())
        config = RunConfig(model=model, tracing_disabled=True)
        if unknown_tools and self._recording.trace.status != "error":
            config.tool_not_found_behavior = "return_error_to_model"
        settings.update(run_config=config, session=None, conversation_id=None, previous_response_id=None)

    def _answer(self, watch: Watch, asked: Any) -> list[Any]:
        from agents.testing import assistant_message

        turn = self._recording.answer(lambda s: s.agent == watch.agent.name and not self._inside_a_tool(s))
        if turn.status != "ok":
            raise self._recording.error(turn)
        output: list[Any] = [assistant_message(turn.result)] if turn.result else []
        offered = {*watch.tools, *(handoff.tool_name for handoff in asked.handoffs)}
        for call in turn.node_attrs.get("calls", ()):
            step = self._calls.get(call["id"])
            if step and step.node_attrs.get("hosted"):
                hosted = watch.run.begin("tool_call", step.name, step.args, agent=step.agent)
                hosted.finish(step.result, error=step.error, status=step.status, attrs=step.node_attrs)
            elif step and call["name"] not in offered and step.node_attrs.get("ran") is not False:
                reason = f"the recording calls {call['name']}, which {watch.agent.name} is not offered today"
                raise self._recording.depart(step, reason)
            else:
                output.append(_function_call(call))
        return output

    async def tools(
        self, agent: Agent[Any], context: RunContextWrapper[Any], listed: ListTools
    ) -> list[Tool]:
        """No MCP server is asked for its list: the recording says what it had."""
        today = await listed(_sdk.altered(agent, mcp_servers=[]) if agent.mcp_servers else agent, context)
        tools = {tool.qualified_name: tool for tool in today if isinstance(tool, FunctionTool)}
        if scope := current():
            tools |= {name: ruled(scope, tool) for name, tool in tools.items() if scope.is_ruled(name)}
        servers = {server.name: server for server in agent.mcp_servers}
        for step in self._calls.values():
            server = servers.get(step.node_attrs.get("mcp_server", ""))
            local = step.node_attrs.get("gated") is False and any(map(_tools.acts_by_itself, today))
            if step.name and step.name not in tools and (server or local):
                tools[step.name] = stand_in = FunctionTool(
                    step.name, "", {}, _nothing, strict_json_schema=False
                )
                setattr(stand_in, GATED, server and _mcp.guards(server).get(step.name))
        return [self._answering(tool) for tool in tools.values()]

    def _write(
        self, tool: FunctionTool, context: ToolContext[Any], given: dict[str, Any]
    ) -> "partial[Any] | None":
        """The call of a `writes` function, which answers from the recording and applies today's guard."""
        then, body = self._calls.get(context.tool_call_id), body_of(tool)
        declared = declaration(body)
        if not (body and declared and then and declared.effect == then.effect == "write"):
            return None
        if not tool.params_json_schema:  # A stand-in. The recording has the server's defaults.
            return partial(body, **{**self._recording.need(then.args, f"step {then.idx}'s input"), **given})
        bound = _tools.bind(tool, context, given)
        return partial(body, *bound[0], **bound[1]) if bound else None

    def _answering(self, tool: FunctionTool) -> FunctionTool:
        async def answer(context: ToolContext[Any], arguments: str) -> Any:
            given = _items.json_object(arguments or "{}") or {}
            if write := self._write(tool, context, given):
                return await write() if inspect.iscoroutinefunction(write) else await asyncio.to_thread(write)
            then = self._recording.call(tool.qualified_name, arguments, context.tool_call_id)
            has_signature = inspect.isfunction(getattr(tool, "__wrapped__", None))
            if then.status == "ok" and has_signature and not _tools.bind(tool, context, given):
                raise self._recording.depart(then, f"today's {tool.name} does not accept {arguments}")
            if isinstance(step := current(), OpenStep):
                step.finish(then.result, error=then.error, status=then.status, attrs=then.node_attrs)
            if then.status in ("error", "in_doubt"):
                raise self._recording.error(then)
            if then.error:
                raise auditcore.Refusal(then.error)
            return _rebuilt(tool, then.result)

        last = [step for step in self._calls.values() if step.name == tool.qualified_name][-1:]
        ended_here = self._recording.trace.status == "paused" and any(step.status == "held" for step in last)

        async def paused(_context: Any, _arguments: Any, call_id: str) -> bool:
            return self._calls[call_id].status == "held"

        gated = {GATED: body_of(tool)}
        return _sdk.with_body(tool, answer, needs_approval=ended_here and paused, **gated)


async def _nothing(_context: ToolContext[Any], _arguments: str) -> None:
    """The body of a stand-in, before it is given the recording's answers."""


def _function_call(call: dict[str, Any]) -> Any:
    from openai.types.responses import ResponseFunctionToolCall

    args = call["args"]
    namespace, _, name = call["name"].rpartition(".")
    return ResponseFunctionToolCall(
        type="function_call",
        call_id=call["id"],
        name=name,
        namespace=namespace or None,
        arguments=args["_raw"] if list(args) == ["_raw"] else json.dumps(args),
    )


def _rebuilt(tool: FunctionTool, result: Any) -> Any:
    """The log gives a model back as a dict. Guardrails and `tool_use_behavior` expect the tool's own type."""
    if isinstance(result, dict | list):
        with suppress(Exception):
            return TypeAdapter(get_type_hints(tool.__wrapped__)["return"]).validate_python(result)
    return result
