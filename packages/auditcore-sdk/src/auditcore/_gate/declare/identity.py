"""What makes two calls the same call. Keys are derived from it, so it is kept for good."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from auditcore._model.sameness import fingerprint
from auditcore._model.values import encode, is_pydantic_model

_MISSING = dataclasses.MISSING
_DEEPEST = 50


def same(left: Any, right: Any) -> bool:
    return fingerprint(encode(left)) == fingerprint(encode(right))


def essence(value: Any, depth: int = _DEEPEST) -> Any:
    """A value with each model as its class's name and the fields that its maker chose.

    So Credit(5) is not Debit(5), and neither a new optional field nor a generated id changes a key.
    """
    if depth <= 0:
        return value
    if (fields := _fields(value)) is not None:
        chosen = {
            name: essence(item, depth - 1) for name, item in fields.items() if _chosen(value, name, item)
        }
        return {"$class": type(value).__name__, **chosen}
    if type(value) is dict:
        return {key: essence(item, depth - 1) for key, item in value.items()}
    return [essence(item, depth - 1) for item in value] if type(value) in (list, tuple) else value


def classes(value: Any, depth: int = _DEEPEST) -> Iterator[str]:
    """The names of the models in a value, in order. They are compared, and never imported."""
    if (fields := _fields(value)) is not None:
        yield type(value).__name__
    inner = value if fields is None else fields
    if depth > 0 and type(inner) in (dict, list, tuple):
        for item in inner.values() if type(inner) is dict else inner:
            yield from classes(item, depth - 1)


def _fields(value: Any) -> Mapping[str, Any] | None:
    kind = type(value)
    if is_pydantic_model(kind):
        return dict(iter(value))
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(kind)}
    return None


def _chosen(model: Any, name: str, item: Any) -> bool:
    if dataclasses.is_dataclass(type(model)):
        field = model.__dataclass_fields__[name]
        if field.default is not _MISSING:
            return not same(item, field.default)
        return field.default_factory is _MISSING or item not in ([], {}, set())
    field = type(model).__pydantic_fields__.get(name)
    if field is None or field.is_required():
        return True
    if field.default_factory is None:
        return not same(item, field.default)
    # What a factory made was not chosen, unless it has since been filled or changed in place.
    if isinstance(item, list | dict | set):
        return bool(item)
    return name in model.model_fields_set or _fields(item) is not None
