"""The gate inside tools from elsewhere."""

import asyncio
from typing import Annotated

import pytest
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool, Tool, ToolException, tool
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_mcp_adapters.tools import load_mcp_tools
from langgraph.prebuilt import ToolRuntime
from mcp.server.fastmcp import FastMCP
from mcp.shared.memory import create_connected_server_and_client_session

import auditcore
from auditcore import reads, writes
from auditcore_langgraph import guard
from support.bank import payment, read_budget
from support.graphs import agent, calls, edges, only_run, user
from support.mcp_server import McpBank
from support.scripts import Script, asks, call, says


def test_tools_of_a_real_mcp_server(tmp_path):
    bank = McpBank(tmp_path)
    client = MultiServerMCPClient(
        {"bank": {"transport": "stdio", "command": bank.command, "args": bank.args}}
    )
    script = Script(
        asks(read_budget()),
        asks(payment("A", 100), before=lambda: bank.update(budget=4000)),
        asks(payment("A", 100)),
        asks(payment("A", 100)),
        asks(read_budget()),
        asks(payment("B", -1)),
        asks(payment("B", -1)),
        asks(call("pay", team="ops")),
        says("Done."),
    )

    async def main():
        async with client.session("bank") as session:
            get_budget, pay = await load_mcp_tools(session)
            tools = [
                guard(get_budget, reads("budget:{team}")),
                guard(
                    pay, writes("invoice:{invoice}", relies_on={"budget": "budget:{team}"}, key="{invoice}")
                ),
            ]
            assert [guarded.args for guarded in tools] == [get_budget.args, pay.args]
            app = agent(script, tools, options={"undeclared": "block"})
            assert auditcore.analyze_plan(app).status == "clean"
            return await app.ainvoke(user("Pay"))

    told = [message.text for message in asyncio.run(main())["messages"] if message.type == "tool"]

    run = only_run()
    assert [status for _, status in calls(run)] == [
        "ok",
        "blocked",
        "ok",
        "duplicate",
        "ok",
        "in_doubt",
        "blocked",
        "blocked",
    ]
    assert (bank.payments, run.tool_calls[0].result) == ([["A", 100]], {"team": "ops", "left": 5000})
    assert (told[2:4], "must be positive" in told[5]) == (["paid A"] * 2, True)
    assert "missing a required argument: 'invoice'" in told[-1]
    assert "get_budget>pay:budget:ops" in edges(run)


class Shelf(BaseTool):
    name: str = "take"
    description: str = "Take from the shelf."
    handle_tool_error: bool = True
    taken: list

    def _run(self, item: str, count: int = 1, run_manager=None) -> str:
        if item == "gold":
            raise ToolException("there is none")
        self.taken.append((item, count))
        return f"took {count}"


def test_a_toolkit_class_is_gated_and_its_handled_error_is_no_effect(invoke):
    shelf = Shelf(taken=[])
    guarded = guard(shelf, writes("shelf:{item}", key="{item}", no_effect=ToolException))
    script = Script(*[asks(call("take", item=item)) for item in ("tea", "tea", "gold")], says("Done."))

    invoke(agent(script, [guarded]), user("Fetch"))

    assert calls(only_run()) == [("take", "ok"), ("take", "duplicate"), ("take", "error")]
    assert (shelf.taken, "there is none" in script.prompts[-1]) == ([("tea", 1)], True)


def test_injected_arguments_and_artifacts_pass_through_and_are_not_recorded(invoke):
    @tool(response_format="content_and_artifact")
    def chart(title: str, runtime: ToolRuntime, call_id: Annotated[str, InjectedToolCallId]):
        """Draw."""
        return f"drew {title}", {"same": runtime.tool_call_id == call_id}

    script = Script(asks(call("chart", title="sales")), says("Done."))

    state = invoke(agent(script, [guard(chart, writes("chart:{title}"))]), user("Draw"))

    (step,) = only_run().tool_calls
    assert (step.args, step.result, state["messages"][-2].artifact) == (
        {"title": "sales"},
        "drew sales",
        {"same": True},
    )


def test_a_tool_with_one_string_input_is_gated(invoke):
    shout = guard(Tool("shout", str.upper, "Shout."), reads("echo"))

    invoke(agent(Script(asks(call("shout", tool_input="hi")), says("Done.")), [shout]), user("Go"))

    assert [(step.result, step.effect) for step in only_run().tool_calls] == [("HI", "read")]


def test_mistakes_are_named_when_the_tool_is_guarded():
    with pytest.raises(auditcore.InputError, match="did you mean 'item'"):
        guard(Shelf(taken=[]), writes("shelf:{itme}"))
    with pytest.raises(auditcore.InputError, match="already marked"):
        guard(guard(Shelf(taken=[]), reads("shelf")), reads("shelf"))
    with pytest.raises(auditcore.InputError, match="decorate a function directly"):
        guard(print, reads("shelf"))
    with pytest.raises(auditcore.InputError, match="second argument"):
        guard(Shelf(taken=[]), lambda function: function)


def test_an_explicit_null_is_passed_on_and_an_absent_argument_is_not(invoke):
    schema = {
        "type": "object",
        "properties": {"id": {"type": "string"}, "owner": {"type": ["string", "null"]}},
    }
    assign = StructuredTool(
        name="assign", description="Assign.", args_schema=schema, func=lambda **sent: sent
    )
    guarded = guard(assign, writes("ticket:{id}"))

    for arguments in ({"id": "1", "owner": None}, {"id": "1"}):
        assert invoke(guarded, arguments) == arguments


@pytest.mark.parametrize("value", [[], ["a"], ["a", "b"], "007", 7, {"result": 1}], ids=repr)
def test_a_policy_sees_the_structured_content_of_an_mcp_result(value):
    server, seen = FastMCP("shop", log_level="CRITICAL"), []

    def look():
        return value

    look.__annotations__["return"] = {list: list[str], dict: dict[str, int]}.get(type(value), type(value))
    server.tool()(look)

    @writes("order", relies_on={"shelf": "shelf"}, policy=lambda state, _: not seen.append(state["shelf"]))
    async def order() -> None:
        """Order."""

    async def main():
        async with create_connected_server_and_client_session(server) as session:
            (found,) = await load_mcp_tools(session)
            script = Script(asks(call("look")), asks(call("order")), says("Done."))
            await agent(script, [guard(found, reads("shelf")), order]).ainvoke(user("Go"))

    asyncio.run(main())

    assert seen == [value]
