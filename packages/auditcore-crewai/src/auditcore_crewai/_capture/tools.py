"""The model's tool boundary.

A `Call` spans all that CrewAI does about one request: hooks, cache and retries. Each time that it really
enters the tool is a step, and a call that never enters it is one step that says why.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from crewai.tools.agent_tools.base_agent_tools import BaseAgentTool
from crewai.tools.tool_failure import ToolFailure
from crewai.utilities.agent_utils import extract_tool_call_info
from crewai.utilities.string_utils import sanitize_tool_name

from auditcore import Refusal
from auditcore.adapter import OpenStep, accepts, declaration, undeclared
from auditcore_crewai._apps import body_of
from auditcore_crewai._capture.answers import arguments
from auditcore_crewai._capture.frames import Frame, here
from auditcore_crewai._capture.player import player
from auditcore_crewai._capture.seams import Function, Seam, framed
from auditcore_crewai._capture.tasks import work_around
from auditcore_crewai._gate.ruling import call_ruled, ruled
from auditcore_crewai._private import LOOP


class Call(Frame):
    def __init__(self, outer: Frame, request: Any, name: str, given: Any, tools: Iterable[Any]) -> None:
        super().__init__(outer, outer.scope)
        work = work_around(outer)
        self._turn = work.turn_for(request) if work else None
        self._name, self._given, self._tools = name, given, tools
        self._entered = False
        self._write_failed: Exception | None = None
        self.cached = False

    def tool(self, name: str) -> Any:
        wanted = sanitize_tool_name(name)
        found = next((tool for tool in self._tools if sanitize_tool_name(tool.name) == wanted), None)
        return getattr(found, "_original_tool", None) or found

    def run(self, name: str, tool: Any, given: dict[str, Any], body: Callable[[], Any]) -> Any:
        """A refusal is returned as a ToolFailure, which CrewAI neither retries, caches nor takes as final."""
        if self._write_failed:  # ReAct tries a tool that raises six times. The model gets the first error.
            raise self._write_failed
        self._entered = True
        function = body_of(tool)
        declared = declaration(function)
        accepts(function, getattr(tool, "args_schema", None))
        step = self.scope.begin("tool_call", name, given, turn=self._turn, function=function)
        try:
            with _Body(self, step, name).entered() as returned:
                if declared is None and step.is_ruled(name):
                    copy = ruled(step, tool)
                    declared, body = declaration(body_of(copy)), partial(call_ruled, tool, copy, given)
                elif declared is None:
                    body = self._undeclared(name, tool, given, body)
                returned.append(body())
        except Refusal as refusal:
            return ToolFailure(message=str(refusal), details={"auditcore": refusal.status})
        except Exception as error:
            if declared and declared.effect == "write":
                self._write_failed = error
            raise
        if step.notice and not isinstance(returned[0], ToolFailure):
            return f"{step.notice}\n{tool.format_output_for_agent(returned[0])}"
        return returned[0]

    def _undeclared(
        self, name: str, tool: Any, given: dict[str, Any], body: Callable[[], Any]
    ) -> Callable[[], Any]:
        """Delegation has no effect of its own: the coworker's calls come through here in their turn."""
        if isinstance(tool, BaseAgentTool):
            return body
        if self.block_undeclared:
            raise undeclared(name)
        playing = player.get()
        return partial(playing.result, name, given) if playing else body

    def leave(self, result: Any, error: BaseException | None) -> None:
        if self._entered:
            return
        told = result["result"] if isinstance(result, dict) else getattr(result, "result", None)
        given = arguments(self._given)
        attrs = {"executed": False}
        step = self.scope.begin("tool_call", self._name, given, turn=self._turn, attrs=attrs)
        if self.cached:
            step.finish(told, status="duplicate", attrs={"cached": True})
        elif self.tool(self._name) is None or "_raw" in given:
            step.finish(error=error or told, status="error")
            if playing := player.get():
                playing.compare_failure(self._name)
        else:
            step.finish(error=error or told, status="blocked")


class _Body(Frame):
    scope: OpenStep

    def __init__(self, call: Call, step: OpenStep, name: str) -> None:
        super().__init__(call, step)
        self.place = name

    def leave(self, result: Any, error: BaseException | None) -> None:
        if isinstance(result, ToolFailure):
            self.scope.finish(result.as_agent_message(), error=result.as_agent_message())
        else:
            self.scope.finish(result, error=error)


def _native(outer: Frame | None, request: Any, tools: Any) -> Frame | None:
    if outer is None or (info := extract_tool_call_info(request)) is None:
        return None
    return Call(outer, request, info[1], info[2], tools or ())


def _native_in_loop(outer: Frame | None, executor: Any, tool_call: Any) -> Frame | None:
    return _native(outer, tool_call, executor.original_tools)


def _native_in_plan(outer: Frame | None, tool_call: Any, **keywords: Any) -> Frame | None:
    return _native(outer, tool_call, keywords["original_tools"])


def _react(outer: Frame | None, agent_action: Any, tools: Any, *_: Any, **__: Any) -> Frame | None:
    if outer is None:
        return None
    return Call(outer, agent_action, sanitize_tool_name(agent_action.tool), agent_action.tool_input, tools)


def _entering_native(original: Function) -> Function:
    def through(name: str, tool: Any, function: Function, /, **given: Any) -> Any:
        if isinstance(call := here.get(), Call):
            return call.run(name, tool, given, partial(function, **given))
        return function(**given)

    def convert(tools: Any) -> Any:
        schemas, functions, named = original(tools)
        if here.get():
            functions = {name: partial(through, name, named[name], f) for name, f in functions.items()}
        return schemas, functions, named

    return convert


def _entering_react(original: Function) -> Function:
    def invoke(tool: Any, input: Any, *args: Any, **kwargs: Any) -> Any:
        body = partial(original, tool, input, *args, **kwargs)
        if isinstance(call := here.get(), Call):
            return call.run(sanitize_tool_name(tool.name), tool._original_tool, arguments(input), body)
        return body()

    return invoke


def _reading_the_cache(original: Function) -> Function:
    def read(cache: Any, tool: str, input: str) -> Any:
        if not isinstance(call := here.get(), Call):
            return original(cache, tool, input)
        # A hit would skip the gate, or hide a changed value.
        if declaration(body_of(call.tool(tool))) or call.scope.is_ruled(sanitize_tool_name(tool)):
            return None
        found = original(cache, tool, input)
        call.cached = found is not None
        return found

    return read


_PLAN = "crewai.agents.step_executor"
SEAMS = [
    Seam(f"{LOOP}:AgentExecutor", "_execute_single_native_tool_call", "tool_call", framed(_native_in_loop)),
    Seam(_PLAN, "execute_single_native_tool_call", "tool_call", framed(_native_in_plan)),
    *(
        Seam(module, "execute_tool_and_check_finality", "agent_action tools", framed(_react))
        for module in (LOOP, _PLAN, "crewai.lite_agent")
    ),
    Seam("crewai.utilities.agent_utils", "convert_tools_to_openai_schema", "tools", _entering_native),
    Seam("crewai.tools.structured_tool:CrewStructuredTool", "invoke", "input", _entering_react),
    Seam("crewai.agents.cache.cache_handler:CacheHandler", "read", "tool input", _reading_the_cache),
]
