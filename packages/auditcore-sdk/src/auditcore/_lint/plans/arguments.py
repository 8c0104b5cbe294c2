"""The arguments that a tool takes, from its JSON Schema or its signature."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

Takes = Mapping[str, Any] | Callable[..., Any]
_SCALARS = ("string", "integer", "number", "boolean", "str", "int", "float", "bool", "Decimal", "_empty")


def arguments_of(takes: Takes | None) -> dict[str, bool] | None:
    """Each with whether every call gives it one plain value, as a key needs. None if they are not known."""
    if takes is None:
        return None
    if isinstance(takes, Mapping):
        required = takes.get("required", ())
        return {
            name: name in required and isinstance(schema, Mapping) and schema.get("type") in _SCALARS
            for name, schema in takes.get("properties", {}).items()
        }
    parameters = inspect.signature(takes).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return None
    return {
        p.name: p.default is p.empty and getattr(p.annotation, "__name__", p.annotation) in _SCALARS
        for p in parameters
        if p.name != "self"
    }
