"""Logs with a line for each message, where the lines wrap their messages or belong to several sessions."""

from collections.abc import Container
from typing import Any

from auditcore._ingest.documents import Lines
from auditcore._ingest.fields import Record, first, record, sequence, word
from auditcore._ingest.messages.chat import is_message, is_message_list, read_message
from auditcore._model.errors import InputError

_SESSION_KEYS = ("session_id", "sessionId", "conversation_id", "conversationId", "thread_id")
_SAMPLE = 50


def message_log(lines: list[Any], reply_keys: Container[str]) -> dict[str | None, list[Any]]:
    """The messages of each session. Empty where the lines are a plain message list, or runs of their own."""
    sample = [record(line) for line in lines[:_SAMPLE]]
    if is_message_list(lines):
        if not any(first(line, *_SESSION_KEYS) for line in sample):
            return {}
        return _by_session(lines, [[line] for line in lines])
    if not _continue_each_other([_wrapped(line, reply_keys) for line in sample]):
        return {}
    return _by_session(lines, [_wrapped(record(line), reply_keys) for line in lines])


def _wrapped(line: Record, reply_keys: Container[str]) -> list[Any]:
    """A line's one message, or the messages of a LangGraph update: `{node: {"messages": [...]}}`."""
    alone = [value for key, value in line.items() if key not in reply_keys and is_message(record(value))]
    if len(alone) == 1 and not any(map(is_message_list, line.values())):
        return alone
    return sequence(record(*line.values()).get("messages")) if len(line) == 1 else []


def _continue_each_other(parts: list[list[Any]]) -> bool:
    """Whole runs all open alike. The pieces of one open with a turn here, and with what it answers there."""
    roles = {_role(part[0]) for part in parts if part and is_message(part[0])}
    return "assistant" in roles and ("tool" in roles or (len(roles) > 1 and max(map(len, parts)) == 1))


def _role(item: Any) -> str:
    """Only a turn can fail to read, over its calls. That is reported later, with its line."""
    try:
        return read_message(item).role
    except InputError:
        return "assistant"


def _by_session(lines: list[Any], parts: list[list[Any]]) -> dict[str | None, list[Any]]:
    sessions: dict[str | None, Lines] = {}
    name = next(filter(None, map(_session_of, lines)), None)
    numbers = lines.numbers if isinstance(lines, Lines) else range(1, len(lines) + 1)
    for line, part, number in zip(lines, parts, numbers, strict=True):
        name = _session_of(line) or name
        if part:
            messages = sessions.setdefault(name, Lines())
            messages += part
            messages.numbers += [number] * len(part)
    return {name: found if isinstance(lines, Lines) else list(found) for name, found in sessions.items()}


def _session_of(line: Any) -> str | None:
    return word(first(record(line), *_SESSION_KEYS))
