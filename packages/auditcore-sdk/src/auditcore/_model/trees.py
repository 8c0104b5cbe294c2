"""The two walks over nested data that need no path, depth or type tag."""

from collections.abc import Callable, Iterator
from typing import Any


def leaves_of(value: Any, *, keys: bool = False) -> Iterator[Any]:
    """All that is not a container, in no promised order. Any depth will do, and so will a circle."""
    pending, entered = [value], set()
    while pending:
        item = pending.pop()
        if not isinstance(item, dict | list | tuple | set | frozenset):
            yield item
        elif id(item) not in entered:
            entered.add(id(item))
            pending += [*(item if keys else ()), *item.values()] if isinstance(item, dict) else item


def _same(value: Any) -> Any:
    return value


def mapped(value: Any, leaf: Callable[[Any], Any] = _same, *, key: Callable[[Any], Any] = _same) -> Any:
    """A copy of nested dicts and lists, with each leaf and each key put through its function."""
    if isinstance(value, dict):
        return {key(name): mapped(item, leaf, key=key) for name, item in value.items()}
    return [mapped(item, leaf, key=key) for item in value] if isinstance(value, list) else leaf(value)
