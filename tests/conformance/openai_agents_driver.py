import asyncio

from agents import OpenAIResponsesModel, Runner, RunState
from openai import AsyncOpenAI

import auditcore_openai_agents
from conformance.driver import BaseDriver, Result
from support.scripts import MODEL, call
from support.sdk_agents import ScriptModel, agent


class Driver(BaseDriver):
    adapter = auditcore_openai_agents
    pauses = True

    def build(self, script, functions, *, helper=None, url=None):
        model = ScriptModel(script)
        if url:
            model = OpenAIResponsesModel(MODEL, AsyncOpenAI(base_url=url, api_key="none", max_retries=0))
        nested = (
            [agent(script, helper, "helper", model=model).as_tool("ask_helper", "Ask.")] if helper else []
        )
        return agent(script, [*functions, *nested], model=model, instructions="You pay invoices.")

    def model(self, script):
        return ScriptModel(script)

    def delegate(self, request):
        return call("ask_helper", input=request)

    def run(self, app, text):
        result = asyncio.run(Runner.run(app, text))
        return Result(result.final_output, result.to_state().to_string() if result.interruptions else None)

    def resume(self, app, paused):
        state = asyncio.run(RunState.from_string(app, paused.pause))
        assert self.adapter.apply_reviews(state) == []
        return self.run(app, state)
