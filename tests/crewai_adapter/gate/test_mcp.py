"""`guard` on both of CrewAI's kinds of MCP tool, against a real server."""

import asyncio

import pytest
from crewai.mcp import MCPServerHTTP, MCPServerStdio
from crewai.mcp.tool_resolver import MCPToolResolver
from crewai.tools import mcp_tool_wrapper
from crewai.tools.mcp_tool_wrapper import MCPToolWrapper

import auditcore
from auditcore import reads, writes
from auditcore_crewai import guard, instrument
from support.crews import agent, only_run, solo
from support.mcp_ledger import Ledger, not_blocked
from support.scripts import Script, asks, call, says


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path)


def by_name(tools):
    return {tool.original_tool_name: tool for tool in tools}


@pytest.fixture(params=["config", "url"])
def tools(request, ledger):
    worker = agent(Script())
    with ledger.on_loopback() as url:
        if request.param == "config":
            yield by_name(worker.get_mcp_tools([MCPServerHTTP(url=url)]))
        else:  # `mcps=[url]` goes this way, but only for https.
            yield by_name(MCPToolResolver(worker, worker._logger)._resolve_external(url))


def impatient(tool, monkeypatch):
    monkeypatch.setattr(mcp_tool_wrapper, "MCP_TOOL_EXECUTION_TIMEOUT", 0.7)
    if factory := getattr(tool, "_client_factory", None):

        def client():
            made = factory()
            made.execution_timeout = 0.7
            return made

        tool._client_factory = client
    return guard(tool, writes("account:{account}", key="{account}", name="pay"))


def assert_sent_once_and_in_doubt(ledger, pay):
    with pytest.raises(RuntimeError, match="timed out"):
        pay.run(account="slow")
    with pytest.raises(auditcore.ActionInDoubt):
        pay.run(account="slow")
    assert ledger.paid == ["slow"]


def test_a_write_that_times_out_is_not_sent_again(ledger, tools, monkeypatch):
    assert_sent_once_and_in_doubt(ledger, impatient(tools["pay"], monkeypatch))


def test_nor_on_stdio_from_a_running_loop(ledger, monkeypatch):
    found = agent(Script()).get_mcp_tools([MCPServerStdio(command=ledger.command, args=ledger.args)])

    async def main():
        assert_sent_once_and_in_doubt(ledger, impatient(by_name(found)["pay"], monkeypatch))

    asyncio.run(main())


def test_an_error_result_is_not_logged_as_done(tools):
    with pytest.raises(RuntimeError, match="the account is closed"):
        guard(tools["pay"], writes("account:{account}")).run(account="closed")

    assert only_run().tool_calls[0].status == "in_doubt"


def test_a_server_that_has_gone_is_a_failure(ledger):
    worker = agent(Script())
    with ledger.on_loopback() as url:
        found = by_name(MCPToolResolver(worker, worker._logger)._resolve_external(url))

    with pytest.raises(RuntimeError, match="Error executing MCP tool pay"):
        guard(found["pay"], writes("account:{account}")).run(account="1")

    assert only_run().tool_calls[0].status == "in_doubt"


def test_a_policy_gets_a_list_of_strings_however_long_it_is(ledger, tools):
    blocked = guard(tools["list_blocked"], reads("blocked"))
    pay = guard(tools["pay"], writes("a:{account}", relies_on={"blocked": "blocked"}, policy=not_blocked))

    with auditcore.capture("pay"):
        for ledger.blocked in ([], ["4012"], ["4012", "4013"]):
            assert blocked.run() == ledger.blocked
        with pytest.raises(auditcore.ActionBlocked, match="the account is blocked"):
            pay.run(account="4012")
        pay.run(account="40")

    assert ledger.paid == ["40"]


def test_the_gate_compares_structured_content_and_the_model_gets_the_summary(ledger, tools, react):
    budget = guard(tools["get_budget"], reads("budget", name="budget"))
    pay = guard(tools["pay"], writes("account:{account}", relies_on={"budget": "budget"}))
    budget.name, pay.name = "budget", "pay"
    paying = asks(call("pay", account="1"), before=lambda: setattr(ledger, "budget", 300))
    script = Script(asks(call("budget")), paying, says("No."))

    instrument(solo(script, [budget, pay], react=react)).kickoff()

    read, write = only_run().tool_calls
    assert (read.result, write.status, ledger.paid) == ({"left": 5000}, "blocked", [])
    assert "Budget retrieved." in script.prompts[1]


def test_a_subclass_that_could_retry_by_itself_cannot_be_a_write():
    class Logged(MCPToolWrapper):
        def _run(self, **given):
            return super()._run(**given)

    with pytest.raises(auditcore.InputError, match="three times"):
        guard(Logged({}, "pay", {}, "ledger"), writes("account"))
