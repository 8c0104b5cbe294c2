"""A call is never given another call's result, and its names can come from anywhere in it."""

import asyncio
from dataclasses import dataclass
from typing import Annotated

import pytest
from langchain_core.tools import InjectedToolArg, InjectedToolCallId
from langgraph.prebuilt import InjectedState

import auditcore
from auditcore import ActionBlocked, ReviewRequired
from auditcore.adapter import open_run


def test_two_tools_of_one_name_do_not_share_a_result():
    class Billing:
        @auditcore.writes("order", key="{order}")
        def cancel(self, order):
            return "refunded"

    class Shipping:
        @auditcore.writes("order", key="{order}")
        def cancel(self, order):
            return "recalled"

    Billing().cancel(1)
    with pytest.raises(ActionBlocked, match=r"another tool of this name .*Billing.cancel.*name="):
        Shipping().cancel(1)


def test_a_sync_and_an_async_body_are_one_tool():
    mark = auditcore.writes("order", key="{order}", name="cancel")

    @mark
    def cancel(order):
        return "sync"

    @mark
    async def acancel(order):
        return "async"

    assert cancel(1) == asyncio.run(acancel(1)) == "sync"


@pytest.mark.parametrize("mark", [InjectedState("user"), InjectedToolArg])
def test_a_value_injected_by_field_tells_callers_apart(mark):
    @auditcore.writes("coupon", key="{code}")
    def redeem(
        code,
        user: Annotated[str, mark],
        state: Annotated[dict, InjectedState],
        call: Annotated[str, InjectedToolCallId],
    ):
        return f"credited {user}"

    assert redeem("X", "ann", {"turn": 1}, "1") == redeem("X", "ann", {"turn": 2}, "2") == "credited ann"
    with pytest.raises(ActionBlocked, match="with another user"):
        redeem("X", "bob", {"turn": 1}, "1")


def test_one_users_approval_does_not_serve_another():
    @auditcore.writes("coupon", review=True)
    def redeem(user: Annotated[str, InjectedState("user")]):
        return user

    with pytest.raises(ReviewRequired) as held:
        redeem("ann")
    auditcore.approve(held.value.review_id, by="finance")
    with pytest.raises(ReviewRequired):
        redeem("bob")
    with pytest.raises(ActionBlocked, match="injected values"):
        auditcore.execute(held.value.review_id, injected={"user": "bob"})
    assert auditcore.execute(held.value.review_id, injected={"user": "ann"}) == "ann"


@dataclass
class Context:
    booking: str


def booking(call):
    return f"ticket:{call.injected['ctx'].booking}"


@pytest.mark.parametrize(
    ("name", "relies_on"),
    [
        ("ticket:{ctx.booking}", {"seat": "ticket:{ctx.booking}"}),
        (booking, {"seat": booking}),
        (booking, lambda call: {"seat": booking(call)}),
    ],
)
def test_names_can_come_from_injected_values(name, relies_on):
    seats = {"A": "1A", "B": "2B"}

    @auditcore.reads(name)
    def get_seat(ctx):
        return seats[ctx.booking]

    @auditcore.writes(name, key=name, relies_on=relies_on, still_holds=lambda state, action: False)
    def upgrade(ctx):
        return ctx.booking

    with auditcore.capture("airline"):
        get_seat(Context("A"))
        assert upgrade(Context("A")) == upgrade(Context("A")) == "A"
        with pytest.raises(ActionBlocked, match=r"(?s)ticket:B, which had not been read.*Call .*get_seat"):
            upgrade(Context("B"))
    (swept,) = auditcore.sweep(injected={"ctx": Context("B")})
    assert (swept.status, swept.reason.rpartition(": ")[2]) == (
        "unchecked",
        "with these injected values it would read ticket:B",
    )


@pytest.mark.parametrize("key", [lambda call: None, lambda call: "", lambda call: 1 / 0, lambda call: ["a"]])
def test_a_function_that_gives_no_key_blocks_the_write(key):
    with pytest.raises(ActionBlocked, match="could not be checked"):
        auditcore.writes("order", key=key)(lambda: pytest.fail("it ran"))()


def test_a_list_relies_on_each_of_its_items():
    stock, judged = {"a": 1, "b": 2}, []
    get = auditcore.reads("item:{name}", name="get")(lambda name: stock[name])

    def in_stock(state, action):
        judged.append(state["items"])
        return all(state["items"])

    @auditcore.writes("order", relies_on={"items": "item:{names[*]}"}, policy=in_stock, still_holds=in_stock)
    def order(names):
        return "ordered"

    with auditcore.capture("shop"):
        get("a")
        with pytest.raises(ActionBlocked, match="item:b, which had not been read"):
            order(["a", "b"])
        get("b")
        order([]), order(["a"]), order(["b", "a"])
        stock["b"] = 0
        with pytest.raises(ActionBlocked, match="item:b was 2"):
            order(["a", "b"])
    assert judged[:3] == [[], [1], [2, 1]]
    assert [len(swept.evidence) for swept in auditcore.sweep()] == [2]


def test_rival_attempts_at_a_shared_site_have_each_effect_once():
    paid = []
    pay = auditcore.writes("account", name="pay")(lambda: paid.append(1))
    for site in ("pause 1", "pause 1", "pause 2"):
        run = open_run("payables", conversation="chat", shared_site=site)
        with run.active():
            pay(), pay()
        run.end()
    assert len(paid) == 4


def test_a_result_that_cannot_be_stored_warns_and_need_not_stop_a_batch(monkeypatch):
    def send(invoice):
        return object()

    with pytest.warns(auditcore.AuditWarning, match="if_withheld"):
        auditcore.writes("mail", key="{invoice}")(send)(1)
    monkeypatch.setattr(
        "auditcore._gate.running.originals.Originals.get", lambda *_: None
    )  # As in a new process.
    with pytest.raises(ActionBlocked, match="result withheld"):
        auditcore.writes("mail", key="{invoice}")(send)(1)
    again = auditcore.writes("mail", key="{invoice}", if_withheld=lambda action: action.arguments)(send)
    assert again(1) == {"invoice": 1}


def test_a_review_with_no_time_to_live_has_expired():
    with pytest.raises(ReviewRequired) as held:
        auditcore.writes("vendor", review=True, review_ttl=0)(lambda: None)()
    assert auditcore.review(held.value.review_id).state == "expired"
