"""What can be proved against a checkpoint without the log."""

import json
from pathlib import Path

import pytest

import auditcore
from auditcore._log import log
from auditcore._log.opening import current_log
from auditcore._report import bundle
from support import bundles
from support.refunds import serve


@pytest.fixture
def checkpoint(cli, monkeypatch):
    monkeypatch.setattr(log, "SEAL_EVERY", 5)

    def keep(name, *arguments):
        Path(name).write_text(cli("checkpoint", *arguments).out)

    return keep


def test_a_bundle_proves_that_its_run_is_in_a_checkpoint(store, cli, checkpoint):
    runs = [serve("c-1", "Ada", order) for order in range(3)]
    checkpoint("c.json")
    later = serve("c-1", "Ada", "later")
    keys = [{"public_key": cli("key").out, "roles": bundles.ROLES}]
    for run in runs:
        assert cli("export", "--run", run, "--checkpoint", "c.json", "--out", "b.zip").code == 0
        assert (
            "All of its events are in the checkpoint" in cli("verify", "b.zip", "--checkpoint", "c.json").out
        )
        bundles.documented_verifier()("b.zip", keys, json.loads(Path("c.json").read_text()))
    refused = cli("export", "--run", later, "--checkpoint", "c.json", "--out", "b.zip")
    assert refused.code == 1 and "it came after the checkpoint" in refused.err


def test_a_checkpoint_extends_an_earlier_one(store, cli, checkpoint):
    serve("c-1", "Ada", "A1")
    checkpoint("monday.json")
    for order in range(3):
        serve("c-1", "Ada", order)
    checkpoint("tuesday.json", "--extends", "monday.json")
    checkpoint("bare.json")
    assert "it extends the checkpoint" in cli("verify", "tuesday.json", "--checkpoint", "monday.json").out
    assert cli("verify", "bare.json", "--checkpoint", "tuesday.json").code == 0
    assert cli("verify", "--checkpoint", "tuesday.json").code == 0
    assert "holds no proof" in cli("verify", "bare.json", "--checkpoint", "monday.json").out
    assert "before the checkpoint" in cli("verify", "monday.json", "--checkpoint", "tuesday.json").out
    assert cli("verify", "monday.json").code == 2


def test_a_history_that_was_rewritten_with_the_key_proves_nothing(cli, checkpoint):
    serve("c-1", "Ada", "A1")
    checkpoint("honest.json")
    auditcore.configure(store="rewritten.db")
    run = serve("c-1", "Eve", "A1")
    checkpoint("twin.json")
    serve("c-1", "Ada", "A2")
    checkpoint("later.json", "--extends", "twin.json")
    cli("export", "--run", run, "--checkpoint", "twin.json", "--out", "b.zip")
    for source, why in [("twin.json", "different logs"), ("later.json", "not pass"), ("b.zip", "not pass")]:
        refused = cli("verify", source, "--checkpoint", "honest.json")
        assert refused.code == 1 and why in refused.out
    assert cli("checkpoint", "--extends", "honest.json").code == 1
    assert cli("export", "--run", run, "--checkpoint", "honest.json", "--out", "b.zip").code == 1


def test_a_run_whose_sealed_end_was_removed_is_not_exported(store, cli, checkpoint):
    run = serve("c-1", "Ada", "A1")
    serve("c-1", "Ada", "A2")
    checkpoint("c.json")
    last = current_log().store.latest(run).seq
    with current_log().store.writing() as session:
        session.execute("DELETE FROM events WHERE seq = ?", [last])
    assert f"event {last}: it is missing" in cli("export", "--run", run, "--out", "b.zip").err


def test_a_long_period_has_several_reports_and_one_table(cli, monkeypatch):
    monkeypatch.setattr(bundle, "_RUNS_IN_A_REPORT", 2)
    runs = [serve("c-1", "Ada", order) for order in range(3)]
    assert cli("export", "--out", "b.zip").code == cli("verify", "b.zip").code == 0
    files = bundles.files_of("b.zip")
    assert b"runs 1 to 2 of 3" in files["report.md"] and b"runs 3 to 3 of 3" in files["report-2.html"]
    assert [row["run"] for row in bundles.rows_of("b.zip")] == runs
