"""What a node's return value writes to the state."""

from collections.abc import Iterator, Mapping
from operator import is_
from typing import Any

from langgraph.types import Command, Overwrite, Send
from pydantic import BaseModel

from auditcore_langgraph._messages import fields, is_history

_SHORTEST_PREFIX_LEFT_OUT = 8


def updates(output: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(output, dict):
        yield from dict.items(output)
    elif isinstance(output, Command):
        pairs = isinstance(output.update, list | tuple) and all(isinstance(p, tuple) for p in output.update)
        yield from output.update or () if pairs else updates(output.update)
    elif isinstance(output, list | tuple):
        for item in output if any(isinstance(item, Command) for item in output) else ():
            yield from updates(item)
    elif isinstance(output, BaseModel):
        given = output.model_fields_set
        yield from (
            (key, value) for key, value in fields(output).items() if value is not None or key in given
        )
    elif not isinstance(output, Send):
        yield from fields(output).items()


def merged(output: Any) -> dict[str, Any]:
    """By key. Several Commands may each add to one list."""
    writes: dict[str, Any] = {}
    for key, value in updates(output):
        both_lists = isinstance(writes.get(key), list) and isinstance(value, list)
        writes[key] = writes[key] + value if both_lists else value
    return writes


def is_overwrite(value: Any) -> bool:
    return isinstance(value, Overwrite) or (type(value) is dict and "__overwrite__" in value)


def sizes(state: Mapping[str, Any]) -> dict[str, int]:
    return {key: len(value) for key, value in state.items() if isinstance(value, list | dict | set)}


def repeated(value: Any, old: Any, size: int) -> int:
    """How many items at the start of a written list are those that the state already held."""
    if not (isinstance(value, list) and isinstance(old, list) and 0 < size <= len(value)):
        return 0
    if size < _SHORTEST_PREFIX_LEFT_OUT and not is_history(old):
        return 0
    return size if all(map(is_, old[:size], value)) else 0
