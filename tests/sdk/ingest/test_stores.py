"""Finding and showing the runs that auditcore itself recorded."""

import hashlib
import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

import auditcore
from auditcore._log.reading import search
from auditcore._log.stores import queries, run_queries

budgets = {}


@auditcore.reads("budget:{team}")
def get_budget(team: str) -> int:
    return budgets[team]


def affordable(state, action):
    return action.arguments["amount"] <= state["budget"], f"the budget is {state['budget']}"


@auditcore.writes("invoice:{invoice}", relies_on={"budget": "budget:{team}"}, policy=affordable)
def pay(team: str, invoice: str, amount: int) -> str:
    return "paid"


def record(name, *, falls_to=900, **options):
    budgets["ops"] = 900
    with auditcore.capture(name, **options) as run, suppress(auditcore.ActionBlocked):
        get_budget("ops")
        budgets["ops"] = falls_to
        pay("ops", name, 500)
    return run.id


def names(**filters):
    return [trace.name for trace in auditcore.runs(**filters)]


@pytest.fixture
def midway():
    record("a", conversation="t1", labels={"subject": "ann", "tenant": 1})
    record("b", conversation="t1", labels={"subject": "ann", "tenant": 2}, falls_to=100)
    moment = time.time()
    record("c", conversation="t2", labels={"subject": "bob", "tenant": 1})
    with suppress(KeyError), auditcore.capture("d"):
        get_budget("unknown")
    return moment


@pytest.mark.parametrize("rare", [1, 1000], ids=["common terms", "rare terms"])
def test_filters(midway, cli, rare, monkeypatch):
    monkeypatch.setattr(run_queries, "_RARE", rare)
    monkeypatch.setattr(queries, "_PAGE", 2)
    monkeypatch.setattr(run_queries, "_FIRST_PAGE", 1)
    assert names(last=3) == ["b", "c", "d"]
    assert names() == ["a", "b", "c", "d"]
    assert names(labels={"subject": "ann"}) == names(conversation="t1") == names(until=midway) == ["a", "b"]
    assert names(labels={"subject": "ann", "tenant": 1}) == names(resource="invoice:a") == ["a"]
    assert names(tool="pay") == names(resource="budget:ops") == names(status="ok") == ["a", "b", "c"]
    assert (names(status="blocked"), names(status="error")) == (["b"], ["d"])
    assert (names(since=midway), names(since="1h", tool="other"), names(until="1h")) == (["c", "d"], [], [])
    found = cli("runs", "--label", "tenant=1", "--since", "yesterday", "--until", "today", "--format", "json")
    assert [(run["name"], run["signed"]) for run in found.json["runs"]] == [("a", True), ("c", True)]


def test_paging_reads_only_the_runs_that_it_returns(midway, monkeypatch):
    read, real = [], search.read_trace
    monkeypatch.setattr(search, "read_trace", lambda log, run: read.append(run) or real(log, run))
    first = auditcore.runs(tool="pay", limit=2)
    second = auditcore.runs(tool="pay", limit=2, after=first[-1].id)
    latest = auditcore.runs(labels={"subject": "ann"}, last=1)
    chosen = auditcore.runs(run=second[0].id[:12])
    returned = [*first, *second, *latest, *chosen]
    assert [trace.name for trace in returned] == ["a", "b", "c", "b", "c"]
    assert read == [trace.id for trace in returned]


def test_a_label_that_was_redacted_is_still_found():
    record("a", labels={"subject": "4242424242424242"})
    (trace,) = auditcore.runs(labels={"subject": "4242424242424242"})
    assert "4242424242424242" not in trace.labels["subject"]


def test_a_refusal_is_shown_with_its_reason_and_evidence(cli):
    record("a", falls_to=100)
    assert "1 refused" in cli("runs").out
    text = cli("show").out
    for expected in (
        "[REFUSED]",
        "the budget is 100",
        "budget:ops was 900, is 100",
        "0 (observed budget:ops)",
    ):
        assert expected in text
    write = cli("show", "--format", "json").json["runs"][0]["steps"][-1]
    assert (write["status"], write["guard"]["verdict"]) == ("blocked", "rollback")
    assert [(fact["seen"], fact["live"]) for fact in write["guard"]["evidence"]] == [(900, 100)]
    assert [(edge["idx"], edge["grade"]) for edge in write["depends_on"]] == [(0, "observed")]


def test_a_shadow_verdict_is_shown(cli):
    auditcore.configure(shadow=True)
    record("a", falls_to=100)
    assert "1 would be refused (shadow)" in cli("runs").out
    assert "shadow mode, so it ran; the decision was: refused" in cli("show").out


def test_a_run_whose_process_died_in_a_write_is_incomplete_and_in_doubt(cli):
    record("a")
    program = """
import os, auditcore
with auditcore.capture("died"):
    auditcore.writes("invoice:9", name="pay")(lambda: os._exit(3))()
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 3
    assert names(status="incomplete") == names(status="in doubt") == ["died"]
    text = cli("show", "--last", 1).out
    assert "incomplete" in text and "[IN DOUBT]" in text


def test_a_person_gets_the_end_of_a_long_log_and_a_script_all_of_it(cli):
    for number in range(52):
        with auditcore.capture(f"n{number}"):
            pass
    finished = cli("runs")
    assert " n51 " in finished.out and " n1 " not in finished.out and "last 50 runs" in finished.err
    assert len(cli("runs", "--format", "json").json["runs"]) == 52


def test_a_store_that_is_not_there_is_an_error_and_is_not_made(cli, tmp_path):
    finished = cli("runs")
    assert finished.code == 2 and "no store here" in finished.err
    assert not list(tmp_path.iterdir())


def test_a_held_write_and_an_undone_one(cli):
    @auditcore.writes(
        "refund:{order}", review=lambda action: action.arguments["order"] == "big", undo=lambda *_: None
    )
    def refund(order: str) -> str:
        return auditcore.current_action().id

    with auditcore.capture("big"), pytest.raises(auditcore.ReviewRequired) as held:
        refund("big")
    with auditcore.capture("small"):
        action = refund("small")
    auditcore.undo(action)
    assert (names(status="held"), names(status="undone")) == (["big"], ["small"])
    text = cli("show").out
    assert f"review {held.value.review_id}: pending" in text and "[UNDONE]" in text and "undone at 20" in text


def test_an_unsigned_log_says_so_and_a_signed_file_does_not(cli):
    snapshot = auditcore.DependencySnapshot(state={"budget": 5})
    with auditcore.audit("payment", snapshot=snapshot, sink=auditcore.FileSink("signed.jsonl")) as decision:
        decision.act(auditcore.Action("pay", {"amount": 3}))
    fields = decision.record.to_dict()
    del fields["record_id"]
    digest = hashlib.sha256(json.dumps(fields, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
    Path("unsigned.jsonl").write_text(json.dumps({**fields, "record_id": digest}) + "\n")
    assert "unsigned" in cli("runs", "unsigned.jsonl").out
    assert "decision payment(amount=3)" in cli("show", "unsigned.jsonl").out
    found = cli("runs", ".", "--format", "json").json["runs"]
    assert [(run["format"], run["signed"]) for run in found] == [("auditcore", True), ("auditable", False)]


@pytest.mark.parametrize("rare", [1, 1000], ids=["common terms", "rare terms"])
def test_filters_on_postgresql(postgres_store, midway, rare, monkeypatch):
    monkeypatch.setattr(run_queries, "_RARE", rare)
    assert names(source=postgres_store, labels={"subject": "ann"}, tool="pay", last=1) == ["b"]
    assert names(since=midway, resource="budget:ops") == ["c"]
    assert names(tool="pay", after=auditcore.runs(limit=1)[0].id) == ["b", "c"]
