import asyncio
import gc
import inspect
import sqlite3
import threading
import time
from dataclasses import dataclass

import pytest

import auditcore
from auditcore import ActionBlocked, ReviewRequired
from support.processes import python
from support.shop import Shop, affordable, chat, statuses, tool_calls


def test_a_stale_write_is_refused_with_both_values_and_keeps_its_edge():
    shop = Shop()
    with auditcore.capture("test") as run:
        shop.get_budget()
        shop.budget = 3000
        with pytest.raises(ActionBlocked, match="was 10000 when it was read, and is now 3000"):
            shop.pay("A", 4200)
    read, write = run.trace.steps
    assert (shop.paid, write.status, write.guard.verdict) == ([], "blocked", "rollback")
    assert write.deps == [auditcore.DependencyEdge(read.idx, "observed", "budget:ops")]
    (evidence,) = write.guard.evidence
    assert (evidence.seen, evidence.live, evidence.changed) == (10_000, 3000, True)
    assert (write.guard.policy, len(write.guard.policy_digest)) == ("affordable", 64)


def test_a_write_that_was_never_justified_is_a_block():
    with pytest.raises(ActionBlocked):
        Shop(budget=1).read_and_pay()
    assert tool_calls("pay")[0].guard.verdict == "block"


@pytest.mark.parametrize(("policy", "status"), [(affordable, "ok"), (None, "blocked")])
def test_a_small_drop_passes_a_policy_but_not_the_default(policy, status):
    shop = Shop(policy=policy)
    with chat() as agent:
        agent.turn(shop.get_budget)
        shop.budget = 9000
        agent.turn(shop.pay, invoice="A", amount=4200)
    assert statuses() == [status]


def test_a_value_never_read_blocks_and_names_the_tool():
    shop = Shop()
    with pytest.raises(ActionBlocked, match="no run is open"):
        shop.pay("A", 1)
    with auditcore.capture("test"), pytest.raises(ActionBlocked, match=r"(?s)Call .*get_budget.* first"):
        shop.get_budget("sales")
        shop.pay("A", 1)


def test_a_read_asked_for_in_the_same_turn_was_not_seen():
    shop = Shop()
    calls = [("1", shop.get_budget, {}), ("2", shop.pay, {"invoice": "A", "amount": 1})]
    with chat() as agent:
        agent.decide(*calls)
        _, refusal = [agent.dispatch(*call) for call in calls]
        assert "had not been read" in str(refusal)
        assert agent.turn(shop.pay, invoice="A", amount=1) == "receipt 1"


def test_code_that_reads_and_writes_inside_one_tool_call_has_seen_the_value():
    shop = Shop()

    def settle():
        shop.get_budget()
        return shop.pay("A", 1)

    with chat() as agent:
        assert agent.turn(settle) == "receipt 1"


def test_a_read_of_an_earlier_run_is_judged_as_it_was_shown_in_any_process():
    python("""
        import auditcore

        @auditcore.reads("budget:{team}")
        def get_budget(team="ops"):
            return 7777

        with auditcore.capture("earlier", "thread"):
            get_budget()
    """)
    gc.collect()
    shop = Shop(policy=None)
    with chat("another thread") as agent:
        assert "had not been read" in str(agent.turn(shop.pay, invoice="A", amount=1))
    with chat("thread") as agent:
        assert "was 7777 when it was read, and is now 10000" in str(
            agent.turn(shop.pay, invoice="A", amount=1)
        )


def test_a_refusal_counts_as_a_read_for_a_model_but_not_for_a_retry_loop():
    shop = Shop(policy=None)
    with chat() as agent:
        agent.turn(shop.get_budget)
        shop.budget = 9000
        agent.turn(shop.pay, invoice="A", amount=1)
        agent.dispatch("call_0", shop.pay, {"invoice": "A", "amount": 1})
        agent.turn(shop.pay, invoice="A", amount=1)
    with auditcore.capture("loop"):
        shop.get_budget()
        shop.budget = 8000
        for _ in range(2):
            with pytest.raises(ActionBlocked):
                shop.pay("B", 1)
    assert statuses() == ["blocked", "blocked", "ok", "blocked", "blocked"]


def test_ignored_paths_and_the_spelling_of_numbers_are_no_change():
    answers = iter([{"rows": [{"n": 5, "at": 1}], "at": 1}, {"at": 2, "rows": [{"n": 5.0, "at": 2}]}])
    read = auditcore.reads("rows", ignore=["at", "rows[*].at"])(lambda: next(answers))
    with auditcore.capture("test"):
        read()
        assert auditcore.writes("x", relies_on={"rows": "rows"})(lambda: "done")() == "done"


def test_a_value_changed_in_place_is_a_change():
    account = {"balance": 5}
    with auditcore.capture("test"), pytest.raises(ActionBlocked, match="changed"):
        auditcore.reads("account")(lambda: account)()
        account["balance"] = 0
        auditcore.writes("x", relies_on={"account": "account"})(lambda: None)()


def raises(error):
    def policy(state, action):
        raise error

    return policy


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        (raises(KeyError("limit")), "the policy raised KeyError"),
        (raises(auditcore.ReplayUndecidable("a new vendor")), "a new vendor"),
        (lambda state, action: ("no", "too much"), "not .True or False"),
        (lambda state, action: None, "not .True or False"),
    ],
)
def test_a_policy_that_does_not_answer_holds_the_write(policy, cause):
    shop = Shop(policy=policy)
    with pytest.raises(ReviewRequired, match=cause):
        shop.read_and_pay()
    assert (shop.paid, len(auditcore.reviews())) == ([], 1)


def test_a_second_read_that_fails_holds_the_write():
    shop = Shop()
    with auditcore.capture("test"), pytest.raises(ReviewRequired, match="ConnectionError: down"):
        shop.get_budget()
        shop.read_fails_with = ConnectionError("down")
        shop.pay("A", 1)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_second_read_that_hangs_holds_the_write(asynchronous):
    auditcore.configure(read_timeout=0.05)
    answering = threading.Event()
    read = auditcore.reads("x")(lambda: answering.wait())

    async def body():
        raise AssertionError

    write = auditcore.writes("y", relies_on={"x": "x"})(body if asynchronous else lambda: 1 / 0)
    with auditcore.capture("test"), pytest.raises(ReviewRequired, match="no answer within"):
        answering.set()
        read()
        answering.clear()
        asyncio.run(write()) if asynchronous else write()
    answering.set()


def test_a_read_on_a_connection_tied_to_its_thread_works():
    connection = sqlite3.connect(":memory:")
    with auditcore.capture("test"):
        auditcore.reads("x")(lambda: connection.execute("SELECT 1").fetchone())()
        assert auditcore.writes("y", relies_on={"x": "x"})(lambda: "done")() == "done"
    connection.close()


def test_async_reads_writes_and_policies_are_awaited():
    asked = []

    async def policy(state, action):
        asked.append(state)
        return state["stock"] > 0, "out of stock"

    stock = [1]

    @auditcore.reads("stock")
    async def get_stock():
        return stock[0]

    @auditcore.writes("stock", relies_on={"stock": "stock"}, policy=policy)
    async def sell():
        """Sell one."""
        stock[0] -= 1

    async def main():
        async with auditcore.capture("test"):
            await get_stock()
            await sell()
            with pytest.raises(ActionBlocked, match="out of stock"):
                await sell()
            with pytest.raises(ActionBlocked, match="out of stock"):
                auditcore.writes("stock", relies_on={"stock": "stock"}, policy=policy)(lambda: None)()

    asyncio.run(main())
    assert (stock, inspect.iscoroutinefunction(sell), sell.__doc__) == ([0], True, "Sell one.")


def test_a_policy_cannot_change_what_the_body_gets():
    def meddle(state, action):
        action.arguments["items"].clear()
        return True, ""

    assert auditcore.writes("x", policy=meddle)(lambda items: items)([1]) == [1]


def test_checks_reach_the_policy_and_not_the_model():
    @auditcore.reads("refunded:{tenant}:{customer}")
    def refunded_today(tenant, customer):
        return {("acme", "c1"): 987}[tenant, customer]

    def capped(state, action):
        return state["today"] + action.cost <= 1000, "over the daily cap"

    @auditcore.writes("order:{order}", checks={"today": refunded_today}, policy=capped, cost="amount")
    def refund(customer, order, amount):
        return "done"

    with auditcore.capture("test", labels={"tenant": "acme"}) as run:
        assert refund("c1", 1, 10) == "done"
        with pytest.raises(ActionBlocked, match="daily cap") as refused:
            refund("c1", 2, 50)
    assert "987" not in str(refused.value)
    assert [(step.name, step.guard.evidence[0].live) for step in run.trace.steps] == [("refund", 987)] * 2


def test_injected_arguments_are_not_recorded_and_a_second_read_takes_the_current_ones():
    seen, first, second = [], object(), object()

    @auditcore.reads("x")
    def read(runtime):
        seen.append(runtime)
        return 1

    with auditcore.capture("test") as run:
        read(first)
        auditcore.writes("y", relies_on={"x": "x"})(lambda amount, runtime: None)(5, second)
        with pytest.raises(ReviewRequired, match="injected argument 'runtime'"):
            auditcore.writes("y", relies_on={"x": "x"})(lambda: None)()
    assert seen == [first, second]
    assert [step.args for step in run.trace.steps] == [{}, {"amount": 5}, {}]


@dataclass
class Bank:
    balance: int

    @auditcore.reads("balance")
    def get_balance(self):
        return self.balance

    @auditcore.writes("balance", relies_on={"balance": "balance"})
    def withdraw(self, amount):
        self.balance -= amount


def test_a_read_that_is_tried_again_on_its_own_thread_still_has_its_time_limit():
    auditcore.configure(read_timeout=0.2)
    caller, reads = threading.get_ident(), []

    @auditcore.reads("mail")
    def get_mail():
        if threading.get_ident() != caller:
            raise LookupError("this thread is locked")
        time.sleep(0.3 * len(reads))
        reads.append(1)

    with auditcore.capture("inbox"), pytest.raises(auditcore.ReviewRequired, match="read_timeout"):
        get_mail()
        auditcore.writes("reply", relies_on={"mail": "mail"})(lambda: None)()


def test_methods_are_guarded():
    bank = Bank(10)
    with auditcore.capture("test") as run:
        bank.get_balance()
        bank.withdraw(3)
        bank.balance = 6
        with pytest.raises(ActionBlocked, match="was 7 when it was read, and is now 6"):
            bank.withdraw(4)
    assert run.trace.steps[1].args == {"amount": 3}


def test_a_read_that_the_decider_never_saw_is_no_snapshot():
    price = [10]
    get_price = auditcore.reads("price")(lambda: price[0])
    buy = auditcore.writes("order", relies_on={"price": "price"})(lambda: "bought")
    with auditcore.capture("test"):
        get_price()
        price[0] = 9999
        assert auditcore.writes("basket")(lambda: (get_price(), buy()))() == (9999, "bought")
        with pytest.raises(ActionBlocked, match="was 10"):
            buy()


def test_same_thread_reads_inside_the_callers_transaction():
    transaction = threading.local()
    get_budget = auditcore.reads("budget", same_thread=True)(lambda: getattr(transaction, "budget", 100))
    with auditcore.capture("test"), pytest.raises(ActionBlocked, match="is now 20"):
        get_budget()
        transaction.budget = 20
        auditcore.writes("x", relies_on={"budget": "budget"})(lambda: None)()


def test_a_cyclic_argument_reaches_its_policy():
    cycle = []
    cycle.append(cycle)
    assert auditcore.writes("x", policy=lambda state, action: True)(lambda items: "done")(cycle) == "done"
