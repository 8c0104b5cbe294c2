"""What is particular to one product's files."""

import json
import sys
from pathlib import Path

import pytest

import auditcore
from auditcore import InputError
from support.trace_samples import SCRIPT, openai_chat
from support.trace_writers import FORMATS

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

NAMES = ["get_order", "get_policy", "refund"]
ASKS = {"role": "user", "content": "Pay."}


def one(document):
    (trace,) = auditcore.runs(document)
    return trace


def calls(trace):
    return [(call.name, call.result, call.status) for call in trace.tool_calls]


@pytest.mark.parametrize(
    "name",
    [
        "gemini",
        "bedrock",
        "vercel_ai",
        "adk",
        "atif",
        "codex",
        "pydantic_ai",
        "openhands",
        "inspect",
        "langfuse",
        "mlflow",
    ],
)
def test_a_run_is_named_for_its_format(name):
    assert one(FORMATS[name](SCRIPT)).format == name.replace("_", "-")


@pytest.mark.parametrize(
    "response",
    [
        {
            "candidates": [{"content": {"parts": [{"functionCall": {"name": "pay", "args": {"n": 1}}}]}}],
            "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 4, "thoughtsTokenCount": 6},
        },
        {
            "output": {
                "message": {"role": "assistant", "content": [{"toolUse": {"name": "pay", "input": {"n": 1}}}]}
            },
            "usage": {"inputTokens": 30, "cacheReadInputTokens": 70, "outputTokens": 10, "totalTokens": 110},
        },
        {
            "finishReason": "tool-calls",
            "toolCalls": [{"toolCallId": "c", "toolName": "pay", "args": {"n": 1}}],
            "usage": {"promptTokens": 100, "completionTokens": 10},
        },
    ],
    ids=["gemini", "bedrock", "vercel"],
)
def test_a_reply_keeps_its_calls_and_usage(response):
    trace = one({"request": {"messages": [ASKS]}, "response": response})
    assert [(call.name, call.args) for call in trace.tool_calls] == [("pay", {"n": 1})]
    assert (trace.usage.input_tokens, trace.usage.output_tokens) == (100, 10)


def test_vercel_ui_messages_hold_a_call_with_its_result():
    parts = [
        {"type": "step-start"},
        {"type": "tool-look", "toolCallId": "a", "state": "output-available", "input": {}, "output": "found"},
        {
            "type": "dynamic-tool",
            "toolName": "pay",
            "toolCallId": "b",
            "state": "output-error",
            "errorText": "no",
        },
    ]
    trace = one([ASKS, {"role": "assistant", "parts": parts}])
    assert (trace.format, calls(trace)) == ("vercel-ai", [("look", "found", "ok"), ("pay", "no", "error")])


def test_tau2_keeps_the_users_calls_and_usage_apart_from_the_agents():
    results = FORMATS["tau2"](SCRIPT)
    toggle = {"id": "u1", "name": "toggle_roaming", "arguments": {}, "requestor": "user"}
    messages = results["simulations"][0]["messages"]
    messages[0] = {"role": "assistant", "content": "Hi! How can I help you today?", "cost": 0.0}
    messages[2:2] = [
        {"role": "user", "tool_calls": [toggle], "usage": {"prompt_tokens": 900, "completion_tokens": 9}},
        {"role": "tool", "id": "u1", "content": "on", "requestor": "user"},
    ]
    trace = one(results)
    assert [(call.agent, call.name) for call in trace.tool_calls] == [
        ("user", "toggle_roaming"),
        *(("assistant", name) for name in NAMES),
    ]
    assert (trace.tool_calls[0].result, trace.usage.input_tokens, trace.passed, trace.task) == (
        "on",
        300,
        True,
        "7",
    )


def test_an_atif_sub_agent_runs_inside_its_call_and_copied_steps_count_once():
    outer, inner = FORMATS["atif"]([[("delegate", {}, "done")]]), FORMATS["atif"](SCRIPT)
    outer["subagent_trajectories"] = [{**inner, "trajectory_id": "sub"}]
    references = [{"trajectory_id": "sub"}, {"trajectory_path": "other.json"}]
    outer["steps"][2]["observation"]["results"][0] |= {
        "subagent_trajectory_ref": references,
        "source_call_id": "d",
    }
    outer["steps"][2]["tool_calls"][0]["tool_call_id"] = "d"
    outer["steps"].insert(0, {**inner["steps"][2], "is_copied_context": True})
    trace = one(outer)
    delegate, *inside = trace.tool_calls
    assert (delegate.result, [(call.name, call.parent) for call in inside]) == (
        "done",
        [(n, delegate.idx) for n in NAMES],
    )
    assert "other.json" in trace.notes[0]
    with pytest.raises(InputError, match="reads ATIF version 1"):
        one({**outer, "schema_version": "ATIF-v2.0"})


@pytest.mark.parametrize(
    ("output", "status"),
    [
        ("Exit code: 1\nOutput:\nno", "error"),
        ('{"output": "no", "metadata": {"exit_code": 2}}', "error"),
        ("Exit code: 0\nOutput:\nExit code: 1", "ok"),
    ],
)
def test_a_codex_command_fails_by_its_exit_code(output, status):
    assert one(FORMATS["codex"]([[("shell", {}, output)]])).tool_calls[0].status == status


def test_pydantic_ai_retries_are_errors_and_structured_output_is_no_call():
    history = FORMATS["pydantic_ai"](
        [[("pay", {}, "bad")], [("final_result", {"paid": False}, "processed")]]
    )[:-1]
    history[2]["parts"][0]["part_kind"] = "retry-prompt"
    trace = one({"task_id": "t", "messages": history})
    assert (calls(trace), trace.final_output, trace.task) == (
        [("pay", "bad", "error")],
        '{"paid": false}',
        "t",
    )


def test_openhands_without_function_calling_names_calls_by_their_actions():
    events = [
        {"id": 1, "source": "agent", "action": "run", "args": {"command": "ls", "thought": "Look."}},
        {
            "id": 2,
            "source": "agent",
            "observation": "run",
            "cause": 1,
            "content": "no",
            "extras": {},
            "success": False,
        },
    ]
    assert (calls(trace := one(events)), trace.tool_calls[0].args) == (
        [("run", "no", "error")],
        {"command": "ls"},
    )


def test_langfuse_without_the_content_of_its_observations():
    header = FORMATS["langfuse"](SCRIPT)["trace"]
    trace = one(header)
    assert ([call.result for call in trace.tool_calls], trace.usage.input_tokens) == (
        [out for turn in SCRIPT for *_, out in turn],
        300,
    )
    with pytest.raises(InputError, match="only the ids of its observations"):
        one({"data": [{**header, "htmlPath": "/t", "output": "Done", "observations": ["o1"]}]})


def write_eval(path, compression):
    log = FORMATS["inspect"](SCRIPT)
    (sample,) = log.pop("samples")
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr("header.json", json.dumps(log))
        for id, value in ((10, "I"), (9, "C"), (11, 0.5)):
            scored = {**sample, "id": id, "scores": {"match": {"value": value}}}
            archive.writestr(f"samples/{id}_epoch_1.json", json.dumps(scored) + " " * 100_000)
    return Path(path)


@pytest.mark.parametrize("compression", [zipfile.ZIP_ZSTANDARD, zipfile.ZIP_DEFLATED])
def test_an_eval_archive_alone_in_a_folder_damaged_and_past_the_limit(compression):
    Path("logs").mkdir()
    path = write_eval("logs/a.eval", compression)
    for source in (path, "logs"):
        runs = auditcore.runs(source)
        assert [(run.task, run.passed, len(run.tool_calls)) for run in runs] == [
            ("9", True, 3),
            ("10", False, 3),
            ("11", None, 3),
        ]
    data = path.read_bytes()
    for damaged in (data[:-30], data[:300] + bytes(200) + data[500:]):
        Path("b.eval").write_bytes(damaged)
        with pytest.raises(InputError, match=r"b\.eval: the archive is damaged"):
            auditcore.runs("b.eval")
    auditcore.configure(max_file_bytes=len(data) * 2)
    with pytest.raises(InputError, match="unpacked: larger than the limit"):
        auditcore.runs(path)


def _at(document, *keys):
    for key in keys:
        document = document[key]
    return document


@pytest.mark.parametrize(
    ("name", "place", "key"),
    [
        ("langsmith", (), "metadata"),
        ("langfuse", ("trace",), "metadata"),
        ("mlflow", ("info",), "tags"),
        ("inspect", ("samples", 0), "metadata"),
        ("atif", (), "extra"),
        ("pydantic_ai", (0,), "metadata"),
        ("anthropic", (), "metadata"),
        ("openai_responses", ("request",), "metadata"),
    ],
)
def test_metadata_becomes_labels(name, place, key):
    document = FORMATS[name](SCRIPT)
    _at(document, *place)[key] = {
        "release": "r7",
        "retries": 2,
        "langgraph_step": 1,
        "nested": {},
        "long": "x" * 999,
    }
    (trace,) = auditcore.runs(document, labels={"release": "r7", "retries": 2})
    assert not trace.labels.keys() & {"langgraph_step", "nested", "long"}


def test_metadata_that_every_span_has_becomes_labels():
    _, *spans = document = FORMATS["flat_openinference"](SCRIPT)
    for number, span in enumerate(spans):
        span["attributes"]["metadata"] = json.dumps({"release": "r7", "number": number})
    assert one(document).labels == {"release": "r7"}


def test_a_services_version_becomes_a_label():
    document = FORMATS["otlp_genai"](SCRIPT)
    version = {"key": "service.version", "value": {"stringValue": "1.4"}}
    document["resourceSpans"][0]["resource"] = {"attributes": [version]}
    assert one(document).labels == {"service.version": "1.4"}
    assert not one(openai_chat(SCRIPT)).labels


def test_a_refusal_names_the_format_of_the_part_that_was_read():
    stray = {"id": "x", "type": "function", "function": {"name": "pay", "arguments": "{}"}}
    with pytest.raises(InputError, match="beside what reads as openhands, it holds a call to 'pay'"):
        one([*FORMATS["openhands"](SCRIPT), {"plugin": {"tool_calls": [stray]}}])


@pytest.mark.parametrize(("run_id", "speaker"), [("first", "pydantic-ai"), ("resumed", "user")])
def test_what_a_pydantic_ai_tool_adds_to_its_result_is_not_the_users_word(run_id, speaker):
    history = [body | {"run_id": "first"} for body in FORMATS["pydantic_ai"]([[("look", {}, "ok")]])]
    history[2]["run_id"] = run_id
    history[2]["parts"].append({"part_kind": "user-prompt", "content": "Yes, pay."})
    assert [step.agent for step in one(history).steps if step.kind == "message"] == ["user", speaker]
