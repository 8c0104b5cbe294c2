"""Spans go to a loopback receiver, or through a provider into memory, and nowhere else."""

import json
import re
import socket
import threading
from contextlib import suppress
from dataclasses import replace
from datetime import date
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import auditcore
from auditcore import adapter
from support.processes import python
from support.shop import Shop, chat

pytest.importorskip("opentelemetry.exporter.otlp.proto.http")

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

from auditcore._capture.isolation import isolated
from auditcore._otel import live as otel_live


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.bodies, self.status = [], [], 200
        self.replies = []
        """The status, headers and body of the next answers."""
        self.asked, self.answering = threading.Event(), threading.Event()
        self.answering.set()

    @property
    def spans(self):
        requests = map(ExportTraceServiceRequest.FromString, self.bodies)
        return [span for r in requests for of in r.resource_spans for s in of.scope_spans for span in s.spans]

    def runs(self):
        """As read back from the JSON lines that a collector's file exporter writes."""
        lines = (json.dumps(MessageToDict(ExportTraceServiceRequest.FromString(b))) for b in self.bodies)
        Path("spans.jsonl").write_text("\n".join(lines))
        return auditcore.runs("spans.jsonl")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append((self.path, self.headers))
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.asked.set()
        self.server.answering.wait()
        status, headers, body = (
            self.server.replies.pop(0) if self.server.replies else (self.server.status, {}, b"")
        )
        with suppress(OSError):
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(monkeypatch):
    with Receiver() as server:
        monkeypatch.delenv("OTEL_SDK_DISABLED", raising=False)
        # Were an endpoint ever left to the exporter, it would come here, under a path that tests refuse.
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{server.url}/default")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.answering.set()
        server.shutdown()
        assert "/default" not in [path for path, _ in server.requests]


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.delenv("OTEL_SDK_DISABLED", raising=False)
    made = TracerProvider(shutdown_on_exit=False)
    made.memory = InMemorySpanExporter()
    made.add_span_processor(BatchSpanProcessor(made.memory))
    yield made
    made.shutdown()


def attributes(span):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in span.attributes}


def comparable(trace):
    """Its steps, without what spans do not carry, and with one kind of sequence."""
    lost = {"guard": None, "node_attrs": {}, "started_at": None, "ended_at": None}
    names = ("reads", "writes", "exec_preds")
    return [
        replace(step, **lost, **{name: list(v) for name in names if (v := getattr(step, name)) is not None})
        for step in trace.steps
    ]


def stale_payment():
    shop = Shop()
    with chat(labels={"subject": "PRIVATE"}, input="PRIVATE question") as agent:
        agent.run.begin("message", "user").finish("PRIVATE é \ud800")
        agent.run.begin("decision", "model").finish("PRIVATE", model="gpt-4o", tokens_in=9, tokens_out=2)
        agent.turn(shop.get_budget, team="PRIVATE")
        shop.budget = 1
        agent.turn(shop.pay, "call_1", invoice="PRIVATE", amount=100, team="PRIVATE")
        with (node := agent.run.begin("node", "notes")).active():
            odd = {"price": Decimal("1.10"), "on": date(2026, 1, 2), "ids": {2**70}}
            adapter.current().begin("tool_call", "file", odd).finish(error=ValueError("PRIVATE"))
        node.finish()
    return agent.run.run_id


def test_spans_links_and_verdicts_without_content(receiver, cli):
    run = stale_payment()

    assert cli("export", "--otlp", receiver.url, "--format", "json").json == {"runs": 1, "spans": 9}

    assert [path for path, _ in receiver.requests] == ["/v1/traces"]
    assert b"PRIVATE" not in b"".join(receiver.bodies)
    assert {span.trace_id.hex() for span in receiver.spans} == {run}
    spans = {span.name: span for span in receiver.spans}
    pay, failed = spans["execute_tool pay"], spans["execute_tool file"]
    assert [link.span_id for link in pay.links] == [spans["execute_tool get_budget"].span_id]
    assert attributes(pay.links[0])["auditcore.edge.grade"] == "observed"
    assert [attributes(pay)[f"auditcore.gate.{name}"] for name in ("decision", "verdict")] == [
        "blocked",
        "rollback",
    ]
    assert attributes(spans["chat gpt-4o"])["gen_ai.usage.input_tokens"] == 9
    assert (pay.status.code, failed.status.code) == (0, 2)
    assert (pay.parent_span_id, failed.parent_span_id) == (
        spans["invoke_agent agent"].span_id,
        spans["notes"].span_id,
    )


def test_with_content_a_run_comes_back_with_the_same_steps(receiver, cli):
    stale_payment()
    assert cli("export", "--otlp", receiver.url, "--content").code == 0
    (sent,), (back,) = auditcore.runs(), receiver.runs()
    assert comparable(back) == comparable(sent)
    assert (back.id, back.labels, back.conversation) == (sent.id, sent.labels, sent.conversation)
    assert [s.started_at for s in back.steps] == pytest.approx([s.started_at for s in sent.steps], abs=1e-5)


def test_public_runs_come_back_with_the_same_steps(receiver, shared):
    sent = auditcore.runs(shared / "traces/tau-bench/gpt-4o-airline.json", limit=20)
    auditcore.export_otel(sent, endpoint=receiver.url, content=True)
    assert list(map(comparable, receiver.runs())) == list(map(comparable, sent))


def test_a_reader_of_the_conventions_alone_finds_the_calls(receiver):
    stale_payment()
    auditcore.export_otel(endpoint=receiver.url, content=True)
    receiver.bodies = [body.replace(b"auditcore.", b"unrelated.") for body in receiver.bodies]
    calls = receiver.runs()[0].tool_calls
    assert [(call.name, call.args.get("team")) for call in calls[:2]] == [
        ("get_budget", "PRIVATE"),
        ("pay", "PRIVATE"),
    ]


def test_an_endpoint_gets_every_link_and_the_headers(receiver, monkeypatch):
    monkeypatch.setenv("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "5")
    steps = [auditcore.Step("tool_call", "read", {}, "a long result") for _ in range(600)]
    steps[-1].deps = [auditcore.DependencyEdge(idx) for idx in range(599)]
    trace = auditcore.Trace(steps)
    auditcore.export_otel(trace, endpoint=f"{receiver.url}/own", headers={"x-team": "ops"}, content=True)
    assert [(path, headers["x-team"]) for path, headers in receiver.requests] == [("/own", "ops")] * 2
    assert comparable(receiver.runs()[0]) == comparable(trace)


def test_a_long_run_does_not_overflow_the_users_batch_processor(provider):
    trace = auditcore.Trace([auditcore.Step("node", "step") for _ in range(3000)])
    auditcore.export_otel(trace, tracer_provider=provider)
    assert len(provider.memory.get_finished_spans()) == 3001


def test_the_users_sampler_decides(monkeypatch):
    monkeypatch.delenv("OTEL_SDK_DISABLED", raising=False)
    stale_payment()
    assert (
        auditcore.export_otel(tracer_provider=TracerProvider(ALWAYS_OFF, shutdown_on_exit=False)).spans == 0
    )


def test_a_refusing_collector_is_an_error(receiver, cli):
    stale_payment()
    receiver.status = 401
    refused = cli("export", "--otlp", receiver.url)
    assert refused.code == 2 and "did not accept 9 spans" in refused.err


def partly(rejected):
    part = {"rejected_spans": rejected, "error_message": "too old"}
    body = ExportTraceServiceResponse(partial_success=part).SerializeToString()
    return 200, {"Content-Type": "application/x-protobuf"}, body


JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (partly(2), "2 of 9 spans: it said 'too old'"),
        ((200, JSON, b'{"partialSuccess": {"rejectedSpans": "3"}}'), "3 of 9 spans"),
        ((302, {"Location": "/login?token=PRIVATE"}, b""), "302, a redirect to '/login'"),
        ((307, {"Location": "/elsewhere"}, b""), "307, a redirect"),
        ((404, {}, b""), "404; give the whole URL"),
        ((200, {"Content-Type": "text/html"}, b"<p>Sign in"), "a web page"),
    ],
)
def test_what_was_not_taken_is_not_reported_as_sent(receiver, cli, reply, said):
    stale_payment()
    receiver.replies = [reply]
    refused = cli("export", "--otlp", receiver.url)
    assert (refused.code, refused.out, len(receiver.requests)) == (2, "", 1)
    assert said in refused.err


@pytest.mark.parametrize("reply", [partly(0), (202, JSON, b'{"id": "job-1"}'), (200, {}, b"OK")])
def test_a_warning_or_a_services_own_reply_is_a_success(receiver, reply):
    stale_payment()
    receiver.replies = [reply]
    assert auditcore.export_otel(endpoint=receiver.url).spans == 9


def test_a_rate_limit_is_retried_and_named_if_it_lasts(receiver):
    stale_payment()
    receiver.replies = [(429, {"Retry-After": "0"}, b"")]
    assert auditcore.export_otel(endpoint=receiver.url).spans == 9
    first, second = receiver.bodies
    assert first == second
    receiver.replies = [(429, {"Retry-After": "0"}, b"")] * 20
    with pytest.raises(auditcore.AuditError, match="429, a rate limit"):
        auditcore.export_otel(endpoint=receiver.url)


def test_live_counts_a_partly_rejected_run_as_dropped(receiver):
    receiver.replies = [partly(1)]
    with (
        auditcore.export_otel(live=True, endpoint=receiver.url) as export,
        pytest.warns(auditcore.AuditWarning, match="1 of 3 spans"),
    ):
        Shop().read_and_pay()
        assert export.flush(120)
    assert (export.runs, export.spans, export.dropped) == (0, 0, 1)


@pytest.mark.parametrize(
    ("service", "path", "expected"),
    [
        ("LangSmith", "/otel/v1/traces", {"x-api-key": "KEY", "Langsmith-Project": "payments"}),
        (
            "Langfuse",
            "/api/public/otel/v1/traces",
            {"Authorization": "Basic KEY", "x-langfuse-ingestion-version": "4"},
        ),
        ("Phoenix", "/v1/traces", {"Authorization": "Bearer KEY"}),
    ],
)
def test_a_documented_recipe_sends_what_its_service_reads(
    receiver, cli, monkeypatch, service, path, expected
):
    page = (Path(__file__).parents[3] / "docs/opentelemetry.md").read_text()
    recipe = rf'# {service}\nexport (\w+)="(.+)"\nauditcore export --otlp https?://[^/ ]+(\S*) --content'
    variable, value, written = re.search(recipe, page).groups()
    monkeypatch.setenv(variable, re.sub(r"\$\w+", "KEY", value))
    stale_payment()

    assert cli("export", "--otlp", receiver.url + written, "--content").code == 0

    ((asked, headers),) = receiver.requests
    assert (asked, {name: headers[name] for name in expected}) == (path, expected)
    spans = {span.name: attributes(span) for span in receiver.spans}
    turn, call = spans["chat gpt-4o"], spans["execute_tool get_budget"]
    assert (turn["gen_ai.operation.name"], turn["gen_ai.request.model"]) == ("chat", "gpt-4o")
    assert (call["gen_ai.operation.name"], call["gen_ai.tool.name"]) == ("execute_tool", "get_budget")
    assert json.loads(turn["output.value"])[0]["parts"] == [{"type": "text", "content": "PRIVATE"}]
    assert json.loads(call["input.value"]) == {"team": "PRIVATE"}
    assert call["output.value"] == call["gen_ai.tool.call.result"]


@pytest.mark.parametrize("endpoint", [None, "", " ", "collector", "http://", "http://127.0.0.1:port"])
@pytest.mark.parametrize("live", [False, True])
def test_nothing_is_sent_without_a_destination(receiver, endpoint, live):
    stale_payment()
    with pytest.raises(auditcore.InputError, match="endpoint"):
        auditcore.export_otel(endpoint=endpoint, live=live)
    assert not receiver.requests


def test_live_sends_only_real_runs_while_it_is_open(provider):
    shop = Shop()
    shop.read_and_pay("before")
    with auditcore.export_otel(live=True, tracer_provider=provider) as export:
        with provider.get_tracer("app").start_as_current_span("request") as request:
            shop.read_and_pay("during")
        with isolated():
            shop.read_and_pay("played back")
        assert export.flush(120)
    shop.read_and_pay("after")

    provider.force_flush()
    spans = {span.name: span for span in provider.memory.get_finished_spans()}
    assert (export.runs, export.spans, len(provider.memory.get_finished_spans())) == (1, 3, 4)
    assert f"{spans['execute_tool pay'].context.trace_id:032x}" == auditcore.runs()[1].id
    assert spans["invoke_agent test"].links[0].context == request.get_span_context()


def test_a_run_resumed_in_another_process_sends_each_step_once(receiver):
    with auditcore.export_otel(live=True, endpoint=receiver.url, content=True) as export:
        with pytest.raises(auditcore.ReviewRequired) as held:
            Shop(review=True).read_and_pay()
        assert export.flush(120)
    auditcore.approve(held.value.review_id, by="Dana")
    python(
        """
        import sys, auditcore
        sys.path.append(sys.argv[1])
        from support.shop import Shop
        shop, export = Shop(review=True), auditcore.export_otel(live=True, endpoint=sys.argv[2], content=True)
        auditcore.execute(sys.argv[3])
        export.close(120)
        """,
        *(Path(__file__).parents[2], receiver.url, held.value.review_id),
    )

    first, read, _, second, paid = receiver.spans
    assert (second.parent_span_id, paid.links[0].span_id) == (first.span_id, read.span_id)
    assert attributes(paid)["auditcore.gate.decided_by"] == "Dana"
    assert list(map(comparable, receiver.runs())) == list(map(comparable, auditcore.runs()))


def test_a_hung_collector_holds_up_no_run_and_the_queue_is_bounded(receiver, monkeypatch):
    monkeypatch.setattr(otel_live, "_MOST_WAITING", 3)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "600")
    receiver.answering.clear()
    shop = Shop()
    with auditcore.export_otel(live=True, endpoint=receiver.url) as export:
        shop.read_and_pay("first")
        assert receiver.asked.wait(120)
        with pytest.warns(auditcore.AuditWarning, match="3 runs are waiting") as warned:
            for invoice in "abcde":
                shop.read_and_pay(invoice)
        assert (len(shop.paid), len(warned), export.runs, export.dropped) == (6, 1, 0, 2)
        receiver.answering.set()
        assert export.flush(120)
    assert (export.runs, len(receiver.runs())) == (4, 4)


def test_live_goes_on_after_a_refusal(receiver):
    receiver.status, shop = 401, Shop()
    with auditcore.export_otel(live=True, endpoint=receiver.url) as export:
        with pytest.warns(auditcore.AuditWarning, match="did not accept"):
            shop.read_and_pay("A")
            assert export.flush(120)
        receiver.status = 200
        shop.read_and_pay("B")
        assert export.flush(120)
    assert (export.runs, export.dropped) == (1, 1)


def test_a_hung_collector_does_not_keep_the_process_alive(receiver, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "600")
    receiver.answering.clear()
    code = """
        import sys, auditcore
        auditcore.export_otel(live=True, endpoint=sys.argv[1])
        with auditcore.capture("agent"):
            print("done")
    """
    assert python(code, receiver.url) == "done"


def test_a_forked_worker_sends_its_own_runs(receiver):
    code = """
        import os, sys, auditcore
        export = auditcore.export_otel(live=True, endpoint=sys.argv[1])
        with auditcore.capture("before"):
            pass
        export.flush(120)
        child = os.fork()
        with auditcore.capture("parent" if child else "child"):
            pass
        export.flush(120)
        os.wait() if child else os._exit(0)
    """
    python(code, receiver.url)
    assert sorted(span.name.split()[1] for span in receiver.spans) == ["before", "child", "parent"]


def test_a_collector_that_is_not_listening(receiver, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "1")
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with auditcore.export_otel(live=True, endpoint=url) as export, pytest.warns(auditcore.AuditWarning):
            assert Shop().read_and_pay() == "receipt 1"
            assert export.flush(120)
    assert (export.runs, export.dropped) == (0, 1)
