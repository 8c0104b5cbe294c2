"""Resources and keys: text with a call's arguments and labels filled in."""

import re
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from string import Formatter
from typing import Any, NamedTuple
from uuid import UUID

from auditcore._log.log import Log
from auditcore._model.errors import InputError
from auditcore._model.sameness import number_text

LABELS = "labels"


class Resource(NamedTuple):
    name: str
    """With any secret in it redacted."""
    tag: str
    """A keyed digest of the real name. Locks and snapshots go by it."""


class Template:
    """`{name}`, `{name.field}` and `{name[field]}` take arguments, and `{labels.name}` a label."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str) or not text:
            raise InputError(f'expected a template such as "order:{{order_id}}", not {text!r}')
        self.text = text
        try:
            self._parts = [
                (literal, None if field is None else re.findall(r"[^.\[\]]+", field), spec)
                for literal, field, spec, _ in Formatter().parse(text)
            ]
        except ValueError as error:
            raise InputError(f"the template {text!r}: {error}") from error
        if any(path == [] for _, path, _ in self._parts):
            raise InputError(f"the template {text!r} has a field with no name")

    @property
    def names(self) -> set[str]:
        return {path[0] for _, path, _ in self._parts if path and (path[0] != LABELS or len(path) == 1)}

    def render(self, arguments: Mapping[str, Any], labels: Mapping[str, str], *, strict: bool = False) -> str:
        """If `strict`, as for a key, an empty field is an error: it would make different calls one."""
        return "".join(text for _, text in self._pieces(arguments, labels, strict))

    def resource(self, log: Log, arguments: Mapping[str, Any], labels: Mapping[str, str]) -> Resource:
        pieces, mask = self._pieces(arguments, labels, strict=False), log.identity.redactor.mask
        name = "".join(mask(field, text) if field else text for field, text in pieces)
        return Resource(log.scrub(name), log.tag("resource", "".join(text for _, text in pieces)))

    def _pieces(
        self, arguments: Mapping[str, Any], labels: Mapping[str, str], strict: bool
    ) -> list[tuple[str, str]]:
        """(the field's name, or "" for literal text; its text)."""
        pieces = []
        for literal, path, spec in self._parts:
            pieces.append(("", literal))
            if path is None:
                continue
            value = self._value(path, arguments, labels)
            if strict and (value is None or value == ""):
                raise InputError(f"{self.text!r} needs {'.'.join(path)}, which is empty")
            pieces.append((path[-1], format(value, spec) if spec else self._spell(value, path)))
        return pieces

    def could_give(self, resource: str) -> bool:
        pattern = "".join(re.escape(literal) + (".*" if path else "") for literal, path, _ in self._parts)
        return re.fullmatch(pattern, resource[:300], re.DOTALL) is not None

    def _value(self, path: list[str], arguments: Mapping[str, Any], labels: Mapping[str, str]) -> Any:
        if path[0] == LABELS and len(path) > 1:
            if (label := ".".join(path[1:])) not in labels:
                raise InputError(f"{self.text!r} needs the label {label!r}, which this run does not have")
            return labels[label]
        try:
            return follow(arguments, path)
        except (AttributeError, LookupError, TypeError, ValueError):
            raise InputError(f"{self.text!r} needs {'.'.join(path)}, which this call does not have") from None

    def _spell(self, value: Any, path: list[str]) -> str:
        """One spelling for one value, in every process."""
        if isinstance(value, Enum):
            return self._spell(value.value, path)
        if isinstance(value, float | Decimal):
            return number_text(Decimal(str(value)))
        if isinstance(value, list | tuple):
            return ",".join(self._spell(item, path) for item in value)
        if value is None or isinstance(value, str | int | UUID | date | time | PurePath):
            return str(value)
        raise InputError(
            f"{self.text!r}: {'.'.join(path)} is a {type(value).__name__}; name one of its fields"
        )


def follow(value: Any, path: list[str]) -> Any:
    for part in path:
        if isinstance(value, Mapping):
            value = value[part]
        elif isinstance(value, list | tuple) and part.isdigit():
            value = value[int(part)]
        else:
            value = getattr(value, part)
    return value
