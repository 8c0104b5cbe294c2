import random
from pathlib import Path

import numpy as np
import pytest

import auditcore
from auditcore._fit import statistics
from auditcore._fit.groups import folds_of, groups_of
from auditcore._fit.risk import Example, fit_risk
from support.fitting import STORED, order, saved, shop_run, shop_runs
from support.rules import call, messages


def fit(cli, runs):
    return cli("fit", saved(runs), "--out", "fitted.json", "--group-by", "customer", "--format", "json").json


def risks(cli, runs, fitted="fitted.json"):
    ranked = cli("rank", saved(runs, "new.jsonl"), "--fitted", fitted, "--format", "json").json
    return [run["risk"] for run in ranked["runs"]]


def test_a_real_signal_gives_a_score_with_its_reason(cli):
    risk = fit(cli, shop_runs())["risk"]
    assert (risk["scored"], risk["groups"]) == (True, 40)
    assert risk["validation"]["auc"] > 0.85 > 0.6 > risk["validation"]["baseline_auc"]
    low, high = risks(cli, [shop_run(items=1), shop_run(items=4)])
    assert low["score"] < 0.3 < 0.8 < high["score"]
    assert high["reasons"][0].startswith("raised by further items in the lists given to writes: 3,")


@pytest.mark.parametrize(
    ("runs", "why"),
    [
        ({"fails": lambda items, talk: talk > 2}, "of run length alone"),
        ({"fails": lambda items, talk: talk < 3}, "of run length alone"),
        ({"fails": None, "count": 30}, "no run says whether it passed"),
        ({"count": 60, "customers": 8}, "it takes 20 failed runs from 10 groups"),
    ],
)
def test_no_score_is_given_that_was_not_earned(cli, runs, why):
    assert why in fit(cli, shop_runs(**runs))["risk"]["withheld"]
    [risk] = risks(cli, [shop_run()])
    assert risk["score"] is None
    assert why in risk["reasons"][0]


def test_outcomes_that_go_by_customer_alone_are_not_learnt():
    """Each customer has habits and a fate, and the one says nothing of the other."""
    rng, given, higher = random.Random(0), 0, 0
    for _ in range(12):
        examples = []
        for group in range(40):
            habits = {
                name: rng.randint(1, 9) for name in ("steps", "writes", "words", "messages", "untraced")
            }
            examples += [Example(group, habits, rng.random() < 0.5)] * 5
        risk = fit_risk(examples)
        given += risk.scorer is not None
        higher += risk.validation.auc > risk.validation.baseline_auc
    assert given == 0 < higher


def test_the_outcome_status_and_labels_do_not_reach_the_score():
    [trace] = auditcore.runs(saved([shop_run(items=3, passed=True)]))
    before = auditcore.analyze_run(trace, fitted=STORED).risk
    trace.passed, trace.status, trace.labels = False, "error", {"verdict": "bad"}
    assert auditcore.analyze_run(trace, fitted=STORED).risk == before


def test_another_agents_run_gets_no_score(cli):
    [risk] = risks(cli, [{"messages": messages("Fly me home.", call("book_flight"))}], STORED)
    assert risk == {
        "score": None,
        "reasons": ["most of its calls are of tools that the fitted runs did not use"],
    }


def test_every_report_shows_the_risk_and_no_verdict_rests_on_it(cli):
    one = saved([shop_run(items=4, id="many")], "one.jsonl")
    two = saved([shop_run(order(total=9000), id="odd"), shop_run(items=4, id="many")])
    for source in (one, two):
        for form in ("text", "markdown", "html"):
            assert "chance that it failed" in cli("report", source, "--fitted", STORED, "--format", form).out
    assert "chance that it failed" in cli("rank", one, "--fitted", STORED).out
    assert "chance that it failed" in auditcore.analyze_run(one, fitted=STORED).to_markdown()
    odd, many = auditcore.AuditReport.from_source(two, fitted=STORED).to_dict()["runs"]
    assert (odd["verdict"], many["verdict"]) == ("REVIEW", "PASS")
    assert many["risk"]["score"] > 0.8


def test_runs_that_share_anything_are_one_group_and_in_one_fold():
    traces = [
        auditcore.Trace(task="a"),
        auditcore.Trace(task="a", conversation="chat"),
        auditcore.Trace(conversation="chat", labels={"subject": "ann"}),
        auditcore.Trace(labels={"subject": "ann"}),
        auditcore.Trace(conversation="a", labels={"shop": "7"}),
        auditcore.Trace([auditcore.Step("tool_call", "get", {"shop": 7})]),
        auditcore.Trace([auditcore.Step("tool_call", "get", {"shop": 7}, status="error")]),
    ]
    assert groups_of(traces) == [0, 0, 0, 0, 1, 2, 3]
    assert groups_of(traces, "shop") == [0, 0, 0, 0, 1, 1, 2]
    assert folds_of([0, 1, 0, 2, 3, 1], [True, True, True, False, False, True], 2) == [0, 1, 0, 0, 1, 1]


def test_customers_who_share_a_task_stay_apart_when_they_are_named():
    traces = [auditcore.Trace(task="refund", labels=labels) for labels in ({"user": "a"}, {"user": "b"}, {})]
    assert (groups_of(traces), groups_of(traces, "user")) == ([0, 0, 0], [0, 1, 1])


def test_the_statistics_on_cases_worked_by_hand():
    failed = np.array([True, True, False, False])
    assert statistics.auc(np.array([0.9, 0.4, 0.4, 0.1]), failed) == 3.5 / 4
    assert statistics.calibration_error(np.full(4, 0.8), failed) == pytest.approx(0.3)
    # Ten copies of each run know no more than one, as long as they share a group.
    scores, flat, groups = np.array([0.9, 0.3, 0.4, 0.1]), np.zeros(4), np.arange(4)
    copies = (np.tile(column, 10) for column in (scores, flat, failed, groups))
    assert statistics.gain_error(*copies) == pytest.approx(
        statistics.gain_error(scores, flat, failed, groups)
    )


def test_the_same_runs_give_the_same_file(cli):
    fit(cli, shop_runs(80))
    first = Path("fitted.json").read_text()
    fit(cli, shop_runs(80))
    assert Path("fitted.json").read_text() == first
