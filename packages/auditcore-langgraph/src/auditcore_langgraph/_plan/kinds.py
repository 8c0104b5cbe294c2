"""What kind of thing an object in an app is, told without calling it."""

from collections.abc import Mapping
from typing import Any

from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import BaseMessage
from langchain_core.prompts import BasePromptTemplate
from langchain_core.runnables import RunnableSequence, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.tools import BaseTool
from langgraph.pregel import Pregel
from langgraph.types import Overwrite, interrupt

from auditcore.adapter import declaration
from auditcore_langgraph._capture.watched_graph import unwatched
from auditcore_langgraph._private import is_tool_node

_AGENT_FACTORIES = ("langchain.agents.factory", "langgraph.prebuilt.chat_agent_executor")


def inside(runnable: Any) -> Any:
    """A runnable without its config, retries and fallbacks."""
    while isinstance(runnable := unwatched(runnable), RunnableBindingBase | RunnableWithFallbacks):
        runnable = runnable.bound if isinstance(runnable, RunnableBindingBase) else runnable.runnable
    return runnable


def function_of(runnable: Any) -> Any:
    own = vars(runnable) if hasattr(runnable, "__dict__") else {}
    return own.get("func") or own.get("afunc")


def is_prebuilt(function: Any) -> bool:
    """Code of `create_agent` or `create_react_agent`, whose behaviour is known without reading it."""
    return getattr(function, "__module__", None) in _AGENT_FACTORIES


def is_model(value: Any) -> bool:
    if isinstance(value := inside(value), RunnableSequence):
        return any(map(is_model, value.steps))
    return isinstance(value, BaseLanguageModel)


def is_task(value: Any) -> bool:
    return type(value).__module__ == "langgraph.func" and hasattr(value, "func")


def tools_in(value: Any) -> list[BaseTool]:
    """The tools of a ToolNode, or of a list or dict from which a hand-written tool node picks."""
    if is_tool_node(value):
        value = value.tools_by_name
    items = list(value.values()) if type(value) is dict else value if type(value) in (list, tuple) else []
    return list(items) if all(isinstance(item, BaseTool) for item in items) else []


def recognise(value: Any) -> Any:
    """`value` if a plan has a place for a call of it, else None."""
    known = value is interrupt or isinstance(inside(value), BaseTool | Pregel) or is_task(value)
    return value if known or is_model(value) or declaration(value) else None


def hides_nothing(value: Any) -> bool:
    is_data = isinstance(value, type) and issubclass(value, BaseMessage | Overwrite | BaseException)
    return is_data or isinstance(value, BasePromptTemplate | str) or recognise(value) is not None


def asks_first(function: Any) -> Mapping[str, Any] | None:
    """For the node of a HumanInTheLoopMiddleware: its settings for each tool that it asks about."""
    return getattr(getattr(function, "__self__", None), "interrupt_on", None)
