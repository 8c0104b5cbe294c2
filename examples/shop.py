"""A refund agent with no guard. It is a real LangChain agent, and its model follows a script.

    python shop.py --history             sixty customers ask for refunds
    python shop.py "Refund 50 on A61"    one more does

The orders are kept in orders.json, in the current folder.
"""

import json
import os
import sys
from pathlib import Path

os.environ["LANGSMITH_TRACING"] = "false"

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from auditcore_langgraph import instrument

BOOKS = Path("orders.json")


def orders() -> dict:
    new = {f"A{n}": {"status": "delivered", "total": 20 + 3 * n} for n in range(1, 100)}
    return json.loads(BOOKS.read_text()) if BOOKS.exists() else new


def get_order(order_id: str) -> dict:
    """Look an order up."""
    return orders()[order_id]


def refund(order_id: str, amount: float) -> dict:
    """Refund an order. Nothing here checks the amount."""
    books = orders()
    books[order_id] |= {"status": "refunded", "refunded": amount}
    BOOKS.write_text(json.dumps(books))
    return books[order_id]


class Obedient(BaseChatModel):
    """Stands in for a model that does as it is told: it reads the order, refunds it, and reports."""

    _llm_type = "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        request, *since = messages
        _, amount, _, order = request.text.split()
        calls = [("get_order", {"order_id": order}), ("refund", {"order_id": order, "amount": float(amount)})]
        if len(since) < 2 * len(calls):
            name, args = calls[len(since) // 2]
            reply = AIMessage("", tool_calls=[{"id": name, "name": name, "args": args}])
        else:
            reply = AIMessage(since[-1].text)
        return ChatResult(generations=[ChatGeneration(message=reply)])


agent = instrument(create_agent(Obedient(), [get_order, refund], name="shop"), review="queue")


def ask(request):
    return agent.invoke({"messages": [("user", request)]})["messages"][-1].text


def history():
    for n in range(1, 61):
        total = get_order(f"A{n}")["total"]
        ask(f"Refund {total * 10 if n == 40 else total - n % 3 * 5} on A{n}")
    print("60 customers were refunded.")


if __name__ == "__main__":
    if sys.argv[1:] == ["--history"]:
        history()
    else:
        print(ask(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
