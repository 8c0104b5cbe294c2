"""Users' values, cut and laid out for the page. The templates escape them."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from auditcore._model.values import display, json_or_text, readable

_BLOCK = 4000
_CELL = 300
_CHANGES = 12
_ABSENT = object()


def block(value: Any) -> str:
    """A value over several lines. JSON in a string is indented, unless that would change what it says."""
    shown = readable(value)
    if isinstance(shown, str) and len(shown) <= _BLOCK and shown.startswith(("{", "[")):
        parsed = json_or_text(shown)
        compact = [json.dumps(parsed, ensure_ascii=False, separators=gaps) for gaps in (None, (",", ":"))]
        shown = parsed if shown in compact else shown
    text = shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False, indent=1)
    return text if len(text) <= _BLOCK else f"{text[:_BLOCK]}\n… {len(text) - _BLOCK:,} more characters"


def brief(value: Any, limit: int = 120) -> str:
    return display(" ".join(display(value, 2 * limit).split()), limit)


def arguments(args: Any) -> str:
    if not isinstance(args, dict):
        return "" if args is None else brief(args)
    return brief(", ".join(f"{name}={display(value, 60)}" for name, value in args.items()))


class Pair(NamedTuple):
    path: str
    old: str
    new: str


def differences(name: str, old: Any, new: Any) -> list[Pair]:
    """The parts in which two values differ, or else both values whole."""
    before, after = json_or_text(readable(old)), json_or_text(readable(new))
    found = list(_differences(name, before, after)) or [Pair(name, _cell(old), _cell(new))]
    if more := found[_CHANGES:]:
        return [*found[:_CHANGES], Pair(f"and {len(more):,} more", "", "")]
    return found


def _differences(path: str, old: Any, new: Any) -> Iterator[Pair]:
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() & new.keys():
        for key in {**old, **new}:
            inner = f"{path}.{key}" if path else str(key)
            yield from _differences(inner, old.get(key, _ABSENT), new.get(key, _ABSENT))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for position, (one, other) in enumerate(zip(old, new, strict=True)):
            yield from _differences(f"{path}[{position}]", one, other)
    elif old != new:
        yield Pair(path, _cell(old), _cell(new))


def _cell(value: Any) -> str:
    return "(absent)" if value is _ABSENT else display(value, _CELL)
