import random
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

import auditcore
from auditcore._log.index import term
from auditcore._log.opening import current_log
from auditcore._log.retention import tombstones
from auditcore.adapter import ToolRequest, open_run
from support.refunds import action_of, get_order, paid, process, refund, send_voucher, serve, stored_text

ADA, BOB = "Ada Quillfeather", "Bob Marrowgate"


def erase(cli, subject="c-1", *more):
    done = cli("erase", "--subject", subject, "--apply", "--format", "json", *more)
    assert done.code == 0, done.err
    verified = cli("verify")
    assert verified.code == 0, verified.out
    return done.json


def kept(result):
    return [(item["kind"], item["id"]) for item in result["kept"]]


def file_bytes():
    """Read by another process: opening the file here would drop this one's locks on it."""
    code = "print(b''.join(p.read_bytes() for p in Path('.auditcore').iterdir()).hex())"
    with process(code) as reader:
        return bytes.fromhex(reader.stdout.read())


def test_it_shows_what_would_go_and_acts_only_with_apply(store, cli):
    run = serve("c-1", ADA, "A1")
    before = stored_text()
    shown = cli("erase", "--subject", "c-1")
    assert shown.code == 0
    assert "(1 action) in 1 run" in shown.out and run in shown.out and "--apply" in shown.out
    assert stored_text() == before
    planned = cli("erase", "--subject", "c-1", "--format", "json").json
    assert erase(cli) == {**planned, "applied": True}


def test_one_subject_goes_and_the_others_stay_whole(store, cli):
    ada, bob = serve("c-1", ADA, "A1"), serve("c-2", BOB, "B1")
    serve("c-1", ADA, "A2")
    whole = cli("show", "--run", bob, "--format", "json").json
    result = erase(cli, "c-1", "--by", "dpo", "--reason", "request 88")

    assert ADA not in stored_text() and "c-1" not in stored_text() and "A1" not in stored_text()
    assert cli("show", "--run", bob, "--format", "json").json == whole
    assert cli("verify", "--format", "json").json["erased"] == result["events"] > 0
    assert "erased" in cli("show", "--run", ada).out
    assert [run.id for run in auditcore.runs(tool="refund")] == [bob]
    assert '"by":"dpo","reason":"request 88"' in stored_text()
    assert erase(cli)["runs"] == []


def test_an_erased_payment_is_not_paid_again_under_its_business_key(store, cli):
    serve("c-1", ADA, "A1")
    erase(cli)
    with auditcore.capture("again"):
        get_order("A1", ADA)
        with pytest.raises(auditcore.ActionBlocked, match=r"already done.*erased"):
            refund("A1", ADA, 10)
    assert paid() == ["A1"]


def test_an_erased_payment_is_not_paid_again_under_its_default_key(store, cli):
    def dispatch(*, ask):
        run = open_run("agent", conversation="chat", labels={"subject": "c-1"})
        if ask:
            run.begin("decision").finish(calls=[ToolRequest("call-1", "send_voucher", {"name": ADA})])
        step = run.begin("tool_call", "send_voucher", {"name": ADA}, call_id="call-1")
        try:
            with step.active():
                send_voucher(ADA)
        finally:
            step.finish()
            run.end()

    dispatch(ask=True)
    erase(cli)
    with pytest.raises(auditcore.ActionBlocked, match="already done"):
        dispatch(ask=False)
    assert paid() == ["voucher"]


def test_the_name_leaves_the_sqlite_file_and_its_wal_while_a_worker_has_them_open(cli):
    """Many rows of many sizes, so that SQLite has split and merged pages around the name."""
    chance = random.Random(1)
    for number in range(120):
        subject, name = chance.choice([("c-1", ADA), ("c-2", BOB), ("c-3", "Cy")])
        serve(subject, name * chance.choice([1, 1, 9, 400]), f"O{number}")
    with process(
        f"serve('c-1', {ADA!r}, 'W1'); print(flush=True); input(); serve('c-2', 'Bob', 'W2')"
    ) as worker:
        worker.stdout.readline()
        assert ADA.encode() in file_bytes()
        erase(cli, "c-3")
        erase(cli, "c-1")
        left = file_bytes()
        assert b"Quillf" not in left and b"c-1" not in left and BOB.encode() in left
        assert term("label", "subject", "c-1") not in left and term("label", "subject", "c-2") in left
        worker.communicate("\n")
    assert paid()[-1] == "W2" and cli("verify").code == 0


def test_a_reader_that_pins_the_wal_is_reported_and_a_second_run_finishes(cli):
    auditcore.configure(lock_timeout=0.2)
    serve("c-1", ADA, "A1")
    with closing(sqlite3.connect(".auditcore/log.db")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM events").fetchone()
        failed = cli("erase", "--subject", "c-1", "--apply")
    assert failed.code == 2 and "may remain in the file: run this command again" in failed.err
    assert ADA.encode() in file_bytes()
    erase(cli)
    assert ADA.encode() not in file_bytes()


def test_content_deleted_without_a_tombstone_fails_verify_even_after_an_erasure(store, cli):
    serve("c-1", ADA, "A1")
    with current_log().store.writing() as session:
        session.execute("UPDATE events SET salt = NULL, content = NULL WHERE seq = 2")
    assert cli("erase", "--subject", "c-1", "--apply").code == 0
    verified = cli("verify")
    assert verified.code == 1 and "event 2: its content is missing" in verified.out


def test_an_erasure_does_not_hide_altered_content(store, cli):
    serve("c-1", ADA, "A1")
    with current_log().store.writing() as session:
        session.execute("UPDATE events SET salt = ? WHERE seq = 2", [bytes(16)])
    assert kept(cli("erase", "--subject", "c-1", "--apply", "--format", "json").json) == [("event", "2")]
    assert "event 2: its content does not match" in cli("verify").out


@pytest.mark.parametrize("when", ["inside a transaction", "before the file is wiped"])
def test_an_erasure_that_is_killed_can_be_run_again(store, cli, when):
    for number in range(4):
        serve("c-1", ADA, f"A{number}")
        serve("c-2", BOB, f"B{number}")
    bobs = cli("show", "--label", "subject=c-2", "--format", "json").json
    calls = 3 if when == "inside a transaction" else 4
    stop = f"""
from auditcore._cli.app import main
from auditcore._log.retention import tombstones
real, calls = tombstones._delete, []
def pause(*_):
    print(flush=True)
    input()
def counted(*arguments):
    calls.append(real(*arguments))
    if len(calls) == 3 == {calls}:
        list(arguments[-1].execute("SELECT 1"))
        pause()
tombstones._delete, tombstones._wipe = counted, pause
main(["erase", "--subject", "c-1", "--apply"])
"""
    with process(stop) as eraser:
        assert eraser.stdout.readline() == "\n"
    assert cli("verify").code == 0
    assert len(erase(cli)["runs"]) == (2 if calls == 3 else 0)
    assert ADA not in stored_text()
    assert cli("show", "--label", "subject=c-2", "--format", "json").json == bobs


def test_an_open_review_is_kept_and_can_still_be_executed(store, cli):
    serve("c-1", ADA, "A1", 500)
    (review,) = auditcore.reviews()
    assert kept(erase(cli)) == [("review", review.id)]
    auditcore.approve(review.id)
    assert kept(erase(cli)) == [("review", review.id)]
    assert auditcore.execute(review.id) == f"refunded 500 to {ADA}"
    assert kept(erase(cli)) == []
    assert ADA not in stored_text() and paid() == ["A1"]


def test_a_paused_run_and_the_read_that_it_rests_on_are_kept(store, cli):
    labels = {"subject": "c-1"}
    with auditcore.capture("first turn", "chat", labels=labels) as first:
        get_order("A1", ADA)
    paused = open_run("second turn", conversation="chat", labels=labels)
    with paused.active(), pytest.raises(auditcore.ReviewRequired) as held:
        refund("A1", ADA, 500)
    paused.end(paused=True)
    assert kept(erase(cli)) == [("run", first.id), ("review", held.value.review_id), ("run", paused.run_id)]

    auditcore.approve(held.value.review_id)
    resumed = open_run("second turn", conversation="chat", labels=labels, resume=paused.run_id)
    with resumed.active():
        refund("A1", ADA, 500)
    resumed.end()
    assert kept(erase(cli)) == [] and ADA not in stored_text() and paid() == ["A1"]


def test_a_doubt_and_a_failed_undo_are_kept_until_they_are_settled(store, cli):
    doubt, stuck = action_of(serve("c-1", ADA, "A1", then="raise")), action_of(serve("c-1", ADA, "A2"))
    Path("bank-is-down").touch()
    with pytest.raises(ConnectionError):
        auditcore.undo(stuck)
    assert kept(erase(cli)) == [("action", doubt), ("action", stuck)]
    assert f"action {doubt}: it is running or in doubt" in cli("erase", "--subject", "c-1").out

    Path("bank-is-down").unlink()
    with process(f"print(auditcore.undo({stuck!r}))") as operator:
        assert operator.stdout.read() == "True\n"
    auditcore.resolve(doubt, "happened", reason=f"{ADA} confirmed it")
    assert kept(erase(cli)) == [] and ADA not in stored_text()


def test_a_run_in_progress_is_kept_and_a_dead_one_is_not(cli, monkeypatch):
    with auditcore.capture("support", labels={"subject": "c-1"}) as run:
        get_order("A1", ADA)
        assert kept(erase(cli)) == [("run", run.id)]
        later = time.time() + 7200
        monkeypatch.setattr(time, "time", lambda: later)
        assert kept(erase(cli)) == [] and ADA not in stored_text()


def test_an_undo_that_begins_while_the_erasure_is_being_planned_is_noticed(store, cli, monkeypatch):
    action = action_of(serve("c-1", ADA, "A1"))
    Path("bank-is-down").touch()
    real = tombstones.Eraser._erase

    def overtaken(*arguments):
        monkeypatch.setattr(tombstones.Eraser, "_erase", real)
        with pytest.raises(ConnectionError):
            auditcore.undo(action)
        real(*arguments)

    monkeypatch.setattr(tombstones.Eraser, "_erase", overtaken)
    assert kept(erase(cli)) == [("action", action)]


def test_one_id_in_two_tenants_needs_a_choice(store, cli):
    serve("c-1", ADA, "A1", tenant="north")
    serve("c-1", BOB, "B1", tenant="south")
    refused = cli("erase", "--subject", "c-1", "--apply")
    assert refused.code == 2 and "(north, south)" in refused.err and "--tenant" in refused.err
    erase(cli, "c-1", "--tenant", "north")
    assert ADA not in stored_text() and BOB in stored_text()


def test_turns_before_the_customer_was_known_go_too(cli):
    serve(None, ADA, "A0", 500, conversation="chat")
    serve("c-1", ADA, "A1", conversation="chat")
    serve(None, "Somebody", "S0", conversation="lobby")
    serve("c-1", ADA, "A2", conversation="lobby")
    serve("c-2", BOB, "B1", conversation="lobby")
    (review,) = auditcore.reviews()
    assert kept(erase(cli)) == [("review", review.id)]
    auditcore.withdraw(review.id)
    erase(cli)
    text = stored_text()
    assert ADA not in text and "c-1" not in text and BOB in text and "Somebody" in text


def test_a_run_of_several_subjects_goes_only_when_asked(cli):
    with auditcore.capture("nightly batch") as batch:
        for subject, name in (("c-1", ADA), ("c-2", BOB)):
            nested = open_run("one customer", labels={"subject": subject})
            with nested.active():
                get_order(subject, name)
            nested.end()
    assert kept(erase(cli)) == [("run", batch.id)] and BOB in stored_text()
    erase(cli, "c-1", "--include-shared")
    assert ADA not in stored_text()


def test_a_subject_that_is_stored_redacted_is_found(cli):
    serve("4111 1111 1111 1111", ADA, "A1")
    assert "4111 1111" not in stored_text()
    erase(cli, "4111 1111 1111 1111")
    assert ADA not in stored_text()


def test_unusable_input_changes_nothing(cli):
    assert "no store here yet" in cli("erase", "--subject", "c-1", "--apply").err
    serve("c-1", ADA, "A1")
    Path("notes.jsonl").write_text("{}\n")
    before = stored_text()
    for arguments, cause in [
        (["--subject", " "], "--subject is empty"),
        (["--subject", "c-1", "--reason", "C-1 asked"], "must not name the subject"),
        (["--subject", "c-1", "--actions-before", "soon"], "not a time"),
        (["--subject", "c-1", "notes.jsonl"], "notes.jsonl: not a store"),
    ]:
        refused = cli("erase", *arguments, "--apply")
        assert refused.code == 2 and cause in refused.err
    assert stored_text() == before
