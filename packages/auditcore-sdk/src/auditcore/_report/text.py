"""Users' text, made inert for each place that we write it to."""

import json
import re
from datetime import datetime
from typing import Any

from auditcore._model.display import display, readable

# Control characters, line separators, surrogates, and the marks that reorder text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MARKDOWN = re.compile(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=^\d)[.)](?= )")
_AUTOLINK = re.compile(r"(?<=@)(?=\w)|(?<=#)(?=\d)|(?<=:)(?=//)|(?<=www)(?=\.)", re.IGNORECASE)


def printable(text: str, *, multiline: bool = False) -> str:
    """Text with each control character spelt out, so that it cannot drive a terminal."""

    def spell(match: re.Match[str]) -> str:
        return match[0] if multiline and match[0] in "\n\t" else match[0].encode("unicode_escape").decode()

    return _UNPRINTABLE.sub(spell, text)


def inline(value: Any, limit: int | None = None) -> str:
    """Any value as one line for a terminal."""
    return printable(display(value, limit))


def markdown(value: Any, limit: int | None = None) -> str:
    """Any value as one line of Markdown that renders as itself, with no tag, link or mention."""
    text = _MARKDOWN.sub(r"\\\g<0>", inline(value, limit))
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _AUTOLINK.sub("&#8203;", text)


def json_text(document: Any) -> str:
    """A document as JSON for scripts. It is ASCII, so it is also safe to print."""
    return json.dumps(readable(document), indent=2)


def moment(epoch_seconds: float | None) -> str:
    """A time in the local zone, with its offset."""
    if epoch_seconds is None:
        return "unknown"
    try:
        return datetime.fromtimestamp(epoch_seconds).astimezone().isoformat(" ", "seconds")
    except (OverflowError, OSError, ValueError):
        return f"{epoch_seconds} s after 1970"


def tokens(tokens_in: int | None, tokens_out: int | None) -> str:
    if tokens_in is None and tokens_out is None:
        return ""
    return "{} in, {} out".format(*("?" if n is None else f"{n:,}" for n in (tokens_in, tokens_out)))


def dollars(cost: float | None) -> str:
    return "" if cost is None else f"${cost:,.{6 if 0 < cost < 0.001 else 4}f}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
