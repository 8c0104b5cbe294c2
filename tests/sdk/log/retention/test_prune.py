import time
from contextlib import contextmanager
from unittest import mock

import auditcore
from auditcore._log.stores import queries
from support.refunds import action_of, get_order, paid, serve, stored_text


@contextmanager
def days_ago(days):
    real = time.time_ns
    with mock.patch("time.time_ns", lambda: real() - days * 86400 * 10**9):
        yield


def prune(cli, *arguments):
    done = cli("prune", *arguments, "--apply", "--format", "json")
    assert done.code == 0, done.err
    assert cli("verify").code == 0
    return done.json


def test_old_runs_go_and_new_ones_stay(store, cli, monkeypatch):
    monkeypatch.setattr(queries, "_SCAN", 4)
    with days_ago(100):
        old = [serve("c-1", "Ada", "A1"), serve("c-1", "Ada", "A2")]
    serve("c-2", "Bob", "B1")
    assert "Would erase" in cli("prune", "--before", "90d").out and "Ada" in stored_text()
    assert [run["id"] for run in prune(cli, "--before", "90d")["runs"]] == old
    assert "Ada" not in stored_text() and "Bob" in stored_text()
    assert prune(cli, "--before", "90d")["runs"] == []
    serve("c-1", "Ada", "A1")
    assert paid() == ["A1", "A2", "B1"]


def test_actions_outlive_their_chat_and_can_still_be_found_undone_and_erased(store, cli):
    with days_ago(3000):
        serve("c-3", "Cy", "C1")
    with days_ago(100):
        with auditcore.capture("small talk", labels={"subject": "c-1"}):
            get_order("A0", "chatter")
        run = serve("c-1", "Ada", "A1")
    result = prune(cli, "--before", "90d", "--actions-before", "7y")
    assert (len(result["runs"]), result["actions"]) == (3, 1)
    assert "Cy" not in stored_text() and "chatter" not in stored_text()

    (trace,) = auditcore.runs(labels={"subject": "c-1"})
    assert [step.args["amount"] for step in trace.steps if step.name == "refund"] == [10]
    assert auditcore.undo(action_of(run))
    assert cli("erase", "--subject", "c-1", "--apply").code == 0
    assert "Ada" not in stored_text()


def test_an_action_is_as_old_as_its_last_event(cli):
    with days_ago(100):
        run = serve("c-1", "Ada", "A1")
    auditcore.resolve(action_of(run), "not_happened", reason="the bank returned it")
    assert prune(cli, "--before", "90d")["actions"] == 0
    assert "refunded 10 to Ada" in stored_text()
    assert prune(cli, "--before", "now")["actions"] == 1


def test_what_is_open_is_kept_and_listed(store, cli):
    with days_ago(100):
        doubt = action_of(serve("c-1", "Ada", "A1", then="raise"))
        serve("c-2", "Bob", "B1", 500)
    (review,) = auditcore.reviews()
    assert [item["id"] for item in prune(cli, "--before", "90d")["kept"]] == [doubt, review.id]
    assert auditcore.reviews() == [review]


def test_a_kept_decision_record_keeps_the_label_that_finds_it(cli):
    snapshot = auditcore.DependencySnapshot({"customer": "Ada"})
    with days_ago(100), auditcore.capture("scoring", labels={"subject": "c-1"}):
        get_order("A1", "chatter")
        with auditcore.audit("score", snapshot=snapshot):
            pass
    prune(cli, "--before", "90d", "--actions-before", "1y")
    assert "chatter" not in stored_text() and "Ada" in stored_text()
    cli("erase", "--subject", "c-1", "--apply")
    assert "Ada" not in stored_text() and "c-1" not in stored_text()


def test_tombstones_are_never_pruned(cli):
    with days_ago(100):
        serve("c-1", "Ada", "A1")
        cli("erase", "--subject", "c-1", "--apply", "--reason", "request 88")
    assert prune(cli, "--before", "now")["runs"] == []
    assert "request 88" in stored_text()


def test_dates_that_would_erase_too_much_are_refused(cli):
    serve("c-1", "Ada", "A1")
    assert "in the future" in cli("prune", "--before", "2999-01-01", "--apply").err
    assert "must be earlier" in cli("prune", "--before", "1y", "--actions-before", "now", "--apply").err
    assert "Ada" in stored_text()
