"""Calling an app on the user's behalf, for a suite or a playback."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any
from uuid import uuid4

from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel
from langgraph.types import Command

from auditcore import InputError
from auditcore_langgraph._capture.watched_graph import unwatched
from auditcore_langgraph._context.options import Graph
from auditcore_langgraph._instrument import instrument
from auditcore_langgraph._messages import final_output
from auditcore_langgraph._private import is_tool_node


def invoke(app: Graph, input: Any) -> Any:
    """Run an app on a suite's input, in a thread of its own, and return its final output."""
    graph = instrument(app)
    if isinstance(input, str | list) and "messages" in graph.channels:
        input = {"messages": [{"role": "user", "content": input}] if isinstance(input, str) else input}
    return final_output(run_to_end(graph, input, {"configurable": {"thread_id": str(uuid4())}}))


def converse(app: Graph) -> Callable[[str], Any]:
    """A new conversation, for a suite: a function from the user's next message to the reply."""
    graph = instrument(app)
    if "messages" not in graph.channels:
        raise InputError("this graph's state has no `messages`, so it has no turns; call it from a function")
    config: RunnableConfig = {"configurable": {"thread_id": str(uuid4())}}
    state: dict[str, Any] = {}

    def say(text: str) -> Any:
        nonlocal state
        said = {"role": "user", "content": text}
        if not graph.checkpointer:
            given: Any = {**state, "messages": [*state.get("messages", ()), said]}
        else:
            given = Command(resume=text) if "__interrupt__" in state else {"messages": [said]}
        state = run_to_end(graph, given, config)
        if questions := state.get("__interrupt__"):
            return questions[0].value
        return final_output(state.get("messages", state))

    return say


def run_to_end(graph: Graph, input: Any, config: RunnableConfig, **kwargs: Any) -> Any:
    """Call a graph from sync code, whether or not its nodes and tools are async."""
    if not _needs_loop(graph):
        return graph.invoke(input, config, **kwargs)
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:  # This one's event loop is taken.
            return thread.submit(
                copy_context().run, partial(run_to_end, graph, input, config, **kwargs)
            ).result()
    return asyncio.run(graph.ainvoke(input, config, **kwargs))


def _needs_loop(runnable: Any) -> bool:
    runnable = unwatched(runnable)
    if isinstance(runnable, Pregel):
        return any(_needs_loop(node.bound) for node in runnable.nodes.values())
    parts = runnable.tools_by_name.values() if is_tool_node(runnable) else [runnable]
    return any(getattr(part, "func", True) is None for part in parts)
