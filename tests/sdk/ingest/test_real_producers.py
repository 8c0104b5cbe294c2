"""Files as the real libraries write them."""

import asyncio
import json

import pytest

import auditcore

pytest.importorskip("langchain")
pytest.importorskip("agents")

import agents
from agents.testing import ScriptedModel, assistant_message, function_call
from google.protobuf.json_format import MessageToJson
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, convert_to_openai_messages, messages_to_dict
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

CALLS = [
    ("get_order", {"order": "A-1"}, "A-1 was paid", "ok"),
    ("get_order", {"order": "A-2"}, "A-2 was paid", "ok"),
    ("refund", {"order": "A-1"}, "Error: too late", "error"),
]


def get_order(order: str) -> str:
    """Look an order up."""
    return f"{order} was paid"


def refund(order: str) -> str:
    """Refund an order."""
    return "Error: too late"


def read(text, tmp_path):
    (tmp_path / "trace.json").write_text(text)
    (trace,) = auditcore.runs(tmp_path / "trace.json")
    assert [(call.name, call.args, call.result, call.status) for call in trace.tool_calls] == CALLS
    return trace


def check_whole(trace, question="Refund A-1"):
    assert [step.turn for step in trace.steps] == [None, None, 1, 1, None, 4, None]
    assert (trace.input, trace.final_output) == (question, "I could not.")


class Model(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def run_langchain(**config):
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    listed = [{"name": name, "args": args, "id": f"c{n}"} for n, (name, args, *_) in enumerate(CALLS)]
    turns = [("", listed[:2]), ("", listed[2:]), ("I could not.", [])]
    model = Model(
        messages=iter([AIMessage(text, tool_calls=calls, usage_metadata=usage) for text, calls in turns])
    )
    agent = create_agent(model, [get_order, refund], system_prompt="Be brief.")
    return agent.invoke({"messages": [("user", "Refund A-1")]}, config)


@pytest.mark.parametrize(
    "dump",
    [
        dumpd,
        messages_to_dict,
        convert_to_openai_messages,
        lambda messages: [m.model_dump() for m in messages],
    ],
)
def test_langchain_messages(dump, tmp_path):
    trace = read(json.dumps(dump(run_langchain()["messages"])), tmp_path)
    check_whole(trace)
    assert trace.usage.input_tokens == (None if dump is convert_to_openai_messages else 300)


def test_langchain_objects_in_memory():
    check_whole(*auditcore.runs(run_langchain()))
    broken = AIMessage(
        "", invalid_tool_calls=[{"name": "refund", "args": '{"order": ', "id": "c", "error": None}]
    )
    assert auditcore.normalize_trace([broken]).tool_calls[0].args == {"_raw": '{"order": '}


@pytest.mark.parametrize(
    ("schema", "question"),
    [("original+chat", "Refund A-1"), ("original", "System: Be brief.\nHuman: Refund A-1")],
)
def test_langsmith_runs(schema, question, tmp_path):
    def tree(run):
        fields = {name: value for name, value in vars(run).items() if name not in ("parent_run", "ls_client")}
        return fields | {"child_runs": [tree(child) for child in run.child_runs]}

    collector = RunCollectorCallbackHandler(_schema_format=schema)
    run_langchain(callbacks=[collector])
    text = json.dumps(
        tree(collector.traced_runs[0]),
        default=lambda v: v.model_dump() if hasattr(v, "model_dump") else str(v),
    )
    trace = read(text, tmp_path)
    check_whole(trace, question)
    assert (trace.format, trace.usage.input_tokens) == ("langsmith", 300)


@pytest.fixture
def otel():
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider, exporter


def exports(exporter):
    """The console exporter's output, and OTLP JSON with both spellings of its field names."""
    finished = exporter.get_finished_spans()
    request = encode_spans(finished)
    console = "\n".join(span.to_json() for span in finished)
    return console, MessageToJson(request), MessageToJson(request, preserving_proto_field_name=True)


def test_openinference_on_langchain(otel, tmp_path):
    instrumentor = pytest.importorskip("openinference.instrumentation.langchain").LangChainInstrumentor()
    instrumentor.instrument(tracer_provider=otel[0])
    try:
        run_langchain()
    finally:
        instrumentor.uninstrument()
    traces = [read(text, tmp_path) for text in exports(otel[1])]
    for trace in traces:
        check_whole(trace)
        assert (trace.id, trace.format, trace.usage.input_tokens) == (traces[0].id, "openinference", 300)


def test_the_opentelemetry_sdk_with_a_call_that_raises(otel, tmp_path):
    tracer = otel[0].get_tracer("test")
    with pytest.raises(TimeoutError), tracer.start_as_current_span("invoke_agent clerk") as agent:
        agent.set_attributes({"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "clerk"})
        with tracer.start_as_current_span(
            "execute_tool pay", attributes={"gen_ai.operation.name": "execute_tool"}
        ):
            raise TimeoutError("the bank is slow")
    for text in exports(otel[1]):
        (tmp_path / "spans.json").write_text(text)
        (trace,) = auditcore.runs(tmp_path / "spans.json")
        (call,) = trace.steps
        assert (call.name, call.agent, call.status, trace.status) == ("pay", "clerk", "error", "error")
        assert "the bank is slow" in call.error


class Exporter(agents.TracingProcessor):
    def __init__(self):
        self.items = []

    def on_trace_start(self, item):
        self.items.append(item.export())

    def ignore(self, *_):
        pass

    on_span_end = on_trace_start
    on_trace_end = on_span_start = shutdown = force_flush = ignore


@pytest.fixture
def agents_exporter():
    from agents.tracing import get_trace_provider, set_trace_provider
    from agents.tracing.provider import DefaultTraceProvider

    before, provider, exporter = get_trace_provider(), DefaultTraceProvider(), Exporter()
    provider.set_processors([exporter])
    provider.set_disabled(False)
    set_trace_provider(provider)
    yield exporter
    set_trace_provider(before)


def test_openai_agents_traces_and_input_lists(agents_exporter, tmp_path):
    listed = [function_call(name, args, call_id=f"c{n}") for n, (name, args, *_) in enumerate(CALLS)]
    model = ScriptedModel([listed[:2], listed[2:], [assistant_message("I could not.")]], emit_traces=True)
    tools = [agents.function_tool(get_order), agents.function_tool(refund)]
    config = agents.RunConfig(group_id="thread-1", trace_metadata={"tenant": "acme"})
    result = asyncio.run(
        agents.Runner.run(agents.Agent("clerk", model=model, tools=tools), "Refund A-1", run_config=config)
    )
    check_whole(read(json.dumps(result.to_input_list()), tmp_path))
    for text in (
        json.dumps({"data": agents_exporter.items}),
        "\n".join(map(json.dumps, agents_exporter.items)),
    ):
        trace = read(text, tmp_path)
        assert (trace.conversation, trace.labels) == ("thread-1", {"tenant": "acme"})
        assert [step.kind for step in trace.steps].count("decision") == 3
        first, second, third = trace.tool_calls
        assert first.turn == second.turn != third.turn and third.agent == "clerk"
