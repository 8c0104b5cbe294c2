import time
from pathlib import Path

import pytest

import auditcore
from auditcore.adapter import open_run
from support.refunds import action_of, process, serve


def alerts(cli, *arguments):
    done = cli("status", *arguments, "--format", "json")
    assert done.code == (1 if done.json["alerts"] else 0) and done.json["ok"] == (not done.code)
    return [(alert["kind"], alert["id"]) for alert in done.json["alerts"]]


def test_a_store_that_is_not_there_is_not_healthy(store, cli):
    for _ in range(2):
        missing = cli("status")
        assert missing.code == 2 and "no store here yet" in missing.err


def test_finished_work_is_fine(store, cli):
    serve("c-1", "Ada", "A1")
    assert alerts(cli, "--review-age", "0s", "--run-age", "0s") == alerts(cli, store) == []
    assert cli("status").out.startswith("OK: ")


def test_a_review_is_an_alert_once_old_until_it_has_run(store, cli):
    serve("c-1", "Ada", "A1", 500)
    (review,) = auditcore.reviews()
    assert alerts(cli) == [] and "1 open review" in cli("status").out
    assert alerts(cli, "--review-age", "0s") == [("old_review", review.id)]
    auditcore.approve(review.id)
    assert "approved, but it has not run" in cli("status", "--review-age", "0s").out
    auditcore.execute(review.id)
    assert alerts(cli, "--review-age", "0s") == []


def test_an_approval_that_lapsed_unused_is_an_alert(cli, monkeypatch):
    serve("c-1", "Ada", "A1", 500)
    (review,) = auditcore.reviews()
    auditcore.approve(review.id, expires_in=60)
    later = time.time() + 7200
    monkeypatch.setattr(time, "time", lambda: later)
    assert alerts(cli) == [("lapsed_approval", review.id)]
    assert alerts(cli, "--since", "1h") == []


def test_a_doubt_is_an_alert_until_it_is_resolved(store, cli):
    action = action_of(serve("c-1", "Ada\x1b[2J", "A1", then="raise"))
    assert alerts(cli) == [("in_doubt", action)]
    assert "refund: TimeoutError: no answer about Ada\\x1b[2J" in cli("status").out
    auditcore.resolve(action, "happened")
    assert alerts(cli) == []


def test_a_failed_undo_is_an_alert_until_it_succeeds(store, cli):
    action = action_of(serve("c-1", "Ada", "A1"))
    Path("bank-is-down").touch()
    for _ in range(2):
        with pytest.raises(ConnectionError):
            auditcore.undo(action)
    assert alerts(cli) == [("failed_undo", action)]
    Path("bank-is-down").unlink()
    auditcore.undo(action)
    assert alerts(cli) == []


def test_a_running_action_is_no_alert_until_its_process_dies(store, cli):
    with process("serve('c-1', 'Ada', 'A1', then='wait')") as worker:
        assert worker.stdout.readline() == "paid\n"
        assert alerts(cli) == [] and "1 action running" in cli("status").out
        assert {kind for kind, _ in alerts(cli, "--run-age", "0s")} == {"in_doubt", "incomplete_run"}
    while not (found := alerts(cli)):  # The server frees the lock once it notices the closed socket.
        time.sleep(0.02)
    (run,) = auditcore.runs()
    assert found == [("in_doubt", action_of(run.id))]
    auditcore.resolve(action_of(run.id), "happened")
    assert alerts(cli, "--run-age", "0s") == [("incomplete_run", run.id)]
    assert alerts(cli, "--run-age", "0s", "--since", "now") == []


def test_a_run_that_lost_steps_is_an_alert(cli):
    run = open_run("support")
    with pytest.warns(auditcore.AuditWarning), run.observing():
        raise RuntimeError("an adapter's own bug")
    run.end()
    assert alerts(cli) == [("incomplete_run", run.run_id)]
