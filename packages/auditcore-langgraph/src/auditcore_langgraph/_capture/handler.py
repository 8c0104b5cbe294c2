"""LangChain's callbacks open and close the frames."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import cache
from typing import Any, cast
from uuid import UUID

from langchain_core.messages import BaseMessage
from langchain_core.tracers.context import register_configure_hook
from langgraph.constants import START
from langgraph.types import Command

from auditcore_langgraph._capture.nodes import NodeFrame
from auditcore_langgraph._capture.runs import RunFrame
from auditcore_langgraph._capture.steps import RetrievalFrame, ToolFrame, TurnFrame
from auditcore_langgraph._context.frames import Frame, ambient, find, frames, lingering, unobserved
from auditcore_langgraph._context.options import Call, Labels, Options, Refusals, Undeclared
from auditcore_langgraph._gate.tool_calls import call_id_of, wrap_tool_calls
from auditcore_langgraph._private import GraphCallbackHandler, report_pauses

starting: ContextVar[Call | None] = ContextVar("auditcore_langgraph_starting", default=None)
"""From an instrumented graph to the first callback of its call, which clears it."""


class AuditCallbackHandler(GraphCallbackHandler):
    """Records any graph or runnable that is called with `config={"callbacks": [AuditCallbackHandler()]}`.

    It cannot see which keys a node reads, nor the store, and it queues reviews without pausing. A `labels`
    function gets a config that holds only the metadata, the tags and the thread id.
    """

    run_inline = True
    _opens_runs = True

    def __init__(
        self,
        *,
        labels: Labels | None = None,
        undeclared: Undeclared = "allow",
        name: str | None = None,
        refusals: Refusals = "raise",
    ) -> None:
        self._options = Options(labels, None, undeclared, "queue", name, refusals=refusals)
        _install()

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **event: Any) -> None:
        if run_id in frames or unobserved.get():
            return
        parent, metadata = _parent(event), event.get("metadata") or {}
        if call := starting.get():
            starting.set(None)
            parent = None if parent and parent.scope.ended else parent
        if parent and not (call and _adds_to(call, parent)):
            with parent.scope.observing():
                frame = _chain(parent, inputs, event.get("name"), metadata)
                frame.graph = call.graph if call else None
                _keep(run_id, frame)
        elif call or self._opens_runs:
            _keep(run_id, self._open_run(parent, call, _name(serialized, event), inputs, event))

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **event: Any
    ) -> None:
        name, metadata = _name(serialized, event), event.get("metadata") or {}
        self._step(
            run_id, serialized, messages[0], event, lambda at: TurnFrame(at, name, messages[0], metadata)
        )

    def on_llm_start(self, serialized: Any, prompts: list[str], *, run_id: UUID, **event: Any) -> None:
        name, metadata = _name(serialized, event), event.get("metadata") or {}
        self._step(run_id, serialized, prompts[0], event, lambda at: TurnFrame(at, name, (), metadata))

    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: UUID, **event: Any) -> None:
        arguments = {"input": input_str} if event.get("inputs") is None else event["inputs"]
        name, call_id = serialized["name"], call_id_of(event)
        self._step(run_id, serialized, arguments, event, lambda at: ToolFrame(at, name, arguments, call_id))

    def on_retriever_start(self, serialized: Any, query: str, *, run_id: UUID, **event: Any) -> None:
        name = _name(serialized, event)
        self._step(run_id, serialized, query, event, lambda at: RetrievalFrame(at, name, query))

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **event: Any) -> None:
        _close(run_id, outputs, None)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **event: Any) -> None:
        _close(run_id, None, error)

    on_llm_end = on_tool_end = on_retriever_end = on_chain_end  # type: ignore[assignment]
    on_llm_error = on_tool_error = on_retriever_error = on_chain_error

    def on_interrupt(self, event: Any) -> None:
        _note_pause(event.run_id)

    def _step(
        self,
        run_id: UUID,
        serialized: Any,
        given: Any,
        event: Mapping[str, Any],
        make: Callable[[Frame], Frame],
    ) -> None:
        around = _parent(event)
        if run_id in frames or unobserved.get() or not (around or self._opens_runs):
            return
        parent = around or self._open_run(None, None, _name(serialized, event), given, event)
        with parent.scope.observing():
            frame = make(parent)
            frame.opened_run = around is None
            _keep(run_id, frame)

    def _open_run(
        self, parent: Frame | None, call: Call | None, name: str, given: Any, event: Mapping[str, Any]
    ) -> RunFrame:
        wrap_tool_calls()
        metadata = dict(event.get("metadata") or {})
        if call is None:
            thread = {"thread_id": metadata.get("thread_id")}
            call = Call(
                self._options, {"metadata": metadata, "tags": event.get("tags") or [], "configurable": thread}
            )
            call.resumes = given is None or isinstance(given, Command)
        frame = RunFrame(parent, call, name, given)
        frame.namespace = metadata.get("langgraph_checkpoint_ns")
        return frame


class _Follower(AuditCallbackHandler):
    """Records inside the runs of instrumented graphs, and opens none of its own."""

    _opens_runs = False

    def __init__(self) -> None:
        self._options = Options()


_follower = _Follower()


def follower() -> AuditCallbackHandler:
    _install()
    return _follower


class _InsideAuditedRun:
    """A call with its own `callbacks=` drops the inherited ones. LangChain asks this for one to add back."""

    def get(self) -> AuditCallbackHandler | None:
        return _follower if ambient() else None


@cache
def _register() -> None:
    register_configure_hook(cast(Any, _InsideAuditedRun()), True, AuditCallbackHandler)
    report_pauses(_note_pause)


def _install() -> None:
    _register()
    wrap_tool_calls()


def _parent(event: Mapping[str, Any]) -> Frame | None:
    return find(event.get("parent_run_id")) or ambient()


def _name(serialized: Any, event: Mapping[str, Any]) -> str:
    return str(event.get("name") or (serialized or {}).get("name") or "LangChain")


def _adds_to(call: Call, parent: Frame) -> bool:
    """Whether a nested app has options or a thread of its own. If not, it is like any subgraph."""
    return call.options != Options() or (
        call.thread is not None and str(call.thread) != parent.scope.conversation
    )


def _chain(parent: Frame, given: Any, name: str | None, metadata: Mapping[str, Any]) -> Frame:
    namespace = metadata.get("langgraph_checkpoint_ns")
    if namespace and namespace != parent.namespace and name == metadata.get("langgraph_node") != START:
        return NodeFrame(parent, given, metadata)
    frame = Frame(parent)
    frame.given, frame.namespace, frame.chain = given, namespace, name
    return frame


def _note_pause(run_id: UUID) -> None:
    if frame := frames.get(run_id):
        frame.run.note_pause(frame)


def _keep(run_id: UUID, frame: Frame) -> None:
    frames[run_id] = frame
    frame.run.open.add(run_id)


def _close(run_id: UUID, output: Any, error: BaseException | None) -> None:
    if (frame := find(run_id)) is None or frame.closed:
        return
    frame.closed = True
    if error is not None:
        lingering[run_id] = frame
    frames.pop(run_id, None)
    frame.run.open.discard(run_id)
    with frame.scope.observing():
        frame.end(output) if error is None else frame.fail(error)
    if error is not None:
        frame.let_go()
    if frame.opened_run:
        answer = getattr(output, "generations", None)
        frame.run.end(answer[0][0].text if answer else output) if error is None else frame.run.fail(error)
