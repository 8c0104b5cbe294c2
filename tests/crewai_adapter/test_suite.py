"""An instrumented crew as the agent of `auditcore run`."""

from pathlib import Path

DESK = '''
import auditcore
from auditcore_crewai import instrument
from support.crews import agent, crew_of, task
from support.scripts import Script, asks, call, says

@auditcore.writes("order:{order}", key="{order}")
def refund(order: str, amount: float) -> str:
    """Refund an order."""
    return "ok"

turns = [asks(call("refund", order="A1", amount=49.99)), says("Refunded.")]
crew = instrument(crew_of(task(agent(Script(A1=turns * 2), [refund]), "Refund {order}")))
'''
SUITE = """
holdout_fraction: 0
tasks:
  - id: refund
    input: A1
    expect: {tools: [refund], mode: strict, max_cost_usd: 1}
    checks: [{type: output_equals, value: Refunded.}]
"""


def test_each_repeat_is_captured_with_a_gate_memory_of_its_own(cli, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    Path("desk.py").write_text(DESK)
    Path("suite.yaml").write_text(SUITE)

    finished = cli(
        "run", "--suite", "suite.yaml", "--agent", "desk:crew", "--repeats", "2", "--format", "json"
    )

    repeats = finished.json["tasks"]["refund"]["repeats"]
    assert [(repeat["failures"], repeat["metrics"]["tokens_in"]) for repeat in repeats] == [([], 200)] * 2
    calls = [call for repeat in repeats for call in repeat["tool_calls"]]
    assert [(call["args"]["amount"], call.get("status", "ok")) for call in calls] == [(49.99, "ok")] * 2
    assert not Path(".auditcore").exists()
