"""What the gate makes of a real MCP server's results and delays."""

import asyncio

import pytest
from agents import Agent, RunContextWrapper, Runner
from agents.mcp import MCPServerStreamableHttp

import auditcore
from auditcore import reads, writes
from auditcore_openai_agents import guard, instrument
from support.mcp_ledger import Ledger, not_blocked
from support.scripts import Script, asks, call, says
from support.sdk_agents import agent, only_run, statuses

both_forms = pytest.mark.parametrize("form", ["server", "tools"])


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path)


def run_against(ledger, form, script, decorators, *, retries=0):
    async def main(url):
        async with MCPServerStreamableHttp({"url": url}, client_session_timeout_seconds=60) as server:
            if form == "server":
                for decorator in decorators.values():
                    guard(server, decorator)
                app = agent(script, mcp_servers=[server])
            else:
                found = await Agent("any", mcp_servers=[server]).get_mcp_tools(RunContextWrapper(None))
                app = agent(script, [guard(t, decorators[t.name]) for t in found if t.name in decorators])
            server.max_retry_attempts = retries
            await Runner.run(instrument(app), "Pay")

    with ledger.on_loopback() as url:
        asyncio.run(main(url))


def sets(ledger, **values):
    return lambda: vars(ledger).update(values)


@both_forms
def test_a_policy_gets_a_list_of_strings_however_long_it_is(ledger, form):
    lists = [[], ["4012"], ["4012", "4013"]]
    looks = [asks(call("list_blocked"), before=sets(ledger, blocked=listed)) for listed in lists]
    script = Script(*looks, asks(call("pay", account="4012")), asks(call("pay", account="40")), says("Ok."))
    write = writes("a:{account}", name="pay", relies_on={"blocked": "blocked"}, policy=not_blocked)

    run_against(ledger, form, script, {"list_blocked": reads("blocked", name="list_blocked"), "pay": write})

    assert ([step.result for step in only_run().tool_calls[:3]], ledger.paid) == (lists, ["40"])


@both_forms
def test_the_gate_compares_structured_content_and_the_model_gets_the_summary(ledger, form):
    paying = asks(call("pay", account="1"), before=sets(ledger, budget=300))
    script = Script(asks(call("get_budget")), paying, says("No."))
    write = writes("a:{account}", name="pay", relies_on={"budget": "budget"})

    run_against(ledger, form, script, {"get_budget": reads("budget", name="get_budget"), "pay": write})

    assert (only_run().tool_calls[0].result, statuses()[1], ledger.paid) == (
        {"left": 5000},
        ("pay", "blocked"),
        [],
    )
    assert "Budget retrieved." in script.prompts[1]


def test_an_unguarded_tool_is_recorded_with_its_structured_content(ledger):
    run_against(ledger, "server", Script(asks(call("get_budget")), says("Ok.")), {})

    assert only_run().tool_calls[0].result == {"left": 5000}


@both_forms
def test_retries_that_are_switched_on_after_guard_stop_the_write(ledger, form):
    script = Script(asks(call("pay", account="1")), says("No."))

    with pytest.warns(auditcore.AuditWarning, match="max_retry_attempts=2"):
        run_against(ledger, form, script, {"pay": writes("a:{account}", name="pay")}, retries=2)

    assert (ledger.paid, statuses()) == ([], [("pay", "blocked")])


def test_a_write_that_times_out_is_sent_once_and_is_in_doubt(ledger):
    script = Script(asks(call("pay", account="slow")), asks(call("pay", account="slow")), says("Unsure."))

    async def main(url):
        async with MCPServerStreamableHttp({"url": url}, client_session_timeout_seconds=1) as server:
            guard(server, writes("a:{account}", name="pay", key="{account}"))
            await Runner.run(instrument(agent(script, mcp_servers=[server])), "Pay")

    with ledger.on_loopback() as url:
        asyncio.run(main(url))

    assert (ledger.paid, statuses()[0]) == (["slow"], ("pay", "in_doubt"))
