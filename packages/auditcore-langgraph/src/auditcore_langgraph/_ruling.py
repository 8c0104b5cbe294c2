"""The tools that an app can be seen to have before it runs, made ready for its rule file."""

import inspect
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langgraph.pregel import Pregel

from auditcore.adapter import accepts, declaration, prepare_copy, report_unmatched
from auditcore_langgraph._capture.watched_graph import unwatched
from auditcore_langgraph._context.options import Graph, Options
from auditcore_langgraph._gate.bodies import bodies, body_of
from auditcore_langgraph._gate.guard import ruled
from auditcore_langgraph._private import is_tool_node

_DEPTH, _ITEMS = 12, 1000


def prepare(graph: Graph, options: Options) -> None:
    """For a process that only runs reviews: it finds the guarded copies by name, and knows each schema."""
    names = []
    for found in _tools_in(graph):
        if not isinstance(found, BaseTool):
            names.append(found)
            continue
        names.append(found.name)
        for body in bodies(found):
            accepts(body, found.args_schema)
        if options.has_rules and not declaration(body_of(found)):
            prepare_copy(options, found, found.name, partial(ruled, options, found))
    if options.has_rules:
        report_unmatched(names, options.rules)


def _tools_in(graph: Graph) -> Iterator[BaseTool | str]:
    """Also those of nested graphs, and those that functions refer to. A decorated function gives its name."""
    seen: dict[int, Any] = {}
    level: list[Any] = [graph]
    for _ in range(_DEPTH):
        fresh = {id(value): value for value in map(unwatched, level) if id(value) not in seen}
        seen |= fresh
        for value in fresh.values():
            if isinstance(value, BaseTool):
                yield value
            elif inspect.isfunction(value) and (declared := declaration(value)):
                yield declared.name
        level = [inner for value in fresh.values() for inner in _held_by(value)]


def _held_by(value: Any) -> Iterable[Any]:
    if isinstance(value, Pregel):
        return [node.bound for node in value.nodes.values()]
    if is_tool_node(value):
        return value.tools_by_name.values()
    if isinstance(value, BaseTool):
        return bodies(value)
    if type(value) in (dict, list, tuple):
        return () if len(value) > _ITEMS else value.values() if isinstance(value, dict) else value
    if inspect.ismethod(value):  # A middleware's hook, or a method of the app's own class.
        return [value.__func__, getattr(value.__self__, "__dict__", None)]
    if isinstance(value, Runnable):  # A function as a node, or a runnable with a config or fallbacks.
        return [vars(value).get(name) for name in ("func", "afunc", "bound", "runnable")]
    if not inspect.isfunction(value):
        return ()
    with suppress(ValueError):  # A variable that has no value yet.
        named = inspect.getclosurevars(value)
        nearby = (
            v for v in named.globals.values() if not inspect.isfunction(v) or v.__module__ == value.__module__
        )
        return [*named.nonlocals.values(), *nearby]
    return ()
