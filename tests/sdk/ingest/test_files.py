import json
from pathlib import Path

import pytest

import auditcore
from support.trace_samples import SCRIPT, openai_chat, tau_bench
from support.trace_writers import FORMATS

LINE = json.dumps({"messages": openai_chat(SCRIPT)})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        ("", "the file is empty"),
        (LINE[:200], "line 1: the JSON ends early"),
        (f"{LINE}\n\n{LINE[:-1]}\n{LINE}\n", "line 3: not valid JSON"),
        (f"{LINE[:-1]}\r\n{LINE}\r\n", "line 1: not valid JSON"),
        (f"{LINE}\n{LINE[:40]}\n{LINE}\n", "line 2"),
        (f"{LINE}\noops\n", "line 2, column 1"),
        ('[\n {"role": "user"},\n {"role" "user"}\n]', "line 3, column 10"),
        (f'{LINE}\n{{"messages": [{{"role": "user"}}, 7]}}', "line 2: item 2: not a message"),
        ('{"hello": "world"}', "no steps found; looked for message lists"),
        ("[]", "no steps found"),
        ('[{"role": "system", "content": "Only this"}]', "no steps found"),
        ("[" * 201 + "]" * 201, "deeper than the limit of 200"),
        ("[" * 100_000, "deeper than the limit of 200"),
        (LINE.encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unusable_file_exits_2_with_its_name_and_the_cause(cli, content, cause):
    if content is not None:
        Path("bad.json").write_bytes(content if isinstance(content, bytes) else content.encode())
    finished = cli("runs", "bad.json")
    assert (finished.code, finished.out, finished.err.count("\n")) == (2, "", 1)
    assert "bad.json: " in finished.err and cause in finished.err


def test_a_line_that_holds_no_run_is_named(cli):
    Path("runs.jsonl").write_text(f'{LINE}\n\n{{"crashed": true}}\n{LINE}')
    finished = cli("runs", "runs.jsonl", "--format", "json")
    assert [run["id"] for run in finished.json["runs"]] == ["run-1", "run-2"]
    assert "runs.jsonl: skipped line 3" in finished.err


@pytest.mark.parametrize("name", FORMATS)
def test_the_step_limit(name):
    auditcore.configure(max_steps=7)
    assert len(auditcore.runs(FORMATS[name](SCRIPT))[0].steps) == 7
    auditcore.configure(max_steps=6)
    with pytest.raises(auditcore.InputError, match="max_steps"):
        auditcore.runs(FORMATS[name](SCRIPT))


def test_the_size_limit():
    Path("run.json").write_text(LINE)
    auditcore.configure(max_file_bytes=len(LINE) - 1)
    with pytest.raises(auditcore.InputError, match="max_file_bytes"):
        auditcore.runs("run.json")


def test_deep_arguments_stay_text_and_data_with_a_cycle_is_refused():
    deep = "[" * 5000 + "]" * 5000
    asks = {"role": "assistant", "tool_calls": [{"name": "pay", "arguments": deep}]}
    assert auditcore.runs([asks])[0].tool_calls[0].args == {"_raw": deep}
    cycle = []
    cycle += [cycle, cycle]
    with pytest.raises(auditcore.InputError, match="max_depth"):
        auditcore.runs(cycle)


def test_a_folder_gives_every_run_its_own_id(cli):
    files = {
        "a.json": tau_bench(SCRIPT),
        "old/b.JSON": tau_bench(SCRIPT) * 2,
        "c.jsonl": openai_chat(SCRIPT),
        "d.json": FORMATS["claude"](SCRIPT),
        "settings.json": {"model": "m"},
        ".cache/e.json": openai_chat(SCRIPT),
    }
    for name, document in files.items():
        Path("traces", name).parent.mkdir(exist_ok=True, parents=True)
        Path("traces", name).write_text(json.dumps(document))
    Path("traces/README.md").write_text("Not a trace")
    finished = cli("runs", "traces", "--format", "json")
    ids = [
        "a.json:task-7-trial-0",
        "c.jsonl:run-1",
        "s-1",
        "old/b.JSON:task-7-trial-0",
        "old/b.JSON:task-7-trial-0-2",
    ]
    assert [run["id"] for run in finished.json["runs"]] == ids
    assert "skipped traces/settings.json" in finished.err
    assert (
        cli("show", "traces", "--run", "c.jsonl", "--format", "json").json["runs"][0]["id"] == "c.jsonl:run-1"
    )
    Path("traces/cut.json").write_text(LINE[:50])
    assert "cut.json: line 1" in cli("runs", "traces").err


def test_an_empty_folder_is_an_error(cli):
    Path("traces").mkdir()
    assert cli("runs", "traces").code == 2


def test_a_results_file_whose_runs_called_no_tool_still_loads():
    task = {"repeats": [{"passed": False, "tool_calls": []}]}
    (trace,) = auditcore.runs({"tracediff_version": "0.1.0", "tasks": {"greet": task}})
    assert (trace.task, trace.passed, trace.format) == ("greet", False, "tracediff")
