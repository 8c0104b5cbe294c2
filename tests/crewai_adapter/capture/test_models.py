"""CrewAI's real OpenAI client, against a loopback server, and custom models."""

import asyncio

import pytest
from crewai import LLM, BaseLLM
from crewai.flow.flow import Flow, start

from auditcore_crewai import instrument, playback
from support import openai_server as server_module
from support.bank import Bank, payment, read_budget
from support.crews import ScriptedLLM, agent, crew_of, only_run, statuses, steps, task
from support.openai_server import openai_server
from support.scripts import MODEL, Script, asks, fails, says


def client(server, **options):
    return LLM(model=f"openai/{MODEL}", base_url=server.url, api_key="none", max_retries=0, **options)


@pytest.mark.parametrize("options", [{}, {"stream": True}, {"api": "responses"}], ids=str)
def test_a_provider_error_after_the_payment_pays_once_and_plays_back(options):
    bank = Bank(key=None)
    paying = [asks(read_budget()), asks(payment())]

    with openai_server(Script(*paying, fails(), *paying, says("Paid."))) as server:
        crew = instrument(crew_of(task(agent(client(server, **options), bank.functions))))
        crew.kickoff()
        played = playback(crew, only_run())

    run = only_run()
    assert (len(bank.payments), len(server.requests), played.departure) == (1, 6, None)
    assert [step.status for step in steps(run, "decision")] == ["ok", "ok", "error", "ok", "ok", "ok"]
    assert statuses(run)[-1] == ("pay", "duplicate")
    assert (run.usage.input_tokens, run.usage.output_tokens) == (500, 50)


@pytest.mark.parametrize("stream", [False, True])
def test_usage_that_the_provider_leaves_out_is_unknown(stream):
    with openai_server(Script(says("Hello.", tokens_in=None))) as server:
        instrument(crew_of(task(agent(client(server, stream=stream))))).kickoff()

    assert (only_run().usage.input_tokens, only_run().usage.cost_usd) == (None, None)


def test_a_tool_that_the_provider_ran_is_recorded_as_hosted(monkeypatch):
    def with_a_search(turn, number, plain=server_module.response):
        body = plain(turn, number)
        action = {"type": "search", "query": "rates"}
        body["output"].insert(
            0, {"type": "web_search_call", "id": "ws", "status": "completed", "action": action}
        )
        return body

    monkeypatch.setattr(server_module, "response", with_a_search)
    with openai_server(Script(says("4%."))) as server:
        crew = crew_of(task(agent(client(server, api="responses", builtin_tools=["web_search"]))))
        instrument(crew).kickoff()

    (search,) = only_run().tool_calls
    assert (search.name, search.args["query"], search.node_attrs) == ("web_search", "rates", {"hosted": True})
    assert playback(crew, only_run()).departure is None


def test_an_async_call_from_a_flow():
    with openai_server(Script(says("Hello."))) as server:

        class Ask(Flow):
            @start()
            async def ask(self):
                return await client(server).acall("Say hello")

        asyncio.run(instrument(Ask()).kickoff_async())

    (turn,) = steps(only_run(), "decision")
    assert (turn.result, turn.tokens_in) == ("Hello.", 100)


def test_a_model_defined_later_that_calls_its_base_class_takes_one_turn():
    instrument(crew_of(task(agent(Script()))))

    class Shouting(ScriptedLLM):
        def call(self, messages, **options):
            return super().call(messages, **options).upper()

    instrument(crew_of(task(agent(Shouting(Script(says("Hello."))))))).kickoff()

    assert [(step.result, step.tokens_in) for step in steps(only_run(), "decision")] == [("HELLO.", 100)]


@pytest.mark.parametrize(("repeats_usage", "emits"), [(False, False), (True, False), (True, True)])
def test_a_model_that_forwards_to_another_counts_once(repeats_usage, emits):
    provider = ScriptedLLM(Script(says("Hello.")), emits=emits)

    class Router(BaseLLM):
        def call(self, messages, **options):
            answer = provider.call(messages, **options)
            if repeats_usage:
                self._track_token_usage_internal({"prompt_tokens": 100, "completion_tokens": 10})
            return answer

    instrument(crew_of(task(agent(Router(model=MODEL))))).kickoff()

    assert [step.tokens_in for step in steps(only_run(), "decision")] == [100]


def test_a_model_that_asks_another_before_its_own_request_counts_both():
    triage = ScriptedLLM(Script(says("Easy.", tokens_in=7)))
    script = Script(says("Hello.", before=lambda: triage.call("How hard is it?")))

    instrument(crew_of(task(agent(script)))).kickoff()

    assert [step.tokens_in for step in steps(only_run(), "decision")] == [107]
