"""A write that answers with a `Command` or a `ToolMessage`, when the answer comes from the log."""

from decimal import Decimal

import pytest
from langchain.agents import AgentState
from langchain_core.messages import ToolMessage
from langchain_core.messages.content import create_text_block
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command

import auditcore
from auditcore._gate.call import recall as acting
from auditcore._gate.running.originals import Originals
from auditcore_langgraph import playback
from support.graphs import agent, all_runs, calls, only_run, user
from support.scripts import Call, Script, asks, call, says


class Billing(AgentState):
    total: Decimal


def message(call_id):
    return ToolMessage("paid", tool_call_id=call_id, artifact={"receipt": 7})


def command(call_id):
    return Command(update={"messages": [message(call_id)], "total": Decimal("12.50")})


def in_a_list(call_id):
    return [Command(update={"total": Decimal("12.50")}), message(call_id)]


def payer(answer, paid, *turns):
    @auditcore.writes("invoice:{invoice}", key="{invoice}")
    def pay(invoice: str, runtime: ToolRuntime):
        """Pay an invoice."""
        paid.append(invoice)
        return answer(runtime.tool_call_id)

    return agent(Script(*turns), [pay], state_schema=Billing)


def pays(call_id):
    return asks(Call("pay", {"invoice": "INV-1"}, call_id))


def answers(state):
    return [(m.tool_call_id, m.content, m.artifact) for m in state["messages"] if m.type == "tool"]


@pytest.mark.parametrize("answer", [message, command, in_a_list])
def test_a_repeat_answers_the_new_call_and_leaves_the_first_answer_in_place(answer, invoke):
    paid = []

    state = invoke(payer(answer, paid, pays("first"), pays("second"), says("Done.")), user("Pay"))

    assert answers(state) == [("first", "paid", {"receipt": 7}), ("second", "paid", {"receipt": 7})]
    assert (paid, calls(only_run())) == (["INV-1"], [("pay", "ok"), ("pay", "duplicate")])


@pytest.mark.parametrize("answer", [message, command, in_a_list])
def test_a_process_that_has_only_the_log_gives_the_same_answer_and_update(answer, invoke, monkeypatch):
    paid = []
    app = payer(answer, paid, pays("first"), says("Done."), pays("second"), says("Done."))
    first = invoke(app, user("Pay"))
    monkeypatch.setattr(acting, "results", Originals())

    second = invoke(app, user("Pay"))

    assert (answers(second), second.get("total")) == (
        [("second", "paid", {"receipt": 7})],
        first.get("total"),
    )
    assert (paid, calls(all_runs()[-1])) == (["INV-1"], [("pay", "duplicate")])


def test_playback_applies_the_recorded_update():
    paid = []
    app = payer(command, paid, pays("first"), says("Done."))
    app.invoke(user("Pay"))

    played = playback(app, only_run())

    assert (played.departure, played.output["total"], paid) == (None, Decimal("12.50"), ["INV-1"])


def as_message(value, call_id):
    return ToolMessage([create_text_block(str(value))], tool_call_id=call_id, id=call_id)


def as_command(value, call_id):
    return Command(update={"messages": [as_message(value, call_id)]})


def as_command_with_a_dict(value, call_id):
    return Command(update={"messages": [{"role": "tool", "content": str(value), "tool_call_id": call_id}]})


@pytest.mark.parametrize("form", [as_message, as_command, as_command_with_a_dict])
def test_a_read_that_answers_its_call_is_compared_by_its_content(form, invoke):
    stock = [3]

    @auditcore.reads("stock")
    def count(runtime: ToolRuntime):
        """Count."""
        return form(stock[0], runtime.tool_call_id)

    @auditcore.writes("order", relies_on={"stock": "stock"})
    def order(runtime: ToolRuntime) -> None:
        """Order."""

    sold = asks(call("order"), before=lambda: stock.insert(0, 2))
    script = Script(asks(call("count")), asks(call("order")), sold, says("Done."))

    invoke(agent(script, [count, order]), user("Go"))

    assert calls(only_run()) == [("count", "ok"), ("order", "ok"), ("order", "blocked")]
