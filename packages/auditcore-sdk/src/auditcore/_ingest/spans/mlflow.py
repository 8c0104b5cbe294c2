"""MLflow traces: OpenTelemetry spans whose `mlflow.*` attributes are JSON, under a header of their own."""

from typing import Any

from auditcore._ingest.calls import Call
from auditcore._ingest.fields import Record, amount, dig, first, labels, record, word
from auditcore._ingest.spans.activity import (
    Activity,
    Role,
    read_prompt,
    read_reply,
    read_result,
    unwrap_arguments,
)
from auditcore._ingest.spans.otel_span import Span
from auditcore._ingest.usage import read_tokens
from auditcore._model.display import json_or_text
from auditcore._model.trace import Trace

_ROLES: dict[str, Role] = {
    "LLM": "model",
    "CHAT_MODEL": "model",
    "TOOL": "tool",
    "AGENT": "agent",
    "RETRIEVER": "node",
    "CHAIN": "chain",
    "WORKFLOW": "chain",
    "TASK": "chain",
}


def is_trace(body: Record) -> bool:
    return isinstance(dig(body, "data", "spans"), list) and _trace_id(record(body.get("info"))) is not None


def headers(bodies: list[Record]) -> dict[str | None, Record]:
    return {_trace_id(body["info"]): body["info"] for body in bodies if is_trace(body)}


def _trace_id(info: Record) -> str | None:
    return word(first(info, "trace_id", "request_id"))


def _value(span: Span, name: str) -> Any:
    return json_or_text(span.attributes.get(name))


def role(span: Span) -> Role | None:
    return _ROLES.get(str(span.attributes.get("mlflow.spanType")).strip('"'))


def describe(span: Span, activity: Activity) -> None:
    activity.role = role(span)
    activity.conversation = word(_value(span, "session.id"))
    inputs, outputs = _value(span, "mlflow.spanInputs"), _value(span, "mlflow.spanOutputs")
    if activity.role == "model":
        activity.prompt, activity.reply = read_prompt(inputs), read_reply(outputs)
        tokens = read_tokens(_value(span, "mlflow.chat.tokenUsage"))
        if not tokens.known and activity.reply:
            tokens = activity.reply.tokens
        activity.tokens = tokens._replace(
            cost_usd=amount(dig(_value(span, "mlflow.llm.cost"), "total_cost")) or None
        )
        activity.model = word(
            _value(span, "mlflow.llm.model") or dig(outputs, "model") or dig(inputs, "model")
        )
        activity.provider = word(_value(span, "mlflow.llm.provider"))
    elif activity.role == "agent":
        activity.agent = span.name
    else:
        activity.call = Call(span.name, unwrap_arguments(inputs), word(_value(span, "tool_call_id")))
        activity.result = read_result(outputs)


def describe_run(trace: Trace, spans: list[Span], known: dict[str | None, Record]) -> None:
    trace.format = "mlflow"
    trace.id = word(_value(spans[0], "mlflow.traceRequestId")) or trace.id
    info = known.get(trace.id, {})
    metadata = record(first(info, "trace_metadata", "request_metadata"))
    trace.conversation = word(metadata.get("mlflow.trace.session")) or trace.conversation
    trace.labels |= labels(metadata, info.get("tags"), {"user": metadata.get("mlflow.trace.user")})
    if first(info, "state", "status") == "IN_PROGRESS":
        trace.status = "incomplete"
