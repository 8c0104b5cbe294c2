"""Files that people write, such as plans and suites, checked so that an error names its line."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from auditcore._inputs.files import read_text
from auditcore._inputs.syntax import Malformed, Node, build, json_events, too_deep, yaml_events
from auditcore._model.display import display
from auditcore._model.errors import InputError, suggestion
from auditcore._model.settings import StrPath, settings

Place = Sequence[Any]
"""The keys and list positions that lead to a value, such as ("tasks", 0, "id")."""
_Model = TypeVar("_Model", bound=BaseModel)
MOST_MISTAKES = 50

_EXPECTED = {
    **dict.fromkeys(("model_type", "dict_type"), "a mapping of keys to values"),
    "list_type": "a list",
    "string_type": "text",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
}


def _allow_free_keys(schema: dict[str, Any]) -> None:
    schema["properties"].setdefault("description", {})
    schema["patternProperties"] = {"^x-": {}}


class Schema(BaseModel):
    """Base of a document's models. Nothing is coerced, and only `description` and `x-` keys are free."""

    model_config = ConfigDict(strict=True, extra="forbid", json_schema_extra=_allow_free_keys)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        known = _keys(cls)
        for key in data:
            if key not in known and key != "description" and not str(key).startswith("x-"):
                cause = f"unknown key {key!r}; {suggestion(key, known)}"
                raise PydanticCustomError("unknown_key", "{cause}", {"key": key, "cause": cause})
        return {
            key: list(item) if type(item) is tuple else item for key, item in data.items() if key in known
        }


@cache
def _keys(model: type[BaseModel]) -> frozenset[str]:
    return frozenset(field.alias or name for name, field in model.model_fields.items())


class Mistake(InputError):
    place: tuple[Any, ...] = ()


class Document:
    """Parsed data and where it came from. For data in memory: `Document(data, "the plan")`."""

    def __init__(self, data: Any, name: str, tree: Callable[[], Node] | None = None) -> None:
        self.data = data
        self.name = name
        self._tree = tree

    def node(self, place: Place) -> Node | None:
        """The line and spelling of the value at `place`, or of the nearest value around it."""
        if self._tree is None:
            return None
        node = self._tree()
        for part in place:
            if not node.children or part not in node.children:
                break
            node = node.children[part]
        return node

    def line(self, place: Place) -> int | None:
        node = self.node(place)
        return node.line if node else None

    def error(self, place: Place, cause: str) -> "Mistake":
        """The error to raise for a fault at `place`."""
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")
        line = self.line(place)
        mistake = Mistake(": ".join(filter(None, (self.name, f"line {line}" if line else "", path, cause))))
        mistake.place = tuple(place)
        return mistake

    def errors(self, mistakes: Sequence["Mistake"]) -> InputError:
        """One error for them all, with a line for each, in the order of the file."""
        lines = [str(mistake) for mistake in sorted(mistakes, key=lambda m: self.line(m.place) or 0)]
        more = [f"There may be more than these {MOST_MISTAKES}."] if len(lines) >= MOST_MISTAKES else []
        return InputError("\n".join([*lines[:MOST_MISTAKES], *more]))

    def validate(self, model: type[_Model]) -> _Model:
        """The data as `model`. Where that wants text, an unquoted `007` or `1.10` is taken as typed."""
        return self._validate(model, (), self.data)

    def salvage(self, model: type[_Model], at: Place, data: Any, mistakes: list["Mistake"]) -> _Model | None:
        """`data`, which stands at `at`, as `model`. Each faulty key is added to `mistakes`, and left out."""
        cut: set[tuple[Any, ...]] = set()
        while len(mistakes) < MOST_MISTAKES:
            try:
                return self._validate(model, at, data)
            except Mistake as mistake:
                place = mistake.place[len(at) :]
                if place not in cut:  # Else it only lacks what was left out.
                    mistakes.append(mistake)
            while place and not isinstance(_at(data, place[:-1]), Mapping):
                place = place[:-1]
            if not place:
                break
            cut.add(around := place[:-1])
            data = _replace(data, {around: {k: v for k, v in _at(data, around).items() if k != place[-1]}})
        return None

    def _validate(self, model: type[_Model], at: Place, data: Any) -> _Model:
        while True:
            try:
                return model.model_validate(data)
            except ValidationError as error:
                faults = [(_place(data, fault), fault) for fault in error.errors(include_url=False)]
            spellings = {
                place: node.spelling
                for place, fault in faults
                if fault["type"] == "string_type" and (node := self.node((*at, *place)))
                if node.spelling and node.value is not None and not isinstance(_at(data, place), str)
            }
            if not spellings:
                # A misspelt key explains a missing one; and of a union's branches, the deepest was meant.
                place, fault = min(faults, key=lambda pair: self._urgency(*pair))
                raise self.error((*at, *place), _cause(fault))
            data = _replace(data, spellings)

    @staticmethod
    def _urgency(place: Place, fault: ErrorDetails) -> tuple[bool, int, bool]:
        return fault["type"] != "unknown_key", -len(place), fault["type"] in _EXPECTED


def load_document(path: StrPath) -> Document:
    """Read YAML 1.2 from a .yaml or .yml file, and JSON from any other."""
    text = read_text(path)
    try:
        if Path(path).suffix.lower() in (".yaml", ".yml"):
            root = build(yaml_events(text))
            return Document(root.value, str(path), lambda: root)
        # Lines are found only when they are asked for, since that takes far longer than parsing.
        tree = cache(lambda: build(json_events(text)))
        return Document(_parse_json(text, tree), str(path), tree)
    except Malformed as error:
        raise InputError(f"{path}: line {error.line}: {error.cause}") from None


class _DuplicateKey(Exception):
    pass


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise _DuplicateKey
    return mapping


def _parse_json(text: str, tree: Callable[[], Node]) -> Any:
    try:
        data = json.loads(text, object_pairs_hook=_unique)
    except json.JSONDecodeError as error:
        raise Malformed(error.lineno, f"not valid JSON: {error.msg} (column {error.colno})") from None
    except ValueError as error:
        raise Malformed(1, f"not valid JSON: {error}") from None
    except (_DuplicateKey, RecursionError):
        pass
    else:
        if not _deeper_than(data, settings().max_depth):
            return data
    tree()  # It meets the same fault, and knows the line.
    raise Malformed(1, too_deep())


def _deeper_than(data: Any, limit: int) -> bool:
    level = [data] if isinstance(data, dict | list) else []
    for _ in range(limit):
        members = (item.values() if type(item) is dict else item for item in level)
        level = [item for items in members for item in items if type(item) in (dict, list)]
        if not level:
            break
    return bool(level)


def _place(data: Any, fault: ErrorDetails) -> tuple[Any, ...]:
    """Where a fault stands in the data. Pydantic's own path also holds the names of union branches."""
    place = []
    for part in fault["loc"]:
        if isinstance(data, Mapping):
            found = part in data
        else:
            found = isinstance(data, list | tuple) and isinstance(part, int) and part < len(data)
        if found:
            data = data[part]
            place.append(part)
    return (*place, fault["ctx"]["key"]) if fault["type"] == "unknown_key" else tuple(place)


def _at(data: Any, place: Place) -> Any:
    for part in place:
        data = data[part]
    return data


def _replace(data: Any, values: Mapping[tuple[Any, ...], Any]) -> Any:
    """A copy with `values` at their places. Aliases share their data, so nothing is changed in place."""
    if () in values:
        return values[()]
    inner: dict[Any, dict[tuple[Any, ...], Any]] = {}
    for place, value in values.items():
        inner.setdefault(place[0], {})[place[1:]] = value
    copy = data.copy()
    for part, below in inner.items():
        copy[part] = _replace(data[part], below)
    return copy


def _cause(fault: ErrorDetails) -> str:
    kind, given = fault["type"], fault["input"]
    if kind == "missing":
        return f"the key {fault['loc'][-1]!r} is missing"
    if kind == "literal_error" and (choices := re.findall(r"'([^']*)'", fault["ctx"]["expected"])):
        return f"unknown value {_shown(given)}; {suggestion(given if type(given) is str else '', choices)}"
    if kind in _EXPECTED:
        return f"expected {_EXPECTED[kind]}, found {_shown(given)}"
    return re.sub(r"^(Value error, |Input |String |List )", "", fault["msg"])


def _shown(value: Any) -> str:
    if isinstance(value, Mapping | list):
        return "a list" if isinstance(value, list) else "a mapping"
    if value is None:
        return "nothing"
    return repr(display(value, 60)) if isinstance(value, str) else display(value, 60)
