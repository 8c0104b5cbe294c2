import random
import re
from dataclasses import astuple, replace
from xml.etree import ElementTree

import pytest

from auditcore import Step, Trace
from auditcore._regress.choices import FailOn
from auditcore._regress.diff.compare import diff_traces
from auditcore._report.diff.as_json import diff_document
from auditcore._report.diff.as_text import diff_markdown, diff_text
from auditcore._report.diff.junit import diff_junit
from auditcore._report.html import diff_page
from support.behaviours import run_of
from support.trials import deal, trials_by_task


def scores(diff):
    return {score.tool or score.metric: score for score in diff.scoreboard}


def test_every_form_opens_with_both_sides_figures():
    def side(passes, cost, refunds):
        steps = [
            Step("llm", tokens_in=900, tokens_out=100, cost_usd=cost),
            *[Step("tool_call", "refund")] * refunds,
        ]
        return [
            Trace(steps, task=str(n // 4), passed=n < passes, started_at=5.0, ended_at=7.5)
            for n in range(100)
        ]

    diff = diff_traces(side(56, 0.02, 1), side(41, 0.01, 2))
    assert {name: (s.before.value, s.after.value) for name, s in scores(diff).items()} == {
        "pass_rate": (0.56, 0.41),
        "crash_rate": (0, 0),
        "cost_usd": (0.02, 0.01),
        "tokens": (1000, 1000),
        "seconds": (2.5, 2.5),
        "refund": (1, 2),
    }
    for form in (diff_text, diff_markdown, diff_junit, diff_page):
        text = form(diff, FailOn.EFFECTS)
        places = [
            text.index(part) for part in ("56% ", "41% ", "-15 points", "0.0200", "2.50 s", "adds refund")
        ]
        assert places == sorted(places)
    assert ElementTree.fromstring(diff_junit(diff, FailOn.EFFECTS))[0][0].tag == "properties"
    first = diff_document(diff, FailOn.EFFECTS)["scoreboard"][0]
    assert first["change"]["low"] < first["change"]["value"] == pytest.approx(-0.15)


def test_one_task_s_interval_is_student_s():
    before, after = ([run_of("t", cost=cost) for cost in costs] for costs in ((9, 10, 11), (19, 20, 21)))
    cost = scores(diff_traces(before, after))["cost_usd"]
    assert astuple(cost.before) == pytest.approx((10, 10 - 4.303 / 3**0.5, 10 + 4.303 / 3**0.5), abs=0.01)
    assert cost.change.high == pytest.approx(10 + 2.776 * (2 / 3) ** 0.5, abs=0.01)
    assert scores(diff_traces(before[:1], after[:1]))["cost_usd"].change.low is None


@pytest.mark.parametrize("sizes", [(3, 3), (2, 1), (1, 1)])
def test_the_interval_holds_the_true_change(sizes):
    def side(chance, repeats, fall):
        return [
            run_of(str(task), passed=chance.random() < 0.3 + task / 20 - fall)
            for task in range(12)
            for _ in range(repeats)
        ]

    chances = [random.Random(seed) for seed in range(40)]
    changes = [
        diff_traces(side(c, sizes[0], 0), side(c, sizes[1], 0.2)).scoreboard[0].change for c in chances
    ]
    assert sum(change.low <= -0.2 <= change.high for change in changes) >= 36
    assert max(change.high - change.low for change in changes) < 1.5


def test_what_is_unknown_is_said_and_is_no_zero():
    before = [run_of("a", passed=None, cost=None), run_of("b", passed=None), run_of("gone")]
    after = [run_of("a", passed=None), run_of("b", passed=None, cost=0.03)]
    diff = diff_traces(before, after)
    assert {name: (s.tasks, s.after.value) for name, s in scores(diff).items()} == {
        "crash_rate": (2, 0),
        "cost_usd": (1, 0.03),
    }
    assert (
        "Not compared: the pass rate, tokens, time (unknown on both sides); "
        "cost (unknown in the baseline in 1 of 2 tasks); 1 task only in the baseline."
    ) in diff_text(diff, FailOn.EFFECTS)


def test_a_crash_counts_as_a_crash_and_not_as_a_cheap_run():
    good = run_of("t", ("refund", {}), cost=1)
    found = scores(diff_traces([good] * 2, [good, replace(good, steps=[], status="error", passed=None)]))
    assert [found[name].after.value for name in ("pass_rate", "crash_rate", "cost_usd", "refund")] == [
        0.5,
        0.5,
        1,
        1,
    ]


def test_a_model_against_itself_shows_at_most_25_lines(shared):
    tasks = trials_by_task(shared / "traces" / "tau-bench" / "gpt-4o-airline.json")
    diff = diff_traces(*deal(tasks, random.Random(0), 2, 2))
    comment = diff_markdown(diff, FailOn.CHANGES)
    assert len(re.sub(r"(?s)<details>.*</details>", "More", comment).splitlines()) <= 25
    assert len(diff_text(diff, FailOn.CHANGES).splitlines()) <= 25
    assert diff.unconfirmed[-1].changes[0].text in diff_text(diff, FailOn.CHANGES, unfolded=True)
