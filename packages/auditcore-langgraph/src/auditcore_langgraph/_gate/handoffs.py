"""Tools of well-known libraries that only pass control to another agent, whose own tools are checked in turn.

They are known by their code. A name or metadata proves nothing: any tool with effects can have those too.
"""

from typing import Any

_HANDOFFS = {
    ("langgraph_supervisor.handoff", "create_handoff_tool.<locals>.handoff_to_agent"),
    ("langgraph_supervisor.handoff", "create_forward_message_tool.<locals>.forward_message"),
    ("langgraph_swarm.handoff", "create_handoff_tool.<locals>.handoff_to_agent"),
    ("deepagents.middleware.subagents", "_build_task_tool.<locals>.task"),
    ("deepagents.middleware.subagents", "_build_task_tool.<locals>.atask"),
}


def is_handoff(body: Any) -> bool:
    """`functools.wraps` copies a function's name to its wrapper, but not its code or its globals."""
    code = getattr(body, "__code__", None)
    return code is not None and (body.__globals__.get("__name__"), code.co_qualname) in _HANDOFFS
