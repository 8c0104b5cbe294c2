"""Values as rules see them: JSON's types, one spelling for each number, and nothing that is not known."""

import math
from collections.abc import Iterator, Mapping, Sequence
from decimal import Context, Decimal
from typing import Any

from auditcore._model.display import readable
from auditcore._model.sameness import number_text
from auditcore._model.trees import leaves_of
from auditcore._model.values import Withheld, canonical_json, decode, encode

DECIMAL = Context(prec=60)
"""Our own, since a program may have changed the thread's."""
_INT64 = 2**63
_LARGEST_EXPONENT = 300


class Unknown(Exception):
    """A value is not there to be judged. The text says why, as in "is redacted in the log"."""


class Missing(Unknown):
    """A mapping is known not to have a key."""


def unknown(why: str) -> Withheld:
    """What to put in `state` for a value that could not be had. `why` ends "state.order ...".

    Any `Withheld` is unknown, at any depth, to the expressions that read it and to no others.
    """
    return Withheld("unknown", why)


def why_unknown(value: Withheld) -> Unknown:
    return Unknown(value.preview if value.reason == "unknown" else f"is {value.reason} in the log")


def number(value: int | float | Decimal) -> int | float:
    """A whole number is an int and any other a float, so that 50, 50.0 and Decimal("50.00") are one value."""
    try:
        approximate = float(value)
    except (OverflowError, ValueError):
        approximate = math.inf
    if not math.isfinite(approximate):
        raise Unknown("is not a finite number")
    return int(value) if -_INT64 < approximate < _INT64 and value == int(value) else approximate


def exact(value: Any) -> Decimal:
    """A number as it was written: 0.1 is a tenth."""
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        raise why_unknown(value) if isinstance(value, Withheld) else Unknown("is not a number")
    found = Decimal(repr(float(value))) if isinstance(value, float) else Decimal(value)
    if not found.is_finite() or found.adjusted() > _LARGEST_EXPONENT:
        raise Unknown("is not a finite number")
    return found


def plain(value: Any) -> Any:
    """`value` as CEL takes it. Times, ids and the like become the text that JSON would hold."""
    kind = type(value)
    if kind is str:
        # The library cuts text at a NUL, and cannot take half a surrogate pair.
        if "\0" in value or not (value.isascii() or encode(value) is value):
            raise Unknown("holds a NUL or broken Unicode")
        return value
    if value is None or kind is bool:
        return value
    if kind is dict:
        return {plain(key if type(key) is str else spelling(key)): plain(item) for key, item in value.items()}
    if kind is list or kind is tuple:
        return [plain(item) for item in value]
    if kind is int or kind is float or kind is Decimal:
        return number(value)
    if kind is Withheld:
        raise why_unknown(value)
    simple = _built_in(value)
    if isinstance(simple, set | frozenset):
        return sorted(map(plain, simple), key=canonical_json)
    return plain(readable(simple) if type(simple) is kind or _is_scalar_object(simple) else simple)


def _built_in(value: Any) -> Any:
    """Models, dataclasses and enums as the log would give them back."""
    return decode(encode(value))


def _is_scalar_object(value: Any) -> bool:
    return not isinstance(value, dict | list | tuple | str | int | float | Decimal | Withheld | None)


def member(value: Any, path: Sequence[str]) -> Any:
    """What stands at `path`, as it is."""
    for key in path:
        if type(value) is not dict:
            if not isinstance(value, Mapping | Withheld):
                value = _built_in(value)
            if isinstance(value, Withheld):
                raise why_unknown(value)
            if not isinstance(value, Mapping):
                raise Unknown(f"is missing: what should hold {key!r} has no fields")
        if key not in value:
            raise Missing("is missing")
        value = value[key]
    return value


def spelling(value: Any) -> str:
    """Text that equal values share. A redacted value is known by its digest."""
    if isinstance(value, Withheld) and value.reason == "redacted" and value.digest:
        return f"redacted:{value.digest}"
    if type(value) in (int, float, Decimal):
        return number_text(exact(value))
    return value if type(value := plain(value)) is str else canonical_json(value).decode()


def leaves(value: Any, *, keys: bool = False) -> Iterator[str | Withheld]:
    """Each text and number inside `value`, as text; and each part that is not known."""
    for item in leaves_of(value if type(value) is str else _built_in(value), keys=keys):
        if type(item) is str or isinstance(item, Withheld):
            yield item
        elif type(item) in (int, float, Decimal):
            yield number_text(Decimal(str(item)) if type(item) is float else Decimal(item))
        elif item is not None and type(item) is not bool:
            yield str(readable(item))
