"""The rule file, enforced on live calls."""

import asyncio
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

import auditcore
from auditcore import ActionBlocked, ReviewRequired
from support.ruled_shop import Shop, write_rules

DELIVERED = "name: delivered only, tools: refund, require: 'state.order.status == \"delivered\"'"


def test_a_rule_judges_live_state_and_lets_harmless_drift_pass():
    shop = Shop(DELIVERED)
    with shop.chat() as chat:
        assert chat.ask("refund", order=1, amount=5) == "blocked"
        assert re.search(r"(?s)Call .*get_order.* first", str(chat.refusal))
        chat.ask("get_order", order=1)
        shop.orders[1]["total"] = 90
        assert chat.ask("refund", order=1, amount=5) == "ok"
        shop.orders[1]["status"] = "returned"
        assert chat.ask("refund", order=1, amount=6) == "blocked"
    assert str(chat.refusal).startswith("refund did not run: it breaks the rule 'delivered only'.")
    assert shop.effects == [("refund", 1, 5)]
    guard = auditcore.runs()[0].tool_calls[-1].guard
    assert [(said.rule, said.status) for said in guard.rules] == [("delivered only", "failed")]
    assert len(guard.rules_digest) == 64


@pytest.mark.parametrize("weak", ["else: warn", "shadow: true"])
def test_a_warning_or_shadow_rule_neither_holds_nor_relaxes(weak):
    shop = Shop(
        f"{DELIVERED}, {weak}", f"name: unknown, tools: [refund, send], require: args.missing > 1, {weak}"
    )
    with shop.chat() as chat:
        chat.ask("get_order", order=1)
        assert chat.turn(("refund", {"order": 1, "amount": 5}), ("send", {"to": "x"})) == ["ok", "ok"]
        shop.orders[1]["total"] = 90
        assert chat.ask("refund", order=1, amount=6) == "blocked"


def test_a_file_in_shadow_mode_records_what_it_would_have_refused():
    shop = Shop("name: never, tools: send, forbid: true", tools="shadow: true\n")
    with shop.chat() as chat:
        assert chat.ask("send", to="x") == "ok"
    guard = auditcore.runs()[0].tool_calls[0].guard
    assert (guard.shadow, guard.decision, shop.effects) == (True, "blocked", [("send", "x")])


def test_after_needs_an_earlier_turn_of_this_conversation_with_the_same_value():
    shop = Shop(
        "name: identity, tools: send, after: {tool: verify}",
        "name: same, tools: refund, after: {tool: verify, same: [order]}",
    )
    with shop.chat() as chat:
        assert chat.turn(("verify", {"order": 1}), ("send", {"to": "x"})) == ["ok", "blocked"]
    with shop.chat() as chat:
        chat.turn(("get_order", {"order": 1}), ("get_order", {"order": 2}))
        assert [chat.ask("refund", order=order, amount=5) for order in (1, 2)] == ["ok", "blocked"]
    with shop.chat("another") as chat:
        assert chat.ask("send", to="x") == "blocked"


def test_an_earlier_turn_counts_while_its_events_are_still_on_their_way(monkeypatch):
    monkeypatch.setattr("auditcore._log.outbox.Outbox._schedule", lambda *_: None)  # The writer lags.
    shop = Shop("name: identity, tools: send, after: {tool: verify}")

    async def on_a_loop():
        with shop.chat() as chat:
            chat.ask("verify", order=1)
            return chat.ask("send", to="x")

    assert asyncio.run(on_a_loop()) == "ok"


def test_a_rule_that_is_added_later_knows_the_conversation_so_far():
    shop = Shop()
    with shop.chat() as chat:
        chat.ask("fetch", url="a")
        assert chat.ask("send", to="x") == "ok"
        write_rules("name: no mail after a page, tools: send, not_after: {tool: fetch}")
        assert chat.ask("send", to="y") == "blocked"


def test_a_model_cannot_just_repeat_a_call_that_went_stale():
    shop = Shop("name: agreed, tools: refund, after: user")
    with shop.chat() as chat:
        chat.ask("get_order", order=1)
        chat.run.message("Yes.")
        shop.orders[1]["total"] = 50
        assert [chat.ask("refund", order=1, amount=5) for _ in range(2)] == ["blocked"] * 2
        assert "'agreed'" in str(chat.refusal)
        chat.run.message("Still yes.")
        assert chat.ask("refund", order=1, amount=5) == "ok"


def test_sourced_takes_the_user_the_prompt_and_a_record_but_no_page():
    shop = Shop("name: known, tools: send, sourced: [to]")
    with shop.chat(desk="AC-900") as chat:
        chat.run.system("Fees go to AC-800.")
        chat.run.message("My other account is AC-123.")
        chat.turn(("get_order", {"order": 1}), ("fetch", {"url": "a"}))
        accounts = ["AC-123", "AC-800", "AC-900", "AC-11", "AC-666", "AC-777", "AC-22"]
        assert [chat.ask("send", to=to) for to in accounts] == ["ok"] * 4 + ["blocked"] * 3


def test_a_limit_counts_what_took_effect_for_each_subject(cli):
    shop = Shop(
        "name: cap, tools: refund, limit: {sum: args.amount, max: 20, per: labels.subject, within: 24h}"
    )

    def refunds(subject, *amounts):
        with shop.chat(None, subject=subject) as chat:
            chat.ask("get_order", order=1)
            return [chat.ask("refund", order=1, amount=amount) for amount in amounts]

    assert refunds("ann", 13, 12.5, 8, 7.5, -1) == ["ok", "ok", "blocked", "ok", "held"]
    assert refunds("bob", 20) == ["ok"]
    auditcore.resolve(auditcore.runs()[0].tool_calls[2].guard.action_id, "undone", by="operator")
    assert refunds("ann", 12.6, 12.5) == ["blocked", "ok"]
    assert cli("verify").code == 0


def test_a_limit_forgets_what_is_older_than_its_window(monkeypatch):
    shop = Shop("name: cap, tools: send, limit: {max: 1, within: 1h}")
    with shop.chat() as chat:
        assert [chat.ask("send", to=to) for to in "ab"] == ["ok", "blocked"]
        later = time.time() + 3601
        monkeypatch.setattr("time.time", lambda: later)
        assert chat.ask("send", to="c") == "ok"


RACER = """
import sys, auditcore
auditcore.configure(rules="auditcore.yaml")

@auditcore.writes("invoice:{invoice}")
def pay(invoice, amount):
    print("paid")

for number in range(10):
    try:
        pay(f"{sys.argv[1]}-{number}", 10)
    except auditcore.ActionBlocked as refusal:
        assert "'cap'" in str(refusal), refusal
"""


def test_eight_processes_race_against_a_cap_that_fits_fifty():
    write_rules("name: cap, tools: pay, limit: {sum: args.amount, max: 500, within: 24h}", tools="")
    racers = [
        subprocess.Popen([sys.executable, "-c", RACER, str(n)], stdout=subprocess.PIPE) for n in range(8)
    ]
    assert sum(racer.communicate()[0].count(b"paid") for racer in racers) == 50
    assert [racer.returncode for racer in racers] == [0] * 8


def test_a_review_needs_its_people_and_is_judged_again_when_it_runs():
    review = "name: large, tools: refund, when: args.amount > 10, review: {role: Finance, people: 2}"
    shop = Shop(review, DELIVERED)
    held = []
    with shop.chat(actor="eve") as chat:
        for order in (1, 2):
            chat.ask("get_order", order=order)
            assert chat.ask("refund", order=order, amount=50) == "held"
            held.append(chat.refusal.review_id)
    for review_id in held:
        assert (
            auditcore.approve(review_id, by="ann", role="finance").awaits == "1 person with the role finance"
        )
        for by, role in (("Ann", "finance"), ("eve", "finance"), ("bob", None)):
            with pytest.raises(auditcore.InputError):
                auditcore.approve(review_id, by=by, role=role)
        with pytest.raises(ReviewRequired):
            auditcore.execute(review_id)
        assert auditcore.approve(review_id, by="bob", role="finance").state == "approved"
    shop.orders[2]["status"] = "returned"
    assert auditcore.execute(held[0]) == "refunded"
    with pytest.raises(ActionBlocked, match="delivered only"):
        auditcore.execute(held[1])
    assert shop.effects == [("refund", 1, 50)]


def test_a_key_vouches_only_for_the_roles_in_the_trust_file(cli):
    shop = Shop("name: large, tools: send, review: {role: finance}")
    with shop.chat() as chat:
        chat.ask("send", to="x")
    auditcore.approve(chat.refusal.review_id, by="ann", role="finance")
    key = cli("key").out
    key = key[key.index("-----BEGIN") :]
    Path("trust.toml").write_text(
        f'[[keys]]\nroles = ["record", "approve"]\nvouches = ["support"]\npublic_key = """{key}"""'
    )
    auditcore.configure(trust="trust.toml")
    assert auditcore.review(chat.refusal.review_id).state == "pending"
    with pytest.raises(auditcore.InputError, match="vouch for the role finance"):
        auditcore.approve(chat.refusal.review_id, by="bob", role="finance")


def test_a_read_that_a_rule_names_is_gated_and_stays_a_read():
    shop = Shop("name: identity, tools: get_order, after: {tool: verify}")
    with shop.chat() as chat:
        assert chat.ask("get_order", order=1) == "blocked"
        chat.ask("verify", order=1)
        with pytest.raises(KeyError):
            chat.ask("get_order", order=3)
        assert [chat.ask("get_order", order=1), chat.ask("refund", order=1, amount=5)] == ["ok", "ok"]
    assert [step.effect for step in auditcore.runs()[0].tool_calls if step.name == "get_order"] == [
        "read"
    ] * 3


def test_a_missing_file_blocks_writes_and_a_bad_edit_leaves_the_last_good_one():
    auditcore.configure(rules="auditcore.yaml")
    pay = auditcore.writes("account", name="pay")(lambda amount: "paid")
    with pytest.raises(ActionBlocked, match=r"could not be checked: .*auditcore\.yaml"):
        pay(1)
    write_rules("name: small, tools: pay, require: args.amount < 10", tools="")
    assert pay(1) == "paid"
    write_rules("name: small, tools: pay, requre: 'true'", tools="")
    with (
        pytest.warns(auditcore.AuditWarning, match="stay in force"),
        pytest.raises(ActionBlocked, match="small"),
    ):
        pay(50)


def test_the_file_adds_options_to_a_decorator_and_may_not_contradict_it():
    paid = []
    pay = auditcore.writes("account", name="pay")(lambda invoice: paid.append(invoice))
    for _ in range(2):
        with auditcore.capture(
            "a", rules=write_rules(tools="tools:\n  pay: {writes: account, key: '{invoice}'}\n")
        ):
            pay("A")
    assert paid == ["A"]
    other = write_rules(tools="tools:\n  pay: {writes: ledger}\n")
    with auditcore.capture("a", rules=other), pytest.raises(ActionBlocked, match="disagree on resource"):
        pay("B")
