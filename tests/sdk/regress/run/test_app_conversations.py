"""Tasks with several turns, for real apps of each framework with scripted models."""

from pathlib import Path

import pytest

from support.behaviours import run_suite

SHOP = f'''
import sys
sys.path.append({str(Path(__file__).parents[3])!r})
import auditcore
from support.scripts import asks, call, says

@auditcore.reads("order:{{order}}")
def get_order(order: str) -> str:
    """Look an order up."""
    return "total-4999"

@auditcore.writes("order:{{order}}", relies_on={{"seen": "order:{{order}}"}}, key="{{order}}")
def refund(order: str) -> str:
    """Refund an order."""
    return "paid-back"

class Model:
    """It answers from what it is shown, so a turn that forgot the earlier ones goes wrong."""

    def answer(self, prompt):
        if "paid-back" in prompt:
            return says("Refunded.")
        if "Go ahead" in prompt:
            return asks(call("refund", order="A1")) if "Shall I" in prompt else says("With what?")
        return says("Shall I?") if "total-4999" in prompt else asks(call("get_order", order="A1"))
'''
SUITE = """
tasks:
  - id: refund
    turns:
      - input: Refund A1
        expect: {tools: [get_order], mode: strict}
        checks: {type: output_equals, value: "Shall I?"}
      - input: Go ahead
        expect: {tools: [refund], mode: strict, succeeded: {calls: {refund: 1}}}
        checks: {type: output_equals, value: Refunded.}
  - id: starts-afresh
    turns: [{input: Go ahead, checks: {type: output_equals, value: "With what?"}}]
"""
LANGGRAPH = """
from auditcore_langgraph import instrument
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from support.langchain_models import ScriptedModel

app = instrument(create_agent(ScriptedModel(Model()), [get_order, refund], checkpointer=%s))
"""
INTERRUPTS = """
from auditcore_langgraph import instrument
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

def look(state):
    if state["messages"][-1].content == "Go ahead":
        return {"messages": [("ai", "With what?")]}
    get_order("A1")

def act(state):
    if state["messages"][-1].type == "human" and interrupt("Shall I?") == "Go ahead":
        refund("A1")
        return {"messages": [("ai", "Refunded.")]}

graph = StateGraph(MessagesState).add_sequence([look, act]).add_edge(START, "look")
app = instrument(graph.compile(InMemorySaver()))
"""
OPENAI_AGENTS = """
from auditcore_openai_agents import instrument
from support.sdk_agents import agent

app = instrument(agent(Model(), [get_order, refund]))
"""
CREWAI = """
from auditcore_crewai import instrument
from support.crews import ScriptedLLM, agent, solo

app = instrument(%s)
"""
FLOW = """
from auditcore_crewai import instrument
from crewai.flow import Flow, listen

class Desk(Flow):
    conversational = True

    def route_turn(self, context):
        return "desk"

    @listen("desk")
    def serve(self):
        *earlier, last = self.state.messages
        if last.content != "Go ahead":
            return get_order("A1") and "Shall I?"
        return refund("A1") and "Refunded." if earlier else "With what?"

app = instrument(Desk())
"""
WORKER = "agent(ScriptedLLM(Model()), [get_order, refund], conversational=%s)"


@pytest.mark.parametrize(
    ("adapter", "app"),
    [
        pytest.param("auditcore_langgraph", LANGGRAPH % "None", id="langgraph"),
        pytest.param("auditcore_langgraph", LANGGRAPH % "InMemorySaver()", id="checkpointer"),
        pytest.param("auditcore_langgraph", INTERRUPTS, id="interrupt"),
        pytest.param("auditcore_openai_agents", OPENAI_AGENTS, id="openai-agents"),
        pytest.param("auditcore_crewai", CREWAI % (WORKER % False), id="crewai-agent"),
        pytest.param("auditcore_crewai", CREWAI % (WORKER % True), id="crewai-conversational"),
        pytest.param("auditcore_crewai", FLOW, id="crewai-flow"),
    ],
)
def test_an_app_remembers_its_conversation_and_no_other(cli, adapter, app):
    pytest.importorskip(adapter)
    Path("shop.py").write_text(SHOP + app)
    refunded, afresh = run_suite(cli, SUITE, "shop:app").values()
    assert (refunded["failures"], afresh["failures"]) == ([], [])
    said = [step["result"] for step in refunded["other_steps"] if step.get("agent") == "user"]
    assert (said, refunded["tool_sequence"]) == (["Refund A1", "Go ahead"], ["get_order", "refund"])


def test_a_crew_is_refused(cli):
    pytest.importorskip("auditcore_crewai")
    Path("shop.py").write_text(SHOP + CREWAI % "solo(ScriptedLLM(Model()))")
    Path("suite.yaml").write_text(SUITE)
    finished = cli("run", "--suite", "suite.yaml", "--agent", "shop:app", "--split", "all")
    assert (finished.code, "a Crew has no turns" in finished.err) == (2, True)
