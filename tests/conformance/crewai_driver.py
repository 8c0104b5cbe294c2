from crewai import LLM

import auditcore_crewai
from conformance.driver import BaseDriver, Result
from support.crews import ScriptedLLM, agent, crew_of, delegates, task
from support.scripts import MODEL


class Driver(BaseDriver):
    adapter = auditcore_crewai
    pauses = False

    def build(self, script, functions, *, helper=None, url=None):
        llm = LLM(model=f"openai/{MODEL}", base_url=url, api_key="none") if url else ScriptedLLM(script)
        lead = agent(llm, functions, allow_delegation=helper is not None)
        helpers = [] if helper is None else [agent(llm, helper, "Helper")]
        return crew_of(task(lead, "{request}", name="job"), also=helpers)

    def model(self, script):
        return ScriptedLLM(script)

    def delegate(self, request):
        return delegates(request)

    def run(self, app, text):
        # A crew holds the state of its kickoff, so it serves several at once through copies.
        return Result(app.copy().kickoff(inputs={"request": text}).raw)
