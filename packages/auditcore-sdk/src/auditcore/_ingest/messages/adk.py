"""Sessions and events of Google's Agent Development Kit."""

from typing import Any

from auditcore._ingest.fields import Record, dig, first, labels, records, timestamp, word
from auditcore._ingest.messages.chat import read_message
from auditcore._ingest.messages.conversation import read_conversation
from auditcore._ingest.messages.dialects import model_of, usage_of
from auditcore._ingest.messages.message import Message
from auditcore._model.trace import Trace


def owns(body: Record) -> bool:
    return _is_event(body) or any(map(_is_event, records(body.get("events"))))


def _is_event(body: Record) -> bool:
    return "author" in body and ("invocation_id" in body or "invocationId" in body)


def read(items: list[Any]) -> list[Trace]:
    owned = list(filter(owns, records(items)))
    sessions = [body for body in owned if not _is_event(body)]
    loose = list(filter(_is_event, owned))
    return [_session(body) for body in [*sessions, *([{"events": loose}] if loose else [])]]


def _session(body: Record) -> Trace:
    # A streamed turn comes in partial events, and then once more whole.
    events = [(at, event) for at, event in enumerate(records(body["events"])) if not event.get("partial")]
    trace = read_conversation(_message(event, at) for at, event in events if dig(event, "content", "parts"))
    trace.conversation = word(body.get("id"))
    trace.id, trace.name = trace.conversation or "", word(first(body, "app_name", "appName"))
    custom = (first(event, "custom_metadata", "customMetadata") for _, event in events)
    trace.labels = labels(*custom, {"user": first(body, "user_id", "userId")})
    if events and (error := first(events[-1][1], "error_message", "errorMessage", "error_code", "errorCode")):
        trace.status, trace.error = "error", word(error)
    return trace


def _message(event: Record, position: int) -> Message:
    role = dig(event, "content", "role") or ("user" if event.get("author") == "user" else "model")
    message = read_message({"role": role, "parts": dig(event, "content", "parts")})
    message.position, message.at = position, timestamp(event.get("timestamp"))
    if message.role == "assistant":
        message.name, message.model, message.tokens = (
            word(event.get("author")),
            model_of(event),
            usage_of(event),
        )
    return message
