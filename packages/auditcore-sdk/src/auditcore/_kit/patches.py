"""Wrappers around a framework's own functions, which other tracers wrap and unwrap too."""

import inspect
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any

_MARK = "__auditcore_patch__"
_mutex = threading.RLock()


def patch(owner: object, name: str, wrap: Callable[[Any], Callable[..., Any]]) -> bool:
    """Put `wrap(function)` in a function's place, unless ours is there, perhaps under another tracer's.

    It says whether it did. Call it again when a run starts: a tracer that is switched off puts back what it
    had saved. The wrapper must do no harm when a call passes it twice, as happens once a tracer has hidden
    it behind a function that does not say what it wraps.
    """
    with _mutex:
        found = getattr(owner, name)
        if _is_ours(inspect.unwrap(found, stop=_is_ours)):
            return False
        wrapper = wraps(found)(wrap(found))
        setattr(wrapper, _MARK, wrapper)  # `wraps` copies attributes, so the mark names its own function.
        setattr(owner, name, wrapper)
        return True


def _is_ours(function: object) -> bool:
    return getattr(function, _MARK, None) is function
