"""Fields of other programs' JSON, where anything may be missing or of another type."""

import math
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from auditcore._ingest.documents import embedded
from auditcore._model.display import display

Record = dict[str, Any]
_BOOKKEEPING = re.compile(r"_|ls_|lc_|langgraph_|checkpoint_|mlflow\.|LANG(SMITH|CHAIN)_")
_LONGEST_LABEL = 200


def record(value: Any) -> Record:
    """A dict as it is, an SDK's pydantic object as a dict, and anything else as an empty one."""
    if isinstance(value, dict):
        return value
    return record(value.model_dump()) if hasattr(type(value), "model_dump") else {}


def sequence(value: Any) -> list[Any]:
    return value if isinstance(value, list) else list(value) if isinstance(value, tuple) else []


def records(value: Any) -> list[Record]:
    return [found for item in sequence(value) if (found := record(item))]


def first(source: Record, *keys: str) -> Any:
    for key in keys:
        if (value := source.get(key)) is not None:
            return value
    return None


def dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = record(value).get(key)
    return value


def word(value: Any) -> str | None:
    """A name or an id. Numbers count, since ids are often written as such."""
    if isinstance(value, str):
        return value or None
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else None


def type_of(body: Record) -> str:
    kind = body.get("type")
    return kind if isinstance(kind, str) else ""


def amount(value: Any) -> float | None:
    """A finite number that is not negative, also when it is written as text."""
    if value is None or isinstance(value, bool):
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 0 <= number < math.inf else None


def count(value: Any) -> int | None:
    return None if (number := amount(value)) is None else int(number)


def timestamp(value: Any) -> float | None:
    """Epoch seconds from ISO 8601 (UTC unless it says otherwise) or from an epoch in s, ms, µs or ns."""
    if (number := amount(value)) is not None:
        while number > 1e11:
            number /= 1000
        return number or None
    try:
        moment = value if isinstance(value, datetime) else datetime.fromisoformat(value)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (TypeError, ValueError, OverflowError):
        return None


def collect(document: Any, wanted: Callable[[Record], bool], under: Sequence[str]) -> list[Record]:
    """The wanted records, in order, from lists and from beneath the keys that containers use."""
    found = []
    pending = [document]
    while pending:
        item = pending.pop()
        if isinstance(item, list):
            pending += reversed(item)
        elif isinstance(item, dict):
            if wanted(item):
                found.append(item)
            pending += [item[key] for key in reversed(under) if key in item]
    return found


def labels(*metadata: Any) -> dict[str, str]:
    """The short, plain values of a source's metadata, without what frameworks note there for themselves."""
    return {
        name: text
        for source in metadata
        for key, value in record(embedded(source)).items()
        if isinstance(value, str | int | float)
        and not _BOOKKEEPING.match(name := str(key))
        and 0 < len(text := display(value)) <= _LONGEST_LABEL
    }
