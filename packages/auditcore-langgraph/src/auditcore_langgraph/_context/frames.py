"""What is open for each of LangChain's runs. Code finds its frame through the config that it runs under.

No context variable is set from a callback, since that would leak into the caller.
"""

import threading
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, Protocol
from uuid import UUID
from weakref import WeakKeyDictionary

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config

from auditcore.adapter import OpenStep, Scope, add_locator
from auditcore_langgraph._context.flow import Flow
from auditcore_langgraph._context.options import Graph
from auditcore_langgraph._context.rivals import SharedSite
from auditcore_langgraph._messages import Recorded

frames: dict[UUID | None, "Frame"] = {}
lingering: WeakKeyDictionary[UUID, "Frame"] = WeakKeyDictionary()
"""When one call of a batch pauses or fails, LangGraph leaves the others running. They still need the frames
around them, so those that stopped early stay here for as long as any config names them."""
unobserved: ContextVar[bool] = ContextVar("auditcore_langgraph_unobserved", default=False)


class RunAround(Protocol):
    """What the frames inside a call of an app use of it."""

    mutex: threading.Lock
    open: set[UUID]
    turns: set[Any]
    recorded: Recorded
    outside_writers: dict[str, tuple[OpenStep, str]]

    def new_flow(self, graph: "Frame") -> Flow | None: ...
    def take_up(self, flow: Flow, task: str | None) -> None: ...
    def note_state(self, graph: "Frame", state: Mapping[str, Any]) -> None: ...
    def note_pause(self, graph: "Frame") -> None: ...
    def approval_of(self, name: str, arguments: Any, call_id: str | None) -> dict[str, Any] | None: ...
    def end(self, output: Any) -> None: ...
    def fail(self, error: BaseException) -> None: ...


class NodeAround(Protocol):
    """What the frames inside a node use of it."""

    scope: OpenStep
    state: Mapping[str, Any]
    answered: set[str]

    def touch(self, how: str, resource: str, grade: str) -> None: ...


class Frame:
    """As it stands, a runnable that is no step: a router, a prompt, a parser or a nested graph."""

    scope: Scope
    run: RunAround
    node: NodeAround | None = None
    namespace: str | None = None
    chain: str | None = None
    """The name of the nested graph or runnable that this is."""
    """LangGraph's name for the task around it."""
    path = ""
    """The nodes around it, as "outer/inner"."""
    place = ""
    """The path, with the index of each task that a `Send` or a call started."""
    agent: str | None = None
    shared_site: SharedSite | None = None
    blocks_undeclared = False
    returns_refusals = False
    pauses = True
    fallback: Any = None
    graph: Graph | None = None
    flow: Flow | None = None
    given: Any = None
    closed = False
    originals: tuple[object, ...] = ()
    """The forms of a tool that its ruled copy may call in this frame. That call has passed the gate."""
    outlives_run = False
    """It reports its own end, even after the run's."""
    opened_run = False
    """It is a model or a tool that was called by itself, and its run ends with it."""

    def __init__(self, parent: "Frame") -> None:
        self.parent = parent
        self.scope, self.run, self.node, self.agent = parent.scope, parent.run, parent.node, parent.agent
        self.namespace, self.path, self.place = parent.namespace, parent.path, parent.place
        self.blocks_undeclared, self.pauses = parent.blocks_undeclared, parent.pauses
        self.returns_refusals, self.shared_site = parent.returns_refusals, parent.shared_site
        self.fallback = parent.fallback

    def end(self, output: Any) -> None:
        """It has returned."""

    def fail(self, error: BaseException) -> None:
        """It has raised, which is also how LangGraph pauses and jumps."""

    def let_go(self) -> None:
        """Drop what may lead to a config or a traceback. Those name it, so it would linger for good."""
        self.given = None


def find(run_id: UUID | None) -> Frame | None:
    return frames.get(run_id) or (lingering.get(run_id) if run_id else None)


def frame_of(callbacks: Any) -> Frame | None:
    """The frame that a config's callbacks belong to."""
    return find(getattr(callbacks, "parent_run_id", None))


def current_config() -> RunnableConfig:
    try:
        return get_config()
    except RuntimeError:  # No runnable is around the calling code.
        return {}


def ambient() -> Frame | None:
    """The frame around the calling code."""
    return frame_of(current_config().get("callbacks"))


def _locate() -> Scope | None:
    return frame.scope if (frame := ambient()) else None


add_locator(_locate)
