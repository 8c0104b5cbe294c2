"""Finding a function again by the name in the log."""

import gc
import threading
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakKeyDictionary

from auditcore._gate.declare.ruled import rules_for, under
from auditcore._gate.declare.tools import Read, Tool, Unmarked, Write, closure, defined, enclosed

if TYPE_CHECKING:
    from auditcore._rules.ruleset import Rules

NOT_FOUND = "which this process does not define as the recording one did, or defines more than once"
_Kind = TypeVar("_Kind", Read, Write)
_promised: WeakKeyDictionary[Callable[[], None], str] = WeakKeyDictionary()
_mutex = threading.Lock()


def promise_tool(name: str, define: Callable[[], None]) -> None:
    """While the caller keeps `define`, it is called before each search for `name`."""
    with _mutex:
        _promised[define] = name


def find_tool(
    kind: type[_Kind], name: str, origin: str, *, beside: Tool | None = None, rules: "Rules | None" = None
) -> _Kind | None:
    """The function that another process recorded under `name`, or None if it is missing or ambiguous.

    A module may have moved or run as `__main__`, so a name that only one place defines is enough. Of the
    copies that a factory has made, it is the one that shares variables with `beside`, else the one that was
    built with the same values. It never guesses between copies: they may be two customers'.
    """

    def as_kind(tool: Tool) -> _Kind | None:
        if isinstance(tool, Write):  # What has run is known by its decorator, whatever the file says today.
            return tool if isinstance(tool, kind) else None
        found = under(tool, rules or (rules_for(tool, None) if isinstance(tool, Unmarked) else None), [name])
        wanted = found.guard if isinstance(found, Read) and not issubclass(kind, Read) else found
        return wanted if isinstance(wanted, kind) else None

    def candidates() -> list[_Kind]:
        named = [found for tool in defined(Tool) if tool.name == name and (found := as_kind(tool))]
        if beside and (siblings := [other for other in named if _cells(other) & _cells(beside)]):
            return siblings
        alike = [tool for tool in named if tool.origin.partition("#")[2] == origin.partition("#")[2]]
        return [tool for tool in alike if tool.origin == origin] or alike

    def one(tools: list[_Kind]) -> bool:
        return len(set(map(_make, tools))) == 1

    with _mutex:
        promised = [define for define, its_name in _promised.items() if its_name == name]
    while promised:  # None may be kept from the collection below.
        promised.pop()()
    if candidates() and not one(candidates()):
        gc.collect()
    return found[0] if one(found := candidates()) else None


def why_not_found(name: str) -> str:
    """The end of a sentence about a tool that `find_tool` did not give."""
    copies = {_make(tool) for tool in defined(Tool) if tool.name == name}
    if not copies:
        return (
            "which this process does not define. Import its module, or name that with --app. That does not "
            "find a tool which exists only during a run, as when the agent connects to an MCP server"
        )
    if len(copies) > 1:
        return (
            "which this process defines more than once, as when each subagent or tenant has its own copy, "
            "and the log does not say which one was called"
        )
    return "which this process does not define as the recording one did: its decorator or its rule differs"


def _cells(tool: Tool) -> set[int]:
    return set(map(id, closure(tool)))


def _make(tool: Tool) -> Hashable:
    """Equal for two copies that would behave alike."""
    return tool.origin, *(value if isinstance(value, str | int) else id(value) for value in enclosed(tool))
