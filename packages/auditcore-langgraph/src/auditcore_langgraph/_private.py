"""The parts of LangGraph and LangChain that the adapter needs and that they do not promise to keep."""

from importlib import import_module
from importlib.metadata import version

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langchain_core.tools import base as tools_module
from langgraph.prebuilt import ToolNode
from langgraph.pregel import main as pregel

from auditcore import AuditError
from auditcore_langgraph._context.options import Graph

TESTED_WITH = "langgraph 1.3.6 and langchain-core 1.9.6"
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


def check(graph: Graph) -> None:
    """Refuse a version in which one of them has moved, rather than record less in silence."""
    try:
        constants = list(vars(import_module("langgraph._internal._constants")).values())
    except ImportError:
        constants = []
    missing = [
        key
        for key in (CHECKPOINTER, RESUME_MAP, RESUMING, SEND, PUSH, RESUME, NO_TASK)
        if key not in constants
    ]
    needed: list[tuple[object, str]] = [
        (pregel, "ensure_config"),
        (tools_module, "_format_output"),
        (BaseTool, "_filter_injected_args"),
        (BaseTool, "_injected_args_keys"),
        (BaseTool, "_to_args_and_kwargs"),
    ]
    needed += [(node, name) for node in graph.nodes.values() for name in ("bound", "subgraphs", "copy")]
    missing += [] if RunnableCallable.__name__ == "RunnableCallable" else ["RunnableCallable"]
    missing += sorted({name for owner, name in needed if not hasattr(owner, name)})
    if missing:
        raise AuditError(
            f"auditcore-langgraph needs {', '.join(missing)}, which langgraph {version('langgraph')} with "
            f"langchain-core {version('langchain-core')} does not have. It was tested with {TESTED_WITH}."
        )
