from pathlib import Path

import pytest
from crewai.flow.flow import Flow, start
from crewai.tools import tool
from pydantic import BaseModel

import auditcore
from auditcore_crewai import instrument, playback
from support.bank import Bank, payment, read_budget
from support.crews import agent, crew_of, delegates, node, only_run, solo, statuses, task
from support.scripts import Script, asks, call, says


def test_refusals_and_failures_play_back(react):
    bank, tries = Bank(), []

    def ping() -> str:
        """Ping."""
        tries.append(1)
        raise ConnectionError("no route")

    def build(script):
        return solo(script, [bank.get_budget, tool("Pay Vendor")(bank.pay), ping], react=react)

    stale = asks(call("pay_vendor", **payment().args), before=bank.drops_to(300))
    turns = [asks(read_budget()), stale, asks(call("ping")), asks(call("absent")), says("No.")]
    instrument(build(Script(*turns))).kickoff()
    before = (bank.reads, len(tries))

    played = playback(build(Script()), only_run())

    assert (played.departure, played.output, (bank.reads, len(tries))) == (None, "No.", before)
    assert statuses(played.trace) == statuses(only_run())


def delegating(script, functions):
    return crew_of(task(agent(script, allow_delegation=True)), also=[agent(script, functions, "Helper")])


def test_a_coworker_is_played_back_too():
    bank = Bank()
    script = Script(
        asks(delegates("Pay")), asks(read_budget()), asks(payment()), says("Paid."), says("Done.")
    )
    instrument(delegating(script, bank.functions)).kickoff()
    run = only_run()

    assert playback(delegating(Script(), bank.functions), run).departure is None
    departure = playback(delegating(Script(), [bank.get_budget]), run).departure
    assert (departure.step, departure.reason) == (run.tool_calls[-1].idx, "today's agent has no tool pay")
    assert len(bank.payments) == 1


def test_async_tasks_get_their_own_answers():
    def build(answers):
        branches = [task(agent(answers(n), role=n), name=n, async_execution=True) for n in ("left", "right")]
        return crew_of(*branches, task(agent(answers("sum")), name="sum"))

    instrument(build(lambda name: Script(says(name)))).kickoff()

    played = playback(build(lambda _: Script()), only_run())

    assert played.departure is None
    assert [node(played.trace, name).result for name in ("left", "right")] == ["left", "right"]


def test_a_changed_description_departs_at_its_task():
    instrument(solo(Script(says("Paid.")), description="Pay {invoice}")).kickoff(inputs={"invoice": "INV-1"})
    run = only_run()

    assert playback(solo(Script(), description="Pay {invoice}"), run).departure is None
    departure = playback(solo(Script(), description="Refund {invoice}"), run).departure
    assert (departure.step, "description" in departure.reason) == (node(run, "job").idx, True)


def test_a_new_guardrail_departs_where_the_recording_ends():
    instrument(solo(Script(says("Paid.")))).kickoff()

    played = playback(solo(Script(), guardrail=lambda _: (False, "too short")), only_run())

    assert "calls the model; the recording has no more calls" in played.departure.reason


def test_structured_output_plays_back_and_no_file_is_written():
    class Receipt(BaseModel):
        total: int

    def build(script):
        return solo(script, output_pydantic=Receipt, output_file="receipt.json")

    instrument(build(Script(says('{"total": 7}')))).kickoff()
    Path("receipt.json").unlink()

    played = playback(build(Script()), only_run())

    assert (played.departure, played.output) == (None, '{"total":7}')
    assert not Path("receipt.json").exists()


def test_what_would_reach_outside_is_refused_by_name():
    instrument(solo(Script(says("Paid.")))).kickoff()
    crew = solo(Script(), human_input=True)

    with pytest.raises(auditcore.InputError, match=r"Task\.human_input"):
        playback(crew, only_run())


def test_an_agent_plays_back():
    bank = Bank()
    instrument(agent(Script(asks(read_budget()), says("5000.")), bank.functions)).kickoff("What is left?")

    played = playback(agent(Script(), bank.functions), only_run())

    assert (played.departure, played.output, bank.reads) == (None, "5000.", 1)


def test_a_nested_crew_that_would_reach_outside_is_stopped_before_it_starts():
    started = []

    def build(crew):
        class Outer(Flow):
            @start()
            def go(self):
                return crew.kickoff()

        return Outer

    instrument(build(solo(Script(says("Paid.")))))().kickoff()
    today = solo(Script(), human_input=True)
    today.before_kickoff_callbacks.append(started.append)

    with pytest.raises(auditcore.InputError, match="human_input"):
        playback(build(today), only_run())

    assert started == []
