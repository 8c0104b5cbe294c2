"""Resources and keys: text with a call's values filled in, or a function of the call."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date, time
from decimal import Decimal
from enum import Enum
from itertools import product
from pathlib import PurePath
from string import Formatter
from typing import Any
from uuid import UUID

from auditcore._model.errors import InputError, describe
from auditcore._model.sameness import number_text

LABELS = "labels"
EACH = "*"


@dataclass(frozen=True)
class ToolCall:
    """What a resource or a key can be made from."""

    arguments: Mapping[str, Any]
    """The call's arguments, by name."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """The run's labels."""
    injected: Mapping[str, Any] = field(default_factory=dict)
    """What the framework passed, by parameter name."""


@dataclass(frozen=True)
class Name:
    """A resource or a key, in pieces, so that a piece can be redacted by the field that it came from."""

    pieces: tuple[tuple[str, str], ...]
    """(the field's name, or "" for literal text; its text)."""

    def __str__(self) -> str:
        return "".join(text for _, text in self.pieces)


Namer = Callable[[ToolCall], Any]


class Template:
    """`{name}`, `{name.field}` and `{name[field]}` take a parameter, and `{labels.name}` a label.

    `{names[*]}` gives one name for each item of a list. A function returns the name, or a list of them.
    """

    def __init__(self, source: str | Namer) -> None:
        self.function = source if callable(source) else None
        if inspect.iscoroutinefunction(source):
            raise InputError(f"{source.__name__} names a resource or a key, so it cannot be async")
        if not source or not (self.function or isinstance(source, str)):
            raise InputError(f'expected a template such as "order:{{order_id}}", not {source!r}')
        # To a reader of declarations, a function is one field that could hold anything.
        self.text = source if isinstance(source, str) else "{computed}"
        try:
            self._parts = [
                (literal, None if name is None else re.findall(r"[^.\[\]]+", name), spec)
                for literal, name, spec, _ in Formatter().parse(self.text)
            ]
        except ValueError as error:
            raise InputError(f"the template {self.text!r}: {error}") from error
        if any(path == [] for _, path, _ in self._parts):
            raise InputError(f"the template {self.text!r} has a field with no name")
        self._lists = {tuple(p[: p.index(EACH)]) for _, p, _ in self._parts if p and EACH in p}

    @property
    def names(self) -> set[str]:
        """The parameters that it names."""
        paths = [] if self.function else [path for _, path, _ in self._parts if path]
        return {path[0] for path in paths if path[0] != LABELS or len(path) == 1}

    @property
    def gives_list(self) -> bool:
        return bool(self._lists)

    def one(self, call: ToolCall, *, strict: bool = False) -> Name:
        """If `strict`, as for a key, an empty field is an error: it would make different calls one."""
        if isinstance(name := self.fill(call, strict=strict), list):
            raise InputError(f"{self.text!r} gives a list, where one name is needed")
        return name

    def fill(self, call: ToolCall, *, strict: bool = False) -> Name | list[Name]:
        if self.function:
            return names_from(computed(self.function, call))
        if not self._lists:
            return self._name(call, {}, strict)
        lists = {path: self._value(list(path), call) for path in sorted(self._lists)}
        for path, items in lists.items():
            if not isinstance(items, list | tuple):
                raise InputError(f"{self.text!r} needs {'.'.join(path)} to be a list")
        choices = product(*(range(len(items)) for items in lists.values()))
        return [self._name(call, dict(zip(lists, choice, strict=True)), strict) for choice in choices]

    def _name(self, call: ToolCall, places: Mapping[tuple[str, ...], int], strict: bool) -> Name:
        pieces = []
        for literal, path, spec in self._parts:
            pieces.append(("", literal))
            if path is None:
                continue
            field_name = next(part for part in reversed(path) if part != EACH)
            if EACH in path:
                at = path.index(EACH)
                path = [*path[:at], str(places[tuple(path[:at])]), *path[at + 1 :]]
            value = self._value(path, call)
            if strict and (value is None or value == ""):
                raise InputError(f"{self.text!r} needs {'.'.join(path)}, which is empty")
            if (text := format(value, spec) if spec else _spelling(value)) is None:
                raise InputError(
                    f"{self.text!r}: {'.'.join(path)} is a {type(value).__name__}; name one of its fields"
                )
            pieces.append((field_name, text))
        return Name(tuple(pieces))

    @property
    def fixed_text(self) -> str:
        return "".join(literal for literal, _, _ in self._parts)

    def could_give(self, resource: str) -> bool:
        pattern = "".join(re.escape(literal) + (".*" if path else "") for literal, path, _ in self._parts)
        return re.fullmatch(pattern, resource[:300], re.DOTALL) is not None

    def _value(self, path: list[str], call: ToolCall) -> Any:
        if path[0] == LABELS and len(path) > 1:
            if (label := ".".join(path[1:])) not in call.labels:
                raise InputError(f"{self.text!r} needs the label {label!r}, which this run does not have")
            return call.labels[label]
        try:
            return follow(call.arguments if path[0] in call.arguments else call.injected, path)
        except (AttributeError, LookupError, TypeError, ValueError):
            raise InputError(f"{self.text!r} needs {'.'.join(path)}, which this call does not have") from None


def computed(function: Namer, call: ToolCall) -> Any:
    try:
        return function(call)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"the function that names a resource or a key raised {describe(error)}") from error


def names_from(answer: Any) -> Name | list[Name]:
    """What a user's function returned, as a name or a list of them."""

    def name(value: Any) -> Name:
        if value is None or not (text := _spelling(value)):
            raise InputError(f"a function gave {value!r} as a resource or a key, which cannot be empty")
        return Name((("", text),))

    return [name(item) for item in answer] if isinstance(answer, list) else name(answer)


def _spelling(value: Any) -> str | None:
    """One spelling for one value, in every process. None for a value that has none."""
    if isinstance(value, Enum):
        return _spelling(value.value)
    if isinstance(value, float | Decimal):
        return number_text(Decimal(str(value)))
    if isinstance(value, list | tuple):
        items = [text for item in value if (text := _spelling(item)) is not None]
        return ",".join(items) if len(items) == len(value) else None
    if value is None or isinstance(value, str | int | UUID | date | time | PurePath):
        return str(value)
    return None


def follow(value: Any, path: list[str]) -> Any:
    for part in path:
        if isinstance(value, Mapping):
            value = value[part]
        elif isinstance(value, list | tuple) and part.isdigit():
            value = value[int(part)]
        else:
            value = getattr(value, part)
    return value
