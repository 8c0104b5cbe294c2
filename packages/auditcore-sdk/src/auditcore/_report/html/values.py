"""Users' values, cut and laid out for the page. The templates escape them."""

import json
from typing import Any

from auditcore._model.display import display, json_or_text, readable

_BLOCK = 4000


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
