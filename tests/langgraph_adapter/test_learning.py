"""From unguarded runs to enforced rules, with tools that answer as MCP's and deepagents' do."""

import asyncio
from pathlib import Path

from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend
from langchain.agents import create_agent
from langchain_core.tools import StructuredTool, ToolException
from langchain_mcp_adapters.tools import load_mcp_tools
from mcp.server.fastmcp import FastMCP
from mcp.shared.memory import create_connected_server_and_client_session

import auditcore
from auditcore._inputs.documents import load_document
from auditcore_langgraph import instrument
from support.graphs import calls, only_run, user
from support.langchain_models import ScriptedModel
from support.scripts import Script, asks, call, says


def enforced(before="", after=""):
    file = Path("auditcore.yaml")
    text = file.read_text().replace("else: warn", "else: block").replace("shadow: true", "")
    file.write_text(before + text + after)
    return str(file)


def shop():
    server = FastMCP("shop", log_level="CRITICAL")
    orders = {f"A{n}": {"status": "pending" if n % 3 else "sent", "total": 20 + n} for n in range(40)}
    orders["A31"]["total"] *= 100

    @server.tool()
    def get_order(order_id: str) -> dict:
        return orders[order_id]

    @server.tool()
    def list_orders() -> list[dict]:
        return [orders["A1"]]

    @server.tool()
    def cancel_order(order_id: str) -> dict:
        if orders[order_id]["status"] != "pending":
            raise ValueError("not pending")
        orders[order_id]["status"] = "cancelled"
        return orders[order_id]

    return server


def through_mcp(*conversations, **options):
    """Each conversation is a list of turns. Gives the last answer of a tool in each."""

    async def main():
        async with create_connected_server_and_client_session(shop()) as session:
            script = Script(*(turn for turns in conversations for turn in (*turns, says("Done."))))
            app = instrument(create_agent(ScriptedModel(script), await load_mcp_tools(session)), **options)
            return [(await app.ainvoke(user("Go")))["messages"][-2].text for _ in conversations]

    return asyncio.run(main())


def cancelling(*numbers):
    """It looks at the four orders from the first of `numbers` on."""
    reads = asks(*(call("get_order", order_id=f"A{n}") for n in range(numbers[0], numbers[0] + 4)))
    return [reads, *(asks(call("cancel_order", order_id=f"A{n}")) for n in numbers)]


def test_what_is_learnt_from_unguarded_mcp_tools_holds_live(cli):
    through_mcp(*(cancelling(n) for n in (0, 4, 8, 12, 16, 20)))
    assert cli("learn", "--min-conversations", 4).code == cli("fit", "--out", "fitted.json").code == 0
    assert "no_effect" not in load_document("auditcore.yaml").data["tools"]["cancel_order"]
    rules = enforced("fitted: fitted.json\n", "  - {name: sane, tools: cancel_order, usual: [order]}\n")
    checked = cli("check", "--format", "json").json
    assert (len(checked["violations"]), checked["unknown"]) == (2, [])

    honest, sent, odd = through_mcp(cancelling(25), cancelling(27), cancelling(31), rules=rules)

    assert "cancelled" in honest
    assert 'it breaks the rule "the order\'s status is pending"' in sent
    assert "has not run" in odd and "sane" in odd


def test_an_mcp_list_of_one_is_a_list_live_and_in_check(cli):
    Path("auditcore.yaml").write_text(
        "rules: [{name: one, tools: cancel_order, require: 'seen.list_orders[0][0].total == 21'}]"
    )
    turns = [asks(call("list_orders")), asks(call("cancel_order", order_id="A1"))]

    assert "cancelled" in through_mcp(turns, rules="auditcore.yaml")[0]

    checked = cli("check", "--format", "json").json
    assert (checked["rules"][0]["applied"], checked["violations"], checked["unknown"]) == (1, [], [])


def test_an_error_message_that_had_no_effect_in_check_has_none_live(cli):
    def edit(name, **options):
        Path(name).write_text("old")
        tries = (
            call("edit_file", file_path=f"/{name}", old_string=s, new_string="new") for s in ("x", "old")
        )
        script = Script(asks(call("read_file", file_path=f"/{name}")), *map(asks, tries), says("Done."))
        app = create_deep_agent(ScriptedModel(script), backend=FilesystemBackend(".", virtual_mode=True))
        instrument(app, **options).invoke(user("Edit it"))
        return Path(name).read_text()

    for name in "abc":
        edit(name)
    assert cli("learn", "--min-conversations", 3).code == 0

    assert edit("d", rules=enforced()) == "new"

    recorded = [run.tool_calls[1] for run in auditcore.runs()]
    assert len({(step.status, step.result, step.error) for step in recorded}) == 1


def test_no_effect_sees_the_result_of_an_error_that_the_tool_handles():
    def pay(amount: int) -> str:
        """Pay."""
        if amount > 5:
            raise ToolException("Declined")
        return "paid"

    Path("rules.yaml").write_text("tools: {pay: {writes: account, no_effect: 'result == \"Declined\"'}}")
    script = Script(asks(call("pay", amount=9)), asks(call("pay", amount=1)), says("Done."))
    app = create_agent(ScriptedModel(script), [StructuredTool.from_function(pay, handle_tool_error=True)])

    instrument(app, rules="rules.yaml").invoke(user("Pay"))

    assert calls(only_run()) == [("pay", "error"), ("pay", "ok")]


def test_an_mcp_error_stays_in_doubt_unless_no_effect_names_it(cli):
    Path("auditcore.yaml").write_text(
        "tools: {cancel_order: {writes: orders, no_effect: type(result) == string}}\n"
        "rules: [{name: once, tools: cancel_order, limit: {max: 1, within: run}}]"
    )
    turns = [asks(call("cancel_order", order_id=name)) for name in ("A0", "A1")]

    through_mcp(turns)

    assert [found["rule"] for found in cli("check", "--format", "json").json["violations"]] == ["once"]
    assert "may or may not have taken effect" in through_mcp(turns, rules="auditcore.yaml")[0]
    Path("named.yaml").write_text(
        'tools: {cancel_order: {writes: more, no_effect: error != null && error.contains("not pending")}}'
    )
    assert "cancelled" in through_mcp(turns, rules="named.yaml")[0]
