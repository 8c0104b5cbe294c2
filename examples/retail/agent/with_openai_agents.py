"""The retail agent in the OpenAI Agents SDK."""

import asyncio

import chat
import shop
from agents import Agent, Runner, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

from auditcore_openai_agents import instrument

set_tracing_disabled(True)

model = ScriptedModel(
    [
        [assistant_message(turn) if isinstance(turn, str) else function_call(*turn, call_id=str(number))]
        for number, turn in enumerate(chat.MODEL)
    ]
)
clerk = Agent("clerk", model=model, tools=[function_tool(function) for function in shop.TOOLS])
agent = instrument(clerk, rules=chat.RULES, review="queue", conversation="1")

if __name__ == "__main__":
    chat.hold(lambda text: asyncio.run(Runner.run(agent, text)))
