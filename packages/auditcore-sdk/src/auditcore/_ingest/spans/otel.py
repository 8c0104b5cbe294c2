"""OpenTelemetry spans: any container, with any dialect of attributes."""

from collections import defaultdict

from auditcore._ingest.fields import Record, dig, first, labels, records, word
from auditcore._ingest.spans import genai, mlflow, openinference, own_attributes
from auditcore._ingest.spans.activity import Activity
from auditcore._ingest.spans.otel_span import (
    Span,
    is_log_record,
    is_span,
    read_attributes,
    read_log_record,
    read_span,
)
from auditcore._ingest.spans.tree import read_runs
from auditcore._model.errors import InputError
from auditcore._model.trace import Trace

_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
UNDER = (
    *("resourceSpans", "resource_spans", "batches", *_SCOPES),
    *("resourceLogs", "resource_logs", "scopeLogs", "scope_logs", "logRecords", "log_records", "logs"),
    *("spans", "data", "traces", "trace", "result", "children"),
)
_RESOURCE_LABELS = (
    "service.name",
    "service.version",
    "deployment.environment.name",
    "deployment.environment",
)
WITHOUT_SPANS = "Only log records of this run were found, and not its spans."


def owns(body: Record) -> bool:
    return (
        is_span(body) or is_log_record(body) or mlflow.is_trace(body) or not body.keys().isdisjoint(_SCOPES)
    )


def read(bodies: list[Record]) -> list[Trace]:
    by_trace: dict[str | None, list[Span]] = defaultdict(list)
    for span in _with_log_records(
        _spans(bodies), [read_log_record(body) for body in bodies if is_log_record(body)]
    ):
        by_trace[span.trace].append(span)
    headers = mlflow.headers(bodies)
    traces = []
    for spans in by_trace.values():
        described = [(span, activity_of(span)) for span in spans]
        if any(map(own_attributes.is_step, spans)):
            found = [own_attributes.read_run(described)]
        else:
            found = read_runs([activity for _, activity in described])
        for trace in found:
            if any(map(mlflow.role, spans)):
                mlflow.describe_run(trace, spans, headers)
            elif any(map(openinference.role, spans)):
                trace.format = "openinference"
            if all(span.name is None and span.events for span in spans):
                trace.notes.append(WITHOUT_SPANS)
        traces += found
    return traces


def _spans(bodies: list[Record]) -> list[Span]:
    """OTLP names the resource and the instrumentation above the spans, and a flat list on each."""
    above = {
        id(span): (body.get("resource"), first(scope, "scope", "instrumentationLibrary"))
        for body in bodies
        for scope in records(first(body, *_SCOPES))
        for span in records(scope.get("spans"))
    }
    named: dict[int, dict[str, str]] = {}
    spans = []
    for body in filter(is_span, bodies):
        resource, scope = above.get(
            id(body), (body.get("resource"), first(body, "scope", "instrumentation_scope"))
        )
        if id(resource) not in named:
            attributes = read_attributes(dig(resource, "attributes"))
            given = labels({name: attributes.get(name) for name in _RESOURCE_LABELS})
            named[id(resource)] = {
                name: text for name, text in given.items() if not text.startswith("unknown_service")
            }
        span = read_span(body)
        span.resource, span.scope = named[id(resource)], word(dig(scope, "name"))
        spans.append(span)
    return spans


def _with_log_records(spans: list[Span], logged: list[Span]) -> list[Span]:
    """Each record joins the events of its span. Where that is missing, the first record stands for it."""
    by_id = {(span.trace, span.id): span for span in spans}
    for entry in logged:
        span = by_id.setdefault((entry.trace, entry.id), entry)
        if span is entry:
            spans.append(entry)
        else:
            span.events += entry.events
    return spans


def activity_of(span: Span) -> Activity:
    dialect = mlflow if mlflow.role(span) else openinference if openinference.role(span) else genai
    activity = Activity(
        id=span.id,
        parent=span.parent,
        run=span.trace,
        name=span.name,
        start=span.start,
        end=span.end,
        error=span.error,
        tracer=f"{dialect.__name__} {span.scope}",
    )
    try:
        dialect.describe(span, activity)
    except InputError as error:
        raise InputError(f"span {span.id}: {error}") from None
    activity.labels = span.resource | activity.labels
    return activity
