"""In playback, models and undecorated tools are answered from the recording, wherever the code holds them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from langchain_core.language_models import LLM, BaseChatModel, BaseLLM
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import BaseTool
from langgraph.types import Command

from auditcore import Step
from auditcore.adapter import Recording, patch
from auditcore_langgraph._context.frames import frames
from auditcore_langgraph._gate.tool_calls import answering
from auditcore_langgraph._messages import restored

_playing: ContextVar[Recording | None] = ContextVar("auditcore_langgraph_playing", default=None)


@contextmanager
def answered_from(recording: Recording) -> Iterator[None]:
    for base, stand_in in ((BaseChatModel, _RecordedChatModel()), (BaseLLM, _RecordedLLM())):
        for name in ("generate", "agenerate", "stream", "astream"):
            patch(base, name, partial(_redirected, stand_in=stand_in))
    models, tools = _playing.set(recording), answering.set(partial(_tool_result, recording))
    try:
        yield
    finally:
        answering.reset(tools)
        _playing.reset(models)


def _tool_result(recording: Recording, tool: BaseTool, arguments: Any, call_id: str | None) -> Any:
    step = recording.call(tool.name, arguments, call_id)
    if step.error and step.result is None:
        raise recording.error(step)
    if command := step.node_attrs.get("command"):
        return Command(graph=command["graph"], **restored(step.result))
    if call_id is None:
        return step.result
    artifact = recording.need(step.node_attrs.get("artifact"), f"the artifact of step {step.idx}")
    status = "error" if step.error else "success"
    return ToolMessage(step.result, name=tool.name, tool_call_id=call_id, artifact=artifact, status=status)


def _turn(run_manager: Any) -> Step:
    recording, frame = _playing.get(), frames.get(run_manager.run_id)
    assert recording
    place = frame.place if frame else None
    step = recording.answer(lambda turn: turn.node_attrs.get("place", place) == place)
    if step.error:
        raise recording.error(step)
    for call in recording.trace.tool_calls:
        if call.turn == step.idx and call.node_attrs.get("hosted"):
            recording.call(call.name or "", call.args)
    return step


class _RecordedChatModel(BaseChatModel):
    cache: bool = False

    @property
    def _llm_type(self) -> str:
        return "recording"

    def _generate(self, messages: Any, stop: Any = None, run_manager: Any = None, **_: Any) -> ChatResult:
        step = _turn(run_manager)
        attrs = step.node_attrs
        message = AIMessage(
            attrs.get("content") or step.result or "",
            tool_calls=attrs.get("calls", []),
            invalid_tool_calls=attrs.get("invalid_tool_calls", []),
            additional_kwargs=attrs.get("additional_kwargs", {}),
            response_metadata={"model_name": step.model, **attrs.get("response_metadata", {})},
        )
        if step.tokens_in is not None and step.tokens_out is not None:
            message.usage_metadata = {
                "input_tokens": step.tokens_in,
                "output_tokens": step.tokens_out,
                "total_tokens": step.tokens_in + step.tokens_out,
            }
        return ChatResult(generations=[ChatGeneration(message=message)])


class _RecordedLLM(LLM):
    cache: bool = False

    @property
    def _llm_type(self) -> str:
        return "recording"

    def _call(self, prompt: str, stop: Any = None, run_manager: Any = None, **_: Any) -> str:
        return str(_turn(run_manager).result)


def _redirected(method: Callable[..., Any], stand_in: object) -> Callable[..., Any]:
    """Outside a playback it does nothing."""

    def redirected(self: object, *args: Any, **kwargs: Any) -> Any:
        return method(stand_in if _playing.get() else self, *args, **kwargs)

    return redirected
