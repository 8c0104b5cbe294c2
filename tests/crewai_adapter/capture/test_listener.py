import asyncio
from contextlib import closing

import pytest
from crewai import LLM
from crewai.flow.flow import Flow, listen, start
from crewai.hooks.dispatch import InterceptionPoint, scoped_hooks

import auditcore
from auditcore_crewai import AuditListener, instrument
from support.bank import Bank, payment, read_budget
from support.crews import ScriptedLLM, agent, crew_of, node, only_run, statuses, steps, task
from support.openai_server import openai_server
from support.scripts import MODEL, Script, asks, call, fails, says


def look_up(city: str) -> str:
    """The weather."""
    if city == "Atlantis":
        raise LookupError("no such city")
    return "snow"


def crew(*turns, functions=(look_up,), react=False):
    return crew_of(task(agent(ScriptedLLM(Script(*turns), emits=True, react=react), functions), name="job"))


@pytest.fixture
def listener():
    with closing(AuditListener()) as listening:
        yield listening


def test_it_records_a_crew_once_even_if_there_are_two(listener, react):
    with closing(AuditListener()):
        crew(asks(call("look_up", city="Oslo")), says("Snow."), react=react).kickoff(inputs={"a": 1})

    run = only_run()
    (looked,) = run.tool_calls
    assert [step.kind for step in run.steps] == ["message", "node", "decision", "tool_call", "decision"]
    assert (run.status, run.input, run.final_output, run.usage.input_tokens) == ("ok", {"a": 1}, "Snow.", 200)
    assert (looked.args, looked.result, looked.turn, looked.parent) == ({"city": "Oslo"}, "snow", 2, 1)
    assert "You are Payer" in run.system


def test_a_model_error_that_is_reported_twice_is_one_step(listener):
    with openai_server(Script(fails(), asks(call("look_up", city="Atlantis")), says("No."))) as server:
        llm = LLM(model=f"openai/{MODEL}", base_url=server.url, api_key="none", max_retries=0)
        crew_of(task(agent(llm, [look_up]), name="job")).kickoff()
    listener.flush()

    run = only_run()
    assert [step.status for step in steps(run, "decision")] == ["error", "ok", "ok"]
    assert (run.status, node(run, "job").result, statuses(run)) == ("ok", "No.", [("look_up", "error")])
    assert run.usage.input_tokens == 200


def test_a_call_that_a_hook_blocks_is_not_recorded_as_run(listener):
    with scoped_hooks({InterceptionPoint.PRE_TOOL_CALL: [lambda _: False]}):
        crew(asks(call("look_up", city="Oslo")), says("No.")).kickoff()
    listener.flush()

    assert statuses(only_run()) == [("look_up", "blocked")]


def test_runs_at_once_stay_apart_and_instrumented_ones_are_left_alone(listener):
    async def all_three():
        crews = [crew(says("A.")), crew(says("B.")), instrument(crew(says("C.")))]
        await asyncio.gather(*(one.kickoff_async() for one in crews))

    asyncio.run(all_three())
    listener.flush()

    assert sorted([step.result for step in steps(run, "decision")] for run in auditcore.runs()) == [
        ["A."],
        ["B."],
        ["C."],
    ]


def test_a_flow_with_a_crew_is_one_run(listener):
    class Report(Flow):
        @start()
        def gather(self):
            return crew(says("Snow.")).kickoff()

        @listen(gather)
        def publish(self, found):
            return found.raw.upper()

    Report().kickoff()
    listener.flush()

    run = only_run()
    assert ([step.name for step in steps(run, "node")], run.final_output) == (
        ["gather", "job", "publish"],
        "SNOW.",
    )


def test_the_gate_holds_beside_it_in_a_capture(listener):
    bank = Bank()
    turns = [asks(read_budget()), asks(payment(), before=bank.drops_to(300)), says("No.")]

    with auditcore.capture("gate") as gated:
        crew(*turns, functions=bank.functions).kickoff()
    listener.flush()

    assert (bank.payments, statuses(gated.trace)) == ([], [("get_budget", "ok"), ("pay", "blocked")])


def test_after_close_nothing_is_recorded(listener):
    crew(says("Heard.")).kickoff()
    listener.close()

    crew(says("Unheard.")).kickoff()

    assert only_run().final_output == "Heard."
