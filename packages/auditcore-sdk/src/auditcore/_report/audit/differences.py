"""An old value beside a new one, narrowed to where they differ."""

from typing import Any, NamedTuple

from auditcore._model import differences as values
from auditcore._model.display import display, json_or_text, readable

_CELL = 240
_PAIRS = 8


class Pair(NamedTuple):
    path: str
    old: str
    new: str


def differences(name: str, old: Any, new: Any, limit: int = _CELL) -> list[Pair]:
    """The parts in which two values differ, or else both values whole. Each is cut at `limit` characters."""
    found = values.differences(name, old, new) or [values.Difference(name, old, new)]
    more = [Pair(f"and {len(found) - _PAIRS:,} more", "", "")] if len(found) > _PAIRS else []
    return [_pair(*parts, limit) for parts in found[:_PAIRS]] + more


def is_partial(old: Any, new: Any) -> bool:
    """Whether `differences` shows less than both values whole."""
    return [pair[1:] for pair in differences("", old, new)] != [(display(old), display(new))]


def outdated(read: Any, returned: Any, given: Any) -> list[Pair]:
    """What a read gave, beside what a later write returned or was given, if they can be compared."""
    old = _parsed(read)
    for new in (_parsed(returned), readable(given)):
        if isinstance(old, dict) and isinstance(new, dict):
            if differing := [key for key in old if key in new and old[key] != new[key]]:
                return differences("", {k: old[k] for k in differing}, {k: new[k] for k in differing})
        elif isinstance(new, dict) and len(display(old)) + len(display(new)) <= _CELL:
            return [Pair("whole value", display(old), display(new))]
    return []


def _parsed(value: Any) -> Any:
    return json_or_text(readable(value))


def _pair(path: str, old: Any, new: Any, limit: int) -> Pair:
    """Long values start shortly before their first difference, which the cut would otherwise hide."""
    texts = [display(old), display(new)]
    shared = next((n for n, (a, b) in enumerate(zip(*texts, strict=False)) if a != b), min(map(len, texts)))
    if shared > limit // 2 and max(map(len, texts)) > limit:
        texts = [f"…{text[shared - limit // 4 :]}" for text in texts]
    return Pair(display(path, limit), display(texts[0], limit), display(texts[1], limit))
