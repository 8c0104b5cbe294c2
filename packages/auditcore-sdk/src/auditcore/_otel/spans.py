"""A run as OpenTelemetry spans, and the two places that they can go."""

import copy
import hashlib
import re
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from opentelemetry import trace as api
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk import trace as sdk
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.trace.id_generator import IdGenerator, RandomIdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from auditcore._model.errors import AuditError, InputError
from auditcore._model.trace import Step, Trace
from auditcore._otel.attributes import Described, describe_edge, describe_run, describe_step
from auditcore._otel.replies import Replies

_BATCH_SPANS = 512
"""A quarter of what the SDK's batch processor holds before it drops spans."""
_BATCH_CHARS = 2**21


@dataclass(frozen=True)
class Stretch:
    """The part of a run between two of its ends. A run that was never resumed has one."""

    number: int = 0
    steps: Collection[int] | None = None
    """By idx. None means all."""
    started_at: float | None = None
    ended_at: float | None = None
    caller: api.SpanContext | None = None
    """The application's own span, in which the run ended."""


class _Ids(IdGenerator):
    """Ids follow from the run's, so that a process which resumes it can link to what another one sent."""

    def __init__(self, trace: Trace) -> None:
        recorded = trace.format == "auditcore" and re.fullmatch("[0-9a-f]{32}", trace.id)
        self._trace_id = int(trace.id, 16) if recorded else RandomIdGenerator().generate_trace_id()
        self.next_name = ""

    def generate_trace_id(self) -> int:
        return self._trace_id

    def generate_span_id(self) -> int:
        return self.context(self.next_name).span_id

    def context(self, name: str) -> api.SpanContext:
        span_id = int.from_bytes(hashlib.sha256(f"{self._trace_id}/{name}".encode()).digest()[:8])
        return api.SpanContext(self._trace_id, span_id, False, api.TraceFlags(api.TraceFlags.SAMPLED))


class _Spans:
    """All are started before any is linked or ended, since a step may rest on one that began after it."""

    def __init__(self, tracer: api.Tracer, trace: Trace, content: bool) -> None:
        self._trace, self._content = trace, content
        self._ids: _Ids | None = None
        if isinstance(tracer, sdk.Tracer):
            tracer = copy.copy(tracer)
            tracer.id_generator = self._ids = _Ids(trace)
        self._tracer = tracer
        self._started: dict[str, api.Span] = {}
        self.ends: list[tuple[api.Span, int]] = []

    def build(self, stretch: Stretch) -> None:
        trace, content = self._trace, self._content
        steps = [step for step in trace.steps if stretch.steps is None or step.idx in stretch.steps]
        times = [at for step in steps for at in (step.started_at, step.ended_at) if at]
        # A run's start is stored with its first batch of events, which may be after its first step began.
        start = min(filter(None, [stretch.started_at or trace.started_at, *times]), default=time.time())
        end = stretch.ended_at or trace.ended_at or max(times, default=start)
        top = f"run/{stretch.number}"
        first = self._context("run/0") if stretch.number else None
        root = self._start(top, describe_run(trace, content=content), first, start, end)
        if stretch.caller and stretch.caller.is_valid:
            root.add_link(stretch.caller)
        asked_for: dict[int | None, list[Step]] = defaultdict(list)
        for call in trace.tool_calls:
            asked_for[call.turn].append(call)
        for step in steps:
            described = describe_step(trace, step, asked_for[step.idx], content=content)
            parent = None if step.parent is None else self._context(f"step/{step.parent}")
            start = step.started_at or start
            self._start(f"step/{step.idx}", described, parent or self._context(top), start, step.ended_at)
        for step in steps:
            for edge in step.deps:
                if source := self._context(f"step/{edge.src_idx}"):
                    self._started[f"step/{step.idx}"].add_link(source, describe_edge(edge, content=content))

    def _context(self, name: str) -> api.SpanContext | None:
        if span := self._started.get(name):
            return span.get_span_context()
        if not self._ids:
            return None
        known = self._ids.context(name)
        # It was sampled, or not, as this stretch's own root was.
        root = next(iter(self._started.values()), None)
        flags = root.get_span_context().trace_flags if root else known.trace_flags
        return api.SpanContext(known.trace_id, known.span_id, False, flags)

    def _start(
        self, name: str, described: Described, parent: api.SpanContext | None, start: float, end: float | None
    ) -> api.Span:
        if self._ids:
            self._ids.next_name = name
        context = api.set_span_in_context(api.NonRecordingSpan(parent), Context()) if parent else Context()
        is_chat = described.attributes.get("gen_ai.operation.name") == "chat"
        kind = api.SpanKind.CLIENT if is_chat else api.SpanKind.INTERNAL
        span = self._started[name] = self._tracer.start_span(
            described.name, context, kind, described.attributes, start_time=_nanoseconds(start)
        )
        if described.failed:
            span.set_status(api.StatusCode.ERROR, described.error)
        self.ends.append((span, _nanoseconds(max(start, end or start))))
        return span


def _nanoseconds(seconds: float) -> int:
    return max(0, round(seconds * 1e6)) * 1000


class Destination:
    """The user's own tracer provider, with its resource, sampler, limits and exporters."""

    def __init__(self, provider: api.TracerProvider) -> None:
        if not isinstance(provider, api.TracerProvider):
            raise InputError(f"tracer_provider takes a TracerProvider, not {type(provider).__name__}")
        self._provider = provider
        self._waiting = 0

    def send(self, trace: Trace, stretch: Stretch, *, content: bool) -> int:
        """Returns how many spans were recorded, which a sampler may make none."""
        spans = _Spans(self._provider.get_tracer("auditcore"), trace, content)
        spans.build(stretch)
        recorded = [(span, end) for span, end in spans.ends if span.is_recording()]
        for span, end in recorded:
            span.end(end)
            self._ended(span)
        return len(recorded)

    def _ended(self, span: api.Span) -> None:
        self._waiting += 1
        if self._waiting >= _BATCH_SPANS:
            self.flush()

    def flush(self) -> None:
        self._waiting = 0
        force_flush: Callable[[], object] | None = getattr(self._provider, "force_flush", None)
        if force_flush:
            force_flush()

    def close(self) -> None:
        """The provider is the user's, and stays open."""


class Endpoint(Destination):
    """A collector. The provider is ours, so that no span is sampled out and no link or value is cut."""

    def __init__(self, url: str, headers: Mapping[str, str] | None) -> None:
        url, self._host = _traces_url(url)
        unlimited = sdk.SpanLimits.UNSET
        limits = sdk.SpanLimits(
            max_links=unlimited,
            max_span_attributes=unlimited,
            max_link_attributes=unlimited,
            max_attribute_length=unlimited,
            max_span_attribute_length=unlimited,
        )
        super().__init__(sdk.TracerProvider(ALWAYS_ON, shutdown_on_exit=False, span_limits=limits))
        if not isinstance(self._provider.get_tracer("auditcore"), sdk.Tracer):
            raise InputError("OTEL_SDK_DISABLED is set, so no span can be sent")
        self._replies = Replies()
        self._exporter = OTLPSpanExporter(
            endpoint=url, headers=dict(headers) if headers else None, session=self._replies.session
        )
        self._batch: list[sdk.ReadableSpan] = []
        self._chars = 0

    def _ended(self, span: api.Span) -> None:
        assert isinstance(span, sdk.ReadableSpan)
        self._batch.append(span)
        self._chars += sum(len(value) for value in (span.attributes or {}).values() if isinstance(value, str))
        if len(self._batch) >= _BATCH_SPANS or self._chars >= _BATCH_CHARS:
            self.flush()

    def flush(self) -> None:
        batch, self._batch, self._chars = self._batch, [], 0
        self._replies.clear()
        try:
            accepted = not batch or self._exporter.export(batch) is SpanExportResult.SUCCESS
        except OSError:
            accepted = False
        if self._replies.fault or not accepted:
            part = f"{self._replies.rejected:,} of " if self._replies.rejected else ""
            cause = self._replies.fault or "no answer came"
            raise AuditError(
                f"the OTLP endpoint at {self._host} did not accept {part}{len(batch):,} spans: {cause}"
            )

    def close(self) -> None:
        self._exporter.shutdown()  # type: ignore[no-untyped-call]


def _traces_url(url: str) -> tuple[str, str]:
    """The URL and its host. The exporter would take an empty one to mean its default collector."""
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError(f"{url!r} is no OTLP/HTTP endpoint: expected a URL such as http://collector:4318")
    path = parts.path if parts.path.strip("/") else "/v1/traces"
    return parts._replace(path=path).geturl(), parts.netloc.rpartition("@")[2]
