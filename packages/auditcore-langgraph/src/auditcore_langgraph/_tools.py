"""The model's tool boundary, where a refusal becomes the tool's answer.

A callback can neither answer for a tool nor see its function, and tools are also called from agents and
nodes that only a closure holds. So `BaseTool.run` is wrapped, once. Outside an audited run it does nothing
to a tool that has no decorator.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langchain_core.tools import base as tools_module

from auditcore import Refusal
from auditcore.adapter import declaration, undeclared
from auditcore_langgraph._frames import Frame, ambient, frame_of, unobserved
from auditcore_langgraph._repeats import as_answer

Answer = Callable[[BaseTool, Any, str | None], Any]

calling: ContextVar[BaseTool | None] = ContextVar("auditcore_langgraph_tool", default=None)
answering: ContextVar[Answer | None] = ContextVar("auditcore_langgraph_answering", default=None)
"""In playback: what answers for a tool that has no decorator."""


def body_of(tool: BaseTool) -> Any:
    return getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run


def is_declared(tool: BaseTool) -> bool:
    """Every way into it must be: the gate on a sync body does not cover an async one beside it."""
    if hasattr(tool, "func"):
        bodies = [tool.func, getattr(tool, "coroutine", None)]
    else:
        bodies = [tool._run, None if type(tool)._arun is BaseTool._arun else tool._arun]
    return all(declaration(body) for body in bodies if body)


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
    answer, outer = answering.get(), calling.get()
    blocks = frame and frame.blocks_undeclared and not (outer and is_declared(outer))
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
    def __init__(self, tool: BaseTool, given: Any, options: Mapping[str, Any]) -> None:
        self._call_id = options.get("tool_call_id")
        self._frame = frame_of(options.get("callbacks")) or ambient()
        self.tool = _to_run(tool, self._frame, given, self._call_id)
        self.refusal: ToolMessage | None = None

    @contextmanager
    def crossing(self) -> Iterator[None]:
        token = calling.set(self.tool)
        try:
            yield
        except Refusal as refusal:
            if self._frame is None or self._call_id is None:
                raise
            self.refusal = ToolMessage(
                str(refusal), name=self.tool.name, tool_call_id=self._call_id, status="error"
            )
        finally:
            calling.reset(token)


@cache
def wrap_tool_calls() -> None:
    plain_run, plain_arun = BaseTool.run, BaseTool.arun
    plain_format = tools_module._format_output

    @wraps(plain_run)
    def run(self: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        if unobserved.get():
            return plain_run(self, tool_input, *args, **options)
        boundary = _Boundary(self, tool_input, options)
        with boundary.crossing():
            return plain_run(boundary.tool, tool_input, *args, **options)
        return boundary.refusal

    @wraps(plain_arun)
    async def arun(self: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        if unobserved.get():
            return await plain_arun(self, tool_input, *args, **options)
        boundary = _Boundary(self, tool_input, options)
        with boundary.crossing():
            return await plain_arun(boundary.tool, tool_input, *args, **options)
        return boundary.refusal

    @wraps(plain_format)
    def format_output(content: Any, artifact: Any, tool_call_id: str | None, *rest: Any, **more: Any) -> Any:
        """The last place that sees a result before it becomes text."""
        if (tool := calling.get()) and is_declared(tool):
            content = as_answer(content, tool_call_id)
        return plain_format(content, artifact, tool_call_id, *rest, **more)

    BaseTool.run, BaseTool.arun = run, arun  # type: ignore[method-assign]
    tools_module._format_output = format_output
