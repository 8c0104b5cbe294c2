"""An answer to a review is obeyed or refused."""

from datetime import date

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState
from langgraph.types import Command

import auditcore
from auditcore_langgraph import instrument
from support.bank import Bank, payment
from support.graphs import THREAD, agent, build, user
from support.scripts import Script, asks, says


def paused(invoke, *payments, nested=False):
    bank = Bank(key=None, relies_on=None, policy=None, review=True)
    script = Script(asks(*payments or [payment()]), says("Done."))
    if nested:
        app = build(MessagesState, payer=agent(script, [bank.pay])).compile(InMemorySaver())
    else:
        app = agent(script, [bank.pay], checkpointer=InMemorySaver())
    return bank, app, *invoke(app, user("Pay"), THREAD)["__interrupt__"]


@pytest.mark.parametrize(
    ("extra", "why"),
    [
        ({"arguments": {"amuont": 200}}, "did you mean 'amount'"),
        ({"arguments": [200]}, "a dict of names"),
        ({"action_requests": []}, "changes the action_requests"),
        ({"tool": "refund"}, "changes the tool"),
        ({"args": {"amount": 200}}, "no 'args'"),
        ({"amount": 200}, "no 'amount'"),
        ({"approve": "false"}, "True or False"),
        ({"by": {"name": "dana"}}, "are text"),
    ],
)
def test_an_approval_that_cannot_be_followed_is_refused_and_can_be_given_again(extra, why, invoke):
    bank, app, asked = paused(invoke)
    answer = {**asked.value, "approve": True}

    with pytest.raises(auditcore.InputError, match=why):
        invoke(app, Command(resume={**answer, **extra}), THREAD)

    assert (bank.payments, auditcore.review(answer["review"]).state) == ([], "pending")
    invoke(app, Command(resume=answer), THREAD)
    assert bank.payments == [("INV-1", 4200)]


@pytest.mark.parametrize(
    "answer",
    [
        False,
        {"approve": False},
        {"approve": True, "arguments": {"amount": 200}},
        {"decisions": [{"type": "edit", "edited_action": {"name": "pay", "args": payment(amount=200).args}}]},
        [{"type": "edit", "args": {"amount": 200}}],
    ],
)
def test_a_no_or_an_edit_in_another_form_does_not_set_off_an_approved_action(answer, invoke):
    bank, app, asked = paused(invoke)
    auditcore.approve(asked.value["review"])

    with pytest.raises(auditcore.InputError, match="was refused"):
        invoke(app, Command(resume=answer), THREAD)

    assert bank.payments == []


def test_one_bad_answer_among_several_decides_none(invoke):
    bank, app, first, second = paused(invoke, payment("A"), payment("B"))

    with pytest.raises(auditcore.InputError, match="names another review"):
        invoke(app, Command(resume={first.id: True, second.id: {**first.value, "approve": True}}), THREAD)

    assert ([review.state for review in auditcore.reviews()], bank.payments) == (["pending"] * 2, [])


def test_an_edit_is_followed_inside_a_graph_that_is_not_instrumented(invoke):
    bank, app, asked = paused(invoke, nested=True)

    invoke(app, Command(resume={asked.id: {"approve": True, "arguments": {"amount": 1}}}), THREAD)

    assert bank.payments == [("INV-1", 1)]


def test_an_answer_that_comes_too_late_says_so(invoke):
    bank, app, asked = paused(invoke)
    invoke(app, Command(resume={asked.id: True}), THREAD)
    with pytest.raises(auditcore.InputError, match="cannot be rejected: it is already executed"):
        invoke(app, Command(resume={"review": asked.value["review"], "approve": False}), THREAD)

    bank, app, asked = paused(invoke, payment("B"))
    auditcore.reject(asked.value["review"])
    with pytest.raises(auditcore.InputError, match="cannot be approved: it is already rejected"):
        invoke(app, Command(resume={asked.id: True}), THREAD)
    assert (invoke(app, None, THREAD)["messages"][-1].text, bank.payments) == ("Done.", [])


def test_a_question_that_comes_back_as_json_is_unchanged():
    booked = []
    book = auditcore.writes("room", name="book", review=True)(lambda day: booked.append(day))
    app = instrument(build(act=lambda _: book(date(2027, 1, 4))).compile(InMemorySaver()))
    (asked,) = app.invoke({}, THREAD)["__interrupt__"]

    app.invoke(Command(resume={**asked.value, "arguments": {"day": "2027-01-04"}, "approve": True}), THREAD)

    assert booked == [date(2027, 1, 4)]


def test_a_rejection_takes_back_an_approval_inside_a_graph_that_is_not_instrumented(invoke):
    bank, app, asked = paused(invoke, nested=True)
    auditcore.approve(asked.value["review"])

    invoke(app, Command(resume={asked.id: False}), THREAD)

    assert (bank.payments, auditcore.review(asked.value["review"]).state) == ([], "rejected")


def test_an_edit_of_the_history_that_would_not_reach_the_waiting_call_is_refused(invoke):
    bank, app, asked = paused(invoke)
    request = app.get_state(THREAD).values["messages"][-1].model_copy(deep=True)
    request.tool_calls[0]["args"]["amount"] = 200

    with pytest.raises(auditcore.InputError, match="its update changes the arguments of pay"):
        invoke(app, Command(resume={asked.id: True}, update={"messages": [request]}), THREAD)

    assert (bank.payments, auditcore.reviews()[0].state) == ([], "pending")
