"""A tool's arguments as the fields of a form, and back."""

import hashlib
import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

from auditcore import Review, Withheld
from auditcore.adapter import readable
from auditcore_console._web.words import Path, path_words

Kind = Literal["text", "prose", "number", "decimal", "choice", "lines", "json", "fixed"]
_MOST_FIELDS = 30
_LONGEST_LINE = 60
_NUMBER = re.compile(r"[-+]?([0-9]{1,100}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}")
"""Much of the world writes twelve hundred as 1.200."""


@dataclass(frozen=True, kw_only=True)
class Field:
    path: Path
    kind: Kind
    text: str
    """Its value now, as the form shows it."""
    choices: Mapping[str, Any]
    optional: bool
    hint: str

    @property
    def name(self) -> str:
        return "argument." + json.dumps(self.path)

    @property
    def label(self) -> str:
        return path_words(self.path)

    def parse(self, text: str) -> Any:
        if self.optional and not text.strip():
            return None
        match self.kind:
            case "number" | "decimal":
                if not _NUMBER.fullmatch(text := text.strip()) or not math.isfinite(float(text)):
                    raise ValueError("Write a number such as 1250.50, with no commas, spaces or currency.")
                if _THOUSANDS.fullmatch(text):
                    whole = text.replace(".", "")
                    raise ValueError(f"This could be read two ways. Write {whole}, or for decimals {text}0.")
                return text if self.kind == "decimal" else int(text) if _is_whole(text) else float(text)
            case "choice" if text not in self.choices:
                raise ValueError("Choose one from the list.")
            case "choice":
                return self.choices[text]
            case "lines":
                return [line.strip() for line in text.split("\n") if line.strip()]
            case "json":
                try:
                    return json.loads(text)
                except (ValueError, RecursionError) as error:
                    raise ValueError(f"This is not JSON: {error}.") from None
        return text if self.kind == "prose" else text.strip()


def _is_whole(text: str) -> bool:
    return text.lstrip("+-").isdigit()


def current(review: Review) -> Any:
    """What would run."""
    return review.arguments if review.edited_arguments is None else review.edited_arguments


def mark(review: Review) -> str:
    """A form carries this, so that nobody approves other arguments than those that their page showed."""
    return hashlib.sha256(json.dumps(readable(current(review)), sort_keys=True).encode()).hexdigest()


def fields(review: Review) -> list[Field]:
    """One for each value, also inside records. An argument with too many values is edited as JSON."""
    arguments, schema = current(review), review.schema or {}
    found: list[Field] = []
    for name, value in arguments.items() if isinstance(arguments, dict) else ():
        own = schema.get("properties", {}).get(name, {})
        inner = list(_fields((name,), value, own, schema))
        found += inner if len(inner) <= _MOST_FIELDS else [_field((name,), value, {})]
    return found


def edited(review: Review, form: Mapping[str, Any]) -> tuple[dict[str, Any] | None, dict[str, str]]:
    """All the arguments, if the form changes any; and what is wrong, by the name of the field."""
    arguments, problems, before = readable(current(review)), {}, readable(current(review))
    for field in fields(review):
        text = _as_sent(str(form.get(field.name, field.text)))
        if field.kind == "fixed" or text == _as_sent(field.text):
            continue
        holder = arguments
        for step in field.path[:-1]:
            holder = holder[step]
        try:
            holder[field.path[-1]] = field.parse(text)
        except ValueError as error:
            problems[field.name] = str(error)
    return (None if arguments == before else arguments), problems


def _as_sent(text: str) -> str:
    """A browser respells line ends and NUL. That is no edit."""
    return re.sub(r"\r\n?", "\n", text).replace("\0", "\ufffd")


def _fields(path: Path, value: Any, schema: Any, root: Mapping[str, Any]) -> Iterator[Field]:
    schema = _resolved(schema, root)
    if isinstance(value, dict) and value and all(isinstance(name, str) for name in value):
        for name, item in value.items():
            yield from _fields((*path, name), item, schema.get("properties", {}).get(name), root)
    elif isinstance(value, list | tuple) and any(isinstance(item, dict | Withheld) for item in value):
        for place, item in enumerate(value):
            yield from _fields((*path, place), item, schema.get("items"), root)
    else:
        yield _field(path, value, schema)


def _resolved(schema: Any, root: Mapping[str, Any]) -> dict[str, Any]:
    """With a local reference followed, and "this or null" as this, marked optional."""
    found = dict(schema) if isinstance(schema, dict) else {}
    options = [option for option in found.get("anyOf", ()) if isinstance(option, dict)]
    if real := [option for option in options if option.get("type") != "null"]:
        found = (real[0] if len(real) == 1 else {}) | found | {"optional": len(real) < len(options)}
    target = root.get("$defs", {}).get(str(found.get("$ref")).removeprefix("#/$defs/"))
    return (target if isinstance(target, dict) else {}) | found


def _field(path: Path, value: Any, schema: Mapping[str, Any]) -> Field:
    plain = readable(value)
    is_flag = isinstance(value, bool) or (value is None and schema.get("type") == "boolean")
    options = [True, False] if is_flag else schema.get("enum", [])
    choices = {_text(option): option for option in options}
    kind = "choice" if plain in options or (options and value is None) else _kind(value, plain, schema)
    as_json = json.dumps(plain, indent=2, ensure_ascii=False)
    return Field(
        path=path,
        kind=kind,
        text=as_json if kind == "json" else "\n".join(plain) if kind == "lines" else _text(plain),
        choices=choices,
        optional=value is None or bool(schema.get("optional")),
        hint=str(schema.get("description", "")),
    )


def _kind(value: Any, plain: Any, schema: Mapping[str, Any]) -> Kind:
    if isinstance(value, Withheld | bytes | bytearray):
        return "fixed"
    if isinstance(value, Decimal):
        return "decimal"
    if isinstance(plain, int | float) or (plain is None and schema.get("type") in ("integer", "number")):
        return "number"
    if isinstance(plain, str):
        return "prose" if len(plain) > _LONGEST_LINE or not plain.isprintable() else "text"
    if plain and isinstance(plain, list) and all(map(_is_a_line, plain)):
        return "lines"
    return "text" if plain is None and schema.get("type") not in ("array", "object") else "json"


def _is_a_line(item: Any) -> bool:
    return isinstance(item, str) and item.isprintable() and item == item.strip() != ""


def _text(plain: Any) -> str:
    return "" if plain is None else ("Yes" if plain else "No") if isinstance(plain, bool) else str(plain)
