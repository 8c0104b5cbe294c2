"""Whose word a request is, and rules on tools that only a kickoff reveals."""

from pathlib import Path

import pytest
from crewai.flow import Flow, start
from crewai.mcp import MCPServerHTTP

import auditcore
from auditcore_crewai import instrument
from conformance.test_rules import pays, plain_bank, rule_file
from support.bank import payment, read_budget
from support.crews import ScriptedLLM, agent, crew_of, solo, task
from support.mcp_ledger import Ledger
from support.scripts import Script, asks, call, says

SOURCED = "name: named, tools: pay, sourced: [invoice]"


@pytest.mark.parametrize(
    ("rule", "paid"), [("name: agreed, tools: pay, after: user", []), (SOURCED, ["INV-1"])]
)
def test_a_later_task_names_values_but_is_no_answer_from_the_user(rule, paid):
    books, functions = plain_bank()
    worker = agent(Script(asks(read_budget()), says("5000"), asks(payment()), says("Done.")), functions)

    instrument(crew_of(task(worker, "Look"), task(worker, "Pay INV-1")), rules=rule_file(rule)).kickoff()

    assert books["paid"] == paid


@pytest.mark.parametrize(("asked", "paid"), [("Pay INV-1", ["INV-1"]), ("Pay what is due", [])])
def test_in_a_flow_only_its_inputs_are_the_users(asked, paid):
    books, functions = plain_bank()

    class Payables(Flow):
        @start()
        def settle(self):
            return solo(pays(), functions, description="Pay INV-1").kickoff().raw

    instrument(Payables(), rules=rule_file(SOURCED)).kickoff(inputs={"request": asked})

    assert books["paid"] == paid


def test_a_react_agent_is_ruled():
    books, functions = plain_bank()

    instrument(
        solo(pays(), functions, react=True), rules=rule_file("name: no, tools: pay, forbid: true")
    ).kickoff()

    assert ([step.status for step in auditcore.runs()[0].tool_calls], books["paid"]) == (
        ["ok", "blocked"],
        [],
    )


def test_a_tool_of_an_mcp_server_is_ruled():
    ledger, script = Ledger(Path()), Script()
    rules = rule_file("name: open, tools: '*pay', require: args.account != '7'", tools="")
    with ledger.on_loopback() as url:
        tools = agent(script).get_mcp_tools([MCPServerHTTP(url=url)])
        name = next(tool.name for tool in tools if tool.original_tool_name == "pay")
        script = Script(asks(call(name, account="7")), asks(call(name, account="8")), says("Done."))
        instrument(solo(script, tools), rules=rules).kickoff()

    assert ledger.paid == ["8"]


def test_a_name_that_no_tool_of_a_flow_matches_is_reported_after_the_first_run():
    class Payables(Flow):
        @start()
        def settle(self):
            return solo(Script(says("Nothing is due.")), plain_bank()[1]).kickoff().raw

    instrument(Payables, rules=rule_file("name: no, tools: [pay, get_budgets], forbid: true", tools=""))

    with pytest.warns(match="names 'get_budgets', which no tool .* matches; did you mean 'get_budget'"):
        Payables().kickoff()
    Payables().kickoff()


def test_a_react_fallback_stops_where_the_first_model_did_and_a_tool_keeps_its_own_model():
    translator, stops = ScriptedLLM(Script(says("Bonjour"))), []

    def translate(text: str) -> str:
        """Translate a text."""
        return translator.call(text)

    translates = asks(call("translate", text="Hello"), before=lambda: stops.extend(second.stop_sequences))
    second = ScriptedLLM(Script(translates, says("No.")), react=True)
    crew = solo(Script(asks(payment())), [*plain_bank()[1], translate], react=True)
    rules = rule_file("name: no, tools: pay, forbid: true, else: fallback", tools="")

    assert instrument(crew, rules=rules, fallback=second).kickoff().raw == "No."

    assert "\nObservation:" in stops
    assert translator.script.finished


def test_a_fallback_is_refused_for_a_flow_and_where_it_cannot_call_tools_as_the_agent_does():
    class Payables(Flow):
        @start()
        def settle(self):
            return "done"

    with pytest.raises(auditcore.InputError, match="fallback is for a crew or an agent"):
        instrument(Payables, fallback=ScriptedLLM(Script()))
    with pytest.raises(auditcore.InputError, match="no native tool calls"):
        instrument(solo(Script()), fallback=ScriptedLLM(Script(), react=True))
