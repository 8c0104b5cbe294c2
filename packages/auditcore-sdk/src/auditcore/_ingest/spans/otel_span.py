"""OpenTelemetry spans out of OTLP JSON, Jaeger JSON and flat lists, whatever their attributes mean."""

import base64
import re
from dataclasses import dataclass, field
from typing import Any

from auditcore._ingest.documents import embedded
from auditcore._ingest.fields import Record, amount, dig, first, record, records, timestamp, word
from auditcore._ingest.spans.activity import JUMP, PAUSE

_SPAN_ID = ("spanId", "span_id", "spanID", "context.span_id")
_TRACE_ID = ("traceId", "trace_id", "traceID", "context.trace_id")
_PARENT_ID = ("parentSpanId", "parent_span_id", "parentSpanID", "parent_id", "parentId")
_BASE64_ID = re.compile(r"[A-Za-z0-9+/]{11}=|[A-Za-z0-9+/]{22}==")
_NESTING = 4


@dataclass(slots=True)
class Span:
    id: str
    parent: str | None
    trace: str | None
    name: str | None
    start: float | None
    end: float | None
    error: str | None
    attributes: Record
    events: list[tuple[str, Record]]
    links: list[tuple[str | None, Record]]
    scope: str | None = None
    resource: dict[str, str] = field(default_factory=dict)


def is_log_record(body: Record) -> bool:
    """An event of the GenAI conventions that was sent as a log record, beside the span that it belongs to."""
    if "name" in body or body.keys().isdisjoint(("body", "eventName", "event_name")):
        return False
    return bool(_own_id(body, _SPAN_ID, 16)) and _event(body)[0].startswith("gen_ai.")


def read_log_record(body: Record) -> Span:
    """A span with the record as its one event."""
    name, attributes = _event(body)
    content = body.get("body")
    if isinstance(content, dict) and all(str(key).endswith(("Value", "_value")) for key in content):
        content = _any_value(content)
    times = ("timeUnixNano", "time_unix_nano", "timestamp")
    at = timestamp(
        first(body, *times, "observedTimeUnixNano", "observed_time_unix_nano", "observed_timestamp")
    )
    event = (name, attributes | flatten(record(embedded(content))))
    span_id, trace = _own_id(body, _SPAN_ID, 16) or "", _own_id(body, _TRACE_ID, 32)
    return Span(span_id, None, trace, None, at, at, None, {"gen_ai.operation.name": "chat"}, [event], [])


def _context(body: Record) -> Record:
    return record(first(body, "context", "spanContext", "_spanContext")) or body


def is_span(body: Record) -> bool:
    named = "name" in body or "operationName" in body
    return named and "role" not in body and bool(_own_id(body, _SPAN_ID, 16))


def _own_id(body: Record, keys: tuple[str, ...], digits: int) -> str | None:
    return _hex(first(body, *keys) or first(_context(body), *keys), digits)


def _hex(value: Any, digits: int) -> str | None:
    if isinstance(value, int):
        return f"{value:0{digits}x}" if value else None
    if not isinstance(value, str):
        return None
    return base64.b64decode(value).hex() if _BASE64_ID.fullmatch(value) else value.removeprefix("0x") or None


def read_span(body: Record) -> Span:
    attributes = read_attributes(first(body, "attributes", "tags"))
    attributes |= flatten({key[11:]: v for key, v in body.items() if str(key).startswith("attributes.")})
    if isinstance(kind := body.get("span_kind"), str):
        attributes.setdefault("openinference.span.kind", kind)
    events = [_event(event) for event in records(first(body, "events", "span_events", "logs"))]
    references = records(body.get("references"))
    parents = [ref for ref in references if ref.get("refType") == "CHILD_OF"] or references
    parent = parents[0] if parents else record(first(body, "parent", "parentSpanContext"))
    links = [*records(body.get("links")), *(ref for ref in references if ref is not parent)]
    start = timestamp(
        first(body, "startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime", "timestamp")
    )
    end = timestamp(first(body, "endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime"))
    if end is None and start is not None and (microseconds := amount(body.get("duration"))) is not None:
        end = start + microseconds / 1e6
    return Span(
        _own_id(body, _SPAN_ID, 16) or "",
        _hex(first(body, *_PARENT_ID), 16) or _own_id(parent, _SPAN_ID, 16),
        _own_id(body, _TRACE_ID, 32),
        word(first(body, "name", "operationName")),
        start,
        end,
        _error(body, attributes, events),
        attributes,
        events,
        [(_own_id(link, _SPAN_ID, 16), read_attributes(link.get("attributes"))) for link in links],
    )


def _event(body: Record) -> tuple[str, Record]:
    attributes = read_attributes(first(body, "attributes", "fields"))
    return word(
        first(body, "name", "event_name", "eventName") or first(attributes, "event", "event.name")
    ) or "", attributes


def _error(body: Record, attributes: Record, events: list[tuple[str, Record]]) -> str | None:
    status = record(body.get("status"))
    code = first(status, "code", "status_code") or first(body, "status_code", "status")
    codes = (str(code).upper(), str(attributes.get("otel.status_code")).upper())
    if not (
        {"2", "ERROR", "STATUS_CODE_ERROR", "STATUSCODE.ERROR"}.intersection(codes)
        or attributes.get("error") in (True, "true")
        or attributes.get("error.type")
    ):
        return None
    raised = next((details for name, details in events if name == "exception"), {})
    kind = word(raised.get("exception.type") or attributes.get("error.type")) or ""
    if PAUSE.match(kind) or JUMP.match(kind):
        return kind
    described = (
        first(status, "message", "description")
        or body.get("status_message")
        or raised.get("exception.message")
    )
    return word(described or first(attributes, "otel.status_description", "error.type")) or "error"


def read_attributes(given: Any) -> Record:
    if isinstance(given, list):
        given = {str(pair.get("key")): _any_value(pair.get("value")) for pair in records(given)}
    return flatten(record(embedded(given)))


def _any_value(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type."""
    if not isinstance(value, dict):
        return value
    for kind, inner in value.items():
        if kind in ("arrayValue", "array_value"):
            return [_any_value(item) for item in records(dig(inner, "values"))]
        if kind in ("kvlistValue", "kvlist_value"):
            return {
                str(pair.get("key")): _any_value(pair.get("value")) for pair in records(dig(inner, "values"))
            }
        if (
            kind in ("intValue", "int_value")
            and isinstance(inner, str)
            and re.fullmatch(r"-?\d{1,20}", inner)
        ):
            return int(inner)
        if inner is not None:
            return inner
    return None


def flatten(tree: Record, prefix: str = "", depth: int = _NESTING) -> Record:
    """Dotted names for nested attributes. An object also stays whole under its own name."""
    flat = {}
    for key, value in tree.items():
        if value is not None:
            flat[f"{prefix}{key}"] = value
        if depth and isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}.", depth - 1)
    return flat


def indexed(attributes: Record, name: str) -> list[Record]:
    """The items of a list that is stored whole, or spread over attributes such as `name.0.role`."""
    if isinstance(whole := attributes.get(name), list):
        return [flatten(item) for item in records(whole)]
    items: dict[int, Record] = {}
    prefix = f"{name}."
    for key, value in attributes.items():
        if key.startswith(prefix):
            index, _, rest = key[len(prefix) :].partition(".")
            if index.isdecimal() and len(index) < 10:
                items.setdefault(int(index), {})[rest] = value
    return [items[index] for index in sorted(items)]
