"""Checks in Python, expectations for the whole suite, and the flags that pick tasks."""

from pathlib import Path

import pytest

from support.behaviours import run_suite

BOT = """
from auditcore import Step, Trace

def agent(amount):
    return Trace([Step("tool_call", "pay", {"amount": amount})], "Paid.")

def as_asked(trace):
    assert trace.tool_calls[0].args["amount"] == trace.input < 100, f"{trace.task} paid too much"
"""
SUITE = """
expect: {args: {pay: {amount: 5}}}
checks: bot:as_asked
tasks:
  - {id: pay-small, input: 5, tags: [smoke, money]}
  - {id: pay-large, input: 500, tags: money, expect: {forbid: pay}}
  - {id: "other[1]", input: 5}
"""


@pytest.fixture(autouse=True)
def files():
    Path("bot.py").write_text(BOT)
    Path("suite.yaml").write_text(SUITE)


def test_the_suite_s_expectations_are_added_to_each_task_s(cli):
    repeats = run_suite(cli, SUITE, "bot:agent", "--task", "pay-*", "--task", "other[1]")
    assert [repeat["failures"] for repeat in repeats.values()] == [
        [],
        [
            "called pay, which is forbidden",
            'no call to pay had {"amount": 5}; saw [{"amount": 500}]',
            "bot:as_asked: pay-large paid too much",
        ],
        [],
    ]


def test_fail_on_failures(cli):
    run = "run", "--suite", "suite.yaml", "--agent", "bot:agent", "--split", "all", "--fail-on", "failures"
    passing, failing = cli(*run, "--tag", "smoke"), cli(*run, "--tag", "money", "--task", "*-large")
    assert (passing.code, "1 of 1 task always passed" in passing.out) == (0, True)
    assert (failing.code, "0 of 1 task always passed" in failing.out) == (1, True)
    assert "cannot resume: its selection" in cli(*run, "--resume").err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--task", "pay-smal"], "no task is named 'pay-smal'; did you mean 'pay-small'?"),
        (["--tag", "smok"], "did you mean 'smoke'?"),
        (["--tag", "smoke", "--task", "other*"], "none of the tasks that --task names has a tag"),
    ],
)
def test_a_selection_of_nothing_is_refused(cli, flags, message):
    finished = cli("run", "--suite", "suite.yaml", "--agent", "bot:agent", "--split", "all", *flags)
    assert (finished.code, message in finished.err) == (2, True)
    assert not Path(".tracediff-state.json").exists()


def test_a_missing_check_stops_the_run(cli):
    Path("suite.yaml").write_text(SUITE.replace("as_asked", "absent"))
    finished = cli("run", "--suite", "suite.yaml", "--agent", "bot:agent", "--split", "all")
    assert (finished.code, "bot:absent" in finished.err, Path("results.json").exists()) == (2, True, False)
