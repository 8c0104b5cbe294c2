"""Approving a call with other arguments than the agent gave."""

import json
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, field_validator

import auditcore
from auditcore import ActionBlocked, ActionInDoubt, DecisionRefused, ReviewRequired
from auditcore._gate.call import recall
from support import ruled_shop
from support.shop import Shop, chat, tool_calls

A = {"invoice": "A", "amount": 500}
FINANCE = "name: finance, tools: refund, when: args.amount > 50, review: {role: finance, people: 2}"
on_sqlite = pytest.mark.parametrize("store", ["sqlite"], indirect=True)


def held(call, *args, **kwargs):
    with pytest.raises(ReviewRequired) as caught:
        call(*args, **kwargs)
    return caught.value.review_id


def refused(review, **decision):
    with pytest.raises(DecisionRefused) as caught:
        auditcore.approve(review, **decision)
    return caught.value


def held_refund(shop, amount=80):
    with shop.chat(actor="ann") as agent:
        agent.ask("get_order", order=1)
        assert agent.ask("refund", order=1, amount=amount) == "held"
    return agent.refusal.review_id


@pytest.mark.parametrize("key", ["{invoice}", None])
@pytest.mark.parametrize("by_queue", [False, True])
def test_the_edited_call_runs_once_however_the_original_comes_back(key, by_queue):
    shop = Shop(review=True, key=key)
    with chat() as agent:
        agent.turn(shop.get_budget, "read")
        review = agent.turn(shop.pay, **A).review_id
        auditcore.approve(review, by="bo", arguments={"amount": 80})
        first = auditcore.execute(review) if by_queue else agent.dispatch("call_0", shop.pay, A)
        repeats = [agent.dispatch("call_0", shop.pay, A), auditcore.execute(review)]
    with chat() as agent:
        repeats.append(agent.turn(shop.pay, "another", **A))
    assert ({first, *repeats}, shop.paid) == ({"receipt 1"}, [("A", 80)])
    (ran,) = [step for step in tool_calls("pay") if step.status == "ok"]
    story = ran.guard.review
    assert (ran.args["amount"], ran.guard.cost, ran.guard.action_id) == (80, 80, story.action_id)
    assert (story.arguments["amount"], story.edited_arguments["amount"], story.edited_by) == (500, 80, "bo")
    assert (story.state, auditcore.reviews()) == ("executed", [])


@on_sqlite
def test_the_edit_of_one_of_two_equal_calls_does_not_answer_for_the_other():
    shop = Shop(review=True, key=None)
    twins = [("a", shop.pay, A), ("b", shop.pay, A)]
    with chat() as agent:
        agent.turn(shop.get_budget)
        agent.decide(*twins)
        first, second = [agent.dispatch(*call).review_id for call in twins]
    auditcore.execute(auditcore.approve(first, arguments={"amount": 80}).id)
    auditcore.execute(auditcore.approve(second).id)
    assert shop.paid == [("A", 80), ("A", 500)]


def test_the_resource_and_the_key_follow_the_edit():
    shop = Shop(review=lambda action: action.cost > 100)
    with chat() as agent:
        agent.turn(shop.get_budget, "read")
        auditcore.approve(agent.turn(shop.pay, **A).review_id, arguments={"invoice": "B"})
        assert agent.dispatch("call_0", shop.pay, A) == agent.turn(shop.pay, "again", **A) == "receipt 1"
    assert [step.writes for step in tool_calls("pay") if step.status == "ok"] == [["invoice:B"]]
    assert shop.read_and_pay("B", 500) == "receipt 1"
    assert shop.read_and_pay("A", 20) == "receipt 2"
    assert shop.paid == [("B", 500), ("A", 20)]


@on_sqlite
def test_an_edit_to_a_key_that_is_used_pays_nothing_and_leaves_the_queue():
    shop = Shop(review=lambda action: action.cost > 100)
    shop.read_and_pay("B", 20)
    auditcore.approve(review := held(shop.read_and_pay, "A", 500), arguments={"invoice": "B"})
    with pytest.raises(ActionBlocked, match="already used"):
        auditcore.execute(review)
    assert (shop.paid, auditcore.reviews()) == ([("B", 20)], [])


@on_sqlite
def test_the_policy_judges_the_edit_and_not_the_original():
    shop = Shop(review=True)
    lowered, raised = held(shop.read_and_pay, "A", 500), held(shop.read_and_pay, "B", 50)
    shop.budget = 300
    auditcore.approve(lowered, arguments={"amount": 200})
    auditcore.approve(raised, arguments={"amount": 200})
    assert auditcore.execute(lowered) == "receipt 1"
    with pytest.raises(ActionBlocked, match=r"A reviewer changed.*200.*the budget is 100"):
        auditcore.execute(raised)
    assert (shop.paid, auditcore.review(raised).state) == ([("A", 200)], "superseded")


@on_sqlite
@pytest.mark.parametrize("harmless", [(), TimeoutError])
def test_the_original_does_not_run_after_an_edit_that_failed(harmless):
    shop = Shop(key=None, no_effect=harmless)
    with chat() as agent:
        agent.turn(shop.get_budget, "read")
        auditcore.pause(reason="checking")
        auditcore.approve(review := agent.turn(shop.pay, **A).review_id, arguments={"invoice": "B"})
        auditcore.unpause()
        shop.fail_with = TimeoutError()
        with pytest.raises(TimeoutError):
            auditcore.execute(review)
        with pytest.raises(auditcore.Refusal):
            auditcore.execute(review)
        again = agent.turn(shop.pay, "again", **A)
    assert (type(again), shop.paid) == (ReviewRequired if harmless else ActionInDoubt, [("B", 500)])


def test_an_approval_is_only_for_the_values_that_its_giver_named():
    shop = ruled_shop.Shop(FINANCE)
    review = held_refund(shop)
    auditcore.approve(review, by="bo", role="finance")
    edited = auditcore.approve(review, by="cy", role="finance", arguments={"amount": 20})
    assert (edited.state, [a.by for a in edited.approvers], edited.rules) == ("pending", ["cy"], ("finance",))
    assert [(need.role, need.people, need.missing) for need in edited.needs] == [("finance", 2, 1)]
    with pytest.raises(ReviewRequired):  # Although 20 would need nobody.
        auditcore.execute(review)
    attempts = [
        {"by": "di", "role": "finance"},
        {"by": "di", "role": "finance", "arguments": {"order": 1}},
        {"by": " CY", "role": "finance", "arguments": {"amount": 20}},
        {"by": "Ann ", "role": "finance", "arguments": {"amount": 20}},
        {"by": "di", "arguments": {"amount": 20}},
    ]
    causes = [refused(review, **attempt).cause for attempt in attempts]
    assert causes == ["edited", "edited", "decided", "forbidden", "forbidden"]
    auditcore.approve(review, by="bo", role="finance", arguments=edited.edited_arguments)
    assert (auditcore.execute(review), shop.effects) == ("refunded", [("refund", 1, 20)])
    assert (refused(review).cause, refused("0" * 16).cause) == ("decided", "unknown")


@on_sqlite
def test_whoever_read_an_edit_does_not_approve_the_original_that_was_put_back():
    shop = ruled_shop.Shop(FINANCE)
    review = held_refund(shop)
    auditcore.approve(review, by="bo", role="finance", arguments={"amount": 20})
    back = auditcore.approve(review, by="cy", role="finance", arguments={"amount": 80})
    assert (back.edited_arguments, back.edited_by) == (None, "cy")
    assert refused(review, by="di", role="finance").cause == "edited"
    auditcore.approve(review, by="di", role="finance", arguments=back.arguments)
    assert (auditcore.execute(review), shop.effects) == ("refunded", [("refund", 1, 80)])


@on_sqlite
def test_one_person_does_not_fill_two_roles():
    roles = (f"name: {role}, tools: refund, review: {{role: {role}}}" for role in ("finance", "legal"))
    review = held_refund(ruled_shop.Shop(*roles))
    auditcore.approve(review, by="bo", role="finance")
    assert refused(review, by="Bo", role="legal").cause == "decided"
    assert refused(review, by="cy", role="finance").cause == "decided"
    assert auditcore.approve(review, by="cy", role="legal").state == "approved"


@on_sqlite
def test_an_edit_that_another_rule_holds_goes_to_the_people_whom_that_names():
    shop = ruled_shop.Shop(FINANCE, "name: all, tools: refund, review: true")
    first = held_refund(shop, 10)
    auditcore.approve(first, by="ann", arguments={"amount": 90})
    second = auditcore.review(held(auditcore.execute, first))
    assert (second.arguments["amount"], second.edited_arguments["amount"], second.edited_by) == (
        10,
        90,
        "ann",
    )
    assert (second.awaits, shop.effects) == ("2 people with the role finance", [])
    with shop.chat() as agent:
        assert (agent.ask("refund", order=1, amount=10), agent.refusal.review_id) == ("held", second.id)
        for name in ("bo", "cy"):
            auditcore.approve(second.id, by=name, role="finance")
        assert agent.ask("refund", order=1, amount=10) == "ok"
    assert (shop.effects, auditcore.reviews()) == ([("refund", 1, 90)], [])


@on_sqlite
@pytest.mark.parametrize(
    ("changes", "why"),
    [({"amount": 101}, "within the total"), ({"amount": 61}, "cap"), ({"order": 2}, "had not been read")],
)
def test_an_edit_gets_around_no_block(changes, why):
    shop = ruled_shop.Shop(
        "name: all, tools: refund, review: true",
        "name: within the total, tools: refund, require: args.amount <= state.order.total",
        "name: cap, tools: refund, limit: {sum: args.amount, max: 60, within: 24h}",
    )
    auditcore.approve(review := held_refund(shop, 10), arguments=changes)
    with pytest.raises(ActionBlocked, match=why):
        auditcore.execute(review)
    assert (shop.effects, why in auditcore.review(review).note) == ([], True)


@on_sqlite
def test_a_limit_is_charged_what_ran():
    shop = ruled_shop.Shop(
        "name: large, tools: refund, when: args.amount > 50, review: true",
        "name: cap, tools: refund, limit: {sum: args.amount, max: 60, within: 24h}",
    )
    auditcore.approve(review := held_refund(shop, 55), arguments={"amount": 30})
    auditcore.execute(review)
    with shop.chat() as agent:
        assert [agent.ask("refund", order=1, amount=amount) for amount in (31, 30)] == ["blocked", "ok"]


class Address(BaseModel):
    city: str

    @field_validator("city")
    @classmethod
    def _served(cls, city):
        if city == "Atlantis":
            raise ValueError("we do not deliver there")
        return city


@pytest.fixture
def shipping():
    sent = []

    @auditcore.writes("parcel:{parcel}", review=True)
    def ship(parcel, fee: Annotated[Decimal, Field(gt=0)], on: date, to: Address, how: Literal["air", "sea"]):
        sent.append((parcel, fee, on, to, how))

    yield held(ship, 7, Decimal("4.50"), date(2030, 1, 2), Address(city="Oslo"), "air"), sent


def without_the_tool(patch):
    def missing(event):
        raise auditcore.InputError("another process has it")

    patch.setattr(recall, "recall", missing)


@on_sqlite
def test_json_from_a_form_reaches_the_tool_in_its_own_types(shipping, cli):
    review, sent = shipping
    form = cli("review", "list", "--format", "json").json["reviews"][0]["arguments"]
    form |= {"fee": "3.25", "to": {"city": "Bergen"}}
    assert "JSON object" in cli("review", "approve", review, "--arguments", "fee=3").err
    shown = cli("review", "approve", review, "--by", "bo", "--arguments", json.dumps(form)).out
    assert all(text in shown for text in ("Oslo", "Bergen", "by bo"))
    auditcore.execute(review)
    assert sent == [(7, Decimal("3.25"), date(2030, 1, 2), Address(city="Bergen"), "air")]
    for command in (["show"], ["report", "--format", "markdown"], ["report", "--format", "html"]):
        assert "changed by bo" in cli(*command).out


@on_sqlite
def test_a_process_without_the_tool_refuses_what_its_schema_does(shipping, monkeypatch):
    review, sent = shipping
    wrong = {"parcel": "7", "fee": -1, "on": "tomorrow", "to": {"town": "Oslo"}, "how": "road"}
    unusable = {"fe": 1, "fee": float("nan"), "parcel": object()}
    assert "do not deliver" in refused(review, arguments={"to": {"city": "Atlantis"}}).problems["to"]
    with monkeypatch.context() as patch:
        without_the_tool(patch)
        for arguments in (wrong, unusable):
            error = refused(review, arguments=arguments)
            assert (error.cause, error.problems.keys()) == ("arguments", arguments.keys())
        assert "did you mean 'fee'" in error.problems["fe"]
        auditcore.approve(review, arguments={"to": {"city": "Atlantis"}})
    with pytest.raises(ActionBlocked, match="do not deliver"):
        auditcore.execute(review)
    assert (sent, auditcore.review(review).state) == ([], "superseded")


@on_sqlite
def test_a_redacted_value_is_neither_replaced_by_its_placeholder_nor_revealed(cli):
    calls = []

    @auditcore.writes("setting", review=True)
    def configure(name: str, value: str, note: str, retries: int):
        calls.append((name, value, note, retries))

    secrets = ("password", "hunter2", "card 4242 4242 4242 4242", 1)
    review = held(configure, *secrets)
    form = cli("review", "list", "--format", "json").json["reviews"][0]["arguments"]
    for changes in ({"note": form["note"] + "!"}, {"value": "hunter3"}, {"note": "4111 1111 1111 1111"}):
        assert refused(review, arguments=changes).problems.keys() == changes.keys()
    assert "reveal" in refused(review, arguments={"name": "colour"}).problems["value"]
    auditcore.approve(review, arguments=form | {"retries": 3})
    auditcore.execute(review)
    assert calls == [(*secrets[:3], 3)]
    assert "hunter2" not in cli("show", "--format", "json").out


@on_sqlite
def test_a_read_that_was_edited_is_a_snapshot_of_what_it_read():
    shop = ruled_shop.Shop("name: private, tools: get_order, when: args.order == 2, review: true")
    with shop.chat() as agent:
        agent.ask("get_order", order=2)
        auditcore.approve(agent.refusal.review_id, arguments={"order": 1})
        assert agent.ask("get_order", order=2) == "ok"
        assert [agent.ask("refund", order=order, amount=5) for order in (2, 1)] == ["blocked", "ok"]
