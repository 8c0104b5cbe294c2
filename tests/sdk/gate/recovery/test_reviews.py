import json
import time
from contextlib import suppress
from pathlib import Path

import pytest

import auditcore
from auditcore import ActionBlocked, ReviewRequired, adapter
from auditcore._log.events import Draft, Kind
from auditcore._log.identity import Identity
from auditcore._log.log import Log
from auditcore._log.opening import current_log
from support.processes import python
from support.shop import Chat, Shop, chat, statuses, tool_calls

A = {"invoice": "A", "amount": 500}


def held(shop, invoice="A", amount=500):
    with pytest.raises(ReviewRequired) as caught:
        shop.read_and_pay(invoice, amount)
    return caught.value.review_id


def states():
    return [review.state for review in auditcore.reviews(closed=True)]


def test_an_approved_call_runs_once_and_the_log_says_who_decided(cli):
    shop = Shop(review=lambda action: action.cost > 100)
    shop.read_and_pay("small", 100)
    review = held(shop)
    assert held(shop) == review
    assert cli("review", "approve", review, "--by", "finance", "--reason", "agreed").code == 0
    assert [r.state for r in auditcore.reviews()] == ["approved"]
    assert shop.read_and_pay("A", 500) == shop.read_and_pay("A", 500) == "receipt 2"
    decided = tool_calls("pay")[-2].guard.review
    assert (decided.state, decided.decided_by, decided.note) == ("executed", "finance", "agreed")
    assert auditcore.reviews() == []
    assert "already executed" in cli("review", "approve", review).err


def test_a_rejection_reaches_that_call_for_good_and_a_new_call_for_a_while():
    shop = Shop(review=True)
    with chat() as agent:
        agent.turn(shop.get_budget, "read")
        auditcore.reject(agent.turn(shop.pay, **A).review_id, reason="wrong vendor")
        assert "rejected: wrong vendor" in str(agent.turn(shop.pay, "again", **A))
    auditcore.configure(answer_ttl=0.001)
    with chat() as agent:
        assert "rejected: wrong vendor" in str(agent.dispatch("call_0", shop.pay, A))
        assert isinstance(agent.turn(shop.pay, "later", **A), ReviewRequired)
    assert (shop.paid, states()) == ([], ["rejected", "pending"])


@pytest.mark.parametrize("amount", [500, 80])
def test_a_model_that_has_not_heard_of_the_queues_payment_gets_its_result_once(amount):
    shop, paid = Shop(review=True, key=None), A | {"amount": amount}
    with chat() as agent:
        agent.turn(shop.get_budget, "read")
        review = auditcore.approve(agent.turn(shop.pay, **A).review_id, arguments=paid).id
    assert auditcore.execute(review) == auditcore.execute(review) == "receipt 1"
    with chat() as agent:
        assert agent.turn(shop.pay, "any news", **paid) == "receipt 1"
        assert agent.dispatch("any news", shop.pay, paid) == "receipt 1"
        assert states() == ["executed"]
        agent.turn(shop.get_budget, "read again")
        assert isinstance(agent.turn(shop.pay, "one more", **paid), ReviewRequired)
    assert shop.paid == [("A", amount)]


@pytest.mark.parametrize("why", ["resumed", "too late", "same turn"])
def test_the_queues_payment_does_not_answer_a_call_that_is_meant_as_a_second(why):
    auditcore.configure(answer_ttl=1e-6 if why == "too late" else 3600)
    shop = Shop(review=True, key=None)
    twins = [("a", shop.pay, A), ("b", shop.pay, A)]
    with chat() as agent:
        agent.turn(shop.get_budget, "read")
        agent.decide(*twins)
        auditcore.execute(auditcore.approve(agent.dispatch(*twins[0]).review_id).id)
        if why == "resumed":
            assert agent.dispatch(*twins[0]) == "receipt 1"
        second = agent.dispatch(*twins[1]) if why == "same turn" else agent.turn(shop.pay, "new", **A)
    assert isinstance(second, ReviewRequired)


def test_one_approval_does_not_serve_two_equal_pending_calls():
    shop = Shop(review=True, key=None)
    twins = [("a", shop.pay, A), ("b", shop.pay, A)]
    with chat() as agent:
        agent.turn(shop.get_budget)
        agent.decide(*twins)
        first, _ = [agent.dispatch(*call) for call in twins]
        auditcore.approve(first.review_id)
        for call in (*reversed(twins), *twins):
            agent.dispatch(*call)
    assert (shop.paid, states()) == ([("A", 500)], ["executed", "pending"])


@pytest.mark.parametrize("key", [None, "{invoice}"])
def test_an_approval_of_50_does_not_fit_500(key):
    shop = Shop(review=True, key=key)
    auditcore.approve(held(shop, "A", 50))
    held(shop, "A", 500)
    assert shop.paid == []


def test_an_equal_new_call_takes_over_an_approval_and_the_first_call_is_then_a_repeat():
    shop = Shop(review=True, key=None)
    with chat() as agent:
        agent.turn(shop.get_budget)
        auditcore.approve(agent.turn(shop.pay, "first", **A).review_id)
        assert agent.turn(shop.pay, "second", **A) == agent.dispatch("first", shop.pay, A) == "receipt 1"
        assert isinstance(agent.turn(shop.pay, "third", **A), ReviewRequired)


def test_the_policy_is_checked_again_after_the_wait():
    shop = Shop(review=True)
    review = auditcore.approve(held(shop)).id
    shop.budget = 499
    with pytest.raises(ActionBlocked, match="is now 499"):
        auditcore.execute(review)
    shop.budget = 10_000
    with pytest.raises(ActionBlocked, match="superseded"):
        auditcore.execute(review)
    assert shop.paid == []


def test_a_policy_that_changed_during_the_wait_applies():
    auditcore.approve(held(Shop(review=True)))
    with pytest.raises(ActionBlocked, match="frozen"):
        Shop(review=True, policy=lambda state, action: (False, "frozen")).read_and_pay("A", 500)


def test_without_a_policy_a_new_value_is_put_to_the_person_again():
    shop = Shop(review=True, policy=None)
    auditcore.approve(held(shop))
    shop.budget = 600
    held(shop)
    assert (states(), auditcore.reviews()[0].evidence[0].seen) == (["superseded", "pending"], 600)


def undecidable(state, action):
    raise auditcore.ReplayUndecidable("a new vendor")


def test_an_approval_settles_the_doubt_that_was_shown_and_no_other():
    shop = Shop(policy=undecidable)
    auditcore.approve(held(shop))
    shop.budget = 1
    auditcore.approve(held(shop))
    assert shop.read_and_pay("A", 500) == "receipt 1"


def test_an_approval_is_used_up_even_if_nothing_happened():
    shop = Shop(review=True, no_effect=ValueError)
    review = auditcore.approve(held(shop)).id
    shop.fail_with = ValueError()
    with pytest.raises(ValueError):
        auditcore.execute(review)
    assert held(shop) != review


@pytest.mark.parametrize(("ttl", "expires_in"), [(60, None), (None, 60)])
def test_an_approval_expires(monkeypatch, ttl, expires_in):
    shop = Shop(review=True, review_ttl=ttl)
    auditcore.approve(held(shop), expires_in=expires_in)
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    held(shop)
    assert states() == ["expired", "pending"]


def test_a_withdrawn_or_pending_review_cannot_be_executed():
    review = held(Shop(review=True))
    with pytest.raises(ReviewRequired):
        auditcore.execute(review)
    auditcore.withdraw(review)
    with pytest.raises(ActionBlocked, match="withdrawn"):
        auditcore.execute(review)


def test_a_forged_approval_is_not_acted_on_and_fails_verify(cli):
    shop = Shop(review=True)
    review = auditcore.review(held(shop))
    honest = current_log()
    forger = Log(honest.store, Identity.throwaway(honest.identity.settings))
    forger._admitted = True
    (forged,) = forger.append(
        [Draft(Kind.APPROVED, review.run, {}, action=review.action_id, review=review.id)]
    )
    assert held(shop) == review.id
    assert (shop.paid, states()) == ([], ["pending"])
    result = cli("verify")
    assert (result.code, f"event {forged.seq}: " in result.out) == (1, True)


def test_a_forged_outcome_does_not_free_a_key():
    shop = Shop()
    shop.read_and_pay()
    honest = current_log()
    forger = Log(honest.store, Identity.throwaway(honest.identity.settings))
    forger._admitted = True
    forger.append([Draft(Kind.NO_EFFECT, "run", {}, action=shop.ids[0])])
    with pytest.raises(ActionBlocked, match="not trusted"):
        shop.read_and_pay()


def test_on_review_hears_once_with_no_lock_held_and_cannot_break_the_gate():
    heard = []

    def notify(review):
        heard.append((review.conversation, review.arguments["amount"]))
        auditcore.approve(review.id)
        auditcore.execute(review.id)
        raise ConnectionError

    auditcore.configure(on_review=notify, lock_timeout=2)
    shop = Shop(review=True)
    with pytest.warns(auditcore.AuditWarning, match="on_review"), chat() as agent:
        agent.turn(shop.get_budget)
        agent.turn(shop.pay, **A)
    assert (heard, shop.paid) == ([("thread", 500)], [("A", 500)])


def test_a_pause_that_decides_lets_the_call_go_on():
    shop = Shop(review=True)
    with chat(pause=lambda review: bool(auditcore.approve(review.id))) as agent:
        agent.turn(shop.get_budget)
        assert agent.turn(shop.pay, **A) == "receipt 1"
    assert statuses() == ["ok"]


APP = """
from pathlib import Path
import auditcore
from pydantic import BaseModel

class Invoice(BaseModel):
    id: str
    amount: int

@auditcore.reads("budget")
def get_budget() -> int:
    return int(Path("budget").read_text())

@auditcore.writes(
    "invoice:{invoice.id}", relies_on={"budget": "budget"}, review=True, cost="invoice.amount",
    policy=lambda state, action: (action.cost <= state["budget"], "too much"),
)
async def pay(invoice: Invoice) -> str:
    print("paying")
    with open("paid", "a") as paid:
        paid.write(invoice.id)
    return "receipt"
"""


def test_a_queued_action_is_shown_and_executed_from_other_processes():
    Path("queued_app.py").write_text(APP)
    Path("budget").write_text("900")
    review = python("""
        import asyncio
        from queued_app import *
        with auditcore.capture("chat", "thread-7"):
            get_budget()
            try:
                asyncio.run(pay(Invoice(id="A\\x1b[2J", amount=500)))
            except auditcore.ReviewRequired as held:
                print(held.review_id)
    """)
    Path("budget").write_text("800")

    def command(*words):
        return python("from auditcore._cli.app import main; main()", *words)

    recorded, live = command("review", "list"), command("review", "list", "--app", "queued_app")
    assert ("last read  900" in recorded, "last read  800" in live) == (True, True)
    assert "thread-7" in live and "\x1b" not in live
    done = command("review", "approve", review, "--execute", "--app", "queued_app", "--format", "json")
    assert json.loads(done)["result"] == "receipt"
    again = f"import asyncio, auditcore, queued_app; print(asyncio.run(auditcore.aexecute('{review}')))"
    assert (python(again), Path("paid").read_text()) == ("receipt", "A\x1b[2J")
    (run,) = auditcore.runs()
    assert [(step.status, len(step.deps)) for step in run.steps[1:]] == [
        ("held", 1),
        ("ok", 1),
        ("duplicate", 1),
    ]


def test_one_persons_approval_does_not_serve_anothers_equal_call():
    send = auditcore.writes("x", review=True)(lambda amount: "sent")
    for subject in ("first", "second"):
        with auditcore.capture("test", labels={"subject": subject}), pytest.raises(ReviewRequired) as caught:
            send(5)
        auditcore.approve(caught.value.review_id)


def test_an_approval_does_not_follow_a_changed_default():
    for default in ("JPY", "USD"):
        with pytest.raises(ReviewRequired) as caught:
            auditcore.writes("x", key="k", review=True)(lambda amount, currency=default: "sent")(5)
        auditcore.approve(caught.value.review_id)


FACTORY = """
import auditcore
from dataclasses import make_dataclass

Credit, Debit = (make_dataclass(name, [("amount", int)]) for name in ("Credit", "Debit"))
Refund = make_dataclass("Refund", [], bases=(Debit,))

def make(account):
    @auditcore.writes("ledger", review=True)
    def post(entry: Credit | Debit):
        return f"{entry} on {account}"

    return post

def attempt(call):
    try:
        return call()
    except auditcore.ReviewRequired as held:
        return held.review_id if "waits" in str(held) else "held"
    except auditcore.InputError:
        return "not found"
"""


@pytest.mark.parametrize(
    ("entry", "accounts", "outcome"),
    [
        ("Debit(5)", "ab", "Debit(amount=5) on a"),
        ("Debit(5)", "b", "not found"),
        ("Refund(5)", "a", "held"),
    ],
)
def test_another_process_executes_the_very_call_that_was_approved_or_none(entry, accounts, outcome):
    review = auditcore.approve(python(FACTORY + f"print(attempt(lambda: make('a')({entry})))")).id
    execute = f"tools = list(map(make, {accounts!r})); print(attempt(lambda: auditcore.execute('{review}')))"
    assert python(FACTORY + execute) == outcome


def test_a_model_that_asks_again_joins_the_review_that_waits():
    shop = Shop(review=True, key=None)
    with chat() as agent:
        agent.turn(shop.get_budget)
        first, again = (agent.turn(shop.pay, call_id, **A).review_id for call_id in ("first", "again"))
        auditcore.approve(first)
        assert [agent.dispatch(call_id, shop.pay, A) for call_id in ("first", "again")] == ["receipt 1"] * 2
    assert first == again


def test_executing_a_review_leaves_its_run_paused():
    run = adapter.open_run("agent", conversation="thread")
    review = Chat(run).turn(auditcore.writes("x", review=True)(lambda: "done")).review_id
    run.end(paused=True)
    assert auditcore.execute(auditcore.approve(review).id) == "done"
    assert [step.status for step in adapter.latest_run("thread").tool_calls] == ["held", "ok"]
    assert adapter.latest_run("thread").status == "paused"


def test_a_run_whose_writes_were_queued_plays_back_also_after_one_was_executed():
    shop = Shop(review=True)

    def app():
        with auditcore.capture("test") as run:
            shop.get_budget()
            for invoice in "AB":
                with suppress(auditcore.Refusal):
                    shop.pay(invoice, 5)
        return run

    run = app()
    auditcore.execute(auditcore.approve(auditcore.reviews()[0].id).id)
    assert (adapter.Recording(run.id).play(app).departure, len(shop.paid)) == (None, 1)
