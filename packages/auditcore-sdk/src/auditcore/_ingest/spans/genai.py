"""The OpenTelemetry GenAI attributes: current names, older ones, and what well-known producers add."""

from typing import Any

from auditcore._ingest.calls import Call
from auditcore._ingest.documents import embedded
from auditcore._ingest.fields import Record, amount, count, first, labels, record, records, word
from auditcore._ingest.spans.activity import (
    Activity,
    Role,
    answer_with,
    read_prompt,
    read_reply,
    read_result,
    system_prompt,
    unwrap_arguments,
)
from auditcore._ingest.spans.otel_span import Span, flatten, indexed
from auditcore._ingest.usage import Tokens

_ROLES: dict[str | None, Role | None] = {
    **dict.fromkeys(
        ("chat", "text_completion", "completion", "generate_content", "call_llm", "decision"), "model"
    ),
    **dict.fromkeys(("execute_tool", "tool"), "tool"),
    **dict.fromkeys(("invoke_agent", "agent"), "agent"),
    **dict.fromkeys(("invoke_workflow", "workflow", "task"), "chain"),
    **dict.fromkeys(("embeddings", "embedding", "rerank", "create_agent")),
    "retrieval": "node",
}
_PROMPT = ("gen_ai.input.messages", "gen_ai.prompt", "gcp.vertex.agent.llm_request", "ai.prompt.messages")
_REPLY = ("gen_ai.output.messages", "gen_ai.completion", "gcp.vertex.agent.llm_response", "ai.response.text")
_TOOL_NAME = ("gen_ai.tool.name", "ai.toolCall.name")
_ARGUMENTS = (
    *("gen_ai.tool.call.arguments", "gen_ai.tool.arguments", "gen_ai.tool.args", "gen_ai.tool.input"),
    *(
        "gcp.vertex.agent.tool_call_args",
        "tool_arguments",
        "ai.toolCall.args",
        "traceloop.entity.input",
        "gen_ai.retrieval.query.text",
    ),
)
_RESULT = (
    *("gen_ai.tool.call.result", "gen_ai.tool.result", "gen_ai.tool.output", "gen_ai.output"),
    *(
        "gcp.vertex.agent.tool_response",
        "tool_response",
        "ai.toolCall.result",
        "traceloop.entity.output",
        "gen_ai.retrieval.documents",
    ),
)
_METADATA = (
    "traceloop.association.properties.",
    "langfuse.trace.metadata.",
    "langsmith.metadata.",
    "ai.telemetry.metadata.",
)
_CARRIERS = (
    "gen_ai.content.prompt",
    "gen_ai.content.completion",
    "gen_ai.client.inference.operation.details",
)


def describe(span: Span, activity: Activity) -> None:
    attributes = span.attributes
    for name, details in span.events:
        if name in _CARRIERS:
            attributes = details | attributes
    activity.role = _role(attributes)
    activity.conversation = word(first(attributes, "gen_ai.conversation.id", "session.id"))
    activity.agent = word(attributes.get("gen_ai.agent.name"))
    activity.labels = labels(
        {
            key.removeprefix(prefix): value
            for key, value in attributes.items()
            if key.startswith(_METADATA)
            for prefix in _METADATA
            if key.startswith(prefix)
        }
    )
    if activity.role in ("model", "agent"):
        _describe_model(span, attributes, activity)
    elif activity.role in ("tool", "node"):
        _describe_tool(span, attributes, activity)


def _role(attributes: Record) -> Role | None:
    for key in ("gen_ai.operation.name", "llm.request.type", "traceloop.span.kind"):
        if (operation := word(attributes.get(key))) in _ROLES:
            return _ROLES[operation]
    if first(attributes, *_TOOL_NAME):
        return "tool"
    return "model" if first(attributes, "gen_ai.request.model", "gen_ai.response.model") else None


def _describe_model(span: Span, attributes: Record, activity: Activity) -> None:
    def usage(*names: str) -> int | None:
        return count(first(attributes, *(f"gen_ai.usage.{name}" for name in names)))

    costs = [amount(attributes.get(f"gen_ai.usage.{side}_cost")) for side in ("input", "output")]
    cost = amount(first(attributes, "gen_ai.usage.cost", "operation.cost"))
    activity.tokens = Tokens(
        usage("input_tokens", "prompt_tokens"),
        usage("output_tokens", "completion_tokens"),
        usage("cache_read.input_tokens", "cache_read_input_tokens", "input_tokens.cached"),
        cost if None in costs else sum(filter(None, costs)),
        usage(
            "cache_write.input_tokens",
            "cache_creation.input_tokens",
            "cache_creation_input_tokens",
            "cache_write_input_tokens",
        ),
    ).including_cache()
    activity.provider = word(first(attributes, "gen_ai.provider.name", "gen_ai.system"))
    activity.response = word(attributes.get("gen_ai.response.id"))
    activity.model = word(first(attributes, "gen_ai.response.model", "gen_ai.request.model"))
    asked, answered = _event_messages(span)
    prompt = _spread(attributes, "gen_ai.prompt") or first(attributes, *_PROMPT) or asked
    activity.prompt = system_prompt(attributes.get("gen_ai.system_instructions")) + read_prompt(prompt)
    reply = _spread(attributes, "gen_ai.completion")[:1] or first(attributes, *_REPLY) or answered[:1]
    if calls := embedded(attributes.get("ai.response.toolCalls")):
        reply = {"role": "assistant", "content": attributes.get("ai.response.text"), "tool_calls": calls}
    activity.reply = read_reply(reply or _plain_output(attributes.get("gen_ai.output")))
    answer_with(activity, attributes.get("model_request_parameters"))


def _describe_tool(span: Span, attributes: Record, activity: Activity) -> None:
    args, result = first(attributes, *_ARGUMENTS), first(attributes, *_RESULT)
    for name, details in span.events:
        if name == "gen_ai.tool.message" and args is None:
            args = details.get("content")
        elif name == "gen_ai.choice" and result is None:
            result = embedded(details.get("message"))
    name_given = word(first(attributes, *_TOOL_NAME, "traceloop.entity.name"))
    tool = name_given or (span.name or "").removeprefix("execute_tool ")
    activity.call = Call(
        tool, unwrap_arguments(args), word(first(attributes, "gen_ai.tool.call.id", "ai.toolCall.id"))
    )
    activity.result = read_result(result)
    # Google's ADK sums up the calls of a turn in one more span.
    if tool == "(merged tools)":
        activity.role = None


def _spread(attributes: Record, name: str) -> list[Record]:
    """Messages that are spread over attributes such as `gen_ai.prompt.0.tool_calls.0.name`."""
    return [
        {
            "role": item.get("role") or ("user" if name == "gen_ai.prompt" else "assistant"),
            "content": _blocks(item.get("content")),
            "tool_call_id": item.get("tool_call_id"),
            "tool_calls": [
                {key.removeprefix("function."): value for key, value in call.items()}
                for call in indexed(item, "tool_calls")
            ],
        }
        for item in indexed(attributes, name)
    ]


def _blocks(content: Any) -> Any:
    """Content blocks that were stored as JSON text. Other JSON is what the model or the tool wrote."""
    blocks = records(embedded(content))
    known = ("text", "tool_use", "tool_result")
    if any(
        block.get("type") in known or block.keys() & {"text", "toolUse", "toolResult"} for block in blocks
    ):
        return blocks
    return content


def _event_messages(span: Span) -> tuple[list[Record], list[Record]]:
    """The prompt and the choices, where each message is an event of its own."""
    listed = records(embedded(span.attributes.get("events")))
    asked, answered = [], []
    for name, details in [*span.events, *((str(event.get("event.name")), event) for event in listed)]:
        body = flatten(record(embedded(details.get("gen_ai.event.content")))) or details
        if name == "gen_ai.choice":
            message = body.get("message", body.get("message.content"))
            inner = record(embedded(message))
            is_whole = inner.keys() & {"role", "content", "tool_calls"}
            answered.append(_event_message("assistant", inner if is_whole else {"content": message}))
        elif name.startswith("gen_ai.") and name.endswith(".message"):
            asked.append(_event_message(name.split(".")[1], body))
    return asked, answered


def _event_message(role: str, body: Record) -> Record:
    content, calls = _blocks(body.get("content")), embedded(body.get("tool_calls"))
    return {"role": role, "content": content, "tool_calls": calls, "tool_call_id": body.get("id")}


def _plain_output(output: Any) -> Any:
    """any-agent writes either the answer or a list of calls to `gen_ai.output`."""
    calls = [
        {"name": call["tool.name"], "arguments": call.get("tool.args")}
        for call in records(embedded(output))
        if "tool.name" in call
    ]
    return {"role": "assistant", "tool_calls": calls} if calls else output
