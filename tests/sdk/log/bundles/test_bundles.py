"""What a bundle holds, what it keeps back, and when `export` refuses."""

import sqlite3
import tomllib
from contextlib import closing, suppress
from decimal import Decimal
from pathlib import Path

import pytest

import auditcore
from auditcore._log.bundles import gather as bundle_gather
from support import bundles, refunds
from support.bundles import envelope, files_of, lines_of, rows_of
from support.processes import python
from support.refunds import get_order, refund, serve
from support.shop import Shop

verify_bundle = bundles.documented_verifier()


@pytest.fixture
def export(cli):
    """Exports to b.zip, has both verifiers accept it, and returns its statement."""

    def run(*arguments, trust=None):
        done = cli("export", *arguments, "--out", "b.zip", "--format", "json")
        assert done.code == 0, done.err
        checked = cli("verify", "b.zip", "--format", "json").json
        assert (checked["problem"], checked["statement"]) == (None, done.json["statement"])
        keys = [{"public_key": cli("key").out, "roles": bundles.ROLES}]
        verify_bundle("b.zip", tomllib.loads(Path(trust).read_text())["keys"] if trust else keys)
        return done.json["statement"]

    return run


def kinds(run, *, own=True):
    return [envelope(line)["kind"] for line in lines_of("b.zip") if (envelope(line)["run"] == run) == own]


def alter_store(sql, *parameters):
    with closing(sqlite3.connect(".auditcore/log.db")) as database, database:
        assert database.execute(sql, parameters).rowcount


def test_a_run_with_its_approval_and_undo(store, export, cli):
    serve("s1", "Ada Other", "o1")
    run = serve("s2", "Bob", "o2", 500)
    serve("s3", "Cy Other", "o3")
    auditcore.execute(auditcore.approve(auditcore.reviews()[0].id, by="Dana").id)
    auditcore.undo(refunds.action_of(run), by="Eve", reason="a mistake")

    statement = export("--run", run[:8])

    assert {"review", "approved", "intent", "committed", "undo_started", "undone"} <= set(kinds(run))
    assert statement["selection"] == {"run": run}
    assert statement["counts"] == {"runs": 1, "actions": 1, "events": len(kinds(run))}
    assert b"Other" not in Path("b.zip").read_bytes()
    assert str(store).encode() not in Path("b.zip").read_bytes()
    for report in set(statement["files"]) - {"events.jsonl", "actions.csv"}:
        assert all(word in files_of("b.zip")[report] for word in (b"Dana", b"Eve", statement["key"].encode()))
    assert [(row["decision"], row["outcome"], row["decided_by"]) for row in rows_of("b.zip")] == [
        ("held", "", "Dana"),
        ("allowed", "undone", "Dana"),
    ]
    for command in ("show", "rank", "runs"):
        assert (
            cli(command, "b.zip", "--format", "json").json
            == cli(command, "--run", run, "--format", "json").json
        )


def test_it_verifies_on_a_machine_with_only_the_public_key(export, cli, tmp_path):
    export("--run", serve("s1", "Ada", "o1"))
    Path("public.pem").write_text(cli("key").out)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    code = "import sys; from auditcore._cli.app import main; main(sys.argv[1:])"
    arguments = ("verify", "../b.zip", "--key", "../public.pem")

    out = python(code, *arguments, cwd=elsewhere, env={"HOME": str(elsewhere)})

    assert out.startswith("OK") and "1 run with 1 action" in out
    assert not list(elsewhere.iterdir())


def test_report_verifies_the_bundle_that_it_reads(export, cli):
    export("--run", serve("s1", "Ada", "o1"))
    assert "Log verified" in cli("report", "b.zip").out
    Path("b.zip").write_bytes(Path("b.zip").read_bytes().replace(b"Ada", b"Eve"))
    assert "Log FAILED" in cli("report", "b.zip").out


def earlier_turn_then_refund():
    with auditcore.capture("chat", "thread", labels={"subject": "first"}):
        get_order("o1", "Ada")
        get_order("o2", "Unrelated")
    with auditcore.capture("chat", "thread") as run:
        refund("o1", "Ada", 5)
    return run.id


def test_of_an_earlier_turn_only_the_read_that_was_used(store, export):
    run = earlier_turn_then_refund()
    export("--run", run)
    assert kinds(run, own=False) == ["read"]
    assert b"Unrelated" not in Path("b.zip").read_bytes()
    assert [trace.id for trace in auditcore.runs("b.zip")] == [run]


def test_an_erased_read_of_another_run_comes_with_its_tombstone(export, cli):
    with auditcore.capture("chat", "thread", labels={"subject": "first"}):
        get_order("o1", "Ada")
    with auditcore.capture("chat", "thread", labels={"subject": "second"}) as run:
        refund("o1", "Ada", 5)
    assert cli("erase", "--subject", "first", "--by", "dpo", "--apply").code == 0
    export("--run", run.id)
    assert kinds(run.id, own=False) == ["read", "tombstone"]
    assert cli("verify", "b.zip", "--format", "json").json["erased"] == 1


def test_an_erased_run(export, cli):
    run = serve("s1", "Ada", "o1")
    cli("erase", "--subject", "s1", "--by", "dpo", "--apply")
    assert export("--run", run)["counts"]["actions"] == 1
    assert b"Ada" not in Path("b.zip").read_bytes()
    assert [(row["tool"], row["outcome"]) for row in rows_of("b.zip")] == [("[erased]", "committed")]


def test_a_review_that_an_earlier_turn_asked_for(export):
    serve("s1", "Ada", "o1", 500)
    auditcore.approve(auditcore.reviews()[0].id, by="Dana")
    run = serve("s1", "Ada", "o1", 500)

    statement = export("--run", run)

    assert kinds(run, own=False) == ["review", "approved"]
    assert not any(entry["withheld"] for entry in statement["borrowed"])
    assert [(row["review_state"], row["decided_by"]) for row in rows_of("b.zip")] == [("executed", "Dana")]


def test_a_review_that_two_customers_share_discloses_neither_to_the_other(export):
    first = serve("subject-one", "Ada", "o1", 500, conversation="chat-one")
    second = serve("subject-two", "Ada", "o1", 500, conversation="chat-two")
    export("--run", second)
    assert b"-one" not in Path("b.zip").read_bytes()
    assert [row["review_state"] for row in rows_of("b.zip")] == ["pending"]

    auditcore.approve(auditcore.reviews()[0].id, by="Dana")
    serve("subject-two", "Ada", "o1", 500, conversation="chat-two")
    export("--run", first)
    assert kinds(first, own=False) == ["intent"]
    assert b"-two" not in Path("b.zip").read_bytes()
    assert auditcore.runs("b.zip")[0].tool_calls[-1].guard.review.state == "executed"


def test_a_period_has_a_signed_count_and_each_actions_policy(store, export):
    shop = Shop()
    for tenant, invoice, amount in (("acme", "A", 100), ("Rival", "B", 7), ("acme", "C", 10**6)):
        with auditcore.capture("payer", labels={"tenant": tenant}), suppress(auditcore.ActionBlocked):
            shop.get_budget()
            shop.pay(invoice, amount)

    statement = export("--since", "1d", "--label", "tenant=acme")

    assert (statement["counts"]["runs"], statement["counts"]["actions"]) == (2, 1)
    assert statement["selection"]["labels"] == {"tenant": "acme"}
    assert statement["at"] - statement["selection"]["since"] == pytest.approx(86_400e6, rel=0.01)
    rows = rows_of("b.zip")
    assert [(row["resource"], row["cost"], row["decision"], row["tenant"]) for row in rows] == [
        ("invoice:A", "100", "allowed", "acme"),
        ("invoice:C", "1000000", "blocked", "acme"),
    ]
    assert all(row["policy"].endswith("affordable") and row["policy_digest"] for row in rows)
    assert b"Rival" not in Path("b.zip").read_bytes()
    assert [run["id"] for run in export("--last", "2")["runs"]] == [run.id for run in auditcore.runs()[1:]]
    assert export("--status", "blocked")["counts"]["runs"] == 1


def test_a_period_with_no_run_is_a_signed_zero(export, cli):
    serve("s1", "Ada", "o1")
    assert export("--until", "2001-01-01")["counts"] == {"runs": 0, "actions": 0, "events": 0}
    assert "no run matches" in cli("export", "--tool", "typo", "--out", "b.zip").err


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        *(
            (formula, f"'{formula}")
            for formula in ("=1+1", "+1", "-2+3", "@SUM(A1)", "  =1", '"=1', "\uff1d1")
        ),
        ("a;=1+1", "a;'=1+1"),
        ("\t=1\r\n=2", r"\t=1\r\n=2"),
        ('Zoë, "a-b"', 'Zoë, "a-b"'),
    ],
)
def test_text_never_becomes_a_formula(export, text, cell):
    @auditcore.writes("{name}", cost="amount")
    def credit(name, amount):
        return "ok"

    with auditcore.capture("run", text, labels={"subject": text}):
        credit(text, Decimal("-5.50"))
    export()
    (row,) = rows_of("b.zip")
    assert (row["resource"], row["subject"], row["conversation"], row["cost"]) == (cell, cell, cell, "-5.50")


def test_a_file_sinks_log(export):
    sink = auditcore.FileSink("log.jsonl")
    for amount in (1, 2):
        with auditcore.audit("pay", snapshot=auditcore.DependencySnapshot({}), sink=sink) as decision:
            decision.act(auditcore.Action("pay", {"amount": amount}))
    export("log.jsonl")
    assert [step.args for step in auditcore.runs("b.zip")[0].steps] == [{"amount": 1}, {"amount": 2}]


def test_roles_and_retirement(export, cli, monkeypatch):
    become = refunds.set_up_fleet(cli, monkeypatch)
    trust = "keys/trust.toml"
    run = serve("s1", "Ada", "o1", 500)
    become("approver")
    auditcore.approve(auditcore.reviews()[0].id, by="Dana")
    become("worker")
    export("--run", run, trust=trust)
    worker = cli("key", "--format", "json").json["id"]

    Path("no-approver.toml").write_text(Path(trust).read_text().replace('"approve"', '"record"'))
    assert "does not have the approve role" in cli("verify", "b.zip", "--key", "no-approver.toml").out

    assert cli("fleet", "retire", "worker").code == 0
    checked = cli("verify", "b.zip")
    assert checked.code == 0 and f"Key {worker} is retired" in checked.out

    become("approver")
    auditcore.reject(auditcore.reviews()[0].id, by="Dana")
    become("worker")
    refused = cli("export", "--run", run, "--out", "late.zip")
    assert refused.code == 2 and "was retired" in refused.err


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE events SET content = CAST('{}' AS BLOB) WHERE run = ? AND kind = 'committed'",
        "UPDATE events SET content = CAST('[' AS BLOB) WHERE run = ? AND kind = 'intent'",
        "UPDATE events SET content = NULL, salt = NULL WHERE run = ? AND kind = 'read'",
        "DELETE FROM events WHERE run = ? AND kind = 'read'",
        "DELETE FROM events WHERE run = ? AND kind IN ('undo_started', 'undone')",
        "UPDATE events SET run = 'f' WHERE run = ? AND kind IN ('undo_started', 'undone')",
    ],
)
@pytest.mark.parametrize("by_id", [True, False])
def test_export_refuses_what_does_not_verify(cli, sql, by_id):
    run = serve("s1", "Ada", "o1")
    auditcore.undo(refunds.action_of(run), by="Eve")
    serve("s2", "Bob", "o2")
    alter_store(sql, run)

    refused = cli("export", *(("--run", run) if by_id else ("--since", "1d")), "--out", "b.zip")

    assert refused.code == 1 and "event " in refused.err and "Nothing was exported" in refused.err
    assert not Path("b.zip").exists()


def test_a_changed_read_in_another_run_stops_the_export(cli):
    run = earlier_turn_then_refund()
    alter_store("UPDATE events SET content = CAST('{}' AS BLOB) WHERE kind = 'read'")
    assert cli("export", "--run", run, "--out", "b.zip").code == 1


def test_other_damage_stops_a_count_but_not_one_run(export, cli):
    run = serve("s1", "Ada", "o1")
    other = serve("s2", "Bob", "o2")
    alter_store("UPDATE events SET content = CAST('{}' AS BLOB) WHERE run = ? AND kind = 'read'", other)
    export("--run", run)
    assert cli("export", "--label", "subject=s1", "--out", "b.zip").code == 1


def test_a_run_hidden_from_the_index_stops_a_count(cli):
    serve("s1", "Ada", "o1")
    alter_store("DELETE FROM terms WHERE seq = 1")
    assert "indexes differ" in cli("export", "--since", "1d", "--out", "b.zip").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "either --out"),
        (("--out", "x.zip", "--content"), "--content goes with --otlp"),
        (("--out", "x.zip", "--run", "nope"), "there is no run"),
        (("--out", ".auditcore/log.db"), "would be overwritten"),
        (("b.zip", "--out", "x.zip"), "a bundle already"),
        (("ledger.txt", "--out", "x.zip"), "not an auditcore store"),
    ],
)
def test_unusable_arguments(export, cli, arguments, message):
    export("--run", serve("s1", "Ada", "o1"))
    refused = cli("export", *arguments)
    assert refused.code == 2 and message in refused.err
    assert cli("verify").code == 0


def test_no_bundle_is_made_that_could_not_be_read(cli):
    serve("s1", "Ada", "o1")
    auditcore.configure(max_file_bytes=5000)
    assert "max_file_bytes" in cli("export", "--out", "b.zip").err
    assert not Path("b.zip").exists()


def test_an_erasure_during_an_export_is_not_taken_for_tampering(cli, monkeypatch):
    run, choose = serve("s1", "Ada", "o1"), bundle_gather._matching

    def erase_then_choose(*arguments):
        cli("erase", "--subject", "s1", "--by", "dpo", "--apply")
        return choose(*arguments)

    monkeypatch.setattr(bundle_gather, "_matching", erase_then_choose)
    refused = cli("export", "--run", run, "--out", "b.zip")
    assert refused.code == 2 and "export again" in refused.err
