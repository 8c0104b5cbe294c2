"""Python values as JSON and back, with their types.

What JSON lacks is written `{"$t": tag, "v": payload}`. Decoding never imports or calls anything that the
stored bytes name: a model comes back as a dict, and `sameness.rebuild` gives it an annotation's class.
"""

import base64
import copy
import dataclasses
import json
import math
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path, PurePath
from typing import Any, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from auditcore._model.settings import Settings
from auditcore._model.trees import leaves_of

TAG = "$t"
PREVIEW_CHARS = 200
_EXACT_INTEGERS = 2**53
_Value = TypeVar("_Value")
NamedTuples = list[tuple[tuple[str, ...], list[Any]]]
"""The names of each one's fields, which are not stored, and its items as they stand in the encoded copy."""


@dataclasses.dataclass(frozen=True, slots=True)
class Withheld:
    """Stands in a trace where the log does not hold a value. `reason` is redacted, lossy or erased."""

    reason: str
    preview: str = ""
    digest: str | None = None

    def __str__(self) -> str:
        if self.reason == "redacted" and self.preview:
            return self.preview
        return f"[{self.reason}: {self.preview}]" if self.preview else f"[{self.reason}]"


ERASED = Withheld("erased")


def encode(value: Any, max_depth: int = Settings.max_depth, named: NamedTuples | None = None) -> Any:
    """A JSON-ready copy of `value`. It never raises: what cannot be copied is marked lossy."""
    try:
        return _encode(value, max_depth, set(), [] if named is None else named)
    except RecursionError:
        return _lossy("nested too deeply")


def _encode(value: Any, depth: int, parents: set[int], named: NamedTuples) -> Any:
    kind = type(value)
    if kind is str:
        return value if value.isascii() else _text(value)
    if value is None or kind is bool:
        return value
    if kind is int:
        return value if -_EXACT_INTEGERS <= value <= _EXACT_INTEGERS else {TAG: "int", "v": hex(value)}
    if kind is float:
        return value if math.isfinite(value) else {TAG: "float", "v": repr(value)}
    if (identity := id(value)) in parents:
        return _lossy("a cycle")
    if depth <= 0:
        return _lossy("nested too deeply")
    parents.add(identity)
    try:
        if kind is dict:
            return _mapping(value, depth - 1, parents, named)
        if kind is list:
            return [_encode(item, depth - 1, parents, named) for item in value]
        return _other(value, depth - 1, parents, named)
    except Exception:
        return _lossy(f"<{kind.__name__}>")
    finally:
        parents.discard(identity)


def _text(value: str) -> Any:
    try:
        value.encode()
    except UnicodeEncodeError:
        return {TAG: "str", "v": value.encode("unicode_escape").decode()}
    return value


def _mapping(value: Mapping[Any, Any], depth: int, parents: set[int], named: NamedTuples) -> Any:
    encoded = {}
    for key, item in value.items():
        if type(key) is not str or key == TAG or not (key.isascii() or _text(key) is key):
            pairs = [
                [_encode(k, depth, parents, named), _encode(v, depth, parents, named)]
                for k, v in value.items()
            ]
            return {TAG: "map", "v": pairs}
        encoded[key] = item if type(item) is str and item.isascii() else _encode(item, depth, parents, named)
    return encoded


def _moment(value: datetime) -> str:
    zone = value.tzinfo.key if isinstance(value.tzinfo, ZoneInfo) else None
    return f"{value.isoformat()} {zone}" if zone else value.isoformat()


def _parse_moment(text: str) -> datetime:
    stamp, _, zone = text.partition(" ")
    moment = datetime.fromisoformat(stamp)
    try:
        return moment.astimezone(ZoneInfo(zone)) if zone else moment
    except ZoneInfoNotFoundError:
        return moment


def _base64(value: bytes | bytearray) -> str:
    return base64.b64encode(value).decode()


# datetime is a date, so it comes first.
_SCALARS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "decimal": (Decimal, str, Decimal),
    "datetime": (datetime, _moment, _parse_moment),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "timedelta": (timedelta, lambda v: [v.days, v.seconds, v.microseconds], lambda v: timedelta(*v)),
    "uuid": (UUID, str, UUID),
    "bytes": (bytes, _base64, base64.b64decode),
    "bytearray": (bytearray, _base64, lambda v: bytearray(base64.b64decode(v))),
    "path": (PurePath, lambda v: _text(str(v)), lambda v: Path(decode(v))),
    "complex": (complex, repr, complex),
}
_COLLECTIONS: dict[str, type[Any]] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_SUBCLASSED: tuple[type[Any], ...] = (int, float, list)


def _other(value: Any, depth: int, parents: set[int], named: NamedTuples) -> Any:
    if isinstance(value, Withheld):
        return {TAG: value.reason, "v": value.preview, "digest": value.digest}
    if isinstance(value, Enum):
        return _encode(value.value, depth, parents, named)
    for tag, (kind, write, _) in _SCALARS.items():
        if isinstance(value, kind):
            return {TAG: tag, "v": write(value)}
    for tag, kind in _COLLECTIONS.items():
        if isinstance(value, kind):
            items = [_encode(item, depth, parents, named) for item in value]
            if kind is tuple and hasattr(value, "_fields"):
                named.append((value._fields, items))
            return {TAG: tag, "v": items if kind is tuple else sorted(items, key=canonical_json)}
    if hasattr(type(value), "get_secret_value"):
        return {TAG: "secret", "v": _encode(value.get_secret_value(), depth, parents, named)}
    if (simpler := _simplify(value)) is not value:
        return _encode(simpler, depth + 1, parents, named)
    return _lossy(repr(value)[:PREVIEW_CHARS], type(value).__qualname__)


def is_pydantic_model(kind: type) -> bool:
    """Told without importing pydantic, which recording does not otherwise need."""
    return hasattr(kind, "__pydantic_fields__") and hasattr(kind, "model_dump")


def _simplify(value: Any) -> Any:
    """The built-in value that holds the same data, or `value` itself when there is none."""
    kind = type(value)
    if is_pydantic_model(kind):
        return value.root if getattr(kind, "__pydantic_root_model__", False) else dict(iter(value))
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
    if isinstance(value, Mapping):
        return dict(value.items())
    if isinstance(value, str):
        return str.__str__(value)
    for builtin in _SUBCLASSED:
        if isinstance(value, builtin):
            return builtin(value)
    return value.tolist() if kind.__module__ == "numpy" else value


def _lossy(preview: str, kind: str | None = None) -> dict[str, Any]:
    printable = preview.encode(errors="backslashreplace").decode()
    return {TAG: "lossy", "v": printable, "digest": None, "type": kind}


def decode(tree: Any) -> Any:
    kind = type(tree)
    if kind is list:
        return [decode(item) for item in tree]
    if kind is not dict:
        return tree
    if TAG not in tree:
        return {key: decode(item) for key, item in tree.items()}
    try:
        return _decode_tagged(tree[TAG], tree["v"], tree.get("digest"))
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
        return Withheld("lossy", "cannot be rebuilt")


_READERS: dict[str, Callable[[Any], Any]] = {
    **{tag: read for tag, (_, _, read) in _SCALARS.items()},
    "int": lambda payload: int(payload, 16),
    "float": float,
    "str": lambda payload: payload.encode().decode("unicode_escape"),
    "map": lambda payload: {decode(key): decode(item) for key, item in payload},
    "secret": lambda _: Withheld("redacted"),
}


def _decode_tagged(tag: str, payload: Any, digest: str | None) -> Any:
    if tag in ("redacted", "lossy", "erased"):
        return Withheld(tag, payload, digest)
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](decode(item) for item in payload)
    return _READERS[tag](payload)


_IMMUTABLE = frozenset({str, int, float, bool, type(None), bytes, Decimal})


def detached(value: _Value) -> _Value:
    """A deep copy, as far as one can be made: what cannot be copied, such as a connection, is shared."""
    try:
        return _copy(value)  # type: ignore[no-any-return]
    except RecursionError:
        return _deep_copy(value)  # type: ignore[no-any-return]


def _copy(value: Any) -> Any:
    kind = type(value)
    if kind is dict:
        return {key: item if type(item) in _IMMUTABLE else _copy(item) for key, item in value.items()}
    if kind is list:
        return [item if type(item) in _IMMUTABLE else _copy(item) for item in value]
    return value if kind in _IMMUTABLE else _deep_copy(value)


def _deep_copy(value: Any) -> Any:
    try:
        return copy.deepcopy(value)
    except Exception:
        return value


def find_withheld(value: Any) -> Withheld | None:
    """The first stand-in inside a decoded value."""
    return next((leaf for leaf in leaves_of(value, keys=True) if isinstance(leaf, Withheld)), None)


def canonical_json(tree: Any) -> bytes:
    return _CANONICAL.encode(tree).encode(errors="backslashreplace")


_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), ensure_ascii=False, check_circular=False)
