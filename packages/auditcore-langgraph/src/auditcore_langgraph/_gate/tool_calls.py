"""The model's tool boundary, where a refusal becomes the tool's answer.

A callback can neither answer for a tool nor see its function, and tools are also called from agents and
nodes that only a closure holds. So `BaseTool.run` is wrapped. Outside an audited run it does nothing
to a tool that has no decorator.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langchain_core.tools import base as tools_module

from auditcore import Refusal
from auditcore.adapter import OpenStep, accepts, current, declaration, patch, undeclared
from auditcore_langgraph._context.frames import Frame, ambient, frame_of, frames, unobserved
from auditcore_langgraph._gate.bodies import bodies, is_declared
from auditcore_langgraph._gate.guard import ruled
from auditcore_langgraph._gate.handoffs import is_handoff
from auditcore_langgraph._gate.repeats import as_answer, with_notice

Answer = Callable[[BaseTool, Any, str | None], Any]

_crossed: ContextVar["_Boundary | None"] = ContextVar("auditcore_langgraph_tool", default=None)
answering: ContextVar[Answer | None] = ContextVar("auditcore_langgraph_answering", default=None)
"""In playback: what answers for a tool that has no decorator."""


def calling() -> BaseTool | None:
    """The innermost tool that is running."""
    return boundary.tool if (boundary := _crossed.get()) else None


def began(step: OpenStep) -> None:
    """The call of that tool has this step."""
    if boundary := _crossed.get():
        boundary.step = boundary.step or step


def spelt_out(tool: str) -> list[str] | None:
    """The arguments that the model gave to this tool, if it is the one that is running."""
    boundary = _crossed.get()
    is_it = boundary and boundary.tool.name == tool and isinstance(boundary.given, dict)
    return list(boundary.given) if boundary and is_it else None


def call_id_of(started: Mapping[str, Any]) -> str | None:
    """Early releases of langchain-core 1 leave it out of `on_tool_start`."""
    boundary = _crossed.get()
    return started.get("tool_call_id") if "tool_call_id" in started or not boundary else boundary.call_id


class _StandIn(BaseTool):
    """Takes a tool's place, so that the call is reported as usual while the tool itself does not run."""

    answer: Callable[[], Any]

    def _to_args_and_kwargs(
        self, tool_input: Any, tool_call_id: str | None
    ) -> tuple[tuple[()], dict[str, Any]]:
        return (), {}

    def _run(self) -> Any:
        return self.answer()


def _to_run(tool: BaseTool, frame: Frame | None, given: Any, call_id: str | None) -> BaseTool:
    answer, outer = answering.get(), calling()
    blocks = frame and frame.blocks_undeclared and not (outer and is_declared(outer))
    blocks = blocks and not all(map(is_handoff, bodies(tool)))
    if frame and frame.scope.is_ruled(tool.name):
        if not any(map(declaration, bodies(tool))):
            return ruled(frame.scope, tool)
        blocks = True  # Unless every way into it has a decorator.
    if not (answer or blocks) or is_declared(tool):
        return tool
    arguments = tool._filter_injected_args(given) if isinstance(given, dict) else {"input": given}

    def instead() -> Any:
        if answer and not blocks:
            return answer(tool, arguments, call_id)
        raise undeclared(tool.name)

    stand_in = _StandIn(name=tool.name, description=tool.description, answer=instead)
    object.__setattr__(stand_in, "_filter_injected_args", tool._filter_injected_args)
    return stand_in


class _Boundary:
    def __init__(self, tool: BaseTool, frame: Frame | None, given: Any, call_id: str | None) -> None:
        self.frame, self.given, self.call_id = frame, given, call_id
        self.step: OpenStep | None = None
        self.tool = _to_run(tool, frame, given, call_id)
        self.refusal: ToolMessage | str | None = None
        for body in bodies(tool):
            accepts(body, tool.args_schema)

    def told(self, result: Any) -> Any:
        """What the model gets. A value that the caller's own code may go on with stays as it is."""
        if not (notice := self.step and self.step.notice):
            return result
        if self.call_id is None:
            return f"{notice}\n{result}" if self._returns_refusal() else result
        return with_notice(result, notice, self.call_id)

    @contextmanager
    def crossing(self) -> Iterator[None]:
        token = _crossed.set(self)
        try:
            yield
        except Refusal as refusal:
            if self.frame and self.call_id is not None:
                self.refusal = ToolMessage(
                    str(refusal), name=self.tool.name, tool_call_id=self.call_id, status="error"
                )
            elif self._returns_refusal():
                self.refusal = str(refusal)
            else:
                raise
        finally:
            _crossed.reset(token)

    def _returns_refusal(self) -> bool:
        """Only to a node's own code. A tool or a write that went on after one would be recorded as done."""
        frame = self.frame
        return bool(frame and frame.returns_refusals and frame.node and current() is frame.node.scope)


def _boundary(tool: BaseTool, given: Any, options: Mapping[str, Any]) -> _Boundary | None:
    """None for a call that is not observed, or that has already passed the wrapper or a guarded copy."""
    frame, outer = frame_of(options.get("callbacks")) or ambient(), _crossed.get()
    own = frames.get(options.get("run_id"))
    has_passed = own and any(original is tool for original in own.originals)
    if unobserved.get() or has_passed or (outer and outer.tool is tool and outer.frame is frame):
        return None
    return _Boundary(tool, frame, given, options.get("tool_call_id"))


def _wrap_run(plain: Callable[..., Any]) -> Callable[..., Any]:
    def run(self: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        if not (boundary := _boundary(self, tool_input, options)):
            return plain(self, tool_input, *args, **options)
        with boundary.crossing():
            return boundary.told(plain(boundary.tool, tool_input, *args, **options))
        return boundary.refusal

    return run


def _wrap_arun(plain: Callable[..., Any]) -> Callable[..., Any]:
    async def arun(self: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        if not (boundary := _boundary(self, tool_input, options)):
            return await plain(self, tool_input, *args, **options)
        with boundary.crossing():
            return boundary.told(await plain(boundary.tool, tool_input, *args, **options))
        return boundary.refusal

    return arun


def _wrap_format(plain: Callable[..., Any]) -> Callable[..., Any]:
    def format_output(content: Any, artifact: Any, tool_call_id: str | None, *rest: Any, **more: Any) -> Any:
        """The last place that sees a result before it becomes text."""
        if (tool := calling()) and is_declared(tool):
            content = as_answer(content, tool_call_id)
        return plain(content, artifact, tool_call_id, *rest, **more)

    return format_output


def wrap_tool_calls() -> None:
    """At the start of each run, since another tracer may have taken the wrappers off."""
    patch(BaseTool, "run", _wrap_run)
    patch(BaseTool, "arun", _wrap_arun)
    patch(tools_module, "_format_output", _wrap_format)
