import asyncio
from contextlib import asynccontextmanager

import pytest
from agents import Agent, RunContextWrapper, Runner, WebSearchTool, function_tool
from agents.mcp import MCPServerStdio

import auditcore
from auditcore import reads, writes
from auditcore_openai_agents import apply_reviews, guard, instrument, playback
from support.bank import Bank, payment, read_budget
from support.mcp_server import McpBank
from support.scripts import Script, asks, call, says
from support.sdk_agents import agent, only_run, run, statuses

RELIES = {"relies_on": {"budget": "budget:{team}"}}


@pytest.fixture
def bank(tmp_path):
    return McpBank(tmp_path)


def server_of(bank, **options):
    parameters = {"command": bank.command, "args": bank.args}
    return MCPServerStdio(parameters, name="bank", client_session_timeout_seconds=120, **options)


@asynccontextmanager
async def guarded(bank, form, **options):
    """The fields of an agent whose MCP tools are guarded: on the server, or as tools fetched from it."""
    read = reads("budget:{team}", name="get_budget")
    write = writes("invoice:{invoice}", name="pay", key="{invoice}", **RELIES, **options)
    async with server_of(bank) as server:
        if form == "server":
            yield {"mcp_servers": [guard(guard(server, read), write)]}
        else:
            get_budget, pay = await Agent("any", mcp_servers=[server]).get_mcp_tools(RunContextWrapper(None))
            yield {"functions": [guard(get_budget, read), guard(pay, write)]}


both_forms = pytest.mark.parametrize("form", ["server", "tools"])


@both_forms
def test_mcp_tools_are_gated(bank, form):
    script = Script(
        asks(read_budget()),
        asks(payment("A", 10)),  # Two equal reads compare equal.
        asks(payment("A", 10)),
        asks(payment("B", 10)),  # The first payment has changed the budget.
        asks(payment("C", -1)),
        says("Done."),
    )

    async def main():
        async with guarded(bank, form) as fields:
            app = instrument(agent(script, **fields), undeclared="block")
            await Runner.run(app, "Pay")
            return app

    app = asyncio.run(main())

    trace = only_run()
    assert bank.payments == [["A", 10]]
    assert [status for _, status in statuses()] == ["ok", "ok", "duplicate", "blocked", "in_doubt"]
    assert trace.tool_calls[0].result == {"team": "ops", "left": 5000}
    assert [edge.src_idx for edge in trace.tool_calls[1].deps if edge.grade == "observed"] == [2]
    assert trace.tool_calls[1].args == {"team": "ops", "invoice": "A", "amount": 10, "memo": ""}
    assert script.prompts[3].count("paid A") == 2
    assert "is now" in script.prompts[4]
    assert "Error executing tool pay" in script.prompts[5]
    assert playback(app, trace).departure is None  # The server has gone.


@both_forms
def test_an_mcp_write_pauses_for_review_and_can_run_from_the_queue(bank, form):
    async def main():
        async with guarded(bank, form, review=True, policy=lambda *_: (True, "fine")) as fields:
            script = Script(asks(read_budget()), asks(payment("A", 1), payment("B", 2)), says("Done."))
            app = instrument(agent(script, **fields))
            state = (await Runner.run(app, "Pay")).to_state()
            first, _ = (auditcore.approve(review.id) for review in auditcore.reviews())
            await auditcore.aexecute(first.id)
            assert len(bank.payments) == 1
            apply_reviews(state)
            await Runner.run(app, state)

    asyncio.run(main())

    assert sorted(bank.payments) == [["A", 1], ["B", 2]]
    assert sorted(status for _, status in statuses()[-2:]) == ["duplicate", "ok"]


def test_a_synchronous_write_can_rely_on_an_mcp_read_and_other_mcp_tools_are_recorded(bank):
    @writes("order:{team}", **RELIES)
    def order(team: str) -> str:
        return "ordered"

    script = Script(
        asks(read_budget()),
        asks(call("order", team="ops")),
        asks(payment("A", 1)),
        asks(payment("B", -1)),
        says("Ok."),
    )

    async def main():
        async with guard(server_of(bank), reads("budget:{team}", name="get_budget")) as server:
            await Runner.run(instrument(agent(script, [order], mcp_servers=[server])), "Order")

    asyncio.run(main())

    paid, failed = only_run().tool_calls[2:]
    assert statuses() == [("get_budget", "ok"), ("order", "ok"), ("pay", "ok"), ("pay", "error")]
    assert (paid.result, paid.effect, paid.node_attrs) == ("paid A", None, {"mcp_server": "bank"})
    assert "Error executing tool pay" in failed.error


def test_a_guarded_server_refuses_also_for_an_agent_that_is_not_instrumented(bank):
    script = Script(asks(payment()), says("I could not."))

    async def main():
        async with guarded(bank, "server") as fields:
            await Runner.run(agent(script, **fields), "Pay")

    asyncio.run(main())

    assert (bank.payments, statuses()) == ([], [("pay", "blocked")])
    assert "pay did not run" in script.prompts[-1]


def test_a_toolkits_tools_are_gated_with_their_context_and_left_unchanged():
    paid = []

    @function_tool
    def get_budget(context: RunContextWrapper, team: str) -> float:
        return context.context[team]

    @function_tool
    def pay(team: str, invoice: str, amount: float) -> str:
        paid.append(invoice)
        if invoice == "B":
            raise TimeoutError
        return "paid"

    budgets = {"ops": 5000}
    tools = [guard(get_budget, reads("budget:{team}")), guard(pay, writes("invoice:{invoice}", **RELIES))]
    script = Script(
        asks(read_budget()),
        asks(call("pay", team="ops")),
        asks(payment("A")),
        asks(payment("B")),
        asks(payment("C"), before=lambda: budgets.update(ops=1)),
        says("Done."),
    )

    run(instrument(agent(script, tools)), context=budgets)

    assert (paid, [status for _, status in statuses()]) == (
        ["A", "B"],
        ["ok", "error", "ok", "in_doubt", "blocked"],
    )
    assert only_run().tool_calls[0].args == {"team": "ops"}
    assert pay.__wrapped__.__name__ == "pay"


@pytest.mark.parametrize(
    ("make", "decorator", "message"),
    [
        (lambda _: WebSearchTool(), reads("web"), "WebSearchTool cannot be gated"),
        (lambda _: function_tool(Bank().pay), writes("x"), "already marked"),
        (lambda _: function_tool(lambda team: 1, name_override="f"), reads("{tema}"), "did you mean 'team'"),
        (server_of, reads("budget"), "name the tool"),
        (lambda bank: server_of(bank, max_retry_attempts=2), writes("x", name="pay"), "max_retry_attempts=2"),
        (lambda bank: guard(server_of(bank), reads("x", name="f")), reads("y", name="f"), "already guarded"),
    ],
)
def test_mistakes_are_named(bank, make, decorator, message):
    with pytest.raises(auditcore.InputError, match=message):
        guard(make(bank), decorator)
