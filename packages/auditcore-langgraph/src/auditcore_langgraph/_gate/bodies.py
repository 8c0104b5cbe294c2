"""The functions inside a tool."""

from typing import Any

from langchain_core.tools import BaseTool

from auditcore.adapter import declaration


def body_of(tool: BaseTool) -> Any:
    return getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run


def bodies(tool: BaseTool) -> list[Any]:
    """Every way into it: the gate on a sync body does not cover an async one beside it."""
    if hasattr(tool, "func"):
        bodies = [tool.func, getattr(tool, "coroutine", None)]
    else:
        bodies = [tool._run, None if type(tool)._arun is BaseTool._arun else tool._arun]
    return [body for body in bodies if body]


def is_declared(tool: BaseTool) -> bool:
    return all(map(declaration, bodies(tool)))
