import json

import pytest

from auditcore import analyze_run, runs
from support.chats import call, chat, user

NOTIFY = call("send_note", text="hello")


def refund(amount):
    return call("refund", order_id="A-1", amount=amount)


@pytest.fixture
def trials(tmp_path):
    def write(*attempts):
        bodies = [
            {"task_id": task, "trial": n + 1, "reward": reward, "traj": chat(user("It is A-1"), *parts)}
            for n, (task, reward, *parts) in enumerate(attempts)
        ]
        (path := tmp_path / "trials.json").write_text(json.dumps(bodies))
        return path

    return write


def test_a_failed_run_stands_beside_the_closest_pass_at_the_first_write_that_differs(trials):
    path = trials(
        (1, 0, NOTIFY, refund(90)), (1, 1, refund(9)), (1, 1, refund(9), NOTIFY), (2, 1, refund(90))
    )
    report = analyze_run(path, run="task-1-trial-1")
    apart = report.divergence
    assert (apart.run, apart.step, apart.other_step) == ("task-1-trial-3", 4, 2)
    assert "amount is 90 here and 9 there" in report.summary()
    assert "amount is 90 here and 9 there" in report.to_markdown()
    assert report.disagreement == pytest.approx((1 + 2 / 3) / 2)
    assert report.suspects[0].idx == 4
    assert analyze_run(report.trace).suspects[0].idx == 2


def test_a_write_that_is_lacking_and_one_that_is_repeated(trials):
    found = runs(trials((1, 0), (1, 0, refund(9), refund(9)), (1, 1, refund(9))))
    lacking, twice, passed = (analyze_run(run, others=found).divergence for run in found)
    assert (lacking.step, lacking.other_step, twice.step, twice.other_step, passed) == (
        None,
        2,
        4,
        None,
        None,
    )


def test_order_and_failed_attempts_are_no_disagreement(trials):
    found = runs(
        trials((1, 0, call("pay", "Error: no"), NOTIFY, refund(9)), (1, 1, refund(9), NOTIFY), (2, 1))
    )
    reports = [analyze_run(run, others=found) for run in found]
    assert [(r.disagreement, r.divergence) for r in reports] == [(0, None), (0, None), (None, None)]


def test_the_command_sees_the_runs_that_a_filter_left_out(trials, cli):
    path = trials((1, 0, refund(90)), (1, 1, refund(9)))
    [run] = json.loads(cli("rank", path, "--limit", "1", "--format", "json").out)["runs"]
    assert (run["disagreement"], run["divergence"]["run"]) == (1, "task-1-trial-2")
