"""The injected arguments of a read that the gate makes again, for a write that was not given them."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, get_args, get_origin

from langgraph.prebuilt import ToolRuntime
from langgraph.prebuilt.tool_node import ToolCallRequest

from auditcore import InputError
from auditcore.adapter import patch, signature_of

_runtime: ContextVar[Any] = ContextVar("auditcore_langgraph_runtime", default=None)
"""A `ToolNode` makes one for each call, in that call's own context, also if the tool does not ask for it."""


class Injections:
    def __init__(self, body: Callable[..., Any], hints: Mapping[str, Any]) -> None:
        """`hints` has each injected parameter's annotation, inside `Annotated`."""
        parameters = signature_of(body).parameters
        self._needed = [n for n in hints if n in parameters and parameters[n].default is parameters[n].empty]
        kinds = {name: get_args(hint)[0] for name, hint in hints.items()}
        self._runtimes = [name for name, kind in kinds.items() if (get_origin(kind) or kind) is ToolRuntime]
        if self._runtimes:
            patch(ToolCallRequest, "__init__", _noting_the_runtime)

    def completed(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        given = dict(arguments)
        if runtime := _runtime.get():
            given.update({name: runtime for name in self._runtimes if given.get(name) is None})
        for name in self._needed:
            if name not in given:
                raise InputError(f"it needs the injected argument {name!r}, which this call does not have")
        return given


def _noting_the_runtime(original: Callable[..., None]) -> Callable[..., None]:
    def initialise(request: Any, *args: Any, **kwargs: Any) -> None:
        original(request, *args, **kwargs)
        _runtime.set(request.runtime)

    return initialise
