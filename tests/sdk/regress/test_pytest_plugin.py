import os
import subprocess
import sys
from pathlib import Path

import pytest

import auditcore
from auditcore._report.diff.assertions import AgentRun

USERS_TEST = """
import os, sys

def test_the_plugin_is_light():
    assert not {"pydantic", "numpy", "cryptography"} & set(sys.modules)

def test_refund(agent_run):
    import auditcore

    @auditcore.writes("refund:{order}", key="{order}")
    def refund(order, amount):
        return "ok"

    for _ in range(2):
        with agent_run.capture():
            refund("A1", float(os.environ["AMOUNT"]))
    assert [run.tool_calls[0].status for run in agent_run.traces] == ["ok", "ok"]
    agent_run.expect(calls={"refund": 1}, args={"refund": {"order": "A1"}})
    agent_run.matches("baselines/refund.json")
"""


def run_pytest(amount, *flags):
    environment = os.environ | {"AMOUNT": str(amount), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-p", "auditcore._pytest", "-q", "suite", *flags]
    return subprocess.run(command, env=environment, capture_output=True, text=True).stdout


def test_a_baseline_is_written_and_then_guards_the_test():
    Path("suite").mkdir()
    Path("suite/test_agent.py").write_text(USERS_TEST)
    assert "2 passed" in run_pytest(49.99, "--auditcore-update")
    assert Path("suite/baselines/refund.json").exists()
    Path("rules.yaml").write_text("rules: [{name: small, tools: refund, require: args.amount < 10}]")
    assert 'refund breaks the rule "small"' in run_pytest(49.99, "--auditcore-rules=rules.yaml")
    failed = run_pytest(499.99)
    assert "1 failed, 1 passed" in failed
    assert "refund amount: 49.99 → 499.99" in failed
    assert not Path(".auditcore").exists()


def having(name, amount, update=False):
    run = AgentRun(name, Path(), update)
    run.add({"steps": [{"kind": "tool_call", "name": "refund", "args": {"amount": amount}}]})
    return run


def test_a_baseline_outlives_a_renamed_test_and_takes_a_tolerance():
    with pytest.raises(AssertionError, match="no baseline yet"):
        having("old", 50).matches("base.json")
    having("old", 50, update=True).matches("base.json")
    having("new", 50.2).matches("base.json", tolerance={"refund.amount": "1%"})
    with pytest.raises(AssertionError, match=r"50 → 50\.2"):
        having("new", 50.2).matches("base.json")


def test_no_assertion_passes_on_nothing_or_on_a_misspelling():
    with pytest.raises(AssertionError, match="called refund, which is forbidden"):
        having("t", 1).expect(forbid="ref*")
    with pytest.raises(auditcore.InputError, match="did you mean 'forbid'"):
        having("t", 1).expect(forbidden=["refund"])
    empty = AgentRun("t", Path(), False)
    with pytest.raises(AssertionError, match="nothing was captured"), empty.capture():
        pass
    with pytest.raises(AssertionError, match="no run yet"):
        empty.expect(forbid=["refund"])
