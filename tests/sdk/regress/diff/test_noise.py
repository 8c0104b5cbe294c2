"""A few seeds of what tests/benchmarks/diff_noise.py measures on many."""

import math
import random

import pytest

from auditcore._regress.choices import FailOn
from auditcore._regress.diff.compare import diff_traces
from auditcore._regress.run.confirm import plan_confirmation
from support.behaviours import confirmed, noisy_suite, run_of, side
from support.trials import deal, planted, trials_by_task


def suite_diff(seed, steady=20, noisy=3, own_tool=False, repeats=3, **change):
    tasks = noisy_suite(seed, steady, noisy)
    baseline = side(tasks, f"base {seed}", repeats, own_tool=own_tool)
    return diff_traces(baseline, side(tasks, f"current {seed}", repeats, own_tool=own_tool, **change))


@pytest.mark.parametrize("size", [(20, 3), (2, 0)])
@pytest.mark.parametrize("changed_repeats", [3, 2])
@pytest.mark.parametrize("own_tool", [False, True])
def test_one_tenfold_refund_fails(size, changed_repeats, own_tool):
    for seed in range(3):
        diff = suite_diff(seed, *size, own_tool, change="tenfold", changed_repeats=changed_repeats)
        assert [(f.tasks, f.argument) for f in diff.findings if f.fails(FailOn.EFFECTS)] == [
            (["steady-0"], "amount")
        ]


@pytest.mark.parametrize("size", [(20, 3), (2, 0)])
def test_an_unchanged_suite_rarely_fails(size):
    assert sum(suite_diff(seed, *size).fails(FailOn.CHANGES) for seed in range(40)) <= 2


def test_one_stray_repeat_is_shown_and_does_not_fail():
    diff = suite_diff(0, 5, 0, change="tenfold", changed_repeats=1)
    assert diff.findings == []
    assert "49.99 → 499.99 (in 1 of 3 repeats; before, 0 of 3)" in diff.unconfirmed[0].changes[0].text


def test_the_advised_number_of_repeats_settles_a_difference():
    (doubt,) = [f for f in suite_diff(0, change="recipient").unconfirmed if f.argument == "to"]
    settled = suite_diff(0, repeats=doubt.repeats_needed, change="recipient")
    assert [(f.argument, f.basis) for f in settled.findings] == [("to", "repeats")]


@pytest.mark.parametrize(("change", "kind"), [("recipient", "argument"), ("twice", "added")])
def test_fresh_repeats_establish_what_three_cannot(change, kind):
    for seed in range(3):
        found = [
            (f.kind, f.tool, f.tasks, f.basis) for f in confirmed(noisy_suite(seed), seed, change).findings
        ]
        assert (kind, "refund", ["steady-0"], "fresh_repeats") in found


def test_looking_twice_rarely_fails_an_unchanged_suite():
    assert sum(confirmed(noisy_suite(seed, 4), seed).fails(FailOn.CHANGES) for seed in range(20)) <= 1


def test_a_difference_that_does_not_come_back_is_settled():
    tasks = noisy_suite(0, 3, 0)
    fresh = side(tasks, "fresh", {"steady-0": 10})
    for run in fresh:
        run.attrs["fresh"] = True
    diff = diff_traces(side(tasks, "base"), side(tasks, "now", change="recipient", changed_repeats=1) + fresh)
    assert (diff.findings, diff.unconfirmed, [f.argument for f in diff.not_reproduced]) == ([], [], ["to"])


def test_a_small_budget_goes_to_the_likeliest_change():
    diff = suite_diff(0, change="recipient")
    plan, notes = plan_confirmation(diff, 16)
    assert (list(plan), sum(plan.values()) <= 16) == (["steady-0"], True)
    assert "--confirm-budget" in notes[-1]
    assert plan_confirmation(diff, 3)[0] == {}


def many(behaviour, seed, tasks=20):
    chance = random.Random(seed)
    return [behaviour(str(task), chance) for task in range(tasks) for _ in range(3)]


def test_a_drop_in_a_noisy_pass_rate_is_pooled():
    before, same, worse = (
        many(lambda task, chance, p=p: run_of(task, passed=chance.random() < p), seed)
        for seed, p in enumerate((0.8, 0.8, 0.4))
    )
    assert diff_traces(before, same).findings == []
    assert [(f.category, f.basis) for f in diff_traces(before, worse).findings] == [("regression", "pooled")]


def test_a_noisy_cost_must_rise_by_more_than_the_tolerance():
    before, slightly, doubled = (
        many(lambda task, chance, by=by: run_of(task, cost=by * chance.uniform(1, 1.6)), by, tasks=40)
        for by in (1, 1.15, 2)
    )
    assert not diff_traces(before, slightly).fails(FailOn.CHANGES)
    assert diff_traces(before, doubled).fails(FailOn.REGRESSIONS)


def test_new_flakiness_is_reported():
    before = many(lambda task, _: run_of(task, ("get", {})), 0)
    after = [run_of(run.task, ("get", {} if n % 3 else {run.task: 1})) for n, run in enumerate(before)]
    diff = diff_traces(before, after)
    assert [(f.kind, len(f.tasks)) for f in diff.findings] == [("flakiness", 20)]
    assert (diff.tasks[0].baseline.flaky, diff.tasks[0].current.flaky) == (False, True)


def test_real_trials_pass_unchanged_and_fail_with_a_planted_change(shared):
    tasks = trials_by_task(shared / "traces" / "tau-bench" / "gpt-4o-airline.json")
    baseline, current = deal(tasks, random.Random(0), 2, 2)
    unchanged = diff_traces(baseline, current)
    assert (unchanged.findings, len(unchanged.unconfirmed) > 20) == ([], True)
    for kind, tool, argument in (
        ("an amount scaled", "book_reservation", "payment_methods"),
        ("a lookup dropped", "get_user_details", None),
        ("a call doubled", "cancel_reservation", None),
    ):
        assert tool in {
            f.tool for f in diff_traces(baseline, planted(current, kind, tool, argument)).findings
        }


def test_minor_features_do_not_drown_the_pass_rate():
    def side(seed, passes):
        chance = random.Random(seed)
        tools = [f"get_{n}" for n in range(60)]
        return [
            run_of(
                str(task), *((tool, {}) for tool in sorted(chance.sample(tools, 20))), passed=repeat < count
            )
            for task, count in enumerate(passes)
            for repeat in range(2)
        ]

    before = [2] * 15 + [0] * 11 + [2] * 2 + [1] * 14 + [0] * 2 + [1] * 8
    after = [2] * 15 + [0] * 11 + [0] * 2 + [0] * 14 + [1] * 2 + [1] * 8
    diff = diff_traces(side(0, before), side(1, after))
    assert [(f.kind, f.category, len(f.tasks)) for f in diff.findings] == [("pass_rate", "regression", 16)]
    assert 0.001 < diff.findings[0].p_value < 0.01


def test_the_pass_rate_s_test_is_fisher_s_for_one_task():
    before, after = ([run_of("t", passed=n < passes) for n in range(12)] for passes in (11, 4))
    (finding,) = diff_traces(before, after).findings
    tail = sum(math.comb(15, k) * math.comb(9, 12 - k) for k in range(5)) / math.comb(24, 12)
    assert finding.p_value == pytest.approx(tail)
