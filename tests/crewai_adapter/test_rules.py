"""Whose word a request is, and rules on tools that only a kickoff reveals."""

from pathlib import Path

import pytest
from crewai.flow import Flow, start
from crewai.mcp import MCPServerHTTP

import auditcore
from auditcore_crewai import instrument
from conformance.test_rules import pays, plain_bank, rule_file
from support.bank import payment, read_budget
from support.crews import agent, crew_of, solo, task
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
