"""When two values mean the same, whatever their spelling or class."""

import hashlib
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from auditcore._model.values import TAG, canonical_json, decode, encode


def fingerprint(tree: Any) -> bytes:
    """A digest that encoded values share when they mean the same: 5, 5.0 and Decimal("5.00") do."""
    return hashlib.sha256(canonical_json(_normal(tree))).digest()


def _normal(tree: Any) -> Any:
    kind = type(tree)
    if kind is int or kind is float:
        return {TAG: number_text(Decimal(repr(tree)))}
    if kind is list:
        return [_normal(item) for item in tree]
    if kind is not dict:
        return tree
    match tree.get(TAG):
        case None:
            return {key: _normal(item) for key, item in tree.items()}
        case "decimal" | "int":
            return {TAG: number_text(Decimal(decode(tree)))}
        case "tuple" | "secret":
            return _normal(tree["v"])
        case "map" | "set" | "frozenset" as tag:
            return {TAG: tag.removeprefix("frozen"), "v": sorted(_normal(tree["v"]), key=canonical_json)}
        case "lossy":
            # A repr often holds an address, which differs between two equal calls.
            return {TAG: "lossy", "v": tree.get("type"), "digest": tree.get("digest")}
    return tree


def number_text(number: Decimal) -> str:
    """One spelling for each number, with no rounding."""
    if not number.is_finite():
        return str(number)
    if not number:
        return "0"
    plain = abs(number.adjusted()) <= 64
    digits, mark, exponent = format(number, "f" if plain else "e").partition("e")
    return (digits.rstrip("0").rstrip(".") if "." in digits else digits) + mark + exponent


def without(tree: Any, paths: Sequence[str]) -> Any:
    """A value, plain or encoded, without the paths that a read's `ignore` names."""
    for path in paths:
        tree = _without(tree, path.replace("[", ".").replace("]", "").strip(".").split("."))
    return tree


def _without(tree: Any, path: list[str]) -> Any:
    """`*` stands for any key, and a path goes through a list to each of its items."""
    if isinstance(tree, list):
        rest = path[1:] if path[0] == "*" and len(path) > 1 else path
        return [_without(item, rest) for item in tree]
    if not isinstance(tree, dict):
        return tree
    if TAG in tree:
        return {**tree, "v": _without(tree["v"], path)} if tree[TAG] == "tuple" else tree
    if len(path) == 1:
        return {key: item for key, item in tree.items() if path[0] not in (key, "*")}
    return {key: _without(item, path[1:]) if path[0] in (key, "*") else item for key, item in tree.items()}


def is_lossy(tree: Any) -> bool:
    return b'"$t":"lossy"' in canonical_json(tree)


def rebuild(value: Any, annotation: Any) -> Any:
    """Give a decoded value the classes that `annotation` names. Anything else is left as it is."""
    from pydantic import TypeAdapter

    try:
        rebuilt = TypeAdapter(annotation).validate_python(value, by_name=True, by_alias=False)
    except Exception:
        return value
    # Validation may coerce or transform. What was recorded wins over what the annotation would prefer.
    kept = _holds(_normal(encode(rebuilt)), _normal(encode(value)))
    return rebuilt if kept and not isinstance(rebuilt, float) else value


def _holds(rebuilt: Any, recorded: Any) -> bool:
    """Equal, except for the fields that a model has gained since."""
    if type(rebuilt) is dict and type(recorded) is dict:
        return all(key in rebuilt and _holds(rebuilt[key], item) for key, item in recorded.items())
    if type(rebuilt) is list and type(recorded) is list:
        return len(rebuilt) == len(recorded) and all(map(_holds, rebuilt, recorded))
    return bool(rebuilt == recorded)
