"""Inboxes made for `HumanInTheLoopMiddleware` answer the gate, and that one's approvals are kept."""

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware, human_in_the_loop
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel, TypeAdapter, model_validator

import auditcore
from conformance.test_rules import rule_file
from langgraph_adapter.gate.test_answers import paused
from support.bank import Bank, payment
from support.graphs import THREAD, agent, call_sync, user
from support.scripts import Script, asks, says


def edit(name="pay", **arguments):
    return {"type": "edit", "edited_action": {"name": name, "args": payment(**arguments).args}}


def waiting(*tools, **settings):
    app = agent(Script(asks(payment()), says("Done.")), tools, checkpointer=InMemorySaver(), **settings)
    return app, *app.invoke(user("Pay"), THREAD)["__interrupt__"]


@pytest.mark.parametrize(
    ("decision", "paid", "told"),
    [
        ({"type": "approve"}, [4200], "paid INV-1"),
        (edit(amount=200), [200], '{"amount": 200.0}'),
        ({"type": "reject", "message": "too much"}, [], "rejected: too much"),
    ],
)
@pytest.mark.parametrize("form", ["plain", "by id", "per call"])
def test_the_gate_asks_and_is_answered_as_the_middleware_is(decision, paid, told, form):
    bank, app, asked = paused(call_sync)
    request = TypeAdapter(human_in_the_loop.HITLRequest).validate_python(asked.value)
    assert request["action_requests"][0]["args"] == payment().args
    assert request["review_configs"][0]["allowed_decisions"] == ["approve", "edit", "reject"]
    response = decision if form == "per call" else {"decisions": [decision]}

    state = app.invoke(Command(resume=response if form == "plain" else {asked.id: response}), THREAD)

    assert [amount for _, amount in bank.payments] == paid
    assert told in state["messages"][-2].text


@pytest.mark.parametrize(
    ("decisions", "why"),
    [
        ([edit(name="refund")], "changes the tool"),
        ([edit(amount="a lot")], "not of type 'number'"),
        ([{"type": "edit", "edited_action": {"name": "pay", "args": {"amount": 1}}}], "leaves out 'invoice'"),
        ([{**edit(amount=1), "type": "approve"}], "has no 'edited_action'"),
        ([{"type": "respond", "message": "paid"}], "approve, edit or reject"),
        ([{"type": "approve"}, {"type": "reject"}], "one decision"),
    ],
)
def test_a_decision_that_cannot_be_followed_decides_nothing(decisions, why):
    bank, app, _ = paused(call_sync)

    with pytest.raises(auditcore.InputError, match=why):
        app.invoke(Command(resume={"decisions": decisions}), THREAD)

    assert (bank.payments, auditcore.reviews()[0].state) == ([], "pending")


def test_a_second_person_approves_an_edit_only_by_naming_it():
    bank = Bank(key=None, relies_on=None, policy=None)
    rules = rule_file("name: two, tools: pay, review: {people: 2}", tools="")
    app, _ = waiting(bank.pay, options={"rules": rules})

    def answer(decision, **who):
        return app.invoke(Command(resume={"decisions": [decision | who]}), THREAD)

    with pytest.raises(auditcore.InputError, match="who approves"):
        answer({"type": "approve"})
    (again,) = answer(edit(amount=200), by="bo")["__interrupt__"]
    assert (again.value["arguments"]["amount"], again.value["original_arguments"]["amount"]) == (200, 4200)
    with pytest.raises(auditcore.DecisionRefused, match="have been changed"):
        answer({"type": "approve"}, by="cy")
    assert bank.payments == []
    answer(edit(amount=200), by="cy")
    assert bank.payments == [("INV-1", 200)]


def test_an_edit_meets_the_validators_of_the_tool_s_own_schema():
    class Payment(BaseModel):
        team: str
        invoice: str
        amount: float

        @model_validator(mode="after")
        def _within_reason(self):
            if self.team == "ops" and self.amount > 5000:
                raise ValueError("too much for ops")
            return self

    bank = Bank(key=None, relies_on=None, policy=None, review=True)
    app, _ = waiting(tool(bank.pay, args_schema=Payment))

    with pytest.raises(auditcore.DecisionRefused, match="too much for ops"):
        app.invoke(Command(resume={"decisions": [edit(amount=6000)]}), THREAD)


@pytest.mark.parametrize("per_call", [False, True])
@pytest.mark.parametrize("also_reviewed", [False, True])
def test_an_approval_that_the_middleware_got_is_in_the_story(per_call, also_reviewed, cli):
    if per_call and not hasattr(human_in_the_loop, "ToolApprovalRequest"):
        pytest.skip("this release has only one mode")
    bank = Bank(key=None, relies_on=None, policy=None, review=also_reviewed)
    mode = {"interrupt_mode": "per_call"} if per_call else {}
    app, asked = waiting(bank.pay, middleware=[HumanInTheLoopMiddleware({"pay": True}, **mode)])

    state = app.invoke(
        Command(resume={asked.id: edit(amount=200) if per_call else {"decisions": [edit(amount=200)]}}),
        THREAD,
    )
    for asked in state.get("__interrupt__", ()):
        app.invoke(Command(resume={asked.id: True}), THREAD)

    story = cli("report", "--format", "markdown").out
    assert (bank.payments, "approved in the framework" in cli("show").out) == ([("INV-1", 200)], True)
    assert "own approval" in story and "4200" in story.partition("Before their edit")[2][:100]
