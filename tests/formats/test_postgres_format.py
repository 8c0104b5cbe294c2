"""Each dump was written by a release (tests/formats/make_postgres.py), and must open for good."""

import shutil
import subprocess
from pathlib import Path

import psycopg
import pytest

import auditcore
from auditcore._log.stores.postgres import schema
from support.postgres import program
from support.refunds import paid, serve

FORMATS = Path(__file__).parents[1] / "formats"


@pytest.fixture(autouse=True)
def restored(request, postgres_store, postgres_server, monkeypatch):
    folder = FORMATS / getattr(request, "param", "v1") / "postgres"
    postgres_server.sql((folder / "dump.sql").read_text(), url=postgres_store)
    shutil.copy(folder / "checkpoint.json", ".")
    monkeypatch.setenv("AUDITCORE_TRUST", shutil.copy(folder / "trust.toml", "trust.toml"))
    monkeypatch.setenv("AUDITCORE_SECRET", str(folder / "secret"))


@pytest.mark.parametrize("restored", ["v1", "v2"], indirect=True)
def test_it_verifies_and_reads_whole(cli):
    verified = cli("verify", "--checkpoint", "checkpoint.json", "--format", "json").json
    assert verified["ok"] and verified["events"] == verified["checkpoint"]
    assert len(verified["keys"]) == 4 and verified["erased"] > 0

    last_calls = [[step for step in run.steps if step.guard][-1] for run in auditcore.runs()]
    assert [step.status for step in last_calls] == ["ok", "ok", "undone", "in_doubt", "ok", "held"]
    assert last_calls[0].result == "refunded 10 to Zoë" and last_calls[1].guard.erased
    assert last_calls[4].guard.review.decided_by == "finance"
    assert [run.steps[0].args["order"] for run in auditcore.runs(labels={"tenant": "north"})] == ["paid"]
    alerts = cli("status", "--review-age", "0s", "--format", "json").json["alerts"]
    assert [alert["kind"] for alert in alerts] == ["in_doubt", "old_review"]


@pytest.fixture
def today(cli, monkeypatch):
    added = cli("fleet", "add", "today", "--role", "record,approve", "--format", "json").json
    monkeypatch.setenv("AUDITCORE_KEY", added["private_key"])


def test_the_gate_goes_on_from_it_once_it_is_upgraded(today, cli):
    (review,) = auditcore.reviews()
    with pytest.raises(auditcore.StoreError, match="run `auditcore upgrade`"):
        auditcore.approve(review.id)
    assert cli("checkpoint").code == cli("export", "--out", "b.zip").code == 0
    assert "now has format 2" in cli("upgrade").out and "already" in cli("upgrade").out
    for order in ("paid", "erased", "in-doubt", "new"):
        serve("c-1", "Zoë", order)
    auditcore.execute(auditcore.approve(review.id).id)
    assert paid() == ["new", "pending"]
    assert cli("verify", "--checkpoint", "checkpoint.json").code == 0


@pytest.mark.parametrize("restored", ["v2"], indirect=True)
def test_the_gate_goes_on_through_the_function_that_was_stored(today, cli):
    for order in ("paid", "erased", "in-doubt", "new"):
        serve("c-1", "Zoë", order)
    assert paid() == ["new"] and cli("verify", "--checkpoint", "checkpoint.json").code == 0


def test_an_upgrade_renews_grants_and_shuts_out_the_first_release(
    today, cli, postgres_store, postgres_server, monkeypatch
):
    def sql(statement, url=postgres_store):
        return postgres_server.sql(f"SET search_path = auditcore; {statement}", url=url)

    def back_up(url):
        subprocess.run([program("pg_dump"), "-n", "auditcore", "-f", "log.sql", url], check=True)

    worker, reader = (f"{name}_{postgres_store.rpartition('/')[2]}" for name in ("worker", "reader"))
    as_worker, as_reader = (postgres_store.replace("postgres@", f"{role}@") for role in (worker, reader))
    sql(f"""CREATE ROLE {worker} LOGIN; CREATE ROLE {reader} LOGIN;
        GRANT USAGE ON SCHEMA auditcore TO {worker}, {reader};
        GRANT SELECT ON meta, events, terms, unfinished TO {worker}, {reader};
        GRANT INSERT ON events, terms, unfinished TO {worker}; GRANT DELETE ON unfinished TO {worker}""")
    back_up(as_reader)
    refused = cli("upgrade", as_worker)
    assert refused.code == 2 and "owner" in refused.err
    with monkeypatch.context() as cut_short:
        cut_short.setattr(schema, "_OWNER", "SELECT pg_terminate_backend(pg_backend_pid())")
        assert cli("upgrade").code == 2
    assert cli("upgrade", "--format", "json").json["roles"] == [worker]
    back_up(as_reader)
    back_up(as_worker)

    old_insert = (
        "INSERT INTO events SELECT 999, 'r', 1, kind, at, envelope, signature FROM events WHERE seq = 1"
    )
    with pytest.raises(psycopg.errors.CheckViolation, match="upgrade auditcore"):
        sql(old_insert)
    monkeypatch.setenv("AUDITCORE_STORE", as_worker)
    serve("c-1", "Zoë", "new")
    assert paid() == ["new"] and cli("verify", as_reader).code == 0


def test_what_the_first_release_stored_can_be_erased_after_the_upgrade(cli, monkeypatch):
    added = cli("fleet", "add", "today", "--role", "record,erase", "--format", "json").json
    monkeypatch.setenv("AUDITCORE_KEY", added["private_key"])
    erased_before = cli("verify", "--format", "json").json["erased"]
    assert cli("upgrade").code == 0

    pruned = cli("prune", "--before", "0s", "--apply")
    assert pruned.code == 0, pruned.err
    verified = cli("verify", "--checkpoint", "checkpoint.json", "--format", "json").json
    assert verified["ok"] and verified["erased"] > erased_before
    assert not auditcore.runs(labels={"tenant": "north"})


def test_extending_a_checkpoint_of_the_first_release_is_refused_with_a_remedy(today, cli):
    assert cli("upgrade").code == 0
    refused = cli("checkpoint", "--extends", "checkpoint.json")
    assert refused.code == 2 and "auditcore verify --checkpoint" in refused.err
