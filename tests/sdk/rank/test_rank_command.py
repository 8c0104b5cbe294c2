import json
from pathlib import Path

import pytest

from support.chats import call, chat, says, user

MADE_UP = chat(user("Order AB12345"), call("pay", order="AB12345", card_id="card_7334"))
AIRLINE = "traces/tau-bench/gpt-4o-airline.json"


@pytest.fixture
def lines():
    runs = {
        "one": MADE_UP,
        "two": chat(MADE_UP, call("pay", card_id="card_1")),
        "chat": chat(user("Hi"), says("Hi")),
    }
    lines = [json.dumps({"id": name, "messages": messages}) for name, messages in runs.items()]
    Path("runs.jsonl").write_text("\n".join(lines))
    return lines


def test_json(cli, lines):
    done = cli("rank", "runs.jsonl", "--format", "json")
    one, _, plain = done.json["runs"]
    assert done.code == 0
    assert (one["id"], one["state"], one["keystone"], one["suspects"]) == ("one", "scored", 0, [2, 0, 1])
    assert [(f["rule"], f["step"], f["argument"]) for f in one["findings"]] == [
        ("unsourced_argument", 2, "card_id")
    ]
    assert (plain["state"], plain["keystone"], plain["findings"]) == ("no_score:low_coverage", None, [])
    tally = [{"rule": "unsourced_argument", "tool": "pay", "findings": 3, "runs": 2}]
    assert done.json["summary"] == {"runs": 3, "scored": 2, "findings": tally}


def test_many_runs_end_with_a_summary_by_rule_and_tool(cli, lines):
    out = cli("rank", "runs.jsonl").out
    assert out.count("triage") == 1
    assert out.splitlines()[-3:] == [
        "3 runs, 2 scored, 3 findings",
        "  findings    runs  rule                tool",
        "         3       2  unsourced_argument  pay",
    ]


def test_runs_can_be_picked_and_filtered(cli, lines):
    def ids(*options):
        return [run["id"] for run in cli("rank", "runs.jsonl", "--format", "json", *options).json["runs"]]

    assert ids("--run", "two") == ["two"]
    assert ids("--tool", "pay") == ["one", "two"]
    assert cli("rank", "runs.jsonl", "--tool", "other").out == "No runs.\n"


def test_a_bom_crlf_and_blank_lines_change_nothing(cli, lines):
    Path("saved.jsonl").write_bytes("\r\n\r\n".join(lines).encode("utf-8-sig"))
    assert cli("rank", "saved.jsonl") == cli("rank", "runs.jsonl")


def test_unusable_input_exits_2_with_the_cause(cli, lines):
    missing = cli("rank", "missing.json")
    assert (missing.code, missing.out) == (2, "")
    assert "missing.json" in missing.err
    misspelt = cli("rank", "runs.jsonl", "--adapter", "tau_bench_prior_db_reads")
    assert misspelt.code == 2
    assert "did you mean 'tau_bench_prior_db_reads_v1'" in misspelt.err


def test_own_record_never_scores(cli, lines):
    summary = cli("rank", "runs.jsonl", "--adapter", "own_record_v1", "--format", "json").json["summary"]
    assert (summary["runs"], summary["scored"]) == (3, 0)


def test_most_airline_runs_are_scored_on_evidence(cli, shared):
    runs = cli("rank", shared / AIRLINE, "--format", "json").json["runs"]
    scored = [run for run in runs if run["state"] == "scored"]
    assert len(runs) == 200
    assert len(scored) >= 170
    assert {run["coverage"]["observed_fraction"] for run in scored} == {1}


def test_the_prior_read_adapter_scores_117_and_says_that_it_assumes(cli, shared):
    out = cli("rank", shared / AIRLINE, "--adapter", "tau_bench_prior_db_reads_v1").out
    assert "200 runs, 117 scored" in out
    assert out.count("The edges are an assumption") == 1
