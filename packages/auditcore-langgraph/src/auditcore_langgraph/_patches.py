"""Wrappers around LangChain's own functions, which other tracers wrap and unwrap too."""

import inspect
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any

_mutex = threading.Lock()


class Patch:
    """`wrap` takes the function that is in place. Its wrapper must do no harm when a call passes it twice:
    that happens once another tracer has hidden it behind a function that does not say what it wraps."""

    def __init__(self, owner: object, name: str, wrap: Callable[[Any], Callable[..., Any]]) -> None:
        self._owner, self._name, self._wrap = owner, name, wrap
        self._wrapper: object = None

    def apply(self) -> None:
        """Put the wrapper in place, unless it is there or inside what is there."""
        with _mutex:
            found = getattr(self._owner, self._name)
            if inspect.unwrap(found, stop=lambda layer: layer is self._wrapper) is not self._wrapper:
                self._wrapper = wraps(found)(self._wrap(found))
                setattr(self._owner, self._name, self._wrapper)
