"""`guard`: the gate inside a tool that the user does not own."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Annotated, Any

from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool, Tool

from auditcore import ActionBlocked, InputError
from auditcore.adapter import declaration, function_from_schema, unwrap_content
from auditcore_langgraph._frames import unobserved
from auditcore_langgraph._tools import body_of

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def guard(tool: BaseTool, decorator: Decorator) -> BaseTool:
    """A copy of `tool` under `reads(...)` or `writes(...)`, whose templates name the schema's properties.

    Policies and the log get the data inside MCP content. The model gets what the tool returned.
    """
    if not isinstance(tool, BaseTool):
        raise InputError(
            f"guard takes a LangChain tool, not a {type(tool).__name__}; decorate a function directly"
        )
    if declaration(body_of(tool)):
        raise InputError(f"{tool.name} is already marked with reads or writes")
    foreign = _Foreign(tool)
    only_async = getattr(tool, "func", True) is None
    return StructuredTool(
        name=tool.name,
        description=tool.description,
        args_schema=tool.args_schema
        or (foreign.schema if isinstance(tool, Tool) else tool.get_input_schema()),
        func=None if only_async else foreign.synchronous(decorator),
        coroutine=foreign.asynchronous(decorator) if only_async or _has_async_body(tool) else None,
        **{name: getattr(tool, name) for name in (*_SETTINGS, *_HANDLING)},
    )


_SETTINGS = ("return_direct", "tags", "metadata", "callbacks", "extras")
_HANDLING = {"response_format": "content", "handle_tool_error": False, "handle_validation_error": False}


def _has_async_body(tool: BaseTool) -> bool:
    return bool(tool.coroutine) if hasattr(tool, "coroutine") else type(tool)._arun is not BaseTool._arun


class _Foreign:
    """Errors and artifacts are handled by the copy, outside the gate, which must see a failure as one."""

    def __init__(self, tool: BaseTool) -> None:
        self._has_artifact = tool.response_format == "content_and_artifact"
        self.schema = _schema(tool)
        self._hints = _injected(tool, self.schema.get("properties", {}))
        # With a JSON Schema in place of its own, it does not validate what the copy has validated.
        self._tool = tool.model_copy(update={**_HANDLING, "callbacks": None, "args_schema": self.schema})
        self._returned: ContextVar[list[Any] | None] = ContextVar(
            "auditcore_langgraph_returned", default=None
        )

    def synchronous(self, decorator: Decorator) -> Callable[..., Any]:
        def call(**arguments: Any) -> Any:
            with _unobserved():
                return self._data(self._tool.invoke(arguments, {"callbacks": []}))

        gated = self._gated(call, decorator)

        @wraps(gated)
        def body(**arguments: Any) -> Any:
            self._require_fit(gated, arguments)
            with self._catching() as returned:
                return self._response(gated(**arguments), returned)

        return body

    def asynchronous(self, decorator: Decorator) -> Callable[..., Any]:
        async def call(**arguments: Any) -> Any:
            with _unobserved():
                return self._data(await self._tool.ainvoke(arguments, {"callbacks": []}))

        gated = self._gated(call, decorator)

        @wraps(gated)
        async def body(**arguments: Any) -> Any:
            self._require_fit(gated, arguments)
            with self._catching() as returned:
                return self._response(await gated(**arguments), returned)

        return body

    def _gated(self, call: Callable[..., Any], decorator: Decorator) -> Callable[..., Any]:
        parameters = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hint)
            for name, hint in self._hints.items()
        ]
        # A schema that is silent on other properties allows them, but a template that names one has a typo.
        decorator(
            function_from_schema(
                self._tool.name, {"additionalProperties": False, **self.schema}, call, parameters
            )
        )
        function = function_from_schema(self._tool.name, self.schema, call, parameters)
        function.__annotations__ = self._hints
        return decorator(function)

    def _require_fit(self, gated: Callable[..., Any], arguments: dict[str, Any]) -> None:
        """LangChain does not check arguments against a JSON Schema. The model is told what is missing."""
        try:
            inspect.signature(gated).bind(**arguments)
        except TypeError as error:
            raise ActionBlocked(f"{self._tool.name} did not run: {error}.") from None

    @contextmanager
    def _catching(self) -> Iterator[list[Any]]:
        returned: list[Any] = []
        token = self._returned.set(returned)
        try:
            yield returned
        finally:
            self._returned.reset(token)

    def _data(self, response: Any) -> Any:
        if (returned := self._returned.get()) is not None:
            returned.append(response)
        return unwrap_content(response[0] if self._has_artifact else response)

    def _response(self, data: Any, returned: list[Any]) -> Any:
        """A repeat has only the stored data."""
        return returned[-1] if returned else (data, None) if self._has_artifact else data


def _schema(tool: BaseTool) -> dict[str, Any]:
    if isinstance(tool, Tool) and tool.args_schema is None:
        return {"type": "object", "properties": tool.args, "required": list(tool.args)}
    schema: Any = tool.tool_call_schema
    return schema if isinstance(schema, dict) else schema.model_json_schema(by_alias=False)


def _injected(tool: BaseTool, properties: Any) -> dict[str, Any]:
    """The parameters that the framework fills in, which the model does not see."""
    names = {*tool._injected_args_keys, *getattr(tool.args_schema, "model_fields", ())} - set(properties)
    own = inspect.signature(body_of(tool)).parameters
    return {
        name: Annotated[own[name].annotation if _is_resolved(own.get(name)) else Any, InjectedToolArg]
        for name in sorted(names)
    }


def _is_resolved(parameter: inspect.Parameter | None) -> bool:
    return parameter is not None and not isinstance(parameter.annotation, str)


@contextmanager
def _unobserved() -> Iterator[None]:
    """The copy's call is the step. The call of the original inside it is not another."""
    token = unobserved.set(True)
    try:
        yield
    finally:
        unobserved.reset(token)
