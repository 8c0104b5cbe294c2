"""Values as people and scripts read them: plain JSON, or one piece of text."""

import json
from typing import Any

from auditcore._model.values import TAG, decode, encode


def readable(value: Any) -> Any:
    """Plain JSON for output that is read and not decoded again: no tags, and text for what JSON lacks."""
    return _readable(encode(value))


def _readable(tree: Any) -> Any:
    if type(tree) is list:
        return [_readable(item) for item in tree]
    if type(tree) is not dict:
        return tree
    match tree.get(TAG):
        case None:
            return {key: _readable(item) for key, item in tree.items()}
        case "map":
            return {str(_readable(key)): _readable(item) for key, item in tree["v"]}
        case "int":
            return decode(tree) if len(tree["v"]) < 1000 else tree["v"]
        case "redacted" | "lossy" | "erased" | "secret" | "timedelta":
            return str(decode(tree))
    return _readable(tree["v"])


def display(value: Any, limit: int | None = None) -> str:
    """A value as one piece of text: a string as it is, anything else as JSON, cut at `limit` characters."""
    shown = readable(value)
    text = shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False)
    return text if limit is None or len(text) <= limit else text[: limit - 1] + "…"


def json_or_text(text: Any) -> Any:
    """What a string holds, if it is JSON. Anything else is returned as it is."""
    try:
        return json.loads(text) if isinstance(text, str) else text
    except (ValueError, RecursionError):
        return text
