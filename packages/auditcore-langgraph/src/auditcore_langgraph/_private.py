"""The parts of LangGraph and LangChain that the adapter needs and that they do not promise to keep."""

import re
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.metadata import distributions
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, TypeGuard
from uuid import UUID

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt import ToolNode
from langgraph.pregel import main as pregel
from packaging.version import Version

from auditcore_langgraph._context.options import Graph
from auditcore_langgraph._versions import FRAMEWORK

_REPORTS_PAUSES = find_spec("langgraph.callbacks") is not None
if TYPE_CHECKING or _REPORTS_PAUSES:
    from langgraph.callbacks import GraphCallbackHandler as GraphCallbackHandler
else:
    from langchain_core.callbacks import BaseCallbackHandler as GraphCallbackHandler  # noqa: F401

_NEEDED = (
    "langgraph.pregel.main:ensure_config",
    "langchain_core.tools.base:_format_output",
    "langchain_core.tools:BaseTool._filter_injected_args",
    "langchain_core.tools:BaseTool._injected_args_keys",
    "langchain_core.tools:BaseTool._to_args_and_kwargs",
)
_AGENTS_ARE_UNNAMED = any(
    Version(found.version).release < (1, 2, 4) for found in distributions(name="langchain")
)
_AGENT_NODE = re.compile(r"model|tools|.+\.(before|after)_(agent|model)")
_ON_A_NODE = ("bound", "subgraphs", "copy")
CHECKPOINTER = "__pregel_checkpointer"
RESUME_MAP = "__pregel_resume_map"
RESUMING = "__pregel_resuming"
SEND = "__pregel_send"
PUSH = "__pregel_push"
RESUME = "__resume__"
NO_TASK = "00000000-0000-0000-0000-000000000000"


RunnableCallable = ToolNode.__mro__[1]
"""What LangGraph wraps a node's function in."""


def ensure_config(*configs: RunnableConfig | None) -> RunnableConfig:
    """The config that a graph will run under, with what it inherits from the code around it."""
    whole: RunnableConfig = pregel.ensure_config(*configs)  # type: ignore[attr-defined]
    return whole


def is_tool_node(value: object) -> TypeGuard[ToolNode]:
    """The first releases of langchain 1 have a class of their own for it."""
    return isinstance(value, ToolNode) or type(value).__module__ == "langchain.tools.tool_node"


def agent_name(metadata: Mapping[str, Any], graph: str | None) -> str | None:
    """The name that create_agent was given. Before langchain 1.2.4 only the graph around a node has it."""
    if _AGENTS_ARE_UNNAMED and graph != "LangGraph" and _AGENT_NODE.fullmatch(metadata["langgraph_node"]):
        return graph
    return metadata.get("lc_agent_name")


def report_pauses(paused: Callable[[UUID], None]) -> None:
    """Early releases have no `on_interrupt`, so a graph that stops at a breakpoint would seem finished."""
    if _REPORTS_PAUSES:
        return
    FRAMEWORK.require(["langgraph.pregel._loop:PregelLoop._suppress_interrupt"])
    loops = import_module("langgraph.pregel._loop").PregelLoop
    plain = loops._suppress_interrupt

    def leave(loop: Any, kind: Any, error: BaseException | None, traceback: Any) -> Any:
        if isinstance(error, GraphInterrupt) and not loop.is_nested and loop.manager:
            paused(loop.manager.run_id)
        return plain(loop, kind, error, traceback)

    loops._suppress_interrupt = leave


def check(graph: Graph) -> None:
    try:
        constants = list(vars(import_module("langgraph._internal._constants")).values())
    except ImportError:
        constants = []
    keys = (CHECKPOINTER, RESUME_MAP, RESUMING, SEND, PUSH, RESUME, NO_TASK)
    missing = {key for key in keys if key not in constants}
    missing |= {name for node in graph.nodes.values() for name in _ON_A_NODE if not hasattr(node, name)}
    missing |= {"RunnableCallable"} - {RunnableCallable.__name__}
    FRAMEWORK.require(_NEEDED, missing=sorted(missing))
