"""What one span did, in terms that every dialect shares."""

from dataclasses import dataclass, field
from typing import Any, Literal

from auditcore._ingest.calls import Call, Result
from auditcore._ingest.documents import embedded
from auditcore._ingest.fields import first, record, records, sequence
from auditcore._ingest.messages.message import (
    Message,
    is_message,
    is_message_list,
    read_message,
    result_value,
)
from auditcore._ingest.usage import UNKNOWN, Tokens, read_tokens
from auditcore._model.display import display
from auditcore._model.errors import InputError

Role = Literal["model", "tool", "node", "agent", "chain"]


@dataclass(slots=True, eq=False, kw_only=True)
class Activity:
    id: str
    parent: str | None
    run: str | None
    name: str | None
    start: float | None
    end: float | None
    error: str | None = None
    role: Role | None = None
    """None for plumbing, such as an HTTP request, which only holds the tree together."""
    agent: str | None = None
    conversation: str | None = None
    prompt: list[Message] = field(default_factory=list)
    reply: Message | None = None
    tokens: Tokens = UNKNOWN
    model: str | None = None
    call: Call | None = None
    result: Result | None = None


def read_prompt(value: Any) -> list[Message]:
    """The messages that a model was given, from a list of them, a whole request or plain text."""
    value = embedded(value)
    system: list[Message] = []
    if isinstance(value, dict) and not is_message(value):
        instructions = first(value, "system", "instructions") or record(value.get("config")).get(
            "system_instruction"
        )
        system = system_prompt(instructions)
        value = first(value, "messages", "contents", "input", "prompts", "prompt")
    if (batch := sequence(value)) and is_message_list(batch[0]):
        value = batch[0]
    items = sequence(value) or ([value] if value else [])
    return system + [message for item in items if (message := _earlier(item))]


def system_prompt(instructions: Any) -> list[Message]:
    content = parts if records(parts := embedded(instructions)) else instructions
    return [read_message({"role": "system", "content": content})] if content else []


def _earlier(item: Any) -> Message | None:
    """A prompt repeats earlier spans, so an item that cannot be read loses no step."""
    try:
        return Message("user", item) if isinstance(item, str) else read_message(item)
    except InputError:
        return None


def read_reply(value: Any) -> Message | None:
    """What a model answered, as one message, from messages, a whole response or plain text."""
    if not value:
        return None
    parsed = embedded(value)
    body = record(parsed)
    items = _reply_items(parsed)
    parts = [read_message(item) for item in items] or [Message("assistant", display(value))]
    usage = first(body, "usage_metadata", "usage") or record(body.get("llm_output")).get("token_usage")
    return Message(
        "assistant",
        "\n".join(part.text for part in parts if part.text) or None,
        next((part.name for part in parts if part.name and part.role == "assistant"), None),
        [call for part in parts for call in part.calls],
        [result for part in parts for result in part.results],
        next((part.tokens for part in parts if part.tokens.known), read_tokens(usage)),
        next((part.model for part in parts if part.model), None),
    )


def _reply_items(value: Any) -> list[Any]:
    if is_message(value):
        return [value]
    if is_message_list(value):
        return sequence(value)
    if responses := [item for item in records(value) if item.get("object") == "response"]:
        return [item for response in responses for item in sequence(response.get("output"))]
    body = record(value)
    if options := sequence(first(body, "choices", "generations")):
        chosen = record((sequence(options[0]) or options)[0])
        return [chosen.get("message") or {"role": "assistant", "content": chosen.get("text")}]
    inner = first(body, "output", "messages", "message", "content")
    return _reply_items(inner) if isinstance(inner, dict | list) else []


def read_result(value: Any) -> Result | None:
    """What a tool returned. Frameworks often record the whole message that carried it."""
    if value is None:
        return None
    parsed = embedded(value)
    carrier = record(parsed).get("output", parsed)
    if is_message(carrier) and (message := _earlier(carrier)) and message.results:
        return message.results[0]
    return Result(text if isinstance(text := result_value(parsed), str) else value)


def unwrap_arguments(value: Any) -> Any:
    """Some instrumentations record a call as Python saw it, with the tool's arguments one level down."""
    body = record(embedded(value))
    if "input_str" in body:
        return body.get("inputs") or body["input_str"]
    return body["kwargs"] if "kwargs" in body and body.get("args") == [] else value
