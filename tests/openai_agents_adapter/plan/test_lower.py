from pathlib import Path

import pytest
from agents import Handoff, HostedMCPTool, WebSearchTool, function_tool, handoff, input_guardrail
from agents.mcp import MCPServerStdio

import auditcore
from auditcore import reads, writes
from auditcore_openai_agents import guard, instrument, lower
from support.bank import Bank
from support.scripts import Script
from support.sdk_agents import agent, run

CHECKED = {"relies_on": {"budget": "budget:{team}"}}


def made(functions, name="payer", **fields):
    return agent(Script(), functions, name, **fields)


def reader(resource="budget:{team}", name="get_budget", **options):
    def read(team: str) -> float:
        raise AssertionError("a lint ran a tool")

    return function_tool(reads(resource, name=name, **options)(read), name_override=name)


def payer(needs_approval=False, **options):
    @writes("invoice:{team}", **options)
    def pay(team: str) -> str:
        raise AssertionError("a lint ran a tool")

    return function_tool(pay, needs_approval=needs_approval)


def guardrail_that_writes(*, parallel):
    @writes("invoice:{team}", key="{team}")
    def reserve(team: str) -> str:
        raise AssertionError("a lint ran a tool")

    @input_guardrail(run_in_parallel=parallel)
    def reserves(*_):
        reserve("ops")

    return made([reader(), payer(**CHECKED)], input_guardrails=[reserves])


def allowed(state, action):
    return True, "fine"


def mail():
    return reader("mail:{team}", "get_mail", untrusted=True, volatile=False)


# `repeatable_effect` cannot occur: the SDK reruns no tool by itself, and a model decides every loop.
APPS = {
    "write_with_no_prior_read": (
        lambda: made([payer(review=True)]),
        lambda: made([reader(), payer(**CHECKED)]),
    ),
    "flippable_dependency_annotation": (
        lambda: made([reader()], "triage", handoffs=[made([payer()])]),
        lambda: made([reader()], "triage", handoffs=[made([payer(**CHECKED)])]),
    ),
    "scope_vs_snapshot": (
        lambda: made([reader(), payer(scope=["invoice:{team}", "payroll"], **CHECKED)]),
        lambda: made([reader(), payer(scope=["invoice:{team}"], **CHECKED)]),
    ),
    "missing_revalidation_barrier": (
        lambda: made([reader(), payer()]),
        lambda: made([reader(), payer(**CHECKED)]),
    ),
    "unguarded_write": (
        lambda: made([made([reader(), payer()]).as_tool("helper", "")], "boss"),
        lambda: made([made([reader(), payer(**CHECKED)]).as_tool("helper", "")], "boss"),
    ),
    "parallel_write_conflict": (
        lambda: guardrail_that_writes(parallel=True),
        lambda: guardrail_that_writes(parallel=False),
    ),
    "unsatisfiable_dependency": (
        lambda: made([payer(**CHECKED)]),
        lambda: made([reader(), payer(**CHECKED)]),
    ),
    "untrusted_input_reaches_write": (
        lambda: made([mail(), reader(), payer(**CHECKED)]),
        lambda: made([mail(), reader(), payer(policy=allowed, **CHECKED)]),
    ),
    "approval_without_recheck": (
        lambda: made([reader(), payer(needs_approval=True)]),
        lambda: made([reader(), payer(needs_approval=True, **CHECKED)]),
    ),
    "unreachable_node": (
        lambda: made([], "triage", handoffs=[handoff(made([reader()]), is_enabled=False)]),
        lambda: made([], "triage", handoffs=[handoff(made([reader()]))]),
    ),
}


def lints(app):
    return {finding.lint for finding in auditcore.analyze_plan(app).findings}


@pytest.mark.parametrize("lint", APPS)
def test_each_lint_fires_and_its_fix_clears_it(lint):
    failing, fixed = APPS[lint]

    assert lint in lints(failing())
    assert lints(fixed()) == set()


def test_a_finding_names_the_tools_file_and_line():
    (finding,) = (f for f in auditcore.analyze_plan(made([payer()])).findings if f.lint == "unguarded_write")

    assert finding.name == "pay"
    assert "@writes" in Path(finding.source.file).read_text().splitlines()[finding.source.line - 1]


def test_handoffs_in_a_circle_and_an_agent_that_is_its_own_tool_are_lowered_once():
    first, second = made([reader()], "first"), made([payer(**CHECKED)], "second")
    first.handoffs, second.handoffs = [second], [handoff(first)]
    second.tools.append(second.as_tool("again", "", needs_approval=True))

    names = [node.name for node in lower(first).nodes]

    assert sorted(names) == ["again (approval)", "first", "get_budget", "pay", "second", "start"]
    assert lints(first) == set()


def test_what_cannot_be_seen_is_listed_and_no_server_is_started():
    async def pick(*_):
        raise AssertionError

    def mystery() -> None: ...

    server = guard(MCPServerStdio({"command": "no-such-program"}, name="bank"), writes("x", name="pay"))
    hosted = HostedMCPTool({"type": "mcp", "server_label": "crm", "connector_id": "connector_gmail"})
    dynamic = Handoff("route", "", {}, pick, "someone")
    app = made([mystery, WebSearchTool(), hosted], mcp_servers=[server], handoffs=[dynamic])

    plan = lower(app)

    unknown = " / ".join(f"{plan.nodes[u.node].name}: {u.reason}" for u in plan.unknowns)
    for expected in ("mystery:", "web_search:", "hosted MCP server", "MCP server bank", "handoff to someone"):
        assert expected in unknown
    assert "unguarded_write" in lints(app)


def test_tools_that_cannot_run_are_left_out():
    def wipe() -> None: ...

    app = made([reader(), wipe, function_tool(Bank().pay, is_enabled=False)])

    assert [node.name for node in lower(instrument(app, undeclared="block")).nodes[2:]] == ["get_budget"]


def test_a_write_inside_an_undecorated_tool_is_found():
    @writes("invoice")
    def pay() -> None: ...

    def settle() -> None:
        pay()

    assert [node.writes for node in lower(made([settle])).nodes if node.name == "pay"] == [("invoice",)]


def test_a_recorded_run_fits_its_own_plan(cli):
    Path("desk.py").write_text(
        """
from support.bank import Bank, payment, read_budget
from support.scripts import Script, asks, call, says
from support.sdk_agents import agent

bank = Bank()
turns = [asks(call("helper", input="?")), asks(read_budget()), says("5000."), asks(call("transfer_to_payer"))]
script = Script(*turns, asks(payment()), says("Paid."))
helper = agent(script, [bank.get_budget], "helper").as_tool("helper", "")
app = agent(script, [helper], "triage", handoffs=[agent(script, [bank.pay])])
"""
    )
    assert cli("lint", "desk:app").code == 0
    run(instrument(__import__("desk").app))

    linted = cli("lint", "desk:app", "--runs", ".auditcore/log.db", "--format", "json")

    assert (linted.code, linted.json["unplanned"]) == (0, [])
