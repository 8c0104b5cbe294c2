"""When two results of a read are the same."""

from collections.abc import Callable
from functools import singledispatch
from typing import Any, TypeVar

from auditcore._gate.declare.tools import Read
from auditcore._log.log import Log
from auditcore._model.display import json_or_text
from auditcore._model.sameness import fingerprint, is_lossy, without
from auditcore._model.values import decode, encode

_Kind = TypeVar("_Kind")
_ENVELOPE = frozenset({"content", "message", "output", "text"})
"""Some servers wrap every tool's answer in such a field, so having it does not make an answer a record."""


@singledispatch
def _content_of_one(value: Any) -> Any:
    return value


def _content(value: Any) -> Any:
    return list(map(_content_of_one, value)) if type(value) is list else _content_of_one(value)


def compare_by(kind: type[_Kind], content: Callable[[_Kind], Any]) -> None:
    """Compare reads' results of this class by `content(result)`, without ids that each call makes anew."""
    _content_of_one.register(kind, content)


def digest(log: Log, read: Read, value: Any) -> str | None:
    """Equal for equal values, in every process. None for a value that cannot be compared."""
    tree = without(encode(_content(value)), read.ignore)
    return None if is_lossy(tree) else log.tag("value", fingerprint(tree))


def contradicts(log: Log, read: Read, result: Any, before: Any, after: Any) -> bool:
    """Whether a write returned its record, and someone has changed that before it could be read again."""
    said, was, found = (json_or_text(encode(_content(value))) for value in (result, before, after))
    if not (isinstance(said, dict) and isinstance(found, dict) and said.keys() == found.keys()):
        return False
    if said.keys() <= _ENVELOPE and len(said) == 1:
        return False
    return digest(log, read, decode(said)) not in (digest(log, read, decode(tree)) for tree in (was, found))
