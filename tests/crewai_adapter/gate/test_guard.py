import pytest
from crewai.mcp import MCPServerStdio
from crewai.tools import BaseTool, tool

import auditcore
from auditcore import reads, writes
from auditcore_crewai import guard, instrument
from support.bank import Bank, payment
from support.crews import agent, only_run, solo, statuses
from support.mcp_server import McpBank
from support.scripts import Script, asks, call, says


def test_tools_of_a_real_mcp_server(tmp_path):
    bank = McpBank(tmp_path)
    found = agent(Script()).get_mcp_tools([MCPServerStdio(command=bank.command, args=bank.args)])
    budget, pay = sorted(found, key=lambda found: found.original_tool_name)
    tools = [
        guard(budget, reads("budget:{team}")),
        guard(pay, writes("invoice:{invoice}", relies_on={"budget": "budget:{team}"}, key="{invoice}")),
    ]
    budget, pay = (auditcore.adapter.declaration(guarded.func).name for guarded in tools)

    def pays(invoice, amount):
        return asks(call(pay, team="ops", invoice=invoice, amount=amount))

    turns = [asks(call(budget, team="ops")), pays("A", 10), pays("B", 10), pays("C", -1)]
    script = Script(*turns, says("Done."))

    instrument(solo(script, tools)).kickoff()

    run = only_run()
    assert [step.status for step in run.tool_calls] == ["ok", "ok", "blocked", "in_doubt"]
    assert (bank.payments, run.tool_calls[0].result) == ([["A", 10]], {"team": "ops", "left": 5000})
    assert '"left": 5000' in script.prompts[1]
    assert "4990" in script.prompts[3]
    assert "the amount must be positive" in script.prompts[4]


class Toolkit(BaseTool):
    name: str = "Pay"
    description: str = "Pay an invoice."
    paid: list = []  # noqa: RUF012

    def _run(self, team: str, invoice: str, amount: float, memo: str | None = None) -> str:
        self.paid.append((invoice, amount, memo))
        return "007"


def test_a_toolkits_tool_keeps_its_schema_and_its_results(react):
    toolkit = Toolkit()
    guarded = guard(toolkit, writes("invoice:{invoice}", key="{invoice}"))
    again = call("pay", **payment().args, memo=None)
    script = Script(asks(payment(amount="4200")), asks(again), says("Paid."))

    instrument(solo(script, [guarded], react=react), undeclared="block").kickoff()

    assert (guarded.name, guarded.args_schema) == (toolkit.name, toolkit.args_schema)
    assert (toolkit.paid, statuses(only_run())) == (
        [("INV-1", 4200.0, None)],
        [("pay", "ok"), ("pay", "duplicate")],
    )
    assert only_run().tool_calls[1].result == "007"


def test_an_async_tool_is_awaited_inside_the_gate():
    @tool
    async def ping(host: str) -> str:
        """Ping."""
        return f"{host} is up"

    script = Script(asks(call("ping", host="a")), says("Up."))

    instrument(solo(script, [guard(ping, reads("host:{host}"))])).kickoff()

    assert [(step.result, step.reads) for step in only_run().tool_calls] == [("a is up", ["host:a"])]


@pytest.mark.parametrize(
    ("target", "decorator", "message"),
    [
        (Toolkit, writes("invoice:{invoce}"), "did you mean 'invoice'"),
        (lambda: tool(Bank().pay), writes("x"), "already marked"),
        (lambda: len, reads("x"), "takes a CrewAI tool"),
        (Toolkit, lambda function: function, "second argument"),
    ],
)
def test_mistakes_are_named(target, decorator, message):
    with pytest.raises(auditcore.InputError, match=message):
        guard(target(), decorator)
