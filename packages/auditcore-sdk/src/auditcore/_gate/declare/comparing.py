"""When two results of a read are the same."""

from collections.abc import Callable
from functools import singledispatch
from typing import Any, TypeVar

from auditcore._gate.declare.tools import Read
from auditcore._log.log import Log
from auditcore._model.display import json_or_text
from auditcore._model.sameness import fingerprint, is_lossy
from auditcore._model.values import TAG, decode, encode

_Kind = TypeVar("_Kind")


@singledispatch
def _content(value: Any) -> Any:
    return [_content(item) for item in value] if type(value) is list else value


def compare_by(kind: type[_Kind], content: Callable[[_Kind], Any]) -> None:
    """Compare reads' results of this class by `content(result)`, without ids that each call makes anew."""
    _content.register(kind, content)


def digest(log: Log, read: Read, value: Any) -> str | None:
    """Equal for equal values, in every process. None for a value that cannot be compared."""
    tree = encode(_content(value))
    for path in read.ignore:
        tree = _without(tree, path.replace("[", ".").replace("]", "").strip(".").split("."))
    return None if is_lossy(tree) else log.tag("value", fingerprint(tree))


def contradicts(log: Log, read: Read, result: Any, before: Any, after: Any) -> bool:
    """Whether a write returned its record, and someone has changed that before it could be read again."""
    said, was, found = (json_or_text(encode(_content(value))) for value in (result, before, after))
    if not (isinstance(said, dict) and isinstance(found, dict) and said.keys() == found.keys()):
        return False
    return digest(log, read, decode(said)) not in (digest(log, read, decode(tree)) for tree in (was, found))


def _without(tree: Any, path: list[str]) -> Any:
    """`*` stands for any key, and a path goes through a list to each of its items."""
    if isinstance(tree, list):
        rest = path[1:] if path[0] == "*" and len(path) > 1 else path
        return [_without(item, rest) for item in tree]
    if not isinstance(tree, dict):
        return tree
    if TAG in tree:
        return {**tree, "v": _without(tree["v"], path)} if tree[TAG] == "tuple" else tree
    if len(path) == 1:
        return {key: item for key, item in tree.items() if path[0] not in (key, "*")}
    return {key: _without(item, path[1:]) if path[0] in (key, "*") else item for key, item in tree.items()}
