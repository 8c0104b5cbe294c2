"""What the GenAI and OpenInference conventions allow beyond a span for each call."""

import json
from pathlib import Path

import pytest

import auditcore
from support.trace_samples import START, flat, otlp

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o-mini"}
COUNTED = {**CHAT, "gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10}
PAY = {"id": "c1", "type": "function", "function": {"name": "pay", "arguments": "{}"}}
INFERRED = {
    "openinference.span.kind": "LLM",
    "llm.response.model_name": "gpt-4o-mini-2024-07-18",
    "llm.token_count.prompt": 100,
    "llm.token_count.completion": 10,
    "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "pay",
}


def spans(*rows, container=flat):
    return container(
        [(id, 0, START + start, START + end, what) for id, (start, end, what) in enumerate(rows, 1)]
    )


def one(document):
    (trace,) = auditcore.runs(document)
    return trace


@pytest.mark.parametrize(
    ("rows", "turns"),
    [
        ([(0, 5, COUNTED), (0.1, 5.1, INFERRED)], 1),
        ([(0, 5, INFERRED), (0.1, 4.9, COUNTED)], 1),
        ([(0, 5, COUNTED), (0.1, 5, COUNTED), (0.2, 5, INFERRED), (0.3, 5, INFERRED)], 2),
        ([(0, 5, COUNTED), (5, 9, INFERRED)], 2),
        ([(0, 5, {**COUNTED, "gen_ai.request.model": "gpt-4o"}), (0.1, 5, INFERRED)], 2),
    ],
    ids=["overlapping", "enclosed", "two at once", "one after the other", "other models"],
)
def test_a_call_that_two_instrumentors_traced_side_by_side_counts_once(rows, turns):
    trace = one(spans(*rows))
    asked = sum(what is INFERRED for *_, what in rows)
    assert (trace.usage.input_tokens, len(trace.tool_calls)) == (100 * turns, asked)


def packed(value):
    if isinstance(value, dict):
        return {
            "kvlistValue": {"values": [{"key": key, "value": packed(item)} for key, item in value.items()]}
        }
    return (
        {"arrayValue": {"values": list(map(packed, value))}}
        if isinstance(value, list)
        else {"stringValue": value}
    )


def logs(traced, *records):
    listed = traced["resourceSpans"][0]["scopeSpans"][0]["spans"]
    entries = [
        {"traceId": listed[at]["traceId"], "spanId": listed[at]["spanId"], **rest} for at, rest in records
    ]
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": entries}]}]}


def test_content_in_log_records_joins_its_spans_also_from_another_file():
    traced = spans((0, 1, COUNTED), (2, 3, COUNTED), container=otlp)
    details = {
        "gen_ai.input.messages": [
            {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "paid"}]}
        ],
        "gen_ai.output.messages": [{"role": "assistant", "parts": [{"type": "text", "content": "Paid."}]}],
    }
    logged = logs(
        traced,
        (0, {"eventName": "gen_ai.user.message", "body": packed({"content": "Pay."})}),
        (0, {"eventName": "gen_ai.choice", "body": packed({"message": {"tool_calls": [PAY]}})}),
        (
            1,
            {
                "eventName": "gen_ai.client.inference.operation.details",
                "attributes": packed(details)["kvlistValue"]["values"],
            },
        ),
    )
    Path("collected").mkdir()
    Path("collected/logs.json").write_text(json.dumps(logged))
    Path("collected/spans.json").write_text(json.dumps(traced))
    for source, tokens in (([logged, traced], 200), ("collected", 200), (logged, None)):
        trace = one(source)
        assert [step.result for step in trace.steps] == ["Pay.", None, "paid", "Paid."]
        assert (trace.usage.input_tokens, bool(trace.notes)) == (tokens, tokens is None)


def test_a_providers_own_tool_has_its_arguments_and_result():
    parts = [
        {"type": "server_tool_call", "id": "s", "name": "web_search", "server_tool_call": {"query": "q"}},
        {"type": "server_tool_call_response", "id": "s", "server_tool_call_response": {"hits": 2}},
    ]
    reply = json.dumps([{"role": "assistant", "parts": parts}])
    (call,) = one(spans((0, 1, {**CHAT, "gen_ai.output.messages": reply}))).tool_calls
    assert (call.args, call.result, call.node_attrs) == ({"query": "q"}, {"hits": 2}, {"hosted": True})


def test_a_decision_model_is_a_turn_with_usage():
    decision = {
        "openinference.span.kind": "DECISION",
        "decision.request.model_name": "router-1",
        "decision.token_count.input": 40,
        "decision.token_count.output": 1,
        "input.value": '{"state": "angry"}',
        "output.value": '{"route": "refunds"}',
    }
    trace = one(spans((0, 1, decision), (2, 3, INFERRED)))
    assert [(step.model, step.result) for step in trace.steps[:2]] == [
        ("router-1", '{"route": "refunds"}'),
        ("gpt-4o-mini-2024-07-18", None),
    ]
    assert trace.usage.input_tokens == 140


@pytest.mark.parametrize(
    ("error", "step", "run"),
    [
        ("GraphInterrupt((Interrupt(value='Pay it?'),))\n\nTraceback", "held", "paused"),
        ("(Interrupt(value='Pay it?', id='1'),)", "held", "paused"),
        ("ParentCommand(Command(graph='a', goto='b'))", "ok", "ok"),
        ("ValueError('GraphInterrupt')", "error", "error"),
    ],
)
def test_an_interrupt_is_no_error(error, step, run):
    tool = {
        "id": "2",
        "run_type": "tool",
        "name": "pay",
        "error": error,
        "start_time": START,
        "end_time": START + 1,
    }
    trace = one({**tool, "id": "1", "run_type": "chain", "child_runs": [tool]})
    assert (trace.tool_calls[0].status, trace.status) == (step, run)


def test_an_interrupt_is_known_by_the_type_of_its_exception_and_ends_when_the_run_goes_on():
    paused = {"gen_ai.tool.name": "pay", "error.type": "langgraph.errors.GraphInterrupt"}
    assert one(spans((0, 1, paused))).status == "paused"
    resumed = one(spans((0, 1, paused), (2, 3, {"gen_ai.tool.name": "pay"})))
    assert (resumed.status, [call.status for call in resumed.tool_calls]) == ("ok", ["held", "ok"])
