"""A run's own values in templates, today's guard in playback, and blocking among several agents."""

import pytest
from crewai.flow.flow import Flow, start
from crewai.tools import BaseTool

from auditcore import writes
from auditcore_crewai import instrument, playback
from support.bank import Bank, payment, read_budget
from support.crews import agent, crew_of, delegates, only_run, solo, statuses, task
from support.scripts import ModelDown, Script, asks, call, fails, says


def test_a_template_names_a_field_of_the_tool():
    cancelled = []

    class Cancel(BaseTool):
        name: str = "cancel"
        description: str = "Cancel the passenger's booking."
        booking: str

        @writes("booking:{self.booking}", key="{self.booking}")
        def _run(self) -> str:
            cancelled.append(self.booking)
            return "cancelled"

    for booking in "ABA":
        instrument(solo(Script(asks(call("cancel")), says("Done.")), [Cancel(booking=booking)])).kickoff()

    assert cancelled == ["A", "B"]


def test_a_template_names_a_flows_state():
    cancelled = []

    class Cancel(Flow):
        @start()
        def begin(self):
            self.cancel()

        @writes("booking:{self.state.booking}", key="{self.state.booking}")
        def cancel(self):
            cancelled.append(self.state["booking"])

    for booking in "ABA":
        instrument(Cancel()).kickoff(inputs={"booking": booking})

    assert cancelled == ["A", "B"]


def test_delegation_and_questions_pass_while_undeclared_tools_are_blocked():
    def wipe() -> str:
        """Wipe the disk."""
        raise AssertionError

    question = call("ask_question_to_coworker", question="Why?", context="None.", coworker="Helper")
    lead = Script(asks(delegates("Wipe it")), asks(question), says("Done."))
    helper = agent(Script(asks(call("wipe")), says("I may not."), says("It is blocked.")), [wipe], "Helper")

    instrument(crew_of(task(agent(lead, allow_delegation=True)), also=[helper]), undeclared="block").kickoff()

    assert dict(statuses(only_run())) == {
        "delegate_work_to_coworker": "ok",
        "ask_question_to_coworker": "ok",
        "wipe": "blocked",
    }


@pytest.mark.parametrize("today", [{"policy": lambda *_: (False, "frozen")}, {"review": True}])
def test_playback_applies_todays_guard(today):
    instrument(solo(Script(asks(read_budget()), asks(payment()), says("Paid.")), Bank().functions)).kickoff()

    departure = playback(solo(Script(), Bank(**today).functions), only_run()).departure

    assert "today's guard on pay" in departure.reason


def test_playback_raises_a_recorded_exception_as_its_own_type():
    worker = agent(Script(fails()))

    class Ask(Flow):
        @start()
        def ask(self):
            try:
                return worker.llm.call("Hello?")
            except ModelDown:
                return "Try later."

    instrument(Ask()).kickoff()

    played = playback(Ask(), only_run())
    assert (played.departure, played.output) == (None, "Try later.")
