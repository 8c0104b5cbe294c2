"""Values as this process had them. The log may hold only a redacted or lossy copy."""

import gc
import os
import sys
import threading
from collections import OrderedDict
from collections.abc import Hashable
from types import FunctionType, MethodType, ModuleType
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")
_MOST_KEPT = 2048
_MOST_BYTES = 16 * 2**20
_CODE = (type, ModuleType, FunctionType, MethodType)
_FLAT = frozenset({str, int, float, bool, bytes, type(None)})


class Originals(Generic[_Value]):
    """The most recent ones. For an older one, a process knows what any other would: the log's copy."""

    def __init__(self) -> None:
        self._small: OrderedDict[Hashable, _Value] = OrderedDict()
        self._large: OrderedDict[Hashable, tuple[_Value, int]] = OrderedDict()
        """Apart, so that a few large values do not push out all the small ones."""
        self._large_bytes = 0
        self._new_mutex()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._new_mutex)

    def _new_mutex(self) -> None:
        self._mutex = threading.Lock()

    def keep(self, key: Hashable, value: _Value, data: Any) -> None:
        """`data` is what only `value` keeps alive. The newest is kept, whatever its size."""
        size = _weight(data)
        with self._mutex:
            self._small.pop(key, None)
            self._large_bytes -= self._large.pop(key, (value, 0))[1]
            if size <= _MOST_BYTES // _MOST_KEPT:
                self._small[key] = value
            else:
                self._large[key] = value, size
                self._large_bytes += size
            if len(self._small) > _MOST_KEPT:
                self._small.popitem(last=False)
            while self._large_bytes > _MOST_BYTES and len(self._large) > 1:
                self._large_bytes -= self._large.popitem(last=False)[1][1]

    def get(self, key: Hashable) -> _Value | None:
        return large[0] if (large := self._large.get(key)) else self._small.get(key)


def _weight(data: Any) -> int:
    """About how many bytes it takes, with all that it refers to but code."""
    total, pending, seen = 0, [data], set()
    while pending and total <= _MOST_BYTES:
        item = pending.pop()
        if type(item) in _FLAT:
            total += sys.getsizeof(item)
        elif id(item) not in seen and not isinstance(item, _CODE):
            seen.add(id(item))
            total += sys.getsizeof(item, 0)
            pending += gc.get_referents(item)
    return total
