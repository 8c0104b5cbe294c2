import json
import subprocess
import sys
from pathlib import Path

import auditcore
from support.pages import ROOT


def test_the_example_runs_offline():
    ran = subprocess.run(
        [sys.executable, ROOT / "examples/openai_agents_agent.py"], capture_output=True, text=True
    )

    assert (ran.returncode, ran.stderr) == (0, "")
    for expected in ("Lint findings: 0", "is now 300.0", "Playback matches: True"):
        assert expected in ran.stdout


DESK = """
from auditcore_openai_agents import instrument
from support.bank import Bank, read_budget
from support.scripts import Script, asks, says
from support.sdk_agents import agent

script = Script(**{team: [asks(read_budget(team)), says(team)] for team in ("alpha", "bravo", "delta")})
app = instrument(agent(script, Bank().functions))
"""


def test_a_suite_runs_an_instrumented_agent_on_text_data_or_messages(cli, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
    Path("suite_desk.py").write_text(DESK)
    inputs = {
        "alpha": "For alpha?",
        "bravo": {"team": "bravo"},
        "delta": [{"role": "user", "content": "delta"}],
    }
    expect = {"tools": ["get_budget"], "max_cost_usd": 1}
    tasks = [{"id": team, "input": given, "expect": expect} for team, given in inputs.items()]
    Path("suite.json").write_text(json.dumps({"tasks": tasks}))

    assert cli("run", "--suite", "suite.json", "--agent", "suite_desk:app", "--split", "all").code == 0

    results = {run.task: (run.passed, run.final_output) for run in auditcore.runs("results.json")}
    assert results == {team: (True, team) for team in inputs}
