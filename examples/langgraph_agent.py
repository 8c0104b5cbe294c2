"""A LangGraph agent that pays an invoice: linted, refused once, approved by a person, and played back.

It runs offline. In your own agent, `Scripted` is ChatOpenAI or any other chat model.
"""

import os
import tempfile
from pathlib import Path

os.environ["LANGSMITH_TRACING"] = "false"

from langchain_core.language_models import FakeMessagesListChatModel as Scripted
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command

import auditcore
from auditcore_langgraph import instrument, playback

budgets = {"ops": 10_000.0}
payments = []


def affordable(state, action):
    return action.arguments["amount"] <= state["budget"], f"the budget is {state['budget']}"


@tool
@auditcore.reads("budget:{team}")
def get_budget(team: str) -> float:
    """What the team may still spend."""
    return budgets[team]


@tool
@auditcore.writes(
    "invoice:{invoice}",
    relies_on={"budget": "budget:{team}"},
    policy=affordable,
    key="{invoice}",
    review=lambda action: action.arguments["amount"] > 1000,
)
def pay(team: str, invoice: str, amount: float) -> str:
    """Pay an invoice."""
    budgets[team] -= amount
    payments.append((invoice, amount))
    return f"paid {amount} for {invoice}"


def asks(call_id, name, **arguments):
    return AIMessage("", tool_calls=[{"id": call_id, "name": name, "args": arguments}])


model = Scripted(
    responses=[
        asks("1", "get_budget", team="ops"),
        AIMessage("The budget covers it. Shall I pay 4,200?"),
        asks("2", "pay", team="ops", invoice="INV-7", amount=4200),
        asks("3", "pay", team="ops", invoice="INV-7", amount=3000),
        AIMessage("The budget had dropped, so I paid 3,000."),
    ]
)


def think(state):
    return {"messages": [model.invoke(state["messages"])]}


graph = StateGraph(MessagesState).add_node(think).add_node(ToolNode([get_budget, pay]))
graph.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")
agent = instrument(graph.compile(InMemorySaver()), name="payables")


def main():
    print("Lint:", auditcore.analyze_plan(agent).status)
    thread = {"configurable": {"thread_id": "ann"}}

    state = agent.invoke({"messages": [("user", "Pay INV-7, or as much of it as we can.")]}, thread)
    print("Agent:", state["messages"][-1].text)

    budgets["ops"] = 3000.0
    state = agent.invoke({"messages": [("user", "Yes.")]}, thread)
    print("Gate:", state["messages"][-2].text)

    question = state["__interrupt__"][0].value
    print("Review:", question["tool"], question["arguments"])
    state = agent.invoke(
        Command(resume={"review": question["review"], "approve": True, "by": "dana"}), thread
    )
    print("Agent:", state["messages"][-1].text)

    run = max(auditcore.runs(conversation="ann"), key=lambda run: run.started_at)
    print("Recorded:", ", ".join(f"{step.name} {step.status}" for step in run.tool_calls))
    print("Playback matches:", playback(agent, run).matches)
    print("Payments:", payments)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        auditcore.configure(store=Path(folder) / "log.db")
        main()
