"""One message, in any provider's or framework's spelling."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from auditcore._ingest.calls import Call, Result
from auditcore._ingest.documents import check_steps, place
from auditcore._ingest.fields import Record, first, record, records, sequence, timestamp, word
from auditcore._ingest.usage import UNKNOWN, Tokens, read_tokens
from auditcore._model.display import display
from auditcore._model.errors import InputError

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_BODIES = ("content", "parts", "tool_calls", "function_call", "refusal")
_TEXTS = ("text", "input_text", "output_text", "refusal")
_CALLS = ("tool_use", "tool_call", "tool-call", "function_call", "invalid_tool_call", "server_tool_call")
_RESULTS = ("tool_result", "tool-result", "tool_call_response")
_CALL_LIST = re.compile(r"(?:invalid_)?(?:tool|function)_?(?:call|use|invocation)s", re.IGNORECASE)
# Items of the Responses API that are neither a message, a call nor a result.
_BOOKKEEPING = (
    "mcp_",
    "item_reference",
    "compaction",
    "configuration_",
    "reasoning_",
    "current_time_",
    "remove",
)
_NOT_ARGUMENTS = frozenset(
    {
        "type",
        "id",
        "call_id",
        "status",
        "name",
        "caller",
        "execution",
        "output",
        "outputs",
        "result",
        "results",
        "error",
    }
)


@dataclass(slots=True)
class Message:
    role: str
    """system, user, assistant or tool."""
    text: str | None = None
    name: str | None = None
    calls: list[Call] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    tokens: Tokens = UNKNOWN
    model: str | None = None
    at: float | None = None
    position: int | None = None
    """Its place in the list that it came from."""
    is_fragment: bool = False
    """A Responses item, which makes one turn with the assistant's items beside it."""
    turn_id: str | None = None
    """Shared by the lines that one turn was split over."""
    inside: str | None = None
    """The id of the tool call whose sub-agent this message belongs to."""


def is_message(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return len(item) == 2 and isinstance(item[0], str) and item[0] in _ROLES
    body = _unwrap(record(item))
    if isinstance(body.get("role"), str):
        return body["role"] in _ROLES or any(key in body for key in _BODIES)
    kind = _type(body)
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
    speaker = word(body.get("role")) or _type(body)
    if "role" not in body and speaker not in _ROLES:
        return _responses_item(body, item)
    # A role that no provider has is the name of an agent, as multi-agent harnesses write it.
    role = _ROLES.get(speaker.strip().lower()) or ("tool" if body.get("tool_call_id") else None)
    message = Message(role or "assistant", name=word(body.get("name")) or (None if role else speaker))
    message.at = timestamp(first(body, "timestamp", "created_at"))
    content = first(body, "content", "parts")
    if role == "tool" and not any(_type(block) in _RESULTS for block in records(content)):
        # AutoGen answers all the calls of a turn in one message.
        message.results += map(_tool_result, records(body.get("tool_responses")) or [body])
        return message
    _read_content(message, content)
    if message.role == "assistant":
        _read_turn(message, body)
    return message


def _tool_result(body: Record) -> Result:
    failed = True if body.get("status") == "error" or body.get("error") else None
    call_id = word(first(body, "tool_call_id", "toolCallId", "call_id"))
    return Result(result_value(first(body, "content", "parts")), call_id, word(body.get("name")), failed)


def _type(body: Record) -> str:
    kind = body.get("type")
    return kind if isinstance(kind, str) else ""


def _unwrap(body: Record) -> Record:
    """The fields of a LangChain message, out of its constructor form or its `messages_to_dict` form."""
    if "role" in body:
        return body
    kind = _type(body)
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
    if listed:
        # LangChain repeats in `tool_calls` what the provider's blocks say, except for hosted tools.
        message.calls = [call for call in message.calls if call.hosted]
        message.calls += [read_call(record(call)) for call in listed]
    message.text = message.text or word(body.get("refusal"))
    usage = first(body, "usage_metadata", "usage") or first(metadata, "token_usage", "tokenUsage", "usage")
    message.tokens = read_tokens(usage)
    message.model = word(body.get("model") or first(metadata, "model_name", "model"))


def _listed_calls(body: Record) -> list[Any]:
    """The calls under `tool_calls` in any spelling, and then those that LangChain could not parse."""
    lists: dict[bool, Sequence[Any]] = {}
    for key, calls in body.items():
        if calls and _CALL_LIST.fullmatch(str(key)):
            if not isinstance(calls, list | tuple):
                raise InputError(f"{key} is not a list")
            lists.setdefault(key.startswith("invalid_"), calls)
    return [*lists.get(False, ()), *lists.get(True, ())]


def read_call(call: Record, *, hosted: bool = False) -> Call:
    inner = record(first(call, "function", "custom")) or call
    name = word(first(inner, "name", "toolName", "tool_name", "function"))
    if name is None and _type(call) != "invalid_tool_call":
        raise InputError(f"a tool call names no tool: {display(call, 80)}")
    args = first(inner, "arguments", "args", "input")
    return Call(name, args, word(first(call, "call_id", "callId", "id", "toolCallId", "toolUseId")), hosted)


def _read_content(message: Message, content: Any) -> None:
    if content is None or isinstance(content, str):
        message.text = content or None
        return
    blocks = content if isinstance(content, list | tuple) else [content]
    texts = [text for block in blocks if (text := _read_block(message, block))]
    message.text = "\n".join(texts) or None


def _read_block(message: Message, item: Any) -> str | None:
    """Put a block's call or result on the message, or return its text."""
    if not (block := record(item)):
        return display(item) if item else None
    kind = _type(block)
    if (text := _block_text(block)) is not None:
        return text
    if kind in _CALLS or kind.endswith("_tool_use"):
        message.calls.append(read_call(block, hosted=kind.startswith(("server_", "mcp_"))))
    elif kind.endswith((*_RESULTS, "_tool_result")):
        message.results.append(_block_result(block))
    elif call := record(first(block, "functionCall", "function_call", "toolUse")):
        message.calls.append(read_call(call))
    elif result := record(first(block, "functionResponse", "function_response", "toolResult")):
        message.results.append(_block_result(result))
    elif kind.endswith("_call"):
        hosted = _responses_item(block, item)
        message.calls += hosted.calls
        message.results += hosted.results
    elif "tool" in kind.lower():
        raise InputError(
            f"a content block of type {kind!r} looks like a tool call, in a form that is not known"
        )
    elif "thinking" not in kind and kind != "reasoning" and not block.get("thought"):
        return f"[{kind}]" if kind else display(block)
    return None


def _block_text(block: Record) -> str | None:
    kind = _type(block)
    if kind in _TEXTS or (not kind and isinstance(block.get("text"), str) and not block.get("thought")):
        return word(first(block, "text", "content", "refusal")) or ""
    return None


def _block_result(block: Record) -> Result:
    value = first(block, "content", "response", "result", "output")
    failed = first(block, "is_error", "isError")
    if block.get("status") == "error" or _type(record(value)).endswith("_error"):
        failed = True
    call_id = word(first(block, "tool_use_id", "tool_call_id", "toolCallId", "toolUseId", "id"))
    name = word(first(block, "name", "toolName"))
    return Result(result_value(value), call_id, name, None if failed is None else bool(failed))


def result_value(content: Any) -> Any:
    """A result that is all text blocks, as its text."""
    texts = [_block_text(block) if "type" in block or len(block) == 1 else None for block in records(content)]
    if texts and None not in texts and len(texts) == len(content):
        return "\n".join(text or "" for text in texts)
    return content


def _responses_item(body: Record, item: Any) -> Message:
    kind = _type(body)
    call_id = word(next((body[key] for key in ("call_id", "callId", "id") if key in body), None))
    value = result_value(first(body, "error", "output", "outputs", "result", "results", "tools"))
    result = Result(
        value, call_id, failed=True if body.get("status") == "failed" or body.get("error") else None
    )
    if kind.endswith(("_output", "_call_result")):
        return Message("tool", results=[result])
    if kind == "reasoning":
        return Message("assistant", is_fragment=True)
    if kind == "function_call":
        return Message("assistant", calls=[read_call(body)], is_fragment=True)
    if kind.endswith("_call") or (kind and "call_id" in body):
        args = first(body, "arguments", "action")
        if args is None:
            args = {
                key: value for key, value in body.items() if key not in _NOT_ARGUMENTS and value is not None
            }
        # An item with no call id gets no answer: the provider ran it, and it holds its own result.
        whole = "call_id" not in body
        name = word(body.get("name")) or kind.removesuffix("_call")
        call = Call(name, args, call_id, hosted=whole or body.get("execution") == "server")
        return Message("assistant", calls=[call], results=[result] if whole else [], is_fragment=True)
    if kind.startswith(_BOOKKEEPING):
        return Message("system")
    raise InputError(f"not a message: it has no role, and no type that is known: {display(item, 80)}")
