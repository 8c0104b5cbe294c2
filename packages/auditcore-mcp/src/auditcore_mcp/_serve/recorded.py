"""Recorded values as text that is short, and in which nothing is invisible."""

import json
import re
import unicodedata
from datetime import UTC, datetime
from typing import Any

from auditcore.adapter import readable

Recorded = dict[str, str]
"""Text that users, models or tools wrote. It only ever stands under the key `recorded`."""

_UNUSUAL = re.compile(r"[^\t\n -~]")
_SELECTORS = re.compile("[\ufe00-\ufe0e\U000e0100-\U000e01ef]")


def text_of(value: Any) -> str:
    plain = readable(value)
    return _UNUSUAL.sub(_visible, plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False))


def _visible(found: re.Match[str]) -> str:
    """A model reads characters that the person beside it cannot see."""
    hidden = unicodedata.category(found[0]).startswith("C") or _SELECTORS.match(found[0])
    return ascii(found[0])[1:-1] if hidden else found[0]


def recorded(most: int, /, **values: Any) -> Recorded:
    """Each value that is there, in at most `most` characters."""
    texts = {name: text_of(value) for name, value in values.items() if value not in (None, "", {}, [], ())}
    return {
        name: text if len(text) <= most else f"{text[:most]}… [{len(text) - most:,} more characters]"
        for name, text in texts.items()
    }


def moment(at: float | None) -> str | None:
    return None if at is None else datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")
