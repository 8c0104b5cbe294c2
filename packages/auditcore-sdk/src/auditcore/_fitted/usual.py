"""A value set beside its profile."""

import math
import re
from dataclasses import dataclass, field
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

from auditcore._model.content import returned_data
from auditcore._model.display import display
from auditcore._model.values import Withheld, decode, encode

if TYPE_CHECKING:
    from auditcore._fitted.schema import Kind, Range, Shape

_KINDS: dict[type, "Kind"] = {
    type(None): "null",
    bool: "boolean",
    str: "text",
    dict: "map",
    **dict.fromkeys((int, float, Decimal), "number"),
    **dict.fromkeys((list, tuple, set, frozenset), "list"),
}
_WORDS = {
    "boolean": "true or false",
    "number": "a number",
    "nan": "not a finite number",
    "list": "a list",
    "map": "a map",
}
_DECIMAL = re.compile(r"-?\d{1,30}\.\d{1,30}", re.ASCII)
_FIELD_NAME = re.compile(r"(?!.*\d{3})(?:[^\W\d]|[$@])[\w-]{0,63}")
_LARGEST = 1e250
_Path = tuple[str | int, ...]


class Unusual(NamedTuple):
    path: str
    """Such as `items[0].price`. Empty for the value as a whole."""
    why: str


@dataclass(slots=True)
class Judged:
    unusual: list[Unusual] = field(default_factory=list)
    withheld: list[Withheld] = field(default_factory=list)
    """The parts that have a profile, and that the log does not hold."""
    alike: dict[int, list[tuple[_Path, dict[Any, Any]]]] = field(default_factory=dict)
    """The maps that should have the same keys, by the `id` of their shape."""

    def sentence(self, name: str = "") -> str:
        """The first unusual part of the value called `name`, and how many follow."""
        (path, why), more = self.unusual[0], len(self.unusual) - 1
        return f"{placed(name, path) or 'the result'} {why}" + (f" (and {more:,} more)" if more else "")


def placed(name: str, path: str) -> str:
    return name + ("." if name and path[:1] not in ("", "[") else "") + path


def judge(shape: "Shape", value: Any) -> Judged:
    """JSON text is parsed, and a model or a dataclass is a map."""
    judged = Judged()
    _visit(shape, returned_data(value), (), judged)
    for maps in judged.alike.values():
        keys = dict.fromkeys(key for _, found in maps for key in found)
        for path, found in maps:
            if len(found) < len(keys):
                lacking = (
                    Unusual(_spelt((*path, str(key))), "is missing") for key in keys if key not in found
                )
                judged.unusual.append(next(lacking))
    judged.unusual = list(dict.fromkeys(judged.unusual))
    return judged


def classify(value: Any) -> tuple["Kind | None", Any]:
    """A value's kind, and the value as the log would give it back. What is withheld has no kind."""
    if (kind := _KINDS.get(type(value))) is None:
        value = decode(encode(value))
        kind = None if isinstance(value, Withheld) else _KINDS.get(type(value), "text")
    if kind != "number":
        return kind, value
    try:
        number = float(value)
    except (OverflowError, ValueError):
        number = math.nan
    return ("number" if abs(number) < _LARGEST else "nan"), number


def spelt_number(text: Any) -> float | None:
    """Money often comes as "12.50". Digits with no point are more likely an id or a postcode."""
    return float(text) if type(text) is str and _DECIMAL.fullmatch(text) else None


def is_field_name(key: Any) -> bool:
    """Any other key is data: an id, a date, an address, several words."""
    return type(key) is str and _FIELD_NAME.fullmatch(key) is not None


def _visit(shape: "Shape", value: Any, path: _Path, judged: Judged) -> None:
    kind, value = classify(value)
    if kind is None:
        judged.withheld.append(value)
    elif kind not in shape.types:
        usually = " or ".join(_WORDS.get(usual, usual) for usual in shape.types)
        judged.unusual.append(Unusual(_spelt(path), f"is {_WORDS.get(kind, kind)}, and is usually {usually}"))
    elif kind == "map":
        _visit_map(shape, value, path, judged)
    elif kind == "list" and shape.items:
        for position, item in enumerate(value):
            _visit(shape.items, item, (*path, position), judged)
    elif shape.range:
        number = value if kind == "number" else spelt_number(value)
        if number is not None and (why := _outside(shape.range, number)):
            judged.unusual.append(Unusual(_spelt(path), why))


def _visit_map(shape: "Shape", value: dict[Any, Any], path: _Path, judged: Judged) -> None:
    if shape.keys and not any(all(map(value.__contains__, keys)) for keys in shape.keys):
        lacking = min(([key for key in keys if key not in value] for keys in shape.keys), key=len)
        judged.unusual += [Unusual(_spelt((*path, key)), "is missing") for key in lacking]
    if shape.alike:
        judged.alike.setdefault(id(shape), []).append((path, value))
    for key, item in value.items():
        if inner := shape.fields.get(key):
            _visit(inner, item, (*path, key), judged)
        elif shape.entries and not (shape.keys and is_field_name(key)):  # A record may gain a field.
            _visit(shape.entries, item, (*path, str(key)), judged)


def _outside(usual: "Range", number: float) -> str | None:
    if usual.low is not None and number < usual.low:
        limit = "not negative" if number < 0 <= usual.low else f"at least {usual.low:,.15g}"
    elif usual.high is not None and number > usual.high:
        limit = "not positive" if number > 0 >= usual.high else f"at most {usual.high:,.15g}"
    else:
        return None
    return f"is {number:,.15g}, and is usually {limit}"


def _spelt(path: _Path) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{display(part, 64)}" for part in path)
    return "".join(parts).removeprefix(".")
