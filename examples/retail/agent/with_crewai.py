"""The retail agent in CrewAI."""

import json
import os

os.environ.update(
    CREWAI_DISABLE_TELEMETRY="true", CREWAI_DISABLE_VERSION_CHECK="true", CREWAI_TRACING_ENABLED="false"
)

import chat
import shop
from crewai import Agent, BaseLLM, Crew, Task
from crewai.tools import tool

from auditcore_crewai import instrument


class Scripted(BaseLLM):
    turns: list

    def call(self, messages, **_):
        if isinstance(turn := self.turns.pop(0), str):
            return turn
        function = {"name": turn[0], "arguments": json.dumps(turn[1])}
        return [{"id": str(len(self.turns)), "type": "function", "function": function}]

    def supports_function_calling(self):
        return True

    def get_input_tokens_count(self, *_, **__):
        return 0


model = Scripted(model="scripted", turns=list(chat.MODEL))
clerk = Agent(role="Clerk", goal="Help", backstory="Quick.", llm=model, tools=list(map(tool, shop.TOOLS)))
task = Task(description="{message}", expected_output="An answer", agent=clerk)
agent = instrument(Crew(agents=[clerk], tasks=[task]), rules=chat.RULES, conversation=lambda inputs: "1")

if __name__ == "__main__":
    chat.hold(lambda text: agent.kickoff(inputs={"message": text}))
