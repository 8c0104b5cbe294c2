"""JSON text as data, within the nesting limit."""

import json
import re
from typing import Any

from auditcore._model.errors import InputError
from auditcore._model.settings import settings

# Traces hold 128-bit ids, NaN and lone surrogates, which orjson loses or refuses.
_DECODER = json.JSONDecoder()
_NEXT = re.compile(r"[^\s\ufeff]")

Path = tuple[str | int, ...]
"""The keys and positions that lead to a part of a document."""


class Lines(list[Any]):
    """The documents of a file that holds several, with the line that each starts on."""

    def __init__(self) -> None:
        super().__init__()
        self.numbers: list[int] = []


def place(items: list[Any], position: int) -> str:
    return f"line {items.numbers[position]}" if isinstance(items, Lines) else f"item {position + 1}"


def where(path: Path) -> str:
    return (
        "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).lstrip(".")
        or "the top"
    )


def parse(text: str) -> Any:
    """One JSON document, or `Lines` where several follow each other, as in JSON Lines."""
    documents = Lines()
    line, start, end = 1, 0, 0
    while found := _NEXT.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            document, end = _DECODER.raw_decode(text, start)
            _check_span(document, text, start, end)
        except json.JSONDecodeError as error:
            raise InputError(_syntax_error(text, start, line, error)) from None
        except RecursionError:
            raise InputError(f"line {line}: {_too_deep()}") from None
        except ValueError as error:
            raise InputError(f"line {line}: {error}") from None
        documents.append(document)
        documents.numbers.append(line)
    return documents[0] if len(documents) == 1 else documents


def _syntax_error(text: str, start: int, line: int, error: json.JSONDecodeError) -> str:
    rest = text[error.pos :]
    if not rest.strip() or (error.msg.startswith("Unterminated") and "\n" not in rest.rstrip()):
        last = text.count("\n", 0, len(text.rstrip())) + 1
        return f"line {last}: the JSON ends early; the file looks truncated"
    # The decoder runs past the end of a cut line, and stumbles only on the record that follows it.
    if error.lineno > line and _is_record_per_line(text, start):
        return f"line {line}: not valid JSON: the line ends early"
    cause = f"{error.msg.removesuffix(' at')}, found {rest[:20]!r}"
    return f"line {error.lineno}, column {error.colno}: not valid JSON: {cause}"


def _is_record_per_line(text: str, start: int) -> bool:
    first = text[start : text.index("\n", start)].strip()
    last = text.rstrip().rpartition("\n")[2]
    return len(first) > 1 and isinstance(embedded(last), dict | list)


def embedded(value: Any) -> Any:
    """The object or array that a string holds as JSON. Any other value is returned as it is."""
    if not isinstance(value, str) or not value.lstrip().startswith(("{", "[")):
        return value
    try:
        document = _DECODER.decode(value)
        _check_span(document, value, 0, len(value))
    except (ValueError, RecursionError):
        return value
    return document


def _check_span(document: Any, text: str, start: int, end: int) -> None:
    # Settings are looked up only for text with enough brackets to matter under any sane limit.
    brackets = text.count("{", start, end) + text.count("[", start, end)
    if brackets > 4 and brackets > settings().max_depth:
        check_depth(document)


def check_depth(document: Any) -> None:
    level = [document] if isinstance(document, dict | list) else []
    for _ in range(settings().max_depth):
        # Keyed by identity, so that data in memory with a cycle does not multiply.
        inner = {
            id(child): child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        }
        if not (level := list(inner.values())):
            return
    raise _too_deep()


def _too_deep() -> InputError:
    return InputError(f"nested deeper than the limit of {settings().max_depth} (the max_depth setting)")


def check_steps(count: int) -> None:
    if count > (limit := settings().max_steps):
        raise InputError(f"a run has more than the limit of {limit:,} steps (the max_steps setting)")
