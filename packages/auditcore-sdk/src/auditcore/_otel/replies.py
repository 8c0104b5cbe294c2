"""What a collector answered. The exporter alone takes a redirect, a web page or a part for success."""

from http import HTTPStatus
from typing import Any

import requests
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse


class Replies:
    """Reads each reply that `session` gets."""

    def __init__(self) -> None:
        self.fault: str | None = None
        """Why the last request's spans, or some of them, were not accepted."""
        self.rejected = 0
        """How many, if the collector took the others."""
        self.session = requests.Session()
        self.session.hooks["response"].append(self._read)

    def clear(self) -> None:
        self.fault, self.rejected = None, 0

    def _read(self, reply: requests.Response, **_: Any) -> None:
        self.clear()
        status, kind = reply.status_code, reply.headers.get("Content-Type", "").lower()
        if status >= 300:
            self.fault = f"it answered {status}"
            # Followed, a redirect would take the keys in the headers to another host, or turn into a GET.
            if target := reply.headers.pop("Location", None):
                self.fault += f", a redirect to {target.partition('?')[0]!r}"
            if status == HTTPStatus.NOT_FOUND:
                self.fault += "; give the whole URL, which usually ends in /v1/traces"
            if status == HTTPStatus.TOO_MANY_REQUESTS:
                self.fault += ", a rate limit"
                reply.status_code = HTTPStatus.SERVICE_UNAVAILABLE  # Older exporters retry only this one.
        elif "html" in kind:
            self.fault = "it answered with a web page, so this URL is no collector's"
        elif (part := _parsed(reply.content, kind).partial_success).rejected_spans > 0:
            self.rejected = part.rejected_spans
            self.fault = (
                f"it said {part.error_message[:300]!r}" if part.error_message else "it gave no reason"
            )


def _parsed(body: bytes, kind: str) -> ExportTraceServiceResponse:
    """Some services answer a success with a body of their own, which rejects nothing."""
    try:
        if "json" in kind:
            return json_format.Parse(body, ExportTraceServiceResponse(), ignore_unknown_fields=True)
        return ExportTraceServiceResponse.FromString(body)
    except (DecodeError, json_format.ParseError, ValueError):
        return ExportTraceServiceResponse()
