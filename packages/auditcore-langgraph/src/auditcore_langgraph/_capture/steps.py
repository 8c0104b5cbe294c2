"""A model's turn, a tool's call and a retrieval, while they run."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import LLMResult
from langgraph.errors import GraphBubbleUp, ParentCommand
from langgraph.types import Command

from auditcore.adapter import OpenStep, ToolRequest, pricing_fields, report_ungated, warn
from auditcore_langgraph._context.frames import Frame
from auditcore_langgraph._gate.bodies import body_of
from auditcore_langgraph._gate.tool_calls import began, calling
from auditcore_langgraph._messages import is_history, plain, role


class StepFrame(Frame):
    scope: OpenStep

    def end(self, output: Any) -> None:
        self.scope.finish(plain(output))

    def fail(self, error: BaseException) -> None:
        if isinstance(error, ParentCommand):
            self.end(error.args[0])
        elif isinstance(error, GraphBubbleUp):
            self.scope.finish(status="held")
        else:
            self.scope.finish(error=error)


class RetrievalFrame(StepFrame):
    def __init__(self, parent: Frame, name: str, query: str) -> None:
        super().__init__(parent)
        self.scope = parent.scope.begin("node", name, {"query": query})


class TurnFrame(StepFrame):
    def __init__(
        self, parent: Frame, name: str, messages: Sequence[BaseMessage], metadata: Mapping[str, Any]
    ) -> None:
        super().__init__(parent)
        self._name = name
        self._requested = metadata.get("ls_model_name")
        self._provider = metadata.get("ls_provider")
        for message in messages:
            if role(message) != "system":
                break
            parent.scope.system(str(message.text))
        self.scope = parent.scope.begin("decision", attrs={"place": self.place} if self.place else None)
        self._heard: list[AIMessage] = []
        """The answers of other models' turns that began and ended during this one."""
        with self.run.mutex:
            self._during = [turn for turn in self.run.turns if turn.node is self.node and turn._name != name]
            self.run.turns.add(self)

    def end(self, output: LLMResult) -> None:
        generation = output.generations[0][0]
        message = getattr(generation, "message", None)
        if not isinstance(message, AIMessage):
            message = AIMessage(generation.text)
        self._leave(message)
        self.run.recorded.add(message)
        served = {**(output.llm_output or {}), **message.response_metadata}
        usage: Mapping[str, Any] = message.usage_metadata or {}
        reported = served.get("token_usage") or {}
        # A router or a fallback is a model that asks another, and passes on its answer and its usage.
        if source := next((heard for heard in self._heard if _same_response(heard, message)), None):
            if (source.content, source.tool_calls) == (message.content, message.tool_calls):
                return
            usage = {"input_tokens": 0, "output_tokens": 0}
        priced = pricing_fields(usage or reported, self._provider)
        self.scope.finish(
            str(message.text),
            model=served.get("model_name") or served.get("model") or self._requested,
            tokens_in=usage.get("input_tokens", reported.get("prompt_tokens")),
            tokens_out=usage.get("output_tokens", reported.get("completion_tokens")),
            tokens_cached=priced["tokens_cached"],
            cost_usd=usage.get("total_cost"),
            calls=[ToolRequest(call["id"] or "", call["name"], call["args"]) for call in message.tool_calls],
            attrs=_rest_of(message) | priced["attrs"],
        )
        if not isinstance(message.content, str):
            self._record_hosted_tools(message)

    def fail(self, error: BaseException) -> None:
        """A caller that stops reading a stream has had part of an answer, at a cost that is not known."""
        self._leave(None)
        self.scope.finish(error=None if isinstance(error, GeneratorExit) else error)

    def _leave(self, answer: AIMessage | None) -> None:
        with self.run.mutex:
            self.run.turns.discard(self)
            during, self._during = self._during, []
            for turn in during:
                if answer and turn in self.run.turns:
                    turn._heard.append(answer.model_copy())

    def _record_hosted_tools(self, message: AIMessage) -> None:
        blocks: Sequence[Mapping[str, Any]] = message.content_blocks
        results = {b.get("tool_call_id"): b for b in blocks if b["type"] == "server_tool_result"}
        for block in blocks:
            if block["type"] == "server_tool_call":
                result = results.get(block.get("id"), {})
                report_ungated(self.scope, block.get("name", ""))
                step = self.parent.scope.begin(
                    "tool_call",
                    block.get("name"),
                    block.get("args"),
                    turn=self.scope,
                    attrs={"hosted": True, "gated": False},
                )
                step.finish(result.get("output"), status="error" if result.get("status") == "error" else None)


def _same_response(one: AIMessage, other: AIMessage) -> bool:
    """By LangChain's id for it, or the provider's."""
    pairs = (one.id, other.id), (one.response_metadata.get("id"), other.response_metadata.get("id"))
    return one.usage_metadata == other.usage_metadata and any(left and left == right for left, right in pairs)


def _rest_of(message: AIMessage) -> dict[str, Any]:
    """What playback needs beyond the text and the calls."""
    extra = {key: value for key, value in message.additional_kwargs.items() if value and key != "tool_calls"}
    provider = {key: value for key, value in message.response_metadata.items() if key == "model_provider"}
    rest = {
        "content": None if isinstance(message.content, str) else message.content,
        "invalid_tool_calls": message.invalid_tool_calls,
        "additional_kwargs": extra,
        "response_metadata": None if isinstance(message.content, str) else provider,
    }
    return {key: value for key, value in rest.items() if value}


class ToolFrame(StepFrame):
    outlives_run = True

    def __init__(self, parent: Frame, name: str, arguments: Any, call_id: str | None) -> None:
        super().__init__(parent)
        tool = calling()
        if tool is None or tool.name != name:
            tool = None
            if parent.blocks_undeclared:
                warn(f'undeclared="block" could not check {name}: BaseTool.run was replaced or bypassed')
        self.path, self.place = f"{parent.path}/{name}".lstrip("/"), f"{parent.place}/{name}"
        self.scope = parent.scope.begin(
            "tool_call",
            name,
            arguments,
            call_id=call_id or _requested_id(parent, name, arguments),
            function=body_of(tool) if tool else None,
            attrs=parent.run.approval_of(name, arguments, call_id),
        )
        if tool:
            began(self.scope)

    def end(self, output: Any) -> None:
        if isinstance(output, ToolMessage):
            attrs = None if output.artifact is None else {"artifact": output.artifact}
            self.run.recorded.add(output)
            failed = output.status == "error"
            self.scope.finish(output.content, error=str(output.text) if failed else None, attrs=attrs)
        elif isinstance(output, Command):
            attrs = {"command": {"graph": output.graph}}
            self.scope.finish(plain(output, recent=True), attrs=attrs)
        else:
            super().end(output)


def _requested_id(frame: Frame, name: str, arguments: Any) -> str | None:
    """A hand-written tool node may pass only the arguments of the call that ends its state's messages."""
    if not (node := frame.node) or frame.scope is not node.scope:
        return None
    for value in node.state.values():
        for call in getattr(value[-1], "tool_calls", ()) if is_history(value) else ():
            if (call["name"], call["args"]) == (name, arguments) and call["id"] not in node.answered:
                node.answered.add(call["id"])
                return call["id"]  # type: ignore[no-any-return]
    return None
