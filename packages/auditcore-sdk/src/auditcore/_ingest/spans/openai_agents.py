"""Traces and spans as the OpenAI Agents SDK exports them."""

from auditcore._ingest.calls import Call
from auditcore._ingest.fields import Record, dig, record, timestamp, word
from auditcore._ingest.spans.activity import Activity, read_prompt, read_reply, read_result
from auditcore._ingest.spans.tree import read_runs
from auditcore._ingest.usage import read_tokens
from auditcore._model.display import display
from auditcore._model.trace import Trace

UNDER = ("data", "traces", "trace", "spans", "items", "children")


def read(items: list[Record]) -> list[Trace]:
    headers = {word(item.get("id")): item for item in items if "span_data" not in item}
    traces = read_runs([_activity(item, at) for at, item in enumerate(items) if "span_data" in item])
    for trace in traces:
        header = headers.get(trace.id, {})
        trace.name = word(header.get("workflow_name")) or trace.name
        trace.conversation = word(header.get("group_id"))
        trace.labels = {str(name): display(value) for name, value in record(header.get("metadata")).items()}
    return traces


def owns(body: Record) -> bool:
    return "span_data" in body or body.get("object") == "trace"


def _activity(span: Record, position: int) -> Activity:
    data = record(span["span_data"])
    activity = Activity(
        id=word(span.get("id") or span.get("span_id")) or str(position),
        parent=word(span.get("parent_id")),
        run=word(span.get("trace_id")),
        name=word(data.get("name")),
        start=timestamp(span.get("started_at")),
        end=timestamp(span.get("ended_at")),
    )
    if error := span.get("error"):
        activity.error = display(dig(error, "data", "error") or dig(error, "message") or error)
    match data.get("type"):
        case "agent":
            activity.role, activity.agent = "agent", activity.name
        case "generation" | "response":
            response = record(data.get("response"))
            activity.role = "model"
            activity.prompt = read_prompt(data.get("input"))
            activity.reply = read_reply(data.get("output") or response)
            activity.tokens = read_tokens(data.get("usage") or response.get("usage"))
            activity.model = word(data.get("model") or response.get("model"))
        case "function":
            activity.role = "tool"
            activity.call = Call(activity.name, data.get("input"))
            activity.result = read_result(data.get("output"))
        case "handoff":
            activity.role, activity.name = "node", f"handoff to {data.get('to_agent')}"
    return activity
