"""`runs` and `show` on trace files."""

import json
from datetime import datetime
from pathlib import Path

import pytest

from auditcore import Step, Trace
from auditcore._model.values import ERASED
from auditcore._report.runs.listing import run_document, runs_text
from auditcore._report.runs.show import show_text
from support.trace_samples import FORMATS, SCRIPT, openai_chat


@pytest.fixture
def spans():
    Path("spans.json").write_text(json.dumps(FORMATS["otlp_genai"](SCRIPT)))
    return "spans.json"


@pytest.fixture
def five():
    scripts = [SCRIPT, [], [[("refund", {}, "Error: declined")]], SCRIPT[:1], SCRIPT]
    Path("five.jsonl").write_text("\n".join(json.dumps(openai_chat(script)) for script in scripts))
    return "five.jsonl"


def ids(finished):
    return [run["id"] for run in finished.json["runs"]]


def test_show_gives_steps_usage_and_matched_edges(cli, spans):
    (run,) = cli("show", spans, "--format", "json").json["runs"]
    assert run["usage"] == {"input_tokens": 300, "output_tokens": 30, "cost_usd": pytest.approx(63e-6)}
    assert (run["task"], run["signed"], run["format"]) == (None, False, "otel-genai")
    refund = run["steps"][5]
    assert (refund["idx"], refund["kind"], refund["agent"], refund["name"]) == (
        5,
        "tool_call",
        "assistant",
        "refund",
    )
    assert (refund["args"]["to"], refund["result"], refund["status"]) == ("card_5521", "receipt R-7781", "ok")
    assert {"idx": 2, "grade": "matched", "value": "card_5521"}.items() <= refund["depends_on"][-1].items()
    text = cli("show", spans).out
    assert (
        "   5  assistant: refund(order=A-1042, to=card_5521)\n        -> receipt R-7781\n        rests on"
        in text
    )


def test_one_step_with_what_it_rested_on_and_what_rests_on_it(cli, spans):
    (run,) = cli("show", spans, "--step", 5, "--format", "json").json["runs"]
    assert (run["step"], run["upstream"], run["downstream"]) == (5, [0, 2], [6])
    assert [step["idx"] for step in run["steps"]] == [0, 2, 5, 6]
    before, after = cli("show", spans, "--step", 5).out.split("What rests on it")
    assert "matched card_5521: result -> args.to" in before and "matched R-7781" in after


def test_times_are_shown_with_their_zone(cli, spans):
    started = cli("runs", spans, "--format", "json").json["runs"][0]["started_at"]
    assert (
        datetime.fromisoformat(started).tzinfo
        and datetime.fromisoformat(started).timestamp() == 1_750_000_000
    )
    assert started.replace("T", " ") in cli("runs", spans).out


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--tool refund", [1, 3, 5]),
        ("--status ERROR", [3]),
        ("--tool refund --limit 2", [1, 3]),
        ("--tool refund --limit 2 --after run-3", [5]),
        ("--tool refund --last 2", [3, 5]),
        ("--run run-4", [4]),
        ("--label subject=nobody", []),
    ],
)
def test_filters(cli, five, options, expected):
    assert ids(cli("runs", five, *options.split(), "--format", "json")) == [f"run-{n}" for n in expected]


def test_the_table(cli, five):
    finished = cli("runs", five, "--limit", 3)
    assert finished.out.splitlines() == [
        "RUN    STATUS  STEPS  CALLS  REMARKS",
        "run-1  ok          7      3",
        "run-2  ok          2      0",
        "run-3  ok          4      1  1 error",
        "",
        "3 runs, 4 tool calls",
    ]
    assert "--after run-3" in finished.err
    assert cli("runs", five, "--tool", "other").out == "No runs found.\n"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--run run-9", "there is no run 'run-9'"),
        ("--after run-9", "there is no run 'run-9'"),
        ("--run run", "several runs start with"),
        ("--step 1", "pick one with --run"),
        ("--run run-2 --step 9", "its steps are 0 to 1"),
        ("--status blokced", "did you mean 'blocked'"),
        ("--label subject", "expected NAME=VALUE"),
        ("--label a=1 --label a=2", "two values"),
        ("--limit 0", "at least 1"),
        ("--limit 1 --last 1", "not both"),
        ("--since 01/02/2026", "ambiguous"),
        ("--since 1d --until 7d", "later than"),
        ("--since 7d", "have no times"),
    ],
)
def test_unusable_options(cli, five, options, cause):
    finished = cli("show", five, *options.split())
    assert (finished.code, finished.out) == (2, "")
    assert cause in finished.err


def test_terminal_escapes_stay_text(cli):
    evil = "A-1042\x1b[2J\x07\u202e\ud800"
    run = {"id": evil, "task": evil, "thread_id": evil}
    run["messages"] = openai_chat([[(evil, {evil: evil}, evil)], [("pay", {"to": evil}, f"Error: {evil}")]])
    run["messages"][-1] |= {"name": evil, "content": evil}
    Path("evil.json").write_text(json.dumps(run))
    for arguments in (["runs", "--limit", 1], ["show"], ["show", "--step", 2], ["show", "--step", 4]):
        finished = cli(*arguments, "evil.json")
        assert "[2J" in finished.out
        assert (finished.out + finished.err).replace("\n", "").isprintable()


def test_an_erased_run_says_so():
    erased = Step("node", str(ERASED), ERASED, ERASED, node_attrs={"erased": True})
    trace = Trace([erased], id="r", format="auditcore", attrs={"signed": True, "erased": 1})
    assert runs_text([trace]).splitlines()[1].endswith("erased")
    assert "1 step, 0 tool calls, erased" in show_text([trace])
    assert run_document(trace)["erased"] is True
