"""`follow` and `on_finding`."""

import queue
import threading
from random import Random

import pytest

import auditcore
from auditcore._log.opening import current_log
from auditcore._rank.live import LiveRun
from auditcore.adapter import Options, open_run
from support.chats import call, chat, says, user
from support.fitting import STORED, order, shop_run
from support.open_runs import random_run, recording
from support.processes import python
from support.rules import rule_file


def recorded(run_id):
    (trace,) = auditcore.runs(run=run_id)
    return auditcore.analyze_run(trace)


def test_after_any_step_it_agrees_with_analyze_run_on_the_run_so_far():
    rules = set()
    for seed in range(16):
        random, live = Random(seed), None
        for run in recording(random_run(random, 20)):
            live = live or auditcore.follow(run.run_id)
            if random.random() < 0.15:
                report = recorded(run.run_id)
                assert (live.findings, live.keystone) == (report.findings, report.keystone), seed
        before_the_end = live.findings, live.keystone
        assert not live.ended
        run.end()
        report = recorded(run.run_id)
        assert before_the_end == (live.findings, live.keystone) == (report.findings, report.keystone), seed
        assert live.ended
        rules |= {finding.rule for finding in report.findings}
    assert len(rules) == 7


def test_public_runs_agree_before_they_end(shared):
    reports = map(auditcore.analyze_run, auditcore.runs(shared / "traces/tau-bench/gpt-4o-airline.json")[:60])
    with_findings = [report.trace for report in reports if report.findings]
    assert with_findings
    for trace in with_findings:
        *_, run = recording(trace)
        live, report = auditcore.follow(run.run_id), recorded(run.run_id)
        assert (live.findings, live.keystone) == (report.findings, report.keystone)
        assert live.findings


def rules_after_each_step(*parts):
    live, seen = None, []
    for run in recording(auditcore.analyze_run(chat(*parts)).trace):
        live = live or auditcore.follow(run.run_id)
        seen.append([finding.rule for finding in live.findings])
    return seen[:-1]


def test_an_ignored_error_is_taken_back_when_a_reply_admits_it():
    failed = call("get_order", "Error: it is locked")
    seen = rules_after_each_step(user("Look"), failed, says("All set."), says("In fact that failed."))
    assert seen == [[], [], [], ["ignored_error"], []]


def test_a_step_that_is_under_way_keeps_its_number():
    run = open_run("desk")
    run.message("Pay what is due")
    task = run.begin("node", "task")
    turn = task.begin("decision")
    turn.finish()
    task.begin("tool_call", "pay", {"invoice_id": "INV-90417"}, turn=turn).finish("paid")
    live = auditcore.follow(run.run_id[:8], ".auditcore/log.db")

    assert [step.name for step in live.steps] == [None, None, None, "pay"]
    assert [(finding.rule, finding.step) for finding in live.findings] == [("unsourced_argument", 3)]
    task.finish()
    assert live.steps[1].name == "task"
    assert live.findings == recorded(run.run_id).findings


def test_the_risk_and_unusual_values_agree_after_each_step():
    live, risks = None, set()
    for run in recording(auditcore.analyze_run(shop_run(order(total=9000), items=4)).trace):
        live = live or auditcore.follow(run.run_id, fitted=STORED)
        report = auditcore.analyze_run(auditcore.runs()[0], fitted=STORED)
        assert (live.findings, live.risk) == (report.findings, report.risk)
        risks.add(live.risk.score)
    run.end()
    assert (live.findings, live.risk) == (report.findings, report.risk)
    assert [finding.rule for finding in live.findings] == ["unusual_value"]
    assert len(risks - {None}) > 1
    assert auditcore.follow(run.run_id).risk is None


def test_the_callback_uses_the_rule_files_fitted_file():
    get_order, told = auditcore.reads("order", name="get_order")(lambda: order(total=9000)), queue.Queue()
    rules = rule_file(f"fitted: '{STORED}'\ntools: {{get_order: {{}}}}")
    with auditcore.capture("desk", rules=rules, on_finding=lambda finding, _: told.put(finding)):
        get_order()
        assert told.get(timeout=60).argument == "total"


def shop():
    @auditcore.reads("status")
    def get_status():
        return "waiting"

    @auditcore.writes("mail")
    def send_mail(to):
        return "sent"

    return get_status, send_mail


def test_a_loop_is_told_once_in_its_third_round_and_goes_on_counting():
    (get_status, send_mail), told = shop(), queue.Queue()
    with auditcore.capture("polling", on_finding=lambda *given: told.put(given)) as captured:
        for _ in range(3):
            get_status()
        first, run = told.get(timeout=60)
        get_status()
        (grown,) = run.findings
        send_mail("a"), send_mail("a")

    assert (run.id, "3 times" in first.evidence, "4 times" in grown.evidence) == (captured.id, True, True)
    assert told.get(timeout=60)[0].rule == "repeated_write"


def test_a_callback_that_hangs_or_raises_harms_no_agent_and_misses_nothing():
    (_, send_mail), has_ended, told = shop(), threading.Event(), queue.Queue()

    async def on_finding(finding, run):
        has_ended.wait(60)
        told.put(finding.related)
        raise SystemExit("the pager is down")

    with pytest.warns(match="on_finding failed .* the pager is down"):
        with auditcore.capture("mailing", on_finding=on_finding) as run:
            assert [send_mail(to) for to in "aabb"] == ["sent"] * 4
        has_ended.set()
        assert [told.get(timeout=60), told.get(timeout=60)] == [(0,), (2,)]
    assert run.trace.status == "ok"


def test_a_resumed_run_that_ends_before_the_first_look_repeats_no_finding():
    status = auditcore.reads("job", name="get_status")(lambda: "waiting")
    with auditcore.capture("polling") as run:
        for _ in range(3):
            status()

    def news(known):
        return [finding.rule for finding in LiveRun(current_log(), run.id, None, known=known)._take_news()]

    assert (news(()), news(run.trace.attrs["step_ids"])) == (["loop"], [])


def test_a_callback_of_the_wrong_shape_is_refused_at_once():
    with pytest.raises(auditcore.InputError, match=r"a function of \(finding, run\)"):
        auditcore.capture("mailing", on_finding=lambda finding: None)


def test_following_a_run_in_place_of_its_id_says_so():
    with auditcore.capture("mailing") as run, pytest.raises(auditcore.InputError, match="takes a run's id"):
        auditcore.follow(run)


def test_an_open_run_is_followed_in_each_kind_of_store(store):
    status = auditcore.reads("job", name="get_status")(lambda: "waiting")
    with auditcore.capture("polling", on_finding=lambda finding, run: None) as polling:
        for _ in range(3):
            status()
        followed = auditcore.follow(polling.id[:8], store)
        assert not followed.ended
    assert (followed.ended, [finding.rule for finding in followed.findings]) == (True, ["loop"])


SCRIPT = """
import sys, auditcore
send = auditcore.writes("mail", name="send_mail")(lambda: 1 / 0)
other = auditcore.writes("note", name="add_note")(lambda: "added")
with auditcore.capture("unwatched"):
    other()
print("auditcore._rank" in sys.modules)
with auditcore.capture("watched", on_finding=lambda finding, run: print(finding.rule, run.ended)):
    try:
        send()
    except ZeroDivisionError:
        other()
"""


def test_only_who_asks_loads_the_checks_and_a_script_hears_of_what_its_end_settles():
    assert python(SCRIPT).split() == ["False", "ignored_error", "True"]


def test_calls_that_end_out_of_order_are_told_once_and_put_right_at_the_end():
    told = queue.Queue()
    run = Options(on_finding=lambda finding, _: told.put(finding)).open_run("mailing", None)
    first, second = (run.begin("tool_call", "send_mail", {"to": "a"}) for _ in range(2))
    second.finish("sent")
    first.finish("sent")
    assert told.get(timeout=60).step == 0
    run.begin("tool_call", "get_order").finish(error="it is locked")
    run.begin("decision").finish("All set.")
    run.end()

    assert told.get(timeout=60).rule == "ignored_error"
    assert [finding.step for finding in auditcore.follow(run.run_id).findings] == [1, 2]


def test_another_process_follows_an_open_run():
    get_status, _ = shop()
    with auditcore.capture("polling") as run:
        for _ in range(3):
            get_status()
        code = f"import auditcore; run = auditcore.follow({run.id!r}); print(run.ended, run.findings[0].rule)"
        assert len(run.trace.steps) == 3
        assert python(code).split() == ["False", "loop"]
