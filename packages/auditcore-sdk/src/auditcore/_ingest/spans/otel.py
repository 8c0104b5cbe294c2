"""OpenTelemetry spans: any container, with any dialect of attributes."""

from collections import defaultdict
from typing import Any

from auditcore._ingest.spans import genai, openinference, own_attributes
from auditcore._ingest.spans.activity import Activity
from auditcore._ingest.spans.otel_span import Span, find_spans
from auditcore._ingest.spans.tree import read_runs
from auditcore._model.errors import InputError
from auditcore._model.trace import Trace


def read(document: Any) -> list[Trace] | None:
    by_trace: dict[str | None, list[Span]] = defaultdict(list)
    for span in find_spans(document):
        by_trace[span.trace].append(span)
    traces = []
    for spans in by_trace.values():
        described = [(span, _activity(span)) for span in spans]
        if any(map(own_attributes.is_step, spans)):
            found = [own_attributes.read_run(described)]
        else:
            found = read_runs([activity for _, activity in described])
        for trace in found:
            trace.format = "openinference" if any(map(openinference.role, spans)) else "otel-genai"
        traces += found
    return traces or None


def _activity(span: Span) -> Activity:
    activity = Activity(
        id=span.id,
        parent=span.parent,
        run=span.trace,
        name=span.name,
        start=span.start,
        end=span.end,
        error=span.error,
    )
    try:
        (openinference if openinference.role(span) else genai).describe(span, activity)
    except InputError as error:
        raise InputError(f"span {span.id}: {error}") from None
    return activity
