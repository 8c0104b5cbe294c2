import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import auditcore
from auditcore_openai_agents import instrument
from support.bank import Bank, read_budget
from support.scripts import Script, asks, says
from support.sdk_agents import agent

EXAMPLE = Path(__file__).parents[2] / "examples" / "openai_agents_agent.py"


def test_the_example_runs_offline():
    ran = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True)

    assert (ran.returncode, ran.stderr) == (0, "")
    for expected in ("Lint findings: 0", "is now 300.0", "Playback matches: True"):
        assert expected in ran.stdout


@pytest.mark.parametrize(
    "given", ["What has ops left?", {"team": "ops"}, [{"role": "user", "content": "ops"}]]
)
def test_a_suite_runs_an_instrumented_agent(cli, monkeypatch, given):
    script = Script(ops=[asks(read_budget()), says("5000.")])
    app = instrument(agent(script, Bank().functions))
    monkeypatch.setitem(sys.modules, "desk", SimpleNamespace(app=app))
    task = {"id": "budget", "input": given, "expect": {"tools": ["get_budget"], "max_cost_usd": 1}}
    Path("suite.json").write_text(json.dumps({"tasks": [task]}))

    assert cli("run", "--suite", "suite.json", "--agent", "desk:app", "--split", "all").code == 0

    (repeat,) = auditcore.runs("results.json")
    assert (repeat.passed, repeat.final_output) == (True, "5000.")
