"""`guard`: the gate inside a tool that the user does not own."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import wraps
from typing import Annotated, Any, ForwardRef, get_type_hints
from uuid import uuid4

from langchain_core.messages import ToolMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool, Tool, ToolException

from auditcore import ActionBlocked, InputError
from auditcore.adapter import (
    Scope,
    accepts,
    apply_gate,
    declaration,
    function_from_schema,
    mark_answer,
    mcp_value,
    ruled_copy,
    signature_of,
)
from auditcore_langgraph._context.frames import Frame, ambient, frames, unobserved
from auditcore_langgraph._context.options import Options
from auditcore_langgraph._gate.attempts import Attempt, sending_once
from auditcore_langgraph._gate.bodies import body_of
from auditcore_langgraph._gate.runtimes import Injections

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def guard(tool: BaseTool, decorator: Decorator) -> BaseTool:
    """A copy of `tool` under `reads(...)` or `writes(...)`, whose templates name the schema's properties.

    Policies and the log get the data in an MCP result. The model gets what the tool returned.
    """
    if not isinstance(tool, BaseTool):
        advice = (
            "guard the tool first, and add retries or fallbacks to the result"
            if isinstance(tool, Runnable)
            else "decorate a function directly"
        )
        raise InputError(f"guard takes a LangChain tool, not a {type(tool).__name__}; {advice}")
    return _copy(tool, _Foreign(tool, decorator))


def ruled(under: Scope | Options, tool: BaseTool) -> BaseTool:
    """The copy through which the rule file gates a tool that has no decorator."""

    def guarded(tool: BaseTool, decorator: Decorator) -> BaseTool:
        return _copy(tool, _Ruled(tool, decorator))

    return ruled_copy(under, tool, tool.name, guarded, body=body_of(tool))


def _copy(tool: BaseTool, foreign: "_Foreign") -> BaseTool:
    only_async = getattr(tool, "func", True) is None
    return StructuredTool(
        name=tool.name,
        description=tool.description,
        args_schema=tool.args_schema
        or (foreign.schema if isinstance(tool, Tool) else tool.get_input_schema()),
        func=None if only_async else foreign.synchronous(),
        coroutine=foreign.asynchronous() if only_async or _has_async_body(tool) else None,
        **{name: getattr(tool, name) for name in (*_SETTINGS, *_HANDLING)},
    )


_SETTINGS = {"return_direct", "tags", "metadata", "callbacks", "extras"} & BaseTool.model_fields.keys()
"""Early releases of langchain-core 1 have no `extras`."""
_HANDLING = {"response_format": "content", "handle_tool_error": False, "handle_validation_error": False}


def _has_async_body(tool: BaseTool) -> bool:
    return bool(tool.coroutine) if hasattr(tool, "coroutine") else type(tool)._arun is not BaseTool._arun


class ToolFailed(ToolException):
    """A tool has answered with an error message. `no_effect` finds that message's fields here."""

    def __init__(self, message: ToolMessage) -> None:
        super().__init__(message.text)
        vars(self).update(dict(message), text=message.text)


class _Foreign:
    """Errors and artifacts are handled by the copy, outside the gate, which must see a failure as one."""

    def __init__(self, tool: BaseTool, decorator: Decorator) -> None:
        self._decorator, self._body = decorator, body_of(tool)
        self._model = tool.args_schema
        self._has_artifact = tool.response_format == "content_and_artifact"
        self.schema = _schema(tool)
        self._hints = _injected(tool, self.schema.get("properties", {}))
        self._injections = Injections(self._body, self._hints)
        # With a JSON Schema in place of its own, it does not validate what the copy has validated.
        self._tool = tool.model_copy(update={**_HANDLING, "callbacks": None, "args_schema": self.schema})
        self._once_only = sending_once(self._tool)
        # A schema that is silent on other properties allows them, but a template that names one has a typo.
        self._gated(print, {"additionalProperties": False, **self.schema})
        self._returned: ContextVar[list[Any] | None] = ContextVar(
            "auditcore_langgraph_returned", default=None
        )

    @property
    def _is_write(self) -> bool:
        """Under a rule file, that can change from one call to the next."""
        declared = declaration(self._function)
        return declared is not None and declared.effect == "write"

    @property
    def _original(self) -> BaseTool:
        return self._once_only if self._is_write else self._tool

    def _completed(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return self._injections.completed(arguments) if self._hints and not self._is_write else arguments

    def synchronous(self) -> Callable[..., Any]:
        def call(**arguments: Any) -> Any:
            with self._once() as config:
                return self._data(self._original.invoke(self._completed(arguments), config))

        gated = self._gated(call, self.schema)

        @wraps(gated)
        def body(**arguments: Any) -> Any:
            self._require_fit(gated, arguments)
            with self._catching() as returned:
                return self._response(gated(**arguments), returned)
            return returned[-1]

        return body

    def asynchronous(self) -> Callable[..., Any]:
        async def call(**arguments: Any) -> Any:
            with self._once() as config:
                return self._data(await self._original.ainvoke(self._completed(arguments), config))

        gated = self._gated(call, self.schema)

        @wraps(gated)
        async def body(**arguments: Any) -> Any:
            self._require_fit(gated, arguments)
            with self._catching() as returned:
                return self._response(await gated(**arguments), returned)
            return returned[-1]

        return body

    def _gated(self, call: Callable[..., Any], schema: dict[str, Any]) -> Callable[..., Any]:
        parameters = [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=self._default(name), annotation=hint
            )
            for name, hint in self._hints.items()
        ]
        function = function_from_schema(self._tool.name, schema, call, parameters)
        function.__annotations__ = self._hints
        self._function = apply_gate(self._decorator, function, self._body)
        accepts(self._function, self._model)
        return self._function

    def _default(self, injected: str) -> Any:
        """A call from the queue that lacks what the body needs must be refused before it begins."""
        own = signature_of(self._body).parameters.get(injected)
        return own.empty if own and own.default is own.empty else None

    @contextmanager
    def _once(self) -> Iterator[RunnableConfig]:
        """The config for the original's call. That is no step: the copy's call is."""
        token, attempt = unobserved.set(True), Attempt()
        try:
            with attempt.making():
                yield {"callbacks": [attempt] if self._is_write else []}
        finally:
            unobserved.reset(token)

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
        except ToolFailed:  # The gate has seen it as a failure. The model gets the message as it was.
            if not returned:
                raise
        finally:
            self._returned.reset(token)

    def _data(self, response: Any) -> Any:
        if (returned := self._returned.get()) is not None:
            returned.append(response)
        content, artifact = response if self._has_artifact else (response, None)
        if isinstance(content, ToolMessage):
            content = self._of_message(content)
        return mcp_value(content, artifact.get("structured_content") if isinstance(artifact, dict) else None)

    def _of_message(self, message: ToolMessage) -> Any:
        if self._is_write and message.status == "error":
            raise ToolFailed(message)
        return message

    def _response(self, data: Any, returned: list[Any]) -> Any:
        """A repeat has only the stored data."""
        return returned[-1] if returned else (data, None) if self._has_artifact else data


class _Ruled(_Foreign):
    """The tool may be an agent, or call other tools, and the rules apply to those too."""

    def __init__(self, tool: BaseTool, decorator: Decorator) -> None:
        super().__init__(tool, decorator)
        self._answers_with_errors = tool.handle_tool_error is True
        if not hasattr(tool, "func"):  # It may keep state, which its owner reads.
            vars(self._tool).update(_run=tool._run, _arun=tool._arun)

    def _of_message(self, message: ToolMessage) -> Any:
        """As a run with no gate records it, so that a rule means the same live as it did in `check`."""
        if message.status == "error":
            raise ToolFailed(message)
        return message.content

    @contextmanager
    def _once(self) -> Iterator[RunnableConfig]:
        with super()._once() as config, self._marking_answers():
            if (around := ambient()) is None:
                yield config
                return
            run_id, token = uuid4(), unobserved.set(False)
            frames[run_id] = inside = Frame(around)
            inside.originals = self._once_only, self._tool
            inside.pauses = False  # To be interrupted would leave this call in doubt.
            try:
                yield {**config, "run_id": run_id}
            finally:
                frames.pop(run_id, None)
                unobserved.reset(token)

    @contextmanager
    def _marking_answers(self) -> Iterator[None]:
        try:
            yield
        except ToolException as error:
            if isinstance(error, ToolFailed):
                mark_answer(error, vars(error)["content"])
            elif self._answers_with_errors:
                mark_answer(error, str(error))
            raise


def _schema(tool: BaseTool) -> dict[str, Any]:
    if isinstance(tool, Tool) and tool.args_schema is None:
        return {"type": "object", "properties": tool.args, "required": list(tool.args)}
    schema: Any = tool.tool_call_schema
    return schema if isinstance(schema, dict) else schema.model_json_schema(by_alias=False)


def _injected(tool: BaseTool, properties: Any) -> dict[str, Any]:
    """The parameters that the framework fills in, which the model does not see."""
    names = {*tool._injected_args_keys, *getattr(tool.args_schema, "model_fields", ())} - set(properties)
    return {name: Annotated[_hint(tool, name), InjectedToolArg] for name in sorted(names)}


def _hint(tool: BaseTool, name: str) -> Any:
    """As the tool declares it: the gate tells one field of the state from the whole by that."""
    body = body_of(tool)
    parameter = signature_of(body).parameters.get(name)
    if (
        parameter
        and parameter.annotation is not parameter.empty
        and not isinstance(parameter.annotation, str | ForwardRef)
    ):
        return parameter.annotation
    for owner in (body, tool.args_schema):
        with suppress(NameError, TypeError, KeyError):
            return get_type_hints(owner, include_extras=True)[name]
    return Any
