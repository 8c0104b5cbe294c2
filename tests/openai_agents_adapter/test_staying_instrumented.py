"""Copies of an agent, and other code that displaces the adapter's wrappers."""

import asyncio
import copy
import dataclasses
import pickle
from inspect import unwrap

import pytest
from agents import Agent, RunConfig, RunContextWrapper
from agents.agent import AgentBase
from agents.run import AgentRunner
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from opentelemetry.sdk.trace import TracerProvider

import auditcore
from auditcore_openai_agents import instrument
from support.bank import Bank, payment, read_budget
from support.processes import python
from support.scripts import Script, asks, says
from support.sdk_agents import ScriptModel, agent, only_run, run, statuses


class Clerk(Agent):
    pass


def pickled(app):
    return pickle.loads(pickle.dumps(app))


@pytest.mark.parametrize("kind", [Agent, Clerk])
@pytest.mark.parametrize("copied", [copy.copy, copy.deepcopy, Agent.clone, dataclasses.replace, pickled])
def test_a_copy_keeps_its_options(kind, copied):
    app = instrument(kind("payer", instructions="Greet."), labels={"tenant": "north"})

    twin = copied(app)
    run(twin, run_config=RunConfig(model=ScriptModel(Script(says("Hello.")))))

    assert (isinstance(twin, kind), twin.instructions, only_run().labels) == (
        True,
        "Greet.",
        {"tenant": "north"},
    )
    assert copied is pickled or twin == app


def test_agents_that_hand_off_to_each_other_pickle():
    first, second = instrument(Agent("first")), instrument(Agent("second"))
    first.handoffs, second.handoffs = [second], [first]

    twin = pickled(first)

    assert twin.handoffs[0].handoffs[0] is twin


def test_a_pickle_is_recorded_by_a_process_that_instruments_nothing(tmp_path):
    (tmp_path / "agent.pickle").write_bytes(pickle.dumps(instrument(Agent("payer"), name="greeter")))

    python("""
        import pickle
        from agents import Runner
        from agents.testing import ScriptedModel, assistant_message
        app = pickle.load(open("agent.pickle", "rb"))
        Runner.run_sync(app.clone(model=ScriptedModel([[assistant_message("Hello.")]])), "Hi")
    """)

    assert (only_run().name, only_run().final_output) == ("greeter", "Hello.")


def payer(runs=1):
    return agent(
        Script(*[asks(read_budget()), asks(payment()), says("Paid.")] * runs), Bank(key=None).functions
    )


@pytest.mark.parametrize("ours_first", [True, False])
def test_openinference_can_be_switched_on_and_off(ours_first):
    app, tracer = payer(2), OpenAIAgentsInstrumentor()
    if ours_first:
        instrument(app)

    tracer.instrument(tracer_provider=TracerProvider())
    try:
        run(instrument(app))
    finally:
        tracer.uninstrument()
    run(app)

    assert list(map(statuses, auditcore.runs())) == [[("get_budget", "ok"), ("pay", "ok")]] * 2


def test_a_wrapper_that_was_removed_is_back_for_the_next_run(monkeypatch):
    app = instrument(payer())
    monkeypatch.setattr(AgentBase, "get_all_tools", unwrap(AgentBase.get_all_tools))

    run(app)

    assert all(step.call_id for step in only_run().tool_calls)


def test_a_run_around_the_runner_is_noticed():
    with pytest.warns(auditcore.AuditWarning, match="is not recorded"):
        asyncio.run(AgentRunner().run(instrument(agent(Script(says("Hello.")))), "Hi"))


def test_and_is_stopped_if_undeclared_tools_are_to_be_blocked():
    with pytest.raises(auditcore.AuditError, match="cannot be enforced"):
        asyncio.run(AgentRunner().run(instrument(agent(Script()), undeclared="block"), "Hi"))


def test_asking_for_the_prompt_is_no_run():
    app = instrument(Agent("payer", instructions="Pay."), undeclared="block")

    assert asyncio.run(app.get_system_prompt(RunContextWrapper(None))) == "Pay."
