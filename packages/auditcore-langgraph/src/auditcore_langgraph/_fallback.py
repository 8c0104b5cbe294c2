"""`fallback=`: another model for the rest of a run.

`create_agent` makes a `ModelRequest` for each turn, so that is where the model changes. The agent itself
stays as it is, and agents that a run reaches through its tools change too.
"""

from collections.abc import Callable
from typing import Any

from langchain_core.language_models import BaseChatModel

from auditcore import InputError
from auditcore.adapter import patch
from auditcore_langgraph._capture.watched_graph import unwatched
from auditcore_langgraph._context.frames import ambient
from auditcore_langgraph._context.options import Graph


def is_agent(graph: Graph) -> bool:
    node = graph.nodes.get("model")
    turn = getattr(unwatched(node.bound), "func", None) if node else None
    return getattr(turn, "__module__", "").startswith("langchain.agents.")


def fallback_for(graph: Graph, model: object) -> BaseChatModel:
    if not is_agent(graph):
        raise InputError(
            "fallback is for an agent that langchain's create_agent made. This graph's nodes choose their "
            "own models: instrument the agents inside it with a fallback, or use `else: block`"
        )
    from langchain.agents.middleware import ModelRequest
    from langchain.chat_models import init_chat_model

    if not isinstance(chosen := init_chat_model(model) if isinstance(model, str) else model, BaseChatModel):
        raise InputError(f"fallback is a chat model or its name, not a {type(model).__name__}")
    patch(ModelRequest, "__init__", _falling_back)
    return chosen


def _falling_back(original: Callable[..., None]) -> Callable[..., None]:
    def initialise(request: Any, *args: Any, **kwargs: Any) -> None:
        original(request, *args, **kwargs)
        if (frame := ambient()) and frame.fallback and frame.scope.has_fallen_back:
            object.__setattr__(request, "model", frame.fallback)

    return initialise
