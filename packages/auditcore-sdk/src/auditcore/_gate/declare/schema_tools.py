"""Tools that the user does not own: a schema and a call become a function that the gate can go inside."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from auditcore._gate.declare.ruled import declaration
from auditcore._gate.declare.signatures import NULLABLE
from auditcore._gate.declare.tools import ACCEPTS, NEEDS
from auditcore._model.errors import ActionBlocked, InputError


def apply_gate(
    decorator: Callable[[Any], Any], function: Callable[..., Any], body: object = None
) -> Callable[..., Any]:
    """`function` under the decorator that `guard` was given, which must be `reads(...)` or `writes(...)`.

    `body` is the tool's own function, which must have neither.
    """
    if declaration(body):
        raise InputError(f"{function.__name__} is already marked with reads or writes")
    uncalled = getattr(decorator, "__name__", None) in ("reads", "writes")
    gated: Any = decorator(function) if callable(decorator) and not uncalled else None
    if declaration(gated) is None:
        raise InputError(
            "guard's second argument is auditcore.reads(...) or auditcore.writes(...), "
            f"with its resource, not {decorator!r}"
        )
    return gated  # type: ignore[no-any-return]


def function_from_schema(
    name: str, schema: Mapping[str, Any], call: Callable[..., Any], injected: Sequence[inspect.Parameter] = ()
) -> Callable[..., Any]:
    """A function with a JSON Schema's properties as its keyword parameters, sync or async as `call` is.

    It passes `call` the keywords that it was given. The gate sees None for an optional property that has no
    default and was left out. If the schema allows null, sending one is another call than leaving it out.
    `injected` are parameters for the framework's own objects, annotated with their types. The queue does not
    run a write that lacks one with no default.
    """
    properties, required = schema.get("properties", {}), schema.get("required", ())
    parameters = [
        p.replace(kind=p.KEYWORD_ONLY, default=None if p.default is p.empty else p.default) for p in injected
    ]
    optional = {key for key, spec in properties.items() if key not in required and "default" not in spec}
    nullable = {key for key in optional if _allows_null(properties[key])}
    never_null = optional - nullable
    for key, spec in properties.items():
        default = inspect.Parameter.empty if key in required else spec.get("default")
        with suppress(ValueError):  # A name that Python cannot spell goes through **rest.
            parameters.append(
                inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Any)
            )
    if len(parameters) < len(injected) + len(properties) or schema.get("additionalProperties") is not False:
        parameters.append(inspect.Parameter("_rest", inspect.Parameter.VAR_KEYWORD))

    def given(keywords: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in keywords.items() if value is not None or key not in never_null}

    def synchronous(**keywords: Any) -> Any:
        return call(**given(keywords))

    async def asynchronous(**keywords: Any) -> Any:
        return await call(**given(keywords))

    function: Any = asynchronous if inspect.iscoroutinefunction(call) else synchronous
    function.__name__ = function.__qualname__ = name
    setattr(function, NULLABLE, nullable)
    setattr(function, ACCEPTS, schema)
    setattr(
        function, NEEDS, [parameter.name for parameter in injected if parameter.default is parameter.empty]
    )
    function.__signature__ = inspect.Signature(parameters)
    return function  # type: ignore[no-any-return]


def _allows_null(spec: Mapping[str, Any]) -> bool:
    if spec.get("nullable"):  # OpenAPI's spelling, which tools made from a web API keep.
        return True
    if members := spec.get("anyOf") or spec.get("oneOf"):
        return any(map(_allows_null, members))
    if "type" in spec:
        return "null" in spec["type"]
    return None in spec.get("enum", [None]) and not spec.keys() & {"$ref", "allOf", "const"}


def undeclared(tool: str) -> ActionBlocked:
    """The refusal for `instrument(app, undeclared="block")`."""
    return ActionBlocked(f"{tool} did not run: it is marked with neither `reads` nor `writes`.")
