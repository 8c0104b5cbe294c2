"""An instrumented app as the agent."""

import json
from pathlib import Path

import pytest

from support.behaviours import run_suite

APP = '''
import os
import auditcore
from auditcore_langgraph import instrument
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langchain_core.language_models import BaseChatModel
from langchain_core.outputs import ChatGeneration, ChatResult

@tool
@auditcore.reads("budget")
def get_budget() -> float:
    """What may be spent."""
    return 1000.0

@tool
@auditcore.writes("order:{order}", relies_on={"budget": "budget"}, key="{order}")
def refund(order: str, amount: float) -> str:
    """Refund an order."""
    return "ok"

class Model(BaseChatModel):
    _llm_type = "scripted"

    def _generate(self, messages, **_):
        args = {"order": messages[0].content, "amount": float(os.environ["AMOUNT"])}
        calls = {1: [("get_budget", {})], 3: [("refund", args)]}.get(len(messages), [])
        message = AIMessage(
            "" if calls else "Refunded.",
            tool_calls=[{"name": name, "args": args, "id": name} for name, args in calls],
            usage_metadata={"input_tokens": 100, "output_tokens": 10, "total_tokens": 110},
        )
        return ChatResult(generations=[ChatGeneration(message=message)])

graph = StateGraph(MessagesState)
graph.add_node("model", lambda state: {"messages": [Model().invoke(state["messages"])]})
graph.add_node("tools", ToolNode([get_budget, refund]))
graph.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges("model", tools_condition)
app = instrument(graph.compile())
'''
SUITE = """
holdout_fraction: 0
tasks:
  - id: refund
    input: A1
    expect: {tools: [get_budget, refund], mode: strict, order: get_budget before refund}
    checks: [{type: output_equals, value: Refunded.}]
"""


def test_a_langgraph_app_is_captured_with_a_gate_memory_for_each_repeat(cli, monkeypatch):
    pytest.importorskip("auditcore_langgraph")
    Path("shop.py").write_text(APP)
    Path("suite.yaml").write_text(SUITE)
    for out, amount in (("base.json", "49.99"), ("now.json", "499.99")):
        monkeypatch.setenv("AMOUNT", amount)
        finished = cli("run", "--suite", "suite.yaml", "--agent", "shop:app", "--repeats", "2", "--out", out)
        assert "1 of 1 task always passed" in finished.out, finished
    for repeat in json.loads(Path("now.json").read_text())["tasks"]["refund"]["repeats"]:
        read, write = repeat["tool_calls"]
        assert (write.get("status"), write["effect"], repeat["metrics"]["tokens_in"]) == (None, "write", 300)
        assert {"idx": read["idx"], "grade": "observed", "resource": "budget"} in write["depends_on"]
    assert not Path(".auditcore").exists()
    finished = cli("diff", "base.json", "now.json", "--format", "json")
    assert [(f["tool"], f["argument"]) for f in finished.json["findings"]] == [("refund", "amount")]
    assert finished.code == 1


def test_an_agent_may_return_tracediff_s_trace(cli):
    pytest.importorskip("tracediff")
    Path("old.py").write_text(
        "from tracediff import Step, Trace\n"
        "def agent(tokens):\n"
        "    model = Step('llm', 'llm', tokens_in=tokens, cost_usd=tokens * 2e-6)\n"
        "    said = Step('message', 'assistant', {'content': 'Done'})\n"
        "    return Trace([model, Step('tool_call', 'refund', {'amount': 5}), said], 'Done')\n"
    )
    suite = """
    expect: {args: {refund: {amount: 5}}, max_steps: 3, max_cost_usd: 0.002}
    tasks: [{id: priced, input: 1000}, {id: unpriced, input: 0}]
    """
    priced, unpriced = run_suite(cli, suite, "old:agent").values()
    assert (priced["failures"], priced["output"], priced["metrics"]["cost_usd"]) == ([], "Done", 0.002)
    assert [failure.partition(",")[0] for failure in unpriced["failures"]] == ["the cost is unknown"]


def test_a_function_that_returns_only_its_last_message_is_judged_on_what_was_captured(cli):
    Path("desk.py").write_text(
        "import auditcore\n"
        "@auditcore.writes('order:{order}')\n"
        "def refund(order): return 'ok'\n"
        "def agent(order):\n"
        "    refund(order)\n"
        "    return {'role': 'assistant', 'content': 'Refunded.'}\n"
    )
    Path("suite.yaml").write_text("tasks: [{id: t, input: A1, expect: {forbid: refund}}]")
    finished = cli(
        "run", "--suite", "suite.yaml", "--agent", "desk:agent", "--split", "all", "--format", "json"
    )
    (repeat,) = finished.json["tasks"]["t"]["repeats"]
    assert (repeat["failures"], repeat["output"]) == (["called refund, which is forbidden"], "Refunded.")
