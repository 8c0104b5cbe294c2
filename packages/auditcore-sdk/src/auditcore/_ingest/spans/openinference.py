"""The OpenInference attributes."""

from typing import Any

from auditcore._ingest.calls import Call, Result
from auditcore._ingest.fields import Record, amount, count, first, labels, word
from auditcore._ingest.messages.message import Message
from auditcore._ingest.spans.activity import (
    Activity,
    Role,
    read_prompt,
    read_reply,
    read_result,
    unwrap_arguments,
)
from auditcore._ingest.spans.otel_span import Span, indexed
from auditcore._ingest.usage import Tokens

_ROLES: dict[str, Role] = {
    "LLM": "model",
    "DECISION": "model",
    "TOOL": "tool",
    "AGENT": "agent",
    "RETRIEVER": "node",
    "CHAIN": "chain",
}


def role(span: Span) -> Role | None:
    return _ROLES.get(str(span.attributes.get("openinference.span.kind")).upper())


def describe(span: Span, activity: Activity) -> None:
    attributes = span.attributes
    activity.role = role(span)
    activity.conversation = word(attributes.get("session.id"))
    activity.labels = labels(attributes.get("metadata"), {"user": attributes.get("user.id")})
    if activity.role == "model":
        _describe_model(attributes, activity)
        return
    if activity.role == "agent":
        activity.agent = word(first(attributes, "agent.name", "graph.node.id")) or span.name
    tool = word(first(attributes, "tool.name", "tool_call.function.name"))
    if activity.role == "tool" and tool is None and (span.name or "").startswith("handoff"):
        activity.role = "node"
    args = unwrap_arguments(first(attributes, "input.value", "tool_call.function.arguments"))
    activity.call = Call(tool or span.name, args, word(first(attributes, "tool.id", "tool_call.id")))
    documents = [item.get("document.content") for item in indexed(attributes, "retrieval.documents")]
    activity.result = Result(documents) if documents else read_result(attributes.get("output.value"))


def _describe_model(attributes: Record, activity: Activity) -> None:
    is_decision = str(attributes["openinference.span.kind"]).upper() == "DECISION"
    kind = "decision" if is_decision else "llm"

    def own(*names: str) -> Any:
        return first(attributes, *(f"{kind}.{name}" for name in names))

    activity.tokens = Tokens(
        count(own("token_count.prompt", "token_count.input")),
        count(own("token_count.completion", "token_count.output")),
        count(own("token_count.prompt_details.cache_read")),
        amount(own("cost.total")),
        count(own("token_count.prompt_details.cache_write")),
    ).including_cache()
    activity.model = word(own("response.model_name", "model_name", "request.model_name"))
    activity.provider = word(own("provider", "system"))
    if is_decision:
        # It is given a state and questions, which are no user's message.
        activity.reply = Message("assistant", word(attributes.get("output.value")))
        return
    activity.prompt = read_prompt(
        _messages(attributes, "llm.input_messages") or attributes.get("input.value")
    )
    activity.reply = read_reply(
        _messages(attributes, "llm.output_messages") or attributes.get("output.value")
    )


def _messages(attributes: Record, name: str) -> list[Record]:
    return [_message(item) for item in indexed(attributes, name)]


def _message(item: Record) -> Record:
    texts = [word(part.get("message_content.text")) for part in indexed(item, "message.contents")]
    calls = [
        {
            "id": call.get("tool_call.id"),
            "name": call.get("tool_call.function.name"),
            "arguments": call.get("tool_call.function.arguments"),
        }
        for call in indexed(item, "message.tool_calls")
    ]
    if legacy := item.get("message.function_call_name"):
        calls.append({"name": legacy, "arguments": item.get("message.function_call_arguments_json")})
    return {
        "role": "tool" if item.get("message.tool_call_id") else item.get("message.role") or "assistant",
        "name": item.get("message.name"),
        "content": item.get("message.content") or "\n".join(filter(None, texts)),
        "tool_call_id": item.get("message.tool_call_id"),
        "tool_calls": [call for call in calls if call["name"]],
    }
