"""Users' values, cut and laid out for the page. The templates escape them."""

import json
from typing import Any

from auditcore._model.display import display, json_or_text, readable

KEPT = 4000
"""Of a value that finds no room, half from each end."""
_LONGEST = 1_000_000
_LONG_IN_ALL = 20_000_000


class Room:
    """What one page has left for long values. The most pressing runs come first, and so stay whole."""

    def __init__(self) -> None:
        self._left = _LONG_IN_ALL
        self.cuts = 0

    def block(self, value: Any, command: str) -> str:
        """A value over several lines. `command` shows it whole."""
        text = _laid_out(value)
        if len(text) <= KEPT:
            return text
        if len(text) <= min(self._left, _LONGEST):
            self._left -= len(text)
            return text
        self.cuts += 1
        return clip(text, command)


def _laid_out(value: Any) -> str:
    """JSON in a string is indented, unless that would change what it says."""
    shown = readable(value)
    if isinstance(shown, str) and len(shown) <= _LONGEST and shown.startswith(("{", "[")):
        parsed = json_or_text(shown)
        compact = [json.dumps(parsed, ensure_ascii=False, separators=gaps) for gaps in (None, (",", ":"))]
        shown = parsed if shown in compact else shown
    return shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False, indent=1)


def clip(value: Any, command: str) -> str:
    if len(text := display(value)) <= KEPT:
        return text
    gap = f"[… {len(text) - KEPT:,} characters are left out here. To see them: {command} …]"
    return f"{text[: KEPT // 2]}\n{gap}\n{text[-KEPT // 2 :]}"


def short(value: Any, limit: int) -> str:
    """A name or a preview, with its start and its end."""
    text, end = display(value), limit // 3
    return text if len(text) <= limit else f"{text[: limit - end - 1]}…{text[-end:]}"


def brief(value: Any, limit: int = 120) -> str:
    return display(" ".join(display(value, 2 * limit).split()), limit)


def arguments(args: Any) -> str:
    if not isinstance(args, dict):
        return "" if args is None else brief(args)
    return brief(", ".join(f"{name}={display(value, 60)}" for name, value in args.items()))
