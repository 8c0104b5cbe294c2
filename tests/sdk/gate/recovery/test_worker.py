"""The worker that runs what people approve."""

import logging
import signal
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import auditcore
from auditcore._gate.recovery import worker
from auditcore._log.opening import current_log
from support import refunds
from support.shop import Shop, statuses

on_sqlite = pytest.mark.parametrize("store", ["sqlite"], indirect=True)


@pytest.fixture(autouse=True)
def quick(monkeypatch, caplog):
    monkeypatch.setattr(worker, "_POLL_SECONDS", 0.01)
    caplog.set_level(logging.WARNING, "auditcore.worker")


@contextmanager
def workers(count=1, **options):
    stop = threading.Event()
    threads = [
        threading.Thread(target=auditcore.execute_approved, args=(stop,), kwargs=options)
        for _ in range(count)
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def approved(call, *args, **decision):
    with pytest.raises(auditcore.ReviewRequired) as caught:
        call(*args)
    return auditcore.approve(caught.value.review_id, **decision).id


def test_two_workers_run_each_approval_once_and_record_no_repeat(caplog):
    shop = Shop(review=True, key=None)
    approved(shop.read_and_pay, "before", 1)
    with workers(2):
        for number in range(4):
            approved(shop.read_and_pay, f"n{number}", 1, arguments={"amount": number})
        until(lambda: not auditcore.reviews())
    assert sorted(shop.paid) == [("before", 1), *((f"n{number}", number) for number in range(4))]
    assert (sorted(statuses()), caplog.messages) == (["held"] * 5 + ["ok"] * 5, [])


@on_sqlite
def test_a_slow_tool_holds_up_no_other_and_ends_before_the_worker_does():
    began, may_end, ended = threading.Event(), threading.Event(), []

    @auditcore.writes("job:{name}", review=True)
    def job(name):
        if name == "slow":
            began.set()
            may_end.wait(30)
        ended.append(name)

    with workers():
        approved(job, "slow")
        began.wait(30)
        approved(job, "quick")
        until(lambda: ended)
        threading.Timer(0.1, may_end.set).start()
    assert ended == ["quick", "slow"]


@on_sqlite
def test_what_cannot_run_is_reported_once_and_runs_when_its_obstacle_has_gone(caplog, monkeypatch):
    monkeypatch.setattr(worker, "_FIRST_RETRY_SECONDS", 0.001)
    shop = Shop(review=True, key=None)

    @auditcore.writes("table", review=True, injected="connection")
    def insert(connection):
        raise AssertionError

    shop.fail_with = SystemExit("the bank hung up")
    blocked_by_doubt, lacking = (
        approved(shop.read_and_pay, "A", 2, expires_in=600),
        approved(insert, object()),
    )
    with pytest.raises(auditcore.ReviewRequired) as waiting:
        shop.read_and_pay("A", 3)
    with workers():
        until(lambda: len(caplog.messages) == 2)
        shop.fail_with = None
        auditcore.approve(waiting.value.review_id)
        until(lambda: len(caplog.messages) == 3)
        auditcore.pause(reason="checking")
        auditcore.resolve(auditcore.review(blocked_by_doubt).action_id, "happened")
        until(lambda: len(caplog.messages) == 4)
        time.sleep(0.1)
        recorded = len(list(current_log().events()))
        time.sleep(0.2)
        assert len(list(current_log().events())) == recorded
        auditcore.unpause()
        until(lambda: len(shop.paid) == 2)
    for cause in ("the bank hung up", "injected=", "must settle it first", "is paused"):
        assert sum(cause in message for message in caplog.messages) == 1
    assert [review.id for review in auditcore.reviews()] == [lacking]


@pytest.mark.parametrize("store", ["postgres"], indirect=True)
def test_it_outlasts_an_outage_of_the_store(postgres_server, caplog):
    shop = Shop(review=True)
    with pytest.raises(auditcore.ReviewRequired) as waiting:
        shop.read_and_pay()
    with workers():
        postgres_server.stop()
        try:
            until(lambda: caplog.messages)
            time.sleep(0.1)
        finally:
            postgres_server.start()
        auditcore.approve(waiting.value.review_id)
        until(lambda: shop.paid)
    assert len(caplog.messages) == 1


@on_sqlite
@pytest.mark.skipif(sys.platform == "win32", reason="there, SIGTERM cannot be caught")
def test_the_command_runs_another_process_s_review_and_stops_on_sigterm(cli):
    assert "needs --app" in cli("review", "work").err
    refunds.serve("c1", "Ada", "A1", 500)
    code = "from auditcore._cli.app import main; main(['review', 'work', '--app', 'support.refunds'])"
    with refunds.process(code) as child:
        auditcore.approve(auditcore.reviews()[0].id, arguments={"amount": 50})
        until(Path("ledger.txt").exists)
        child.send_signal(signal.SIGTERM)
        assert child.wait(30) == 0
    assert auditcore.runs()[0].tool_calls[-1].result == "refunded 50 to Ada"
