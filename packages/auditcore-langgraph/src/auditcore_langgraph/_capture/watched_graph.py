"""A copy of a graph whose nodes show what callbacks cannot: the keys that they read, and their successors."""

import copy
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, suppress
from functools import cached_property
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig, RunnableSequence
from langgraph.constants import START
from langgraph.pregel import Pregel

from auditcore.adapter import warn
from auditcore_langgraph._capture.nodes import NodeFrame
from auditcore_langgraph._capture.store import watched_store
from auditcore_langgraph._capture.watched_state import WatchedDict, release
from auditcore_langgraph._context.frames import frame_of, unobserved
from auditcore_langgraph._context.options import Graph
from auditcore_langgraph._private import SEND, RunnableCallable
from auditcore_langgraph._source import read_code

_LOST = (
    "this app was made from an instrumented one and has lost its instrumentation: it records nothing, and a "
    "retry or a resume may repeat a write that has no key. Call instrument() on it"
)


class WatchedNode(Runnable[Any, Any]):
    def __init__(self, runnable: Runnable[Any, Any]) -> None:
        self.runnable = runnable
        self.name = runnable.name if hasattr(runnable, "name") else None
        self._is_function = isinstance(runnable, RunnableCallable)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "runnable"), name)

    def get_name(self, suffix: str | None = None, *, name: str | None = None) -> str:
        return self.runnable.get_name(suffix, name=name)

    def _enter(self, state: Any, config: RunnableConfig | None) -> Any:
        frame = frame_of(config.get("callbacks")) if config else None
        if not (config and isinstance(frame, NodeFrame)):
            if frame is None and config and SEND in config.get("configurable", {}) and not unobserved.get():
                warn(_LOST)
            return state
        frame.routed = getattr(config["configurable"].get(SEND), "__self__", None)
        if isinstance(self.runnable, Pregel):
            frame.subgraph = self.runnable
        return frame.watch(state) if self._is_function else state

    def _leave(self, state: Any, output: Any) -> Any:
        if isinstance(state, WatchedDict) and not state.reads.keys and self._passes_state:
            state.reads.whole = True  # C code, such as orjson, reads a dict without calling its methods.
        return release(state, output)

    @cached_property
    def _passes_state(self) -> bool:
        with suppress(Exception):
            code = read_code(getattr(self.runnable, "func", None) or getattr(self.runnable, "afunc", None))
            return code is not None and code.passes_state
        return False

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        state = self._enter(input, config)
        try:
            return self._leave(state, self.runnable.invoke(state, config, **kwargs))
        except BaseException:
            release(state)
            raise

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        state = self._enter(input, config)
        try:
            return self._leave(state, await self.runnable.ainvoke(state, config, **kwargs))
        except BaseException:
            release(state)
            raise

    def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[Any]:
        if self._is_function:
            yield self.invoke(input, config, **kwargs)
        else:
            yield from self.runnable.stream(self._enter(input, config), config, **kwargs)

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        if self._is_function:
            yield await self.ainvoke(input, config, **kwargs)
            return
        stream: Any = self.runnable.astream(self._enter(input, config), config, **kwargs)
        async with aclosing(stream):
            async for chunk in stream:
                yield chunk


def watched(graph: Graph) -> Graph:
    twin = copy.copy(graph)
    twin.nodes = {
        name: node if name == START else node.copy({"bound": _watched_node(node.bound)})
        for name, node in graph.nodes.items()
    }
    twin.store = watched_store(graph.store)
    return twin


def _watched_node(runnable: Runnable[Any, Any]) -> Runnable[Any, Any]:
    if isinstance(runnable, WatchedNode):
        return runnable
    if isinstance(runnable, RunnableSequence):  # LangGraph runs its steps as the node's own.
        return RunnableSequence(_watched_node(runnable.first), *runnable.middle, runnable.last)
    return WatchedNode(watched(runnable) if isinstance(runnable, Pregel) else runnable)


def unwatched(runnable: Any) -> Any:
    return runnable.runnable if isinstance(runnable, WatchedNode) else runnable
