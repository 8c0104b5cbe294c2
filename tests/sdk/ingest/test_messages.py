import json

import pytest

import auditcore
from auditcore import InputError, Step, Trace, normalize_trace
from support.trace_samples import ANSWER, SCRIPT, openai_chat

HELLO = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]


def asks(name="pay", arguments="{}", id="c1"):
    return {
        "role": "assistant",
        "tool_calls": [{"id": id, "function": {"name": name, "arguments": arguments}}],
    }


def answers(content, id="c1"):
    return {"role": "tool", "tool_call_id": id, "content": content}


def one(document):
    (trace,) = auditcore.runs(document)
    return trace


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ('{"amount": 4', {"_raw": '{"amount": 4'}),
        ("1, 2", {"_raw": "1, 2"}),
        ("[1]", {"value": [1]}),
        ("5", {"value": 5}),
        ("", {}),
        ({"id": 2**70}, {"id": 2**70}),
    ],
)
def test_arguments_stay_visible(arguments, expected):
    assert one([asks(arguments=arguments)]).tool_calls[0].args == expected


@pytest.mark.parametrize(
    ("result", "status"),
    [
        ("Error: no such order", "error"),
        ("ValueError('bad')", "error"),
        ("Error executing tool pay: timeout", "error"),
        ("An error occurred while running the tool.", "error"),
        ('{"error": {"code": 402}}', "error"),
        ('{"success": false}', "error"),
        ('{"error": null, "paid": true}', "ok"),
        ("Error rates fell by 3%", "ok"),
        ("Paid, with no error: done", "ok"),
    ],
)
def test_a_returned_error_is_an_attempt(result, status):
    (call,) = one([asks(), answers(result)]).tool_calls
    assert (call.status, call.result) == (status, result)


def test_an_unanswered_call_does_not_take_the_result_of_a_later_one_with_its_id():
    first, second = one([asks("a"), HELLO[0], asks("b"), answers("done")]).tool_calls
    assert (first.result, first.node_attrs["no_result"], second.result) == (None, True, "done")


def test_a_result_without_its_call_is_kept_and_marked():
    (call,) = one([{**answers("paid"), "name": "pay"}, HELLO[1]]).tool_calls
    assert (call.name, call.result, call.node_attrs["no_call"]) == ("pay", "paid", True)


def test_a_result_that_the_model_wrote_itself_is_no_tool_step():
    text = 'Action: pay\nAction Input: {"amount": 5}\nObservation: paid'
    assert [step.kind for step in one([HELLO[0], {"role": "assistant", "content": text}]).steps] == [
        "message",
        "decision",
    ]


def test_legacy_function_calls():
    messages = [
        {"role": "assistant", "function_call": {"name": "pay", "arguments": '{"n": 1}'}},
        {"role": "function", "name": "pay", "content": "paid"},
    ]
    assert [(call.name, call.args, call.result) for call in one(messages).tool_calls] == [
        ("pay", {"n": 1}, "paid")
    ]


def test_anthropic_server_tools_and_cached_tokens():
    found = [{"type": "web_search_result", "url": "https://example.com"}]
    content = [
        {"type": "thinking", "thinking": "hm"},
        {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "q"}},
        {"type": "web_search_tool_result", "tool_use_id": "s1", "content": found},
        {"type": "server_tool_use", "id": "s2", "name": "web_fetch", "input": {"url": "u"}},
        {
            "type": "web_fetch_tool_result",
            "tool_use_id": "s2",
            "content": {"type": "web_fetch_tool_result_error"},
        },
        {"type": "text", "text": "Found."},
    ]
    usage = {
        "input_tokens": 5,
        "cache_read_input_tokens": 90,
        "cache_creation_input_tokens": 5,
        "output_tokens": 7,
    }
    reply = {"role": "assistant", "content": content, "model": "claude-sonnet-4-5", "usage": usage}
    trace = one({"request": {"messages": HELLO[:1]}, "response": reply})
    search, fetch = trace.tool_calls
    assert (search.result, search.status, search.node_attrs["hosted"], fetch.status) == (
        found,
        "ok",
        True,
        "error",
    )
    assert (trace.final_output, trace.format, trace.steps[1].tokens_cached) == (
        "Found.",
        "anthropic-messages",
        90,
    )
    assert trace.usage.input_tokens == 100 and trace.usage.cost_usd > 0


def test_hosted_tools_of_the_responses_api():
    output = [
        {"type": "mcp_list_tools", "id": "l1", "tools": []},
        {"type": "web_search_call", "id": "w1", "status": "completed", "action": {"query": "q"}},
        {"type": "mcp_call", "id": "m1", "name": "send", "arguments": '{"to": "x"}', "error": "denied"},
        {"type": "tool_search_call", "id": "t1", "call_id": None, "execution": "server", "arguments": {}},
        {"type": "tool_search_output", "id": "t2", "call_id": None, "tools": ["pay"]},
        {"type": "custom_tool_call", "call_id": "c1", "name": "sql", "input": "select 1"},
    ]
    trace = one({"input": "Look it up", "response": {"output": output}})
    assert trace.input == "Look it up"
    assert [(c.name, c.args, c.result, c.status, "hosted" in c.node_attrs) for c in trace.tool_calls] == [
        ("web_search", {"query": "q"}, None, "ok", True),
        ("send", {"to": "x"}, "denied", "error", True),
        ("tool_search", {}, ["pay"], "ok", True),
        ("sql", {"input": "select 1"}, None, "ok", False),
    ]


def test_a_turn_without_usage_makes_the_total_unknown():
    counted = {**HELLO[1], "usage": {"prompt_tokens": 9, "completion_tokens": 1}}
    assert one([HELLO[0], counted]).usage.input_tokens == 9
    assert one([HELLO[0], counted, *HELLO]).usage.input_tokens is None


@pytest.mark.parametrize(
    "wrap",
    [
        lambda m: {"anything": m},
        lambda m: {"messages": json.dumps(m)},
        lambda m: {"values": {"messages": m}, "next": []},
        lambda m: {"messages": m, "config": {"messages": HELLO}, "examples": HELLO},
        lambda m: {"prompt": m[:2], "completion": m[2:]},
        lambda m: {"inputs": {"messages": m[:2]}, "outputs": {"messages": m}},
        lambda m: {"messages": m, "response": m[-1]},
        lambda m: {"request": {"messages": m[:-1]}, "response": {"choices": [{"message": m[-1]}]}},
        lambda m: {"prompt": m[:1], "simulations": [{"messages": m}]},
    ],
)
def test_messages_under_whatever_key(wrap):
    assert one(wrap(openai_chat(SCRIPT))).steps == one(openai_chat(SCRIPT)).steps


@pytest.mark.parametrize("key", ["runs", "result"])
def test_a_table_of_runs_is_named_by_its_keys(key):
    for table in ({"a": HELLO, "b": HELLO}, {"a": {"messages": HELLO}, "b": {"messages": HELLO}}):
        assert [trace.id for trace in auditcore.runs({key: table})] == ["a", "b"]


def test_a_tau_bench_run_that_crashed_still_counts():
    crashed = {"task_id": 2, "trial": 0, "reward": 0.0, "traj": [], "info": {"error": "rate limit"}}
    _, trace = auditcore.runs([{**crashed, "task_id": 1, "traj": HELLO, "info": {}}, crashed])
    assert (trace.id, trace.passed, trace.status, trace.error) == (
        "task-2-trial-0",
        False,
        "error",
        "rate limit",
    )


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        ({"type": "action", "tool": "pay"}, "item 2: not a message"),
        (
            {"role": "assistant", "content": [{"type": "tool-invocation"}]},
            "item 2: .* looks like a tool call",
        ),
        ({"role": "assistant", "tool_calls": [{"tool": "pay"}]}, "item 2: a tool call names no tool"),
        ({"role": "assistant", "tool_calls": "pay()"}, "item 2: tool_calls is not a list"),
    ],
)
def test_an_unknown_shape_is_never_read_as_no_tool_calls(item, cause):
    for read in (auditcore.runs, normalize_trace):
        with pytest.raises(InputError, match=cause):
            read([HELLO[0], item])


def test_normalize_keeps_assistant_texts_and_calls_and_adds_a_step_for_usage():
    usage = {"model": "gpt-4o-mini", "prompt_tokens": 1000, "output_tokens": 50}
    trace = normalize_trace({"messages": openai_chat(SCRIPT), "usage": usage})
    assert [step.kind for step in trace.steps] == [*["tool_call"] * 3, "message", "decision"]
    assert [call.turn for call in trace.tool_calls] == [0, 0, 2]
    assert (trace.final_output, trace.usage.input_tokens, trace.usage.output_tokens) == (ANSWER, 1000, 50)
    assert trace.usage.cost_usd == pytest.approx(0.00018)


def test_normalize_takes_steps_and_traces():
    steps = [{"kind": "llm", "tokens_in": 3}, {"result": "text"}, Step("tool_call", "pay", {"n": 1})]
    trace = normalize_trace({"steps": steps, "final_output": "done"})
    assert [step.kind for step in trace.steps] == ["decision", "message", "tool_call"]
    assert (trace.final_output, trace.usage.input_tokens) == ("done", 3)
    assert normalize_trace(trace) is trace


@pytest.mark.parametrize("quiet", [{"steps": []}, {"messages": []}, {"messages": HELLO[:1]}, [], Trace()])
def test_normalize_accepts_an_agent_that_did_nothing(quiet):
    assert normalize_trace(quiet).steps == []


@pytest.mark.parametrize(
    "unknown",
    ["text", None, 5, {"answer": 1}, [1], {"steps": 3}, {"steps": [{"type": "tool", "name": "pay"}]}],
)
def test_normalize_refuses_an_unknown_shape(unknown):
    with pytest.raises(InputError):
        normalize_trace(unknown)


def test_normalize_prices_a_model_step_by_its_name():
    trace = normalize_trace(Trace([Step("llm", "gpt-4o-mini", tokens_in=1000, tokens_out=50)]))
    assert trace.usage.cost_usd == pytest.approx(0.00018)


PAID = [HELLO[0], asks(), answers("paid"), HELLO[1]]


def outline(trace):
    return [(step.name, step.result) for step in trace.steps if step.result]


@pytest.mark.parametrize(
    "document",
    [
        {"prompt": PAID[:1], "log": PAID},
        {"input_messages": PAID[:1], "output_messages": PAID[1:]},
        {"all_messages": PAID, "new_messages": PAID[1:]},
        [{"type": "start"}, *({"at": 1, "payload": message} for message in PAID)],
        [{"node": {"messages": part}} for part in (PAID[:1], PAID[1:2], PAID[2:])],
        [HELLO[0], {"role": "assistant", "toolCalls": asks()["tool_calls"]}, *PAID[2:]],
        [HELLO[0], {"role": "assistant", "tool_calls": [{"id": "c1", "function": "pay"}]}, *PAID[2:]],
        [*PAID[:2], {"role": "tool", "content": "all", "tool_responses": [PAID[2]]}, PAID[3]],
        [{"type": "HumanMessage", "content": "Hello"}, *PAID[1:]],
    ],
)
def test_one_conversation_however_a_harness_laid_it_out(document):
    assert outline(one(document)) == [(None, "Hello"), ("pay", "paid"), (None, "Hi")]


@pytest.mark.parametrize("line", [lambda message: message, lambda message: {"message": message}])
def test_the_lines_of_two_sessions_are_two_runs(line):
    lines = [{"session_id": session, **line(message)} for message in PAID for session in "ab"]
    assert [(run.id, outline(run)) for run in auditcore.runs(lines)] == [
        (session, outline(one(PAID))) for session in "ab"
    ]


def test_a_wrapped_message_that_cannot_be_read_is_named_by_its_line(tmp_path):
    lines = [{"type": "start"}, {"message": HELLO[0]}, {"message": asks(name=None)}]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, lines)))
    with pytest.raises(InputError, match="line 3: a tool call names no tool"):
        auditcore.runs("log.jsonl")


def test_runs_that_also_note_their_last_message_stay_apart():
    lines = [{"messages": PAID[:end], "last": PAID[end - 1]} for end in (3, 4)]
    assert [len(run.steps) for run in auditcore.runs(lines)] == [3, 4]


@pytest.mark.parametrize(
    ("result", "status"),
    [
        ("Error 404: not found", "error"),
        ("Failed to reach the bank", "error"),
        ("[ERROR] no", "error"),
        ("{'error': 'declined'}", "error"),
        ('{"status": "failed"}', "error"),
        ("{'error': None}", "ok"),
        ("Error rate: 2%", "ok"),
    ],
)
def test_usual_ways_to_return_a_failure(result, status):
    assert one([asks(), answers(result)]).tool_calls[0].status == status


def test_a_step_s_call_is_never_lost_to_its_spelling():
    (step,) = normalize_trace({"steps": [{"kind": "tool_call", "name": "pay", "arguments": {"n": 1}}]}).steps
    assert step.args == {"n": 1}
    with pytest.raises(InputError, match="step 0: not a step: it has no kind"):
        normalize_trace({"steps": [{"name": "pay", "args": {"n": 1}}]})
    with pytest.raises(InputError, match="step 0: a tool call has no name"):
        normalize_trace({"steps": [{"kind": "tool_call", "tool": "pay"}]})
