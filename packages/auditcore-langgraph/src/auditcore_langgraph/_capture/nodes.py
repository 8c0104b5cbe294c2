"""A graph's node, or a task of the functional API, while it runs."""

from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.errors import GraphBubbleUp, ParentCommand
from langgraph.func import entrypoint

from auditcore.adapter import OpenStep
from auditcore_langgraph._capture.updates import is_overwrite, merged, repeated, sizes
from auditcore_langgraph._capture.watched_state import Reads, watch
from auditcore_langgraph._context.flow import ROOT, STATE, AnyStep, Finished, Flow, has_reducer
from auditcore_langgraph._context.frames import Frame
from auditcore_langgraph._context.options import Graph
from auditcore_langgraph._gate.reviews import review_in
from auditcore_langgraph._messages import fields, is_history, is_tool_request, plain
from auditcore_langgraph._private import PUSH, agent_name


class NodeFrame(Frame):
    scope: OpenStep
    routed: Iterable[tuple[str, Any]] | None = None
    subgraph: Graph | None = None
    """The graph that this node is, if it is one."""
    inner: Flow | None = None
    reads: Reads | None = None
    """None if its state is not watched."""

    def __init__(self, parent: Frame, given: Any, metadata: Mapping[str, Any]) -> None:
        super().__init__(parent)
        self.node, self.given = self, given
        self.name: str = metadata["langgraph_node"]
        self.namespace = namespace = metadata["langgraph_checkpoint_ns"]
        self.agent = agent_name(metadata, parent.chain) or parent.agent
        self.task: str = namespace.rpartition(":")[2]
        route = metadata["langgraph_path"]
        pushed, called = route[0] == PUSH, route[-1] is True
        self.path = f"{parent.path}/{self.name}" if parent.path else self.name
        self.place = f"{parent.place}/{self.name}" + (f"#{route[2 if called else 1]}" if pushed else "")
        self.shared_site = parent.shared_site and parent.shared_site.of_task(metadata, called=called)
        self.takes_state = not pushed and "__start__" not in metadata["langgraph_triggers"]
        self._flow = None if called else _flow_of(parent)
        self._graph = self._flow.graph if self._flow else None
        self._is_one_value = self._graph is not None and ROOT in self._graph.channels
        self.state: Mapping[str, Any] = (
            {} if not self.takes_state else {ROOT: given} if self._is_one_value else fields(given)
        )
        self._sizes = sizes(self.state)
        self.answered: set[str] = set()
        self._outside: dict[str, dict[str, str]] = {"reads": {}, "writes": {}}
        self._has_updates = self.takes_state or (pushed and not called)
        attrs: dict[str, Any] = {"path": self.path} if parent.path else {}
        after = None
        if self._flow:
            attrs["superstep"] = metadata["langgraph_step"]
            self._flow.reach(attrs["superstep"])
            triggers = [(self.name, id(given))] if pushed else metadata["langgraph_triggers"]
            after = self._flow.before(self.task, triggers)
            parent.run.note_state(parent, self.state)
        runs_tools = pushed and is_tool_request(given)
        arguments = None if self.takes_state or runs_tools else plain(given, recent=True)
        self.scope = parent.scope.begin(
            "node",
            self.name,
            arguments if arguments is None or isinstance(arguments, dict) else {"value": arguments},
            agent=self.agent,
            site=self.task,
            shared_site=self.shared_site.name if self.shared_site else None,
            after=after,
            attrs=attrs,
        )
        if runs_tools and self._flow and (writers := self._flow.writers.get("messages")):
            self.scope.depends_on(writers[-1], f"{STATE}messages")
        elif pushed:
            for sender in after or ():
                self.scope.depends_on(sender, grade="inferred")

    def watch(self, state: Any) -> Any:
        """What to give the node's function in place of `state`."""
        if self.takes_state and self.reads is None and not self._is_one_value:
            with self.scope.observing():
                state, self.reads = watch(state)
        return state

    def touch(self, how: str, resource: str, grade: str) -> None:
        """Note that it `reads` or `writes` something beyond the state."""
        self._outside[how].setdefault(resource, grade)
        if how == "reads" and (written := self.run.outside_writers.get(resource)):
            writer, known = written
            self.scope.depends_on(writer, resource, grade if known == "observed" else known)
        elif how == "writes":
            self.run.outside_writers[resource] = self.scope, grade

    def end(self, output: Any) -> None:
        read = self._link_reads()
        attrs: dict[str, Any] = {}
        if self._has_updates:
            writes = self._writes(output, attrs)
            result = {key: self._news(key, value, attrs) for key, value in writes.items()}
        else:
            writes = {}
            value = output.value if isinstance(output, entrypoint.final) else output
            is_message = isinstance(value, BaseMessage)
            result = self.run.recorded.plain(value) if is_message else plain(value, recent=True)
        if overwrites := [key for key, value in writes.items() if is_overwrite(value)]:
            attrs["overwrites"] = overwrites
        self._finish(result, read, writes, attrs)
        if self._flow:
            authors = self.inner.writers if self.inner else {}
            self._flow.add(Finished(self.scope, writes, read, overwrites, self.routed, authors))

    def fail(self, error: BaseException) -> None:
        if isinstance(error, ParentCommand):
            # The jump passes through the node that made it, and is the output of the one around that.
            jumps_here = getattr(error, "_auditcore_left_its_graph", False)
            error._auditcore_left_its_graph = True  # type: ignore[attr-defined]
            self.inner = None
            self.end(error.args[0] if jumps_here else None)
            return
        attrs = {"task": self.task}
        if isinstance(error, GraphBubbleUp):
            self.run.note_pause(self.parent)
            if review := review_in(error):
                attrs["review"] = review
            self._finish(None, self._link_reads(), (), attrs, status="held")
        else:
            self._finish(None, self._link_reads(), (), attrs, error=error)
        if self._flow:
            self._flow.attempts[self.task] = self.scope

    def let_go(self) -> None:
        super().let_go()
        self.routed = None  # LangGraph adds the task's exception to it.
        self.state = {key: value[-1:] for key, value in self.state.items() if is_history(value)}

    def _finish(
        self, result: Any, read: Iterable[str], written: Iterable[str], attrs: dict[str, Any], **how: Any
    ) -> None:
        reads = [*(STATE + key for key in read), *self._outside["reads"]]
        writes = [*(STATE + key for key in written), *self._outside["writes"]]
        self.scope.finish(result, reads=reads, writes=writes, attrs=attrs, **how)

    def _link_reads(self) -> list[str]:
        """Returns the keys that it was seen to read. The others that it may have read give inferred edges."""
        if not self._flow or self.subgraph:
            return []
        state, reads = self.state, self.reads
        read = [key for key in reads.keys if key in state] if reads else []
        for key in state if reads is None or reads.whole else read:
            self._flow.link(self.scope, self.name, key, state[key], "observed" if key in read else "inferred")
        return read

    def _writes(self, output: Any, attrs: dict[str, Any]) -> dict[str, Any]:
        graph = self._graph
        if self._is_one_value:
            return {} if output is None else {ROOT: output}
        writes = merged(output)
        if graph:
            writes = {key: value for key, value in writes.items() if key in graph.channels}
        if self.inner:
            self.inner.reach(None)
            return {key: value for key, value in writes.items() if key in self.inner.written}
        if self.reads is None or self.reads.whole:
            writes = {key: value for key, value in writes.items() if not self._echoes(graph, key, value)}
        if self.reads and isinstance(self.given, dict):
            for key in self.reads.keys:
                if key not in writes and self._resized(key):
                    writes[key] = self.state[key]
                    attrs.setdefault("mutated", []).append(key)
        return writes

    def _resized(self, key: str) -> bool:
        return key in self._sizes and len(self.state[key]) != self._sizes[key]

    def _echoes(self, graph: Graph | None, key: str, value: Any) -> bool:
        """As in `return {**state, ...}`: the key is handed back untouched."""
        untouched = key in self.state and value is self.state[key] and not self._resized(key)
        return untouched and not has_reducer(graph, key)

    def _news(self, key: str, value: Any, attrs: dict[str, Any]) -> Any:
        value = value.value if is_overwrite(value) and not isinstance(value, dict) else value
        if key in self._sizes and (kept := repeated(value, self.state[key], self._sizes[key])):
            attrs.setdefault("kept", {})[key] = kept
            value = value[kept:]
        return self.run.recorded.plain(value)


def _flow_of(frame: Frame) -> Flow:
    """A chain turns out to be a graph when its first node starts."""
    with frame.run.mutex:
        if frame.flow is None:
            frame.flow = _new_flow(frame)
        return frame.flow


def _new_flow(frame: Frame) -> Flow:
    around, run = frame.node if isinstance(frame.node, NodeFrame) else None, frame.run
    writers: dict[str, list[AnyStep]] = {}
    if around and around is frame.parent and around.subgraph and around.takes_state and around._flow:
        shared = around._flow.writers
        flow = around.inner = Flow(around.subgraph, {k: shared[k] for k in around.state if k in shared}, ())
    elif outermost := run.new_flow(frame):
        flow = outermost
    else:
        if isinstance(frame.scope, OpenStep):
            writers = {key: [frame.scope] for key in fields(frame.given)}
        flow = Flow(
            frame.graph or (around.subgraph if around and around is frame.parent else None), writers, ()
        )
    run.take_up(flow, around.task if around else None)
    return flow
