"""The tools of deepagents whose names do not tell what they do: `task` and `execute`."""

import inspect
from importlib import import_module
from typing import Any

from langchain_core.tools import BaseTool

from auditcore_langgraph._gate.bodies import body_of
from auditcore_langgraph._plan import kinds

_FILES = "deepagents.middleware.filesystem"


def subagents(body: Any) -> dict[str, Any]:
    """What the `task` tool can run, by name. Nothing for any other tool."""
    if not _is(body, "deepagents.middleware.subagents", "._build_task_tool."):
        return {}
    runnables = _closure(body).get("subagent_graphs", {"of unknown name": None})
    return {name: kinds.inside(runnable) for name, runnable in runnables.items()}


def is_shell(body: Any) -> bool:
    return _is(body, _FILES, "._create_execute_tool.")


def is_offered(tool: BaseTool) -> bool:
    """Every deep agent has `execute`, but it runs nothing unless the backend has a shell."""
    if not is_shell(body := body_of(tool)):
        return True
    backend = getattr(_closure(body).get("self"), "backend", None)
    return backend is None or callable(backend) or bool(import_module(_FILES).supports_execution(backend))


def _is(body: Any, module: str, maker: str) -> bool:
    return getattr(body, "__module__", None) == module and maker in f".{body.__qualname__}"


def _closure(body: Any) -> dict[str, Any]:
    return dict(inspect.getclosurevars(inspect.unwrap(body)).nonlocals)
