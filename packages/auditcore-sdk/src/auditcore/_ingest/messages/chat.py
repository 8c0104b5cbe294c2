"""Messages with a role, in any provider's or framework's spelling."""

import re
from collections.abc import Sequence
from typing import Any

from auditcore._ingest.calls import Result
from auditcore._ingest.documents import check_steps, place
from auditcore._ingest.fields import Record, first, record, records, sequence, timestamp, type_of, word
from auditcore._ingest.messages.content import (
    RESULTS,
    read_call,
    read_content,
    read_invocation,
    read_item,
    result_value,
)
from auditcore._ingest.messages.message import Message
from auditcore._ingest.usage import read_tokens
from auditcore._model.errors import InputError

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_BODIES = ("content", "parts", "tool_calls", "function_call", "refusal")
_CALL_LIST = re.compile(r"(?:invalid_)?(?:tool|function)_?(?:call|use|invocation)s", re.IGNORECASE)


def is_message(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return len(item) == 2 and isinstance(item[0], str) and item[0] in _ROLES
    body = _unwrap(record(item))
    if isinstance(body.get("role"), str):
        return body["role"] in _ROLES or any(key in body for key in _BODIES)
    kind = type_of(body)
    if kind in _ROLES:
        return "content" in body
    return kind.endswith(("_call", "_call_output")) and ("call_id" in body or "status" in body)


def is_message_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and any(map(is_message, value[:20]))


def read_messages(items: list[Any]) -> list[Message]:
    check_steps(sum(map(_is_surely_a_step, items)))
    messages = []
    for position, item in enumerate(items):
        try:
            message = read_message(item)
        except InputError as error:
            raise InputError(f"{place(items, position)}: {error}") from None
        message.position = position
        messages.append(message)
    return messages


def _is_surely_a_step(item: Any) -> bool:
    """A quick lower bound, so that a run past the limit is refused before it is built."""
    role = item.get("role") if isinstance(item, dict) else None
    return role == "assistant" or (role == "user" and isinstance(item.get("content"), str))


def read_message(item: Any) -> Message:
    if isinstance(item, list | tuple) and is_message(item):
        item = {"role": item[0], "content": item[1]}
    body = _unwrap(record(item))
    speaker = word(body.get("role")) or type_of(body)
    if "role" not in body and speaker not in _ROLES:
        return read_item(body, item)
    # A role that no provider has is the name of an agent, as multi-agent harnesses write it.
    role = _ROLES.get(speaker.strip().lower()) or ("tool" if body.get("tool_call_id") else None)
    message = Message(role or "assistant", name=word(body.get("name")) or (None if role else speaker))
    message.at = timestamp(first(body, "timestamp", "created_at"))
    content = first(body, "content", "parts")
    if role == "tool" and not any(type_of(block) in RESULTS for block in records(content)):
        # AutoGen answers all the calls of a turn in one message.
        message.results += map(_tool_result, records(body.get("tool_responses")) or [body])
        return message
    read_content(message, content)
    if message.role == "assistant":
        _read_turn(message, body)
    elif message.role == "user":
        message.calls += [read_call(record(call)) for call in _listed_calls(body)]
    return message


def _tool_result(body: Record) -> Result:
    failed = True if body.get("status") == "error" or body.get("error") else None
    call_id = word(
        first(body, "tool_call_id", "toolCallId", "call_id") or ("requestor" in body and body.get("id"))
    )
    return Result(result_value(first(body, "content", "parts")), call_id, word(body.get("name")), failed)


def _unwrap(body: Record) -> Record:
    """The fields of a LangChain message, out of its constructor form or its `messages_to_dict` form."""
    if "role" in body:
        return body
    if body.keys() == {"parts"}:
        return {"role": "user", **body}  # Gemini's default.
    kind = type_of(body)
    if kind == "constructor" and (path := sequence(body.get("id"))):
        kind, body = str(path[-1]), record(body.get("kwargs"))
    elif "content" in record(body.get("data")):
        body = body["data"]
    elif not kind.endswith(("Chunk", "Message")):
        return body
    return {**body, "type": kind.removesuffix("Chunk").removesuffix("Message").lower()}


def _read_turn(message: Message, body: Record) -> None:
    extra, metadata = record(body.get("additional_kwargs")), record(body.get("response_metadata"))
    listed = _listed_calls(body) or sequence(extra.get("tool_calls"))
    if not listed and (legacy := body.get("function_call") or extra.get("function_call")):
        listed = [legacy]
    if invocations := [call for call in records(listed) if call.keys() >= {"toolCallId", "state"}]:
        for invocation in () if message.calls else invocations:
            read_invocation(message, invocation)
    elif listed:
        # LangChain repeats in `tool_calls` what the provider's blocks say, except for hosted tools.
        message.calls = [call for call in message.calls if call.hosted]
        message.calls += [read_call(record(call)) for call in listed]
    message.text = message.text or word(body.get("refusal"))
    usage = first(body, "usage_metadata", "usage") or first(metadata, "token_usage", "tokenUsage", "usage")
    message.tokens = read_tokens(usage)
    message.model = word(body.get("model") or first(metadata, "model_name", "model"))
    message.provider = word(metadata.get("model_provider"))


def _listed_calls(body: Record) -> list[Any]:
    """The calls under `tool_calls` in any spelling, and then those that LangChain could not parse."""
    lists: dict[bool, Sequence[Any]] = {}
    for key, calls in body.items():
        if calls and _CALL_LIST.fullmatch(str(key)):
            if not isinstance(calls, list | tuple):
                raise InputError(f"{key} is not a list")
            lists.setdefault(key.startswith("invalid_"), calls)
    return [*lists.get(False, ()), *lists.get(True, ())]
