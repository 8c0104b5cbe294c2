import json
from dataclasses import replace

import pytest

import auditcore
from auditcore import DependencyEdge, Step, Trace
from auditcore._ingest.spans import own_attributes
from support.trace_samples import START, flat


def model(tokens=100, **more):
    return {
        "gen_ai.request.model": "m",
        "gen_ai.usage.input_tokens": tokens,
        "gen_ai.usage.output_tokens": 1,
        **more,
    }


def tool(name, **more):
    return {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name, **more}


def spans(*rows):
    return flat([(id, parent, START + start, START + end, what) for id, parent, start, end, what in rows])


def one(document):
    (trace,) = auditcore.runs(document)
    return trace


def test_usage_that_repeats_on_parent_spans_counts_once():
    agent = {"gen_ai.operation.name": "invoke_agent", **model(200)}
    trace = one(
        spans((1, 0, 0, 9, agent), (2, 1, 0, 9, model(200)), (3, 2, 1, 2, model()), (4, 2, 3, 4, model()))
    )
    assert (len(trace.steps), trace.usage.input_tokens) == (2, 200)


def test_usage_that_only_a_parent_has_is_kept():
    silent = {"gen_ai.operation.name": "chat"}
    assert one(spans((1, 0, 0, 9, model()), (2, 1, 1, 2, silent))).usage.input_tokens == 100
    agent = {"gen_ai.operation.name": "invoke_agent", **model(70)}
    assert one(spans((1, 0, 0, 9, agent), (2, 1, 1, 2, silent))).usage.input_tokens == 70
    assert one(spans((1, 0, 0, 9, silent))).usage.input_tokens is None


def test_one_call_traced_twice_counts_once_and_two_at_once_count_twice():
    document = spans((1, 0, 0, 9, model()), (2, 0, 1, 8, model()))
    assert one(document).usage.input_tokens == 200
    document[1]["name"] = "the client library's span"
    assert one(document).usage.input_tokens == 100
    nested = spans(
        (1, 0, 0, 9, tool("pay")), (2, 1, 1, 8, tool("pay", **{"gen_ai.tool.call.result": "paid"}))
    )
    assert [call.result for call in one(nested).tool_calls] == ["paid"]


@pytest.mark.parametrize("given", [10, 100])
def test_cached_tokens_count_once_whether_or_not_they_are_listed_apart(given):
    cached = model(given, **{"gen_ai.usage.cache_read.input_tokens": 90})
    assert one(spans((1, 0, 0, 1, cached))).usage.input_tokens == 100


def test_two_runs_at_once_are_two_traces():
    ours, theirs = spans((1, 0, 0, 9, tool("a"))), spans((1, 0, 1, 8, tool("b")))
    theirs[0]["context"]["trace_id"] = "0xbeef"
    assert [[call.name for call in trace.steps] for trace in auditcore.runs(ours + theirs)] == [["a"], ["b"]]


def test_overlapping_spans_fork_and_join():
    trace = one(
        spans(
            (1, 0, 0, 1, tool("a")), (2, 0, 2, 6, tool("b")), (3, 0, 3, 4, tool("c")), (4, 0, 7, 8, tool("d"))
        )
    )
    assert [step.exec_preds for step in trace.steps] == [(), (0,), (0,), (1, 2)]


def test_spans_that_are_their_own_ancestors_or_exported_twice_are_read_once():
    document = spans((1, 2, 0, 1, tool("a")), (2, 1, 2, 3, tool("b")))
    assert [step.name for step in one(document * 2).steps] == ["a", "b"]


def test_a_failed_span_is_an_error():
    document = spans((1, 0, 0, 1, tool("pay")))
    document[0]["status"] = {"code": 2, "message": "declined"}
    assert [(step.status, step.error) for step in one(document).steps] == [("error", "declined")]


def test_earlier_turns_in_the_first_prompt_are_context_and_not_steps():
    prompt = [
        {"role": "user", "content": "Find my order"},
        {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "find", "arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": "c", "content": "A-1042"},
        {"role": "assistant", "content": "Found it"},
        {"role": "user", "content": "Cancel it"},
    ]
    trace = one(spans((1, 0, 0, 1, model(**{"gen_ai.input.messages": json.dumps(prompt)}))))
    assert [step.result for step in trace.steps] == ["Cancel it", None]
    assert "A-1042" in trace.system


def test_messages_as_span_events_and_a_result_that_only_the_next_prompt_has():
    def event(name, **attributes):
        return {"name": f"gen_ai.{name}", "attributes": attributes}

    call = {"id": "c", "type": "function", "function": {"name": "pay", "arguments": '{"n": 1}'}}
    first, second = spans((1, 0, 0, 1, model()), (2, 0, 2, 3, model()))
    first["events"] = [
        event("user.message", content="Pay"),
        event("choice", message=json.dumps({"tool_calls": [call]})),
    ]
    second["events"] = [
        event("user.message", content="Pay"),
        event("assistant.message", tool_calls=json.dumps([call])),
        event("tool.message", id="c", content="paid"),
        event("choice", message='[{"text": "Done"}]'),
    ]
    steps = one([first, second]).steps
    assert [(s.name, s.result) for s in steps] == [
        (None, "Pay"),
        (None, None),
        ("pay", "paid"),
        (None, "Done"),
    ]


def test_nested_attributes_as_phoenix_exports_them():
    call = {"tool_call": {"function": {"name": "pay", "arguments": "{}"}}}
    llm = {
        "token_count": {"prompt": 4},
        "output_messages": [{"message": {"role": "assistant", "tool_calls": [call]}}],
    }
    (span,) = spans((1, 0, 0, 1, {"llm": llm}))
    trace = one({**span, "span_kind": "LLM"})
    assert ([call.name for call in trace.tool_calls], trace.usage.input_tokens) == (["pay"], 4)


def test_spans_with_nothing_of_an_agent_are_an_error():
    with pytest.raises(auditcore.InputError, match="no steps found"):
        auditcore.runs(spans((1, 0, 0, 1, {"http.method": "GET"})))


def exported(trace, content):
    rows = [
        (step.idx + 2, 1, 0, 1, own_attributes.step_attributes(step, content=content)) for step in trace.steps
    ]
    document = spans(*rows, (1, 0, 0, 1, own_attributes.run_attributes(trace, content=content)))
    for span, step in zip(document, trace.steps, strict=False):
        span["links"] = [
            {
                "span_id": f"{edge.src_idx + 2:016x}",
                "attributes": own_attributes.edge_attributes(edge, content=content),
            }
            for edge in step.deps
        ]
    return document


def test_our_own_attributes_give_the_exact_steps():
    edge = DependencyEdge(0, "observed", "budget:zoe")
    read = Step("tool_call", "get", {"for": ("zoe",)}, 5, reads=("budget:zoe",), exec_preds=[])
    write = Step(
        "tool_call", "pay", agent="payer", status="blocked", error="zoe is short", effect="write", deps=[edge]
    )
    trace = Trace([read, write], "told zoe", id="r1", labels={"subject": "zoe"}, status="paused")
    back = one(exported(trace, content=True))
    assert [replace(step, started_at=None, ended_at=None) for step in back.steps] == trace.steps
    assert (back.id, back.labels, back.status, back.final_output) == (
        "r1",
        trace.labels,
        "paused",
        "told zoe",
    )
    bare = exported(trace, content=False)
    assert "zoe" not in json.dumps(bare)
    assert one(bare).steps[1].deps == [DependencyEdge(0, "observed")]
    bare[0]["attributes"]["auditcore.version"] = 2
    with pytest.raises(auditcore.InputError, match="version 2"):
        auditcore.runs(bare)


def line(kind, content, inside=None, **message):
    body = {"role": kind, "content": content, **message}
    return {"type": kind, "session_id": "s", "parent_tool_use_id": inside, "message": body}


def test_a_claude_sub_agent_runs_inside_its_call_and_a_cut_stream_has_no_output_count():
    def use(name):
        return [{"type": "tool_use", "id": name, "name": name, "input": {}}]

    def result(name):
        return [
            {
                "type": "tool_result",
                "tool_use_id": name,
                "content": "Error: a line of a log",
                "is_error": False,
            }
        ]

    usage = {"input_tokens": 5, "output_tokens": 1}
    trace = one(
        [
            line("assistant", use("Agent"), id="m1", usage=usage),
            line("assistant", use("Read"), "Agent", id="m2", usage=usage),
            line("user", result("Read"), "Agent"),
            line("user", result("Agent")),
        ]
    )
    assert [(call.name, call.parent, call.status) for call in trace.tool_calls] == [
        ("Agent", None, "ok"),
        ("Read", 1, "ok"),
    ]
    assert (trace.usage.input_tokens, trace.usage.output_tokens) == (10, None)


def test_a_reply_that_a_collector_cut_short_is_reported():
    cut = '[{"role": "assistant", "parts": [{"type": "tool_call", "name": "pay", "argum'
    trace = one(spans((1, 0, 0, 1, model(**{"gen_ai.output.messages": cut}))))
    assert (trace.steps[0].result, trace.notes) == (
        cut,
        ["The reply in step 0 is cut or damaged JSON, so calls may be missing."],
    )


@pytest.mark.parametrize(
    ("second_total", "second_cost"), [(30, 3.0), (20, 2.0)], ids=["one process", "resumed"]
)
def test_several_claude_queries_count_once_each(second_total, second_cost):
    def result(own, total, cost):
        models = {"m": {"inputTokens": total, "outputTokens": 1}}
        return {
            "type": "result",
            "usage": {"input_tokens": own},
            "modelUsage": models,
            "total_cost_usd": cost,
        }

    lines = [
        line("assistant", "a"),
        result(10, 10, 1.0),
        line("assistant", "b"),
        result(20, second_total, second_cost),
    ]
    assert (one(lines).usage.input_tokens, one(lines).usage.cost_usd) == (30, 3.0)


@pytest.mark.parametrize(
    ("args", "result"),
    [
        ({"args": [], "kwargs": {"n": 1}}, [{"text": "paid"}]),
        (
            {"input_str": "{'n': 1}", "inputs": {"n": 1}},
            {"output": {"type": "tool", "content": "paid"}, "kwargs": {}},
        ),
    ],
)
def test_arguments_and_results_out_of_an_instrumentations_wrapping(args, result):
    content = {"gen_ai.tool.call.arguments": json.dumps(args), "gen_ai.tool.call.result": json.dumps(result)}
    (call,) = one(spans((1, 0, 0, 1, tool("pay", **content)))).steps
    assert (call.args, call.result) == ({"n": 1}, "paid")
