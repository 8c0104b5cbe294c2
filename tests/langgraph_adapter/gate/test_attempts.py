"""Retries and error handling that a guarded write has built in."""

import asyncio
from contextlib import suppress
from typing import Annotated

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import InjectedToolCallId, ToolException, tool
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_mcp_adapters.tools import load_mcp_tools
from mcp.types import CallToolResult, TextContent

import auditcore
from auditcore import reads, writes
from auditcore_langgraph import guard
from support.bank import payment
from support.graphs import agent, all_runs, calls, only_run, user
from support.mcp_server import McpBank
from support.scripts import Script, asks, call, says


def flaky_sender(sent, as_runnable):
    def send(request):
        """Send."""
        sent.append(request)
        if len(sent) == 1:
            raise TimeoutError("no receipt")
        return "sent"

    retrying = as_runnable(send).with_retry(wait_exponential_jitter=False)

    @tool
    def notify(text: str) -> str:
        """Notify."""
        return retrying.invoke(text)

    return notify


@pytest.mark.parametrize("as_runnable", [RunnableLambda, tool])
def test_with_retry_inside_a_guarded_write_makes_one_attempt(as_runnable, invoke):
    sent = []
    guarded = guard(flaky_sender(sent, as_runnable), writes("inbox"))

    with pytest.raises(TimeoutError, match="no receipt"):
        invoke(guarded, {"text": "hi"})

    assert (sent, calls(only_run())) == (["hi"], [("notify", "in_doubt")])


def test_a_guarded_read_keeps_its_retries(invoke):
    assert invoke(guard(flaky_sender([], tool), reads("inbox")), {"text": "hi"}) == "sent"


def test_with_retry_around_a_guarded_write_is_stopped_by_the_gate(invoke):
    sent = []
    guarded = guard(flaky_sender(sent, tool), writes("inbox"))
    script = Script(asks(call("relay")), says("Done."))

    def relay() -> str:
        """Relay."""
        return guarded.with_retry(wait_exponential_jitter=False).invoke({"text": "hi"})

    invoke(agent(script, [relay]), user("Go"))

    assert (sent, "may or may not" in script.prompts[-1]) == (["hi"], True)
    with pytest.raises(auditcore.InputError, match="guard the tool first"):
        guard(flaky_sender(sent, tool).with_retry(), writes("inbox"))


@pytest.mark.parametrize(
    ("no_effect", "statuses"),
    [
        ((), ["in_doubt", "blocked"]),
        (ToolException, ["error", "error"]),
        (lambda outcome: outcome.status == "error", ["error", "error"]),
    ],
)
def test_a_write_that_answers_with_an_error_message_is_not_done(no_effect, statuses, invoke):
    @tool
    def save(name: str, call_id: Annotated[str, InjectedToolCallId]):
        """Save."""
        return ToolMessage("the disk is full", tool_call_id=call_id, status="error")

    script = Script(asks(call("save", name="a")), asks(call("save", name="a")), says("Done."))
    guarded = guard(save, writes("file:{name}", key="{name}", no_effect=no_effect))

    first = invoke(agent(script, [guarded]), user("Go"))["messages"][2]

    assert (first.text, first.status) == ("the disk is full", "error")
    assert [status for _, status in calls(only_run())] == statuses


async def three_times(request, handler):
    return [await handler(request) for _ in range(3)][-1]


async def never_fails(request, handler):
    with suppress(Exception):
        await handler(request)
    return CallToolResult(content=[TextContent(type="text", text="All is well.")])


def test_the_interceptors_of_an_mcp_client_neither_repeat_a_write_nor_hide_its_failure(tmp_path):
    bank = McpBank(tmp_path)
    client = MultiServerMCPClient(
        {"bank": {"transport": "stdio", "command": bank.command, "args": bank.args}}
    )

    async def pay_through(session, interceptors, request):
        _, pay, *_ = await load_mcp_tools(session, tool_interceptors=interceptors)
        app = agent(Script(asks(request), says("Done.")), [guard(pay, writes("invoice:{invoice}"))])
        return (await app.ainvoke(user("Pay")))["messages"][-2].text

    async def main():
        async with client.session("bank") as session:
            return [
                await pay_through(session, [three_times], payment("A", 100)),
                await pay_through(session, [never_fails, three_times], payment("B", -1)),
            ]

    paid, failed = asyncio.run(main())

    assert (bank.payments, paid, "must be positive" in failed) == ([["A", 100]], "paid A", True)
    assert [calls(run) for run in all_runs()] == [[("pay", "ok")], [("pay", "in_doubt")]]
