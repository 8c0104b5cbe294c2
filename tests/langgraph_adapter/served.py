"""The graphs that test_server.py has `langgraph dev` serve. The model does what the user's message says."""

import asyncio
import json
from pathlib import Path
from uuid import uuid4

from langchain.agents import create_agent
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph

import auditcore
from auditcore_langgraph import instrument


class Obedient(FakeMessagesListChatModel):
    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        todo = json.loads(messages[0].text)[sum(message.type == "tool" for message in messages) :]
        calls = [{"id": uuid4().hex, "name": name, "args": args} for name, args in todo[:1]]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("Next.", tool_calls=calls))])


payment = auditcore.writes(
    "invoice:{invoice}",
    relies_on={"budget": "budget"},
    policy=lambda state, action: (action.arguments["amount"] <= state["budget"], "over budget"),
    key="{invoice}",
    review=lambda action: action.arguments["amount"] > 100,
)


def book(invoice):
    with Path("payments").open("a") as ledger:
        print(invoice, file=ledger)
    return f"paid {invoice}"


@tool("budget")
@auditcore.reads("budget")
def budget_sync() -> int:
    """What may be spent."""
    return 1000


@tool("budget")
@auditcore.reads("budget")
async def budget_async() -> int:
    """What may be spent."""
    return 1000


@tool("pay")
@payment
def pay_sync(invoice: str, amount: int) -> str:
    """Pay."""
    return book(invoice)


@tool("pay")
@payment
async def pay_async(invoice: str, amount: int) -> str:
    """Pay."""
    return await asyncio.to_thread(book, invoice)


with_sync_tools = instrument(create_agent(Obedient(responses=[]), [budget_sync, pay_sync]))
with_async_tools = instrument(create_agent(Obedient(responses=[]), [budget_async, pay_async]))
as_a_subgraph = (
    StateGraph(MessagesState).add_node("agent", with_async_tools).add_edge(START, "agent").compile()
)
