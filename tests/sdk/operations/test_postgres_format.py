"""The dump was written by the first release (tests/formats/make_postgres.py), and must open for good."""

import shutil
from pathlib import Path

import pytest

import auditcore
from support.refunds import paid, serve

FIXTURE = Path(__file__).parents[2] / "formats" / "v1" / "postgres"


@pytest.fixture(autouse=True)
def restored(postgres_store, postgres_server, monkeypatch):
    postgres_server.sql((FIXTURE / "dump.sql").read_text(), url=postgres_store)
    monkeypatch.setenv("AUDITCORE_TRUST", shutil.copy(FIXTURE / "trust.toml", "trust.toml"))
    monkeypatch.setenv("AUDITCORE_SECRET", str(FIXTURE / "secret"))


def test_it_verifies_and_reads_whole(cli):
    verified = cli("verify", "--checkpoint", FIXTURE / "checkpoint.json", "--format", "json").json
    assert verified["ok"] and verified["events"] == verified["checkpoint"]
    assert len(verified["keys"]) == 4 and verified["erased"] > 0

    last_calls = [[step for step in run.steps if step.guard][-1] for run in auditcore.runs()]
    assert [step.status for step in last_calls] == ["ok", "ok", "undone", "in_doubt", "ok", "held"]
    assert last_calls[0].result == "refunded 10 to Zoë" and last_calls[1].guard.erased
    assert last_calls[4].guard.review.decided_by == "finance"
    assert [run.steps[0].args["order"] for run in auditcore.runs(labels={"tenant": "north"})] == ["paid"]
    alerts = cli("status", "--review-age", "0s", "--format", "json").json["alerts"]
    assert [alert["kind"] for alert in alerts] == ["in_doubt", "old_review"]


def test_the_gate_goes_on_from_it(cli, monkeypatch):
    added = cli("fleet", "add", "today", "--role", "record,approve", "--format", "json").json
    monkeypatch.setenv("AUDITCORE_KEY", added["private_key"])
    for order in ("paid", "erased", "in-doubt", "new"):
        serve("c-1", "Zoë", order)
    (review,) = auditcore.reviews()
    auditcore.execute(auditcore.approve(review.id).id)
    assert paid() == ["new", "pending"] and cli("verify").code == 0
