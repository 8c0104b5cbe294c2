"""What a tool's arguments may be. A framework checks those of a model, and this checks those of a person."""

from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any

from auditcore._gate.declare.signatures import Bound, Signature
from auditcore._gate.declare.tools import ACCEPTS, Tool, tool_of
from auditcore._model.display import readable
from auditcore._model.errors import InputError, describe
from auditcore._model.values import Withheld

if TYPE_CHECKING:
    from pydantic import TypeAdapter

_MAPS_OF_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_PROSE = ("default", "description", "examples", "title")


class Unfit(InputError):
    def __init__(self, problems: Mapping[str, str]) -> None:
        super().__init__("; ".join(f"{name}: {problem}" for name, problem in problems.items()))
        self.problems = dict(problems)


def accepts(function: object, schema: Any) -> None:
    """Name the pydantic model or JSON Schema that a framework checks a gated function's arguments against.

    A reviewer's changes do not pass through the framework, so the gate checks them against this.
    """
    if (tool := tool_of(function)) and (isinstance(schema, Mapping) or hasattr(schema, "model_fields")):
        setattr(tool.function, ACCEPTS, schema)


def schema_of(tool: Tool | None, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A JSON Schema for a process without the tool. It has no defaults, which may be secrets."""
    from pydantic import TypeAdapter

    if isinstance(given := tool and getattr(tool.function, ACCEPTS, None), Mapping):
        return _without_prose(readable(given))  # type: ignore[no-any-return]
    adapters = {name: _adapter(tool, name, value, describable=True) for name, value in arguments.items()}
    each, shared = TypeAdapter.json_schemas([(name, "validation", a) for name, a in adapters.items()])
    properties = {name: schema for (name, _), schema in each.items()}
    return _without_prose(readable({"type": "object", "properties": properties, **shared}))  # type: ignore[no-any-return]


def _without_prose(schema: Any) -> Any:
    if isinstance(schema, list):
        return list(map(_without_prose, schema))
    if not isinstance(schema, dict):
        return schema
    kept = {key: item for key, item in schema.items() if key not in _PROSE}
    for key, item in kept.items():
        if key in _MAPS_OF_SCHEMAS and isinstance(item, dict):
            kept[key] = {name: _without_prose(inner) for name, inner in item.items()}
        elif key not in ("const", "enum"):
            kept[key] = _without_prose(item)
    return kept


def require_fit(schema: Mapping[str, Any], changes: Mapping[str, Any]) -> None:
    from jsonschema import Draft202012Validator, FormatChecker, validators
    from jsonschema.exceptions import best_match
    from referencing import Registry

    kind, problems = validators.validator_for(schema, Draft202012Validator), {}
    # An empty registry, so that no reference is fetched from the network.
    whole = kind(schema, registry=Registry(), format_checker=FormatChecker(["date", "uuid"]))
    for name, value in changes.items():
        plain: Any = value if isinstance(value, Decimal) else readable(value)
        try:
            own = schema.get("properties", {}).get(name, {})
            if isinstance(own, dict) and own.get("readOnly"):
                problems[name] = "it cannot be changed"
            elif error := best_match(whole.evolve(schema=own).iter_errors(plain)):
                problems[name] = " ".join([*map(str, error.absolute_path), error.message])
        except Exception as error:
            problems[name] = f"the tool's schema cannot check it: {describe(error)}"
    if problems:
        raise Unfit(problems)


def with_changes(tool: Tool, bound: Bound, changes: Mapping[str, Any]) -> Bound:
    """The call with new values, in the classes that the tool expects. Raises Unfit."""
    from pydantic import ValidationError

    signature = tool.signature
    for name in changes.keys() - bound.arguments.keys():
        if name in signature.injected_names or not signature.takes_any_name:
            raise Unfit({name: f"it is no argument of {tool.name}"})
    require_fit(schema_of(tool, bound.arguments), changes)
    values, adapters = dict(changes), {n: _adapter(tool, n, bound.arguments.get(n)) for n in changes}
    model, name = getattr(tool.function, ACCEPTS, None), ""
    try:
        for name, adapter in adapters.items():
            values[name] = adapter.validate_python(changes[name], by_name=True)
        if isinstance(model, type):
            name, values = "", values | _by_model(model, signature, bound, changes)
    except ValidationError as error:
        found = [([*filter(None, [name]), *map(str, e["loc"])], e["msg"]) for e in error.errors()]
        raise Unfit({(at or ["arguments"])[0]: " ".join([*at[1:], said]) for at, said in found}) from None
    except Exception as error:  # A validator of the user's may raise anything.
        raise Unfit({name or "arguments": describe(error)}) from error
    for name, adapter in adapters.items():
        if _is_plain_record(bound.arguments.get(name)):
            values[name] = adapter.dump_python(values[name], warnings=False)
    return signature.changed(bound, values)


def _by_model(model: Any, signature: Signature, bound: Bound, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Its validators may compare one field with another. What a framework injects may not be at hand."""
    from pydantic import ValidationError

    given = {**bound.injected, **signature.as_sent(bound), **changes}
    try:
        valid = model.model_validate(
            {n: v for n, v in given.items() if n in model.model_fields}, by_name=True
        )
    except ValidationError as error:
        if all(e["loc"] and e["loc"][0] in signature.injected_names for e in error.errors()):
            return {}
        raise
    return {name: getattr(valid, name) for name in changes if name in model.model_fields}


def _is_plain_record(value: Any) -> bool:
    """CrewAI, for one, passes a dict where the annotation names a model."""
    return type(value[0] if type(value) is list and value else value) is dict


def _adapter(tool: Tool | None, name: str, value: Any, *, describable: bool = False) -> "TypeAdapter[Any]":
    """By the declared type. An argument that has none keeps the kind of value that it had."""
    from pydantic import TypeAdapter
    from pydantic.fields import FieldInfo

    accepted = getattr(tool.function, ACCEPTS, None) if tool else None
    hint = tool.signature.hint(name) if tool else None
    field = getattr(accepted, "model_fields", {}).get(name)
    if field:
        hint = field.annotation
    elif tool and isinstance(default := tool.signature.defaults.get(name), FieldInfo):
        field = default
    if hint is None:
        kind = type(value)
        hint = Any if value is None or kind is Withheld else int | float if kind in (int, float) else kind
    with suppress(Exception):
        declared: Any = Annotated[hint, *field.metadata] if field and field.metadata else hint
        adapter: TypeAdapter[Any] = TypeAdapter(declared)
        if describable:
            adapter.json_schema()
        return adapter
    return TypeAdapter(Any if describable else Annotated[Any, _instance_of(type(value))])


def _instance_of(kind: type) -> Any:
    from pydantic import AfterValidator

    def check(value: Any) -> Any:
        if not isinstance(value, kind):
            raise ValueError(f"a {kind.__name__} cannot be made from it")
        return value

    return AfterValidator(check)
