"""Findings while a run goes on, in every framework."""

import queue

import pytest

import auditcore
from conformance.test_rules import plain_bank, rule_file
from support.bank import read_budget
from support.scripts import Script, asks, call, says


def pays_a_made_up_invoice():
    return asks(call("pay", team="ops", invoice="INV-90417", amount=5))


def test_the_callback_hears_of_a_finding_before_the_run_ends(driver):
    told, heard = queue.Queue(), []

    def listen():
        finding, run = told.get(timeout=60)
        heard.append((finding, run.findings, run.steps[finding.step].name, run.ended, run))

    script = Script(asks(read_budget()), pays_a_made_up_invoice(), says("Done.", before=listen))
    app = driver.build(script, plain_bank()[1])
    app = driver.adapter.instrument(app, on_finding=lambda *given: told.put(given))

    driver.run(app, "Pay what is due")

    ((finding, so_far, tool, ended, run),) = heard
    report = auditcore.analyze_run(auditcore.runs()[0])
    assert (finding.rule, tool, ended) == ("unsourced_argument", "pay", False)
    assert [finding] == so_far == run.findings == report.findings
    assert (run.ended, run.keystone) == (True, report.keystone)
    driver.adapter.playback(app, run.id)
    with pytest.raises(queue.Empty):
        told.get(timeout=0.2)


def test_a_finding_from_before_a_pause_is_not_told_again(driver):
    if not driver.pauses:
        pytest.skip("the framework has no pause")
    told = queue.Queue()
    script = Script(
        pays_a_made_up_invoice(), asks(read_budget()), says("Your reference is RF-551209. Goodbye.")
    )
    rules = rule_file("name: seen, tools: get_budget, review: true", tools="")
    app = driver.build(script, plain_bank()[1])
    app = driver.adapter.instrument(app, rules=rules, on_finding=lambda finding, _: told.put(finding.rule))

    paused = driver.run(app, "Pay what is due")
    assert told.get(timeout=60) == "unsourced_argument"
    assert not auditcore.follow(auditcore.runs()[0].id).ended
    auditcore.approve(auditcore.reviews()[0].id, by="reviewer")
    driver.resume(app, paused)

    assert told.get(timeout=60) == "unsourced_id"
