"""The retail agent in LangGraph."""

import os

os.environ["LANGSMITH_TRACING"] = "false"

import chat
import shop
from langchain.agents import create_agent
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

from auditcore_langgraph import instrument


class Scripted(FakeMessagesListChatModel):
    def bind_tools(self, tools, **_):
        return self


def message(number, turn):
    if isinstance(turn, str):
        return AIMessage(turn)
    return AIMessage("", tool_calls=[{"id": str(number), "name": turn[0], "args": turn[1]}])


model = Scripted(responses=[message(*numbered) for numbered in enumerate(chat.MODEL)])
agent = instrument(
    create_agent(model, shop.TOOLS, checkpointer=InMemorySaver()), rules=chat.RULES, review="queue"
)

if __name__ == "__main__":
    chat.hold(lambda text: agent.invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": "1"}}))
