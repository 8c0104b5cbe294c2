"""A rule file over MCP servers, handoffs and hosted tools."""

import asyncio

import pytest
from agents import Runner, WebSearchTool
from agents.mcp import MCPServerStreamableHttp

from auditcore_openai_agents import instrument
from conformance.test_rules import AFFORDABLE, plain_bank, rule_file
from support.bank import payment, read_budget
from support.mcp_ledger import Ledger
from support.scripts import Script, asks, call, says
from support.sdk_agents import agent, only_run, statuses


def test_the_tools_of_an_mcp_server_are_ruled(tmp_path):
    ledger = Ledger(tmp_path)
    tools = (
        'tools: {get_budget: {reads: budget}, pay: {writes: "a:{account}", relies_on: {budget: budget}}}\n'
    )
    rules = rule_file("name: funded, tools: pay, require: state.budget.left > 1000", tools=tools)
    late = asks(call("pay", account="2"), before=lambda: vars(ledger).update(budget=300))
    script = Script(asks(call("get_budget")), asks(call("pay", account="1")), late, says("Done."))

    async def main(url):
        async with MCPServerStreamableHttp({"url": url}, client_session_timeout_seconds=60) as server:
            await Runner.run(instrument(agent(script, mcp_servers=[server]), rules=rules), "Pay")

    with ledger.on_loopback() as url:
        asyncio.run(main(url))

    assert (statuses(only_run())[-1], ledger.paid) == (("pay", "blocked"), ["1"])


def test_the_rules_follow_a_handoff():
    books, functions = plain_bank(300.0)
    script = Script(asks(call("transfer_to_clerk")), asks(read_budget()), asks(payment()), says("No."))
    desk = agent(script, handoffs=[agent(script, functions, "clerk")])

    asyncio.run(Runner.run(instrument(desk, rules=rule_file(AFFORDABLE)), "Pay"))

    assert (statuses(only_run())[-1], books["paid"]) == (("pay", "blocked"), [])


def test_a_hosted_tool_that_a_rule_names_is_reported():
    app = agent(Script(says("Done.")))
    app.tools.append(WebSearchTool())
    instrument(app, rules=rule_file("name: offline, tools: web_search, forbid: true", tools=""))

    with pytest.warns(match="names web_search, which runs outside the gate"):
        asyncio.run(Runner.run(app, "Search"))
