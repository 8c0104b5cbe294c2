import os
import subprocess
from pathlib import Path

import pytest

import auditcore
from auditcore._log.opening import current_log
from support.refunds import paid, process, serve, set_up_fleet, stored_text


@pytest.fixture
def become(cli, monkeypatch):
    return set_up_fleet(cli, monkeypatch)


def test_one_command_sets_up_a_fleet_and_prints_a_workers_environment(cli):
    printed = cli("fleet", "init", "fleet's keys").out
    script = f'{printed}\ncat "$AUDITCORE_KEY" "$AUDITCORE_TRUST" "$AUDITCORE_SECRET"'
    assert subprocess.run(["sh", "-c", script], check=True, capture_output=True).stdout.count(b"BEGIN") == 4
    folder = Path("fleet's keys")
    for name in ("worker.pem", "approver.pem", "eraser.pem", "secret"):
        assert (folder / name).stat().st_mode & 0o777 == 0o600
    before = {path: path.read_bytes() for path in folder.iterdir()}
    again = cli("fleet", "init", folder)
    assert again.code == 2 and "exists already" in again.err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_store_can_be_carried_over_to_a_fleet(cli, monkeypatch):
    serve("c-1", "Ada", "A1")
    own = Path(os.environ["XDG_CONFIG_HOME"], "auditcore").rename("keys")
    (own / "key.pem").rename(own / "worker.pem")
    set_up_fleet(cli, monkeypatch)
    serve("c-1", "Ada", "A1")
    assert paid() == ["A1"] and cli("verify").code == 0


def test_a_workers_key_cannot_approve_reject_or_erase(store, become, cli):
    serve("c-1", "Ada", "A1", 500)
    (review,) = auditcore.reviews()
    before = stored_text()
    for command, role in [
        (["review", "approve", review.id], "approve"),
        (["review", "reject", review.id], "approve"),
        (["erase", "--subject", "c-1", "--apply"], "erase"),
        (["prune", "--before", "now", "--apply"], "erase"),
    ]:
        refused = cli(*command)
        assert refused.code == 2 and f"does not have the {role} role" in refused.err
    assert stored_text() == before

    become("approver")
    auditcore.approve(review.id)
    become("worker")
    auditcore.execute(review.id)
    become("eraser")
    assert cli("erase", "--subject", "c-1", "--apply").code == 0
    assert paid() == ["A1"] and "Ada" not in stored_text()
    assert len(cli("verify", "--format", "json").json["keys"]) == 3


def test_a_worker_that_ignores_the_trust_file_convinces_nobody(store, become, cli):
    serve("c-1", "Ada", "A1", 500)
    (review,) = auditcore.reviews()
    with process(f"auditcore.approve({review.id!r})", AUDITCORE_TRUST="") as worker:
        assert worker.wait() == 0
    with pytest.raises(auditcore.ReviewRequired):
        auditcore.execute(review.id)
    assert paid() == [] and "does not have the approve role" in cli("verify").out


def test_a_tombstone_by_a_workers_key_does_not_verify(become, cli, monkeypatch):
    serve("c-1", "Ada", "A1")
    with monkeypatch.context() as patch:
        patch.delenv("AUDITCORE_TRUST")
        assert cli("erase", "--subject", "c-1", "--apply").code == 0
    assert "no signed tombstone covers it" in cli("verify").out


def test_a_rotation_keeps_earlier_events_and_stops_the_old_key(store, become, cli):
    with process("serve('c-1', 'Ada', 'A1'); print(flush=True); input(); serve('c-1', 'Ada', 'A2')") as old:
        old.stdout.readline()
        assert cli("fleet", "add", "worker-2", "--role", "record").code == 0
        size = current_log().store.size()
        retired = cli("fleet", "retire", "Worker", "--format", "json")
        assert (retired.code, retired.json["size"], retired.json["disowned"]) == (0, size, 0)
        old.communicate("\n")
    assert current_log().store.size() == size
    become("worker-2")
    serve("c-1", "Ada", "A1")
    serve("c-1", "Ada", "A3")
    assert paid() == ["A1", "A3"] and cli("verify").code == 0
    assert "retired already" in cli("fleet", "retire", "worker").err


def test_a_stolen_key_is_retired_at_an_earlier_checkpoint(become, cli):
    serve("c-1", "Ada", "A1")
    Path("checkpoint.json").write_text(cli("checkpoint").out)
    size = current_log().store.size()
    serve("c-1", "Thief", "T1")
    with current_log().store.writing() as session:
        session.execute("UPDATE events SET content = NULL WHERE seq = ?", [size + 2])
    assert "No key was retired" in cli("fleet", "retire", "worker").err

    retired = cli("fleet", "retire", "worker", "--checkpoint", "checkpoint.json")
    assert retired.code == 1 and f"It signed {size} events since then" in retired.out
    verified = cli("verify", "--format", "json").json
    assert (verified["events"], verified["bad_event"]) == (size, size + 1) and "retired" in verified[
        "problem"
    ]

    cli("fleet", "add", "worker-2", "--role", "record")
    become("worker-2")
    serve("c-1", "Thief", "T1")
    serve("c-1", "Ada", "A2")
    assert paid() == ["A1", "T1", "A2"] and len(auditcore.runs(status="blocked")) == 1


def test_edits_keep_the_comments_of_a_file_saved_on_windows(become, cli):
    serve("c-1", "Ada", "A1")
    trust = Path("keys/trust.toml")
    trust.write_text("# Café team\n" + trust.read_text().rstrip(), "utf-8-sig", newline="\r\n")
    added = cli("fleet", "add", "zoë@example.com", "--role", "Approve, erase", "--format", "json").json
    assert added["roles"] == ["approve", "erase"]
    assert cli("fleet", "retire", added["id"]).code == 0
    assert trust.read_text("utf-8").startswith("# Café team\n") and cli("verify").code == 0


def test_a_key_made_on_another_machine_is_added_by_its_public_half(become, cli):
    become("remote")
    Path("remote.pub").write_text(cli("key", "--create").out)
    added = cli(
        "fleet", "add", "laptop", "--role", "record", "--public-key", "remote.pub", "--format", "json"
    )
    assert added.json["private_key"] is None and not Path("keys/laptop.pem").exists()
    serve("c-1", "Ada", "A1")
    assert list(cli("verify", "--format", "json").json["keys"]) == [added.json["id"]]


def test_mistakes_leave_the_trust_file_alone(become, cli):
    serve("c-1", "Ada", "A1")
    Path("worker.pub").write_text(cli("key").out)
    before = Path("keys/trust.toml").read_text()
    for arguments, cause in [
        (["add", "x", "--role", "aprove"], "did you mean 'approve'"),
        (["add", 'x"\nroles', "--role", "record"], "cannot name a key"),
        (["add", "../x", "--role", "record"], "cannot name a key"),
        (["add", "WORKER", "--role", "record"], "already"),
        (["add", "x", "--role", "erase", "--public-key", "worker.pub"], "listed already"),
        (["add", "x", "--role", "record", "--trust", "worker.pub"], "only a TOML trust file"),
        (["retire", "wroker"], "did you mean 'worker'"),
        (["retire", "worker", "--checkpoint", "worker.pub"], "not a signed checkpoint"),
        (["grant", "worker"], "only a PostgreSQL store has roles"),
    ]:
        refused = cli("fleet", *arguments)
        assert refused.code == 2 and cause in refused.err
    assert Path("keys/trust.toml").read_text() == before
