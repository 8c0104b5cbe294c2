"""Where two values differ."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from auditcore._model.display import display, json_or_text, readable

ABSENT = "(absent)"
_MOST_ITEMS_ALIGNED = 2000


class Difference(NamedTuple):
    path: str
    old: Any
    new: Any


def differences(path: str, old: Any, new: Any) -> list[Difference]:
    """By field, item and line. Text that is JSON counts as what it holds."""
    return list(_within(path, json_or_text(readable(old)), json_or_text(readable(new))))


def _within(path: str, old: Any, new: Any) -> Iterator[Difference]:
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() & new.keys():
        for key in {**old, **new}:
            yield from _within(f"{path}.{key}" if path else key, old.get(key, ABSENT), new.get(key, ABSENT))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for place, (one, other) in enumerate(zip(old, new, strict=True)):
            yield from _within(f"{path}[{place}]", one, other)
    elif isinstance(old, list) and isinstance(new, list):
        for place, gone, come in _stretches(list(map(display, old)), list(map(display, new))):
            yield Difference(f"{path}[{place}]", ", ".join(gone) or ABSENT, ", ".join(come) or ABSENT)
    elif isinstance(old, str) and isinstance(new, str) and "\n" in old and old != new:
        for place, gone, come in _stretches(old.split("\n"), new.split("\n")):
            yield Difference(
                f"{path} line {place + 1}", *("\n".join(s) if s else ABSENT for s in (gone, come))
            )
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield Difference(path, old, new)


def _stretches(old: list[str], new: list[str]) -> Iterator[tuple[int, list[str], list[str]]]:
    start = next(
        (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new))
    )
    old, new = old[start:], new[start:]
    while old and new and old[-1] == new[-1]:
        del old[-1], new[-1]
    if max(len(old), len(new)) > _MOST_ITEMS_ALIGNED:
        yield start, old, new
        return
    for change, old_from, old_to, new_from, new_to in SequenceMatcher(None, old, new).get_opcodes():
        if change != "equal":
            yield start + new_from, old[old_from:old_to], new[new_from:new_to]
