from uuid import uuid4

from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

import auditcore_langgraph
from conformance.driver import BaseDriver, Result
from support.langchain_models import ScriptedModel, chat_openai
from support.scripts import call


class Driver(BaseDriver):
    adapter = auditcore_langgraph
    pauses = True

    def build(self, script, functions, *, helper=None, url=None):
        model = chat_openai(url) if url else ScriptedModel(script)
        tools = [tool(function) for function in functions]
        if helper is not None:
            nested = create_agent(model, [tool(function) for function in helper], name="helper")

            @tool
            def ask_helper(request: str) -> str:
                """Hand work to the helper."""
                return nested.invoke({"messages": [("user", request)]})["messages"][-1].text

            tools.append(ask_helper)
        return create_agent(model, tools, checkpointer=InMemorySaver())

    def model(self, script):
        return ScriptedModel(script)

    def delegate(self, request):
        return call("ask_helper", request=request)

    def run(self, app, text):
        return _result(app, {"messages": [("user", text)]}, {"configurable": {"thread_id": str(uuid4())}})

    def resume(self, app, paused):
        return _result(app, Command(resume="go on"), paused.pause)


def _result(app, given, config):
    state = app.invoke(given, config)
    return Result(None, config) if "__interrupt__" in state else Result(state["messages"][-1].text)
