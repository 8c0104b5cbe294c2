"""Tools that the user does not own: a schema and a call become a function that the gate can go inside."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from auditcore._gate.declare.ruled import declaration
from auditcore._gate.declare.signatures import NULLABLE
from auditcore._gate.declare.tools import ACCEPTS, NEEDS
from auditcore._model.display import json_or_text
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


def mcp_value(content: Any, structured: Any = None, output_schema: Mapping[str, Any] | None = None) -> Any:
    """What an MCP tool returned, from its result's `content` and `structuredContent`.

    Only structured content has types, and tells a list of one from its item. Without it, this is
    `unwrap_content`. Text that holds a JSON object or array is parsed either way.
    """
    if structured is None:
        return unwrap_content(content)
    if not _is_wrapper(structured, content, output_schema):
        return structured
    value = structured["result"]
    return parsed if isinstance(parsed := json_or_text(value), dict | list) else value


def _is_wrapper(structured: Any, content: Any, schema: Mapping[str, Any] | None) -> bool:
    """Structured content is an object, so servers send any other value as `{"result": value}`."""
    if not isinstance(structured, Mapping) or structured.keys() != {"result"}:
        return False
    if schema:
        if schema.get("x-fastmcp-wrap-result"):
            return True
        # The Python SDK calls its wrapper "<function>Output".
        if set(schema.get("properties", ())) != {"result"} or not schema.get("title", "Output").endswith(
            "Output"
        ):
            return False
    return bool(unwrap_content(content) != structured)  # A real field is in the text too. A wrapper is not.


def unwrap_content(content: Any) -> Any:
    """The data in MCP content blocks, without the ids that differ from one read to the next."""
    if isinstance(content, list | tuple) and content and all(map(_block, content)):
        values = [unwrap_content(block) for block in content]
        return values[0] if len(values) == 1 else values
    if block := _block(content):
        if block["type"] != "text":
            return {key: value for key, value in block.items() if key != "id"}
        content = block.get("text")
    return json_or_text(content)


def _block(item: Any) -> dict[str, Any] | None:
    fields = item.model_dump(exclude_none=True) if hasattr(item, "model_dump") else item
    known = ("text", "image", "audio", "file", "resource", "resource_link")
    return fields if isinstance(fields, dict) and fields.get("type") in known else None


def undeclared(tool: str) -> ActionBlocked:
    """The refusal for `instrument(app, undeclared="block")`."""
    return ActionBlocked(f"{tool} did not run: it is marked with neither `reads` nor `writes`.")
