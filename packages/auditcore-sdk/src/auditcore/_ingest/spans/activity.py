"""What one span did, in terms that every dialect shares."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

from auditcore._ingest.calls import Call, Result
from auditcore._ingest.documents import embedded
from auditcore._ingest.fields import first, record, records, sequence, type_of
from auditcore._ingest.messages.chat import is_message, is_message_list, read_message
from auditcore._ingest.messages.content import result_value
from auditcore._ingest.messages.dialects import instructions, reply_in, usage_of
from auditcore._ingest.messages.message import Message
from auditcore._ingest.usage import UNKNOWN, Tokens, read_tokens
from auditcore._model.display import display
from auditcore._model.errors import InputError

Role = Literal["model", "tool", "node", "agent", "chain"]
# Frameworks raise these to wait for a person, or to hand control elsewhere. Tracers record them as errors.
PAUSE = re.compile(
    r"""[\w.]*\b(GraphInterrupt|NodeInterrupt|ApprovalRequired|CallDeferred)\b|[(\[]*Interrupt\(value="""
)
JUMP = re.compile(r"[\w.]*\b(ParentCommand|GraphBubbleUp)\b|Command\(graph=")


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
    provider: str | None = None
    response: str | None = None
    """The id that the provider gave its response."""
    tracer: str | None = None
    """Which instrumentation wrote the span, as far as that is known."""
    labels: dict[str, str] = field(default_factory=dict)
    paused: bool = False
    call: Call | None = None
    result: Result | None = None

    def __post_init__(self) -> None:
        if self.error and (PAUSE.match(self.error) or JUMP.match(self.error)):
            self.paused, self.error = bool(PAUSE.match(self.error)), None


def read_prompt(value: Any) -> list[Message]:
    """The messages that a model was given, from a list of them, a whole request or plain text."""
    value = embedded(value)
    system: list[Message] = []
    if isinstance(value, dict) and not is_message(value):
        system = system_prompt(instructions(value))
        value = first(value, "messages", "contents", "input", "prompts", "prompt")
    if (batch := sequence(value)) and is_message_list(batch[0]):
        value = batch[0]
    items = sequence(value) or ([value] if value else [])
    return system + [message for item in items if (message := _earlier(item))]


def system_prompt(given: Any) -> list[Message]:
    content = parts if records(parts := embedded(given)) else given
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
    tokens = (
        usage_of(body)
        if usage_of(body).known
        else read_tokens(record(body.get("llm_output")).get("token_usage"))
    )
    return Message(
        "assistant",
        "\n".join(part.text for part in parts if part.text) or None,
        next((part.name for part in parts if part.name and part.role == "assistant"), None),
        [call for part in parts for call in part.calls],
        [result for part in parts for result in part.results],
        next((part.tokens for part in parts if part.tokens.known), tokens),
        next((part.model for part in parts if part.model), None),
        next((part.provider for part in parts if part.provider), None),
    )


def _reply_items(value: Any) -> list[Any]:
    if is_message(value):
        return [value]
    if is_message_list(value):
        return sequence(value)
    if responses := [item for item in records(value) if item.get("object") == "response"]:
        return [item for response in responses for item in sequence(response.get("output"))]
    if (blocks := records(value)) and all("toolName" in block and "type" not in block for block in blocks):
        return [{"role": "assistant", "tool_calls": blocks}]
    if any(type_of(block) in ("tool_use", "tool_call", "tool-call") for block in blocks):
        return [{"role": "assistant", "content": blocks}]
    body = record(value)
    if reply := reply_in(body, is_reply=True)[1]:
        return reply
    if first(body, "tool_calls", "toolCalls"):
        return [{"role": "assistant", **body}]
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


def sole(value: Any, key: str) -> Any:
    """Tracers that want an object put a lone value under a key."""
    return value[key] if isinstance(value, dict) and value.keys() == {key} else value


def answer_with(activity: Activity, parameters: Any) -> None:
    """pydantic-ai asks for structured output as a tool. That call is the model's answer, and runs nothing."""
    outputs = [tool.get("name") for tool in records(record(embedded(parameters)).get("output_tools"))]
    if (reply := activity.reply) and (answers := [call for call in reply.calls if call.name in outputs]):
        reply.calls = [call for call in reply.calls if call.name not in outputs]
        reply.text = "\n".join(filter(None, [reply.text, *(display(call.args) for call in answers)]))


def unwrap_arguments(value: Any) -> Any:
    """Some instrumentations record a call as Python saw it, with the tool's arguments one level down."""
    body = record(embedded(value))
    if "input_str" in body:
        return body.get("inputs") or body["input_str"]
    return body["kwargs"] if "kwargs" in body and body.get("args") == [] else value
