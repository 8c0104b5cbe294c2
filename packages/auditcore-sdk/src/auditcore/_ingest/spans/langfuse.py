"""Langfuse traces and observations, as its UI, its API and its exports give them."""

from typing import Any

from auditcore._ingest.calls import Call
from auditcore._ingest.documents import embedded
from auditcore._ingest.fields import (
    Record,
    amount,
    count,
    dig,
    first,
    labels,
    record,
    records,
    sequence,
    timestamp,
    word,
)
from auditcore._ingest.messages import transcripts
from auditcore._ingest.spans.activity import (
    Activity,
    Role,
    answer_with,
    read_prompt,
    read_reply,
    read_result,
    sole,
    unwrap_arguments,
)
from auditcore._ingest.spans.otel import activity_of
from auditcore._ingest.spans.otel_span import Span, flatten
from auditcore._ingest.spans.tree import read_runs
from auditcore._ingest.usage import UNKNOWN, Tokens
from auditcore._model.display import json_or_text
from auditcore._model.errors import InputError
from auditcore._model.trace import Trace

UNDER = ("data", "traces", "trace", "observations")
_ROLES: dict[str, Role | None] = {
    "GENERATION": "model",
    "TOOL": "tool",
    "AGENT": "agent",
    "CHAIN": "chain",
    "RETRIEVER": "node",
    **dict.fromkeys(("SPAN", "EVENT", "EVALUATOR", "EMBEDDING", "GUARDRAIL")),
}


def owns(body: Record) -> bool:
    return (
        _is_observation(body)
        or _is_trace(body)
        or ("observations" in body and _is_trace(record(body.get("trace"))))
    )


def _is_observation(body: Record) -> bool:
    return str(body.get("type")) in _ROLES and "id" in body and ("traceId" in body or "trace_id" in body)


def _is_trace(body: Record) -> bool:
    if "id" not in body or "timestamp" not in body or "type" in body:
        return False
    is_marked = not body.keys().isdisjoint(("htmlPath", "html_path", "bookmarked"))
    return is_marked or any(map(_is_observation, records(body.get("observations"))))


def read(bodies: list[Record]) -> list[Trace]:
    # The UI's download lists each observation twice, once without its content.
    merged: dict[tuple[str | None, str | None], Record] = {}
    for body in filter(_is_observation, bodies):
        key = (word(_field(body, "traceId")), word(body["id"]))
        merged[key] = merged.get(key, {}) | {
            name: value for name, value in body.items() if value not in (None, "{}")
        }
    traces = {trace.id: trace for trace in read_runs([_activity(body) for body in merged.values()])}
    for header in filter(_is_trace, bodies):
        name = word(header["id"]) or ""
        if trace := _fullest(traces.get(name), header):
            traces[name] = trace
            trace.id, trace.format, trace.name = name, None, word(header.get("name")) or trace.name
            trace.conversation = word(_field(header, "sessionId")) or trace.conversation
            given = {key: header.get(key) for key in ("release", "version", "environment")}
            trace.labels |= labels(header.get("metadata"), given, {"user": _field(header, "userId")})
    return list(traces.values())


def _fullest(observed: Trace | None, header: Record) -> Trace | None:
    """Where the observations or their content were not exported, the trace's own output may hold the run."""
    if observed and any(step.result or step.args for step in observed.steps):
        return observed
    told, _ = transcripts.read({side: _content(header.get(side)) for side in ("input", "output")}, owns)
    if not told or (observed and len(observed.tool_calls) > len(told[0].tool_calls)):
        if observed is None and any(isinstance(item, str) for item in sequence(header.get("observations"))):
            raise InputError(
                f"Langfuse trace {header['id']} lists only the ids of its observations; export them too"
            )
        return observed
    told[0].reported_usage = observed.usage if observed else None
    told[0].notes.append("Read from the trace's input and output, since its observations hold no content.")
    return told[0]


def _field(body: Record, name: str) -> Any:
    """The API writes camel case; the Python client and blob exports write snake case."""
    return first(body, name, "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name))


def _content(value: Any) -> Any:
    """Exports encode a value as JSON once or twice."""
    return embedded(json_or_text(value) if isinstance(value, str) and value.startswith('"') else value)


def _activity(body: Record) -> Activity:
    """What came over OpenTelemetry keeps its attributes in the metadata. Langfuse's own fields win."""
    metadata = record(_content(body.get("metadata")))
    attributes = flatten(record(embedded(metadata.get("attributes"))))
    error = (word(_field(body, "statusMessage")) or "error") if body.get("level") == "ERROR" else None
    ids = word(body.get("id")) or "", word(_field(body, "parentObservationId")), word(_field(body, "traceId"))
    times = timestamp(_field(body, "startTime")), timestamp(_field(body, "endTime"))
    span = Span(
        *ids, word(body.get("name")), *times, error, attributes, [], [], word(dig(metadata, "scope", "name"))
    )
    activity = activity_of(span)
    activity.labels |= labels(metadata)
    activity.conversation = word(_field(body, "sessionId")) or activity.conversation
    given, returned = _content(body.get("input")), _content(body.get("output"))
    result = None if body["type"] == "GENERATION" else read_result(returned)
    # Before Langfuse had a type for them, LangChain's tools were plain spans that return a tool message.
    is_tool = result is not None and result.call_id is not None and result.name == activity.name
    activity.role = _ROLES[body["type"]] or activity.role or ("tool" if is_tool else None)
    if activity.role == "model":
        activity.prompt = read_prompt(_without_tool_definitions(given)) or activity.prompt
        activity.reply = read_reply(returned) or activity.reply
        answer_with(activity, attributes.get("model_request_parameters"))
        activity.tokens = tokens if (tokens := _tokens(body)).known else activity.tokens
        activity.model = word(body.get("model") or _field(body, "providedModelName")) or activity.model
        activity.provider = word(metadata.get("ls_provider")) or activity.provider
    elif activity.role == "agent":
        activity.agent = activity.agent or activity.name
    elif activity.role:
        call = activity.call = activity.call or Call(activity.name, None)
        call.args = call.args or sole(unwrap_arguments(given), "input")
        activity.result = result or activity.result
    return activity


def _without_tool_definitions(prompt: Any) -> Any:
    """Langfuse's LangChain handler appends each tool's schema to the prompt, as a message of role `tool`."""
    if not isinstance(prompt, list):
        return prompt
    return [
        item
        for item in prompt
        if dig(item, "role") != "tool" or not isinstance(dig(item, "content"), dict) or "tool_call_id" in item
    ]


def _tokens(body: Record) -> Tokens:
    """A token counts under one name only, `input` or `input_cache_read`, unless the total denies it."""
    given = record(embedded(_field(body, "usageDetails"))) or record(body.get("usage"))
    usage = {
        name: n for name, value in given.items() if (n := count(value)) and "cost" not in str(name).lower()
    }
    if not usage:
        return UNKNOWN

    def total(*words: str) -> int:
        return sum(n for name, n in usage.items() if all(part in str(name) for part in words))

    tokens_in = count(first(usage, "input", "input_tokens", "prompt_tokens"))
    tokens_out = count(first(usage, "output", "output_tokens", "completion_tokens"))
    if usage.get("total") != (tokens_in or 0) + (tokens_out or 0):
        tokens_in, tokens_out = total("input") or tokens_in, total("output") or tokens_out
    written = total("cache", "creation") or total("cache", "write")
    cached = total("cache", "read") or total("cached")
    cost = (
        dig(embedded(_field(body, "costDetails")), "total")
        or _field(body, "calculatedTotalCost")
        or _field(body, "totalCost")
    )
    return Tokens(
        tokens_in, tokens_out, cached or None, amount(cost) or None, written or None
    ).including_cache()
