"""Values as this process had them. The log may hold only a redacted or lossy copy."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

_Value = TypeVar("_Value")
_KEPT = 2048


class Originals(Generic[_Value]):
    """The most recent ones. For an older one, a process knows what any other would: the log's copy."""

    def __init__(self) -> None:
        self._values: OrderedDict[Hashable, _Value] = OrderedDict()
        self._mutex = threading.Lock()

    def keep(self, key: Hashable, value: _Value) -> None:
        self._values[key] = value
        # Not waiting for the mutex keeps a forked child from waiting on a thread that it does not have.
        if len(self._values) > _KEPT and self._mutex.acquire(blocking=False):
            while len(self._values) > _KEPT:
                self._values.popitem(last=False)
            self._mutex.release()

    def get(self, key: Hashable) -> _Value | None:
        return self._values.get(key)
