"""Tools that the user does not own: a schema and a call become a function that the gate can go inside."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from auditcore._model.display import json_or_text
from auditcore._model.errors import ActionBlocked


def function_from_schema(
    name: str, schema: Mapping[str, Any], call: Callable[..., Any], injected: Sequence[inspect.Parameter] = ()
) -> Callable[..., Any]:
    """A function with a JSON Schema's properties as its keyword parameters, sync or async as `call` is.

    It passes `call` the keywords that it was given, except None for an optional property with no default.
    `injected` are parameters for the framework's own objects, annotated with their types.
    """
    properties, required = schema.get("properties", {}), schema.get("required", ())
    parameters = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in injected]
    optional = {key for key, spec in properties.items() if key not in required and "default" not in spec}
    for key, spec in properties.items():
        default = inspect.Parameter.empty if key in required else spec.get("default")
        with suppress(ValueError):  # A name that Python cannot spell goes through **rest.
            parameters.append(
                inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Any)
            )
    if len(parameters) < len(injected) + len(properties) or schema.get("additionalProperties") is not False:
        parameters.append(inspect.Parameter("_rest", inspect.Parameter.VAR_KEYWORD))

    def given(keywords: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in keywords.items() if value is not None or key not in optional}

    def synchronous(**keywords: Any) -> Any:
        return call(**given(keywords))

    async def asynchronous(**keywords: Any) -> Any:
        return await call(**given(keywords))

    function: Any = asynchronous if inspect.iscoroutinefunction(call) else synchronous
    function.__name__ = function.__qualname__ = name
    function.__signature__ = inspect.Signature(parameters)
    return function  # type: ignore[no-any-return]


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
