"""Places inside arguments and results: finding them, and spelling them in CEL, templates and words."""

import json
import re
from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import Any

from auditcore._learn.privacy import is_field_name


class Each(StrEnum):
    """A step to any part of a collection. Its value cannot be a field's name."""

    ITEM = "\0item"
    KEY = "\0key"
    VALUE = "\0value"


Path = tuple[str, ...]
Scalar = str | int | float | bool
DEEPEST = 6
_RESERVED = frozenset(
    """as break const continue else false for function if import in let loop namespace null package return
    true var void while""".split()  # noqa: SIM905
)


def places(value: Any, path: Path = (), holder: Any = None) -> Iterator[tuple[Path, Any, Any]]:
    """Each part of `value`: its path, itself, and the record that it is a field or the key of."""
    yield path, value, holder
    if isinstance(value, list):
        for item in value:
            yield from places(item, (*path, Each.ITEM))
    elif isinstance(value, dict) and _is_table(value, bool(path)):
        for key, item in value.items():
            yield (*path, Each.KEY), key, item
            yield from places(item, (*path, Each.VALUE))
    elif isinstance(value, dict):
        for key, item in value.items():
            if is_field_name(key, bool(path)):
                yield from places(item, (*path, key), value)


def _is_table(mapping: dict[str, Any], nested: bool) -> bool:
    """Its keys are data, such as ids, and not the names of fields."""
    keyed = sum(
        not is_field_name(key, nested) or (isinstance(item, dict) and key in item.values())
        for key, item in mapping.items()
    )
    return keyed * 2 > len(mapping)


def scalars(value: Any) -> dict[Path, list[Scalar]]:
    found: dict[Path, list[Scalar]] = {}
    for path, part, _ in places(value):
        if isinstance(part, Scalar):
            found.setdefault(path, []).append(part)
    return found


def fields(value: Any, path: Path = ()) -> dict[Path, Any]:
    """The parts that stand in no collection."""
    found = {path: value}
    if isinstance(value, dict) and not _is_table(value, bool(path)):
        for key, part in value.items():
            found |= fields(part, (*path, key)) if is_field_name(key, bool(path)) else {}
    return found


def is_single(path: Path) -> bool:
    return not any(isinstance(step, Each) for step in path)


def names_in(path: Path) -> list[str]:
    return [step for step in path if not isinstance(step, Each)]


def words(path: Path) -> str:
    return ".".join(names_in(path))


def literal(value: Scalar) -> str:
    return json.dumps(value, ensure_ascii=False)


def select(root: str, *keys: str) -> str:
    for key in keys:
        plain = key.isascii() and key.isidentifier() and key not in _RESERVED
        root += f".{key}" if plain else f"[{literal(key)}]"
    return root


def over(root: str, path: Path, macro: str, variables: str, test: Callable[[str], str]) -> str:
    """`test` on what stands at `path`, with `all` or `exists` for each collection on the way."""
    if not path:
        return test(root)
    step, rest, name = path[0], path[1:], variables[0]
    if not isinstance(step, Each):
        return over(select(root, step), rest, macro, variables, test)
    part = f"{root}[{name}]" if step is Each.VALUE else name
    return f"{root}.{macro}({name}, {over(part, rest, macro, variables[1:] + name, test)})"


def placeholder(path: Path) -> str | None:
    """The argument in a template. None if a template cannot name it."""
    usable = all(step is Each.ITEM or re.fullmatch(r"[\w -]+", step) for step in path)
    if not path or not usable or path.count(Each.ITEM) > 1 or (path[0] == "labels" and len(path) > 1):
        return None
    return "{" + "".join("[*]" if step is Each.ITEM else f".{step}" for step in path)[1:] + "}"
