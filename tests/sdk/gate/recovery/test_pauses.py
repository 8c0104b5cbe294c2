"""`pause` and `unpause`."""

import pytest

import auditcore
from support.ruled_shop import Shop

SENDS = "name: any, tools: send, require: 'true'"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], ["held", "held", "held"]),
        (["--tool", "s*"], ["ok", "ok", "held"]),
        (["--resource", "order:2"], ["ok", "held", "ok"]),
        (["--model", "large"], ["ok", "ok", "held"]),
    ],
)
def test_a_pause_holds_the_writes_that_it_names_until_it_is_lifted(cli, flags, expected):
    shop = Shop(SENDS)

    def writes(amount):
        refunds = [chat.ask("refund", order=order, amount=amount) for order in (1, 2)]
        return refunds + chat.turn(("send", {"to": amount}), model="large")

    with shop.chat() as chat:
        chat.turn(("get_order", {"order": 1}), ("get_order", {"order": 2}))
        assert cli("pause", "--reason", "an incident", "--by", "ops", *flags).code == 0
        assert writes(5) == expected
        assert "is paused by ops (an incident)" in str(chat.refusal)
        assert "is paused by ops (an incident)" in cli("status").out
        assert cli("unpause", *flags).out == "The pause is lifted.\nNothing else is paused.\n"
        assert writes(6) == ["ok"] * 3
    assert (len(auditcore.runs()), cli("verify").code, cli("unpause", *flags).code) == (1, 0, 2)


def test_a_quarantined_resource_holds_a_write_that_relies_on_it_even_with_an_approval():
    get = auditcore.reads("rates", name="get")(lambda: 1)
    pay = auditcore.writes("account", name="pay", relies_on={"rates": "rates"})(lambda: "paid")
    with auditcore.capture("payables"):
        get()
        auditcore.pause(resource="rates", reason="the feed is wrong")
        with pytest.raises(auditcore.ReviewRequired) as held:
            pay()
    auditcore.approve(held.value.review_id, by="finance")
    with pytest.raises(auditcore.ActionBlocked, match="approval stays"):
        auditcore.execute(held.value.review_id)
    auditcore.unpause(resource="rates")
    assert auditcore.execute(held.value.review_id) == "paid"


def test_a_pause_stops_a_rail_and_not_a_repeat():
    pay = auditcore.writes("account", name="pay", key="once")(lambda: "paid")
    pay()
    auditcore.pause(reason="an incident")
    assert pay() == "paid"
    with pytest.raises(auditcore.ActionBlocked, match="every write is paused"):
        auditcore.ActionGate(auditcore.ReferenceLedger(5)).commit(auditcore.Action("pay", {}, 1))


def test_a_pause_comes_before_the_rules_and_an_approval_does_not_lift_their_block():
    shop = Shop("name: never, tools: send, forbid: true")
    with shop.chat() as chat:
        assert chat.ask("send", to="x") == "blocked"
        auditcore.pause(tool="send", reason="an incident")
        assert chat.ask("send", to="x") == "held"
    review = auditcore.approve(chat.refusal.review_id)
    assert "is paused" in review.reason and "never" in review.reason
    auditcore.unpause(tool="send")
    with pytest.raises(auditcore.ActionBlocked, match="never"):
        auditcore.execute(review.id)
    assert (shop.effects, auditcore.reviews()) == ([], [])


def test_a_pause_of_a_tool_that_was_never_called_warns_and_is_in_force(cli):
    auditcore.writes("account", name="issue_refund")(lambda: "paid")()
    typo, known, glob = (
        cli("pause", "--reason", "why", "--tool", name)
        for name in ("issue_refnud", "issue_refund", "issue_*")
    )
    assert (typo.code, "issue_refnud is paused" in typo.out, known.err, glob.err) == (0, True, "", "")
    assert "did you mean 'issue_refund'?" in typo.err
