"""Runs as OpenTelemetry spans. Nothing is sent until `export_otel` is told where."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from auditcore._ingest.sources import load_traces
from auditcore._model.errors import InputError, missing_extra
from auditcore._model.trace import Trace
from auditcore._otel.handle import OtelExport

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider


def export_otel(
    source: Any = None,
    *,
    live: bool = False,
    tracer_provider: "TracerProvider | None" = None,
    endpoint: str | None = None,
    headers: Mapping[str, str] | None = None,
    content: bool = False,
) -> OtelExport:
    """Send runs as GenAI spans, through `tracer_provider` or to an OTLP/HTTP `endpoint`.

    `source` is what `runs` takes or returns; by default, the configured store. With `live`, each run of this
    process is sent instead as it ends, in the background. Messages, arguments and results go only if
    `content` is true.
    """
    if (tracer_provider is None) == (endpoint is None):
        raise InputError("export_otel needs either tracer_provider= or endpoint=")
    if headers and endpoint is None:
        raise InputError("headers= goes with endpoint=")
    if live and source is not None:
        raise InputError("live=True sends this process's runs, so it takes no source")
    try:
        from auditcore._otel.live import LiveExport
        from auditcore._otel.spans import Destination, Endpoint, Stretch
    except ImportError as error:
        raise missing_extra("OpenTelemetry export", "otel") from error

    def destination() -> Destination:
        return Endpoint(endpoint or "", headers) if tracer_provider is None else Destination(tracer_provider)

    if live:
        return LiveExport(destination, content=content)
    done, target = OtelExport(), destination()
    try:
        for trace in _traces(source):
            done.spans += target.send(trace, Stretch(), content=content)
            done.runs += 1
        target.flush()
    finally:
        target.close()
    return done


def _traces(source: Any) -> list[Trace]:
    given = [source] if isinstance(source, Trace) else source
    if isinstance(given, list | tuple) and all(isinstance(item, Trace) for item in given):
        return list(given)
    return load_traces(source)
