"""From an unguarded agent to a refused refund, with no rule written by hand: record, learn, check, enforce.

    python examples/learn_rules.py

It runs offline, in a temporary folder. The agent is a real LangGraph agent, and its model follows a script.
"""

import os
import subprocess
import sysconfig
import tempfile
from contextlib import chdir
from pathlib import Path

os.environ["LANGSMITH_TRACING"] = "false"

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

import auditcore
from auditcore_langgraph import instrument

orders = {f"A{n}": {"status": "delivered", "total": 20 + 3 * n} for n in range(1, 63)}


@tool
def get_order(order_id: str) -> dict:
    """Look an order up."""
    return orders[order_id]


@tool
def refund(order_id: str, amount: float) -> dict:
    """Refund an order. Nothing here checks the amount."""
    orders[order_id] = {**orders[order_id], "status": "refunded"}
    return orders[order_id]


def model(state):
    """Stands in for a model that does as it is told: it reads the order, refunds it, and reports."""
    request, *since = state["messages"]
    _, amount, _, order_id = request.text.split()
    calls = [("get_order", {"order_id": order_id}), ("refund", {"order_id": order_id, "amount": int(amount)})]
    if len(since) == 2 * len(calls):
        return {"messages": [AIMessage(since[-1].text)]}
    name, args = calls[len(since) // 2]
    return {"messages": [AIMessage("", tool_calls=[{"id": name, "name": name, "args": args}])]}


graph = StateGraph(MessagesState).add_node(model).add_node(ToolNode([get_order, refund]))
graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")


def ask(agent, request):
    return agent.invoke({"messages": [("user", request)]})["messages"][-1].text


def run(*command):
    print("\n$ auditcore", *command, flush=True)
    subprocess.run([Path(sysconfig.get_path("scripts"), "auditcore"), *command], check=True)


def main():
    print("1. Record an agent that has no guard. One of its 60 refunds is ten times the order's total.")
    agent = instrument(graph.compile(), name="support")
    for n in range(1, 61):
        total = orders[f"A{n}"]["total"]
        ask(agent, f"Refund {total * 10 if n == 40 else total - n % 3 * 5} on A{n}")

    run("learn", "runs.db", "--out", "auditcore.yaml")
    run("check", "runs.db")

    print("\n2. Review the draft, and enforce it: `warn` becomes `block`, and `shadow: true` goes.")
    rules = Path("auditcore.yaml")
    rules.write_text(rules.read_text().replace("else: warn", "else: block").replace("shadow: true\n", ""))
    agent = instrument(graph.compile(), name="support", rules=rules)
    for request in ("Refund 900 on A61", "Refund 50 on A62", "Refund 50 on A62"):
        print(f"\nCustomer: {request}\nAgent:    {ask(agent, request)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, chdir(folder):
        auditcore.configure(store="runs.db")
        main()
