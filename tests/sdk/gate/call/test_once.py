import asyncio
import contextlib
import signal
from decimal import Decimal
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field, create_model

import auditcore
from auditcore import ActionBlocked, ActionInDoubt, Outcome
from support.processes import python, start
from support.shop import Shop, chat, statuses, tool_calls

A = {"invoice": "A", "amount": 100}


def keyless(**options):
    return Shop(key=None, relies_on=None, policy=None, **options)


def test_a_business_key_returns_the_stored_result_and_keeps_the_edge():
    shop = Shop()
    assert shop.read_and_pay("A", 100) == shop.read_and_pay("A", 100.0) == "receipt 1"
    with pytest.raises(ActionBlocked, match="other arguments"):
        shop.read_and_pay("A", 101)
    assert (shop.paid, statuses()) == ([("A", 100)], ["ok", "duplicate", "blocked"])
    assert [len(step.deps) for step in tool_calls("pay")] == [1, 1, 1]


class Receipt(BaseModel):
    total: Decimal


def test_a_repeat_in_another_process_gets_the_stored_model():
    python("""
        import auditcore, decimal
        auditcore.writes("x", key="{n}", name="pay")(lambda n: {"total": decimal.Decimal("1.50")})(1)
    """)

    @auditcore.writes("x", key="{n}")
    def pay(n: int, added_since: bool = False) -> Receipt:
        raise AssertionError

    assert pay(1) == Receipt(total=Decimal("1.50"))


def test_a_call_dispatched_again_has_one_effect_also_in_a_later_run():
    shop = keyless()
    with chat() as agent:
        agent.turn(shop.pay, **A)
        agent.dispatch("call_0", shop.pay, A)
    with chat() as agent:
        assert agent.dispatch("call_0", shop.pay, A) == "receipt 1"
    assert statuses() == ["ok", "duplicate", "duplicate"]


def test_every_deliberate_call_runs_though_the_provider_reuses_ids():
    shop = keyless()
    with chat() as agent:
        for amount in (1, 0, 1):
            agent.turn(shop.pay, invoice="A", amount=amount)
        twins = [("a", shop.pay, A), ("b", shop.pay, A)]
        agent.decide(*twins)
        for call in (*twins, twins[1]):
            agent.dispatch(*call)
    with auditcore.capture("plain"):
        shop.pay(**A), shop.pay(**A)
    shop.pay(**A), shop.pay(**A)
    assert [amount for _, amount in shop.paid] == [1, 0, 1] + [100] * 6


def test_a_retried_site_repeats_its_keys_even_if_a_refusal_came_first():
    shop = Shop(key=None)
    with chat() as agent:
        for attempt in range(2):
            node = agent.run.begin("node", "work", site="task-1")
            with node.active():
                if attempt == 0:
                    with pytest.raises(ActionBlocked):
                        shop.pay(**A)
                shop.get_budget()
                shop.pay(**A), shop.pay(**A)
            node.finish()
    assert statuses() == ["blocked", "ok", "ok", "duplicate", "duplicate"]


def test_two_tenants_with_one_order_number_are_two_effects():
    done = []
    refund = auditcore.writes("order:{labels.tenant}:{order}", key="{labels.tenant}:{order}")(
        lambda order: done.append(auditcore.current_action().labels["tenant"])
    )
    for tenant in ("acme", "globex", "acme"):
        with auditcore.capture("test", labels={"tenant": tenant}):
            refund(1001)
    with pytest.raises(ActionBlocked, match="label 'tenant'"):
        refund(1001)
    assert done == ["acme", "globex"]


@pytest.mark.parametrize("value", [None, "", object()])
def test_a_key_that_would_not_tell_calls_apart_blocks(value):
    with pytest.raises(ActionBlocked, match="order"):
        auditcore.writes("x", key="{order}")(lambda order: 1 / 0)(value)


def in_doubt(shop):
    shop.fail_with = TimeoutError("no answer")
    with chat() as agent, pytest.raises(TimeoutError):
        agent.turn(shop.pay, **A)
    shop.fail_with = None
    return shop.ids[-1]


def test_a_doubt_blocks_its_resource_under_any_call_id_and_spares_others():
    shop = keyless()
    action = in_doubt(shop)
    with chat() as agent:
        for amount in (100, 5):
            refusal = agent.turn(shop.pay, "new_id", invoice="A", amount=amount)
            assert (type(refusal), refusal.action_id) == (ActionInDoubt, action)
        agent.turn(shop.pay, invoice="B", amount=1)
    assert statuses() == ["in_doubt", "blocked", "blocked", "ok"]


def test_resolve_settles_a_doubt_and_corrects_an_outcome(cli):
    shop = Shop(relies_on=None, policy=None)
    action = in_doubt(shop)
    assert cli("resolve", action, "--happened", "--result", '{"id": 7}', "--by", "support").code == 0
    assert shop.pay(**A) == {"id": 7}
    assert auditcore.resolve(action, "not_happened", reason="the bank bounced it") == "no_effect"
    assert shop.pay(**A) == "receipt 2"
    assert shop.ids[0] != shop.ids[1]
    assert [(d.kind, d.detail) for d in tool_calls()[0].guard.developments][1:] == [
        ("committed", None),
        ("no_effect", "the bank bounced it"),
    ]
    assert [cli("resolve", *words).code for words in ([action], ["nothing", "--happened"])] == [2, 2]


def test_a_lookup_that_finds_the_effect_answers_the_model_that_asks_again():
    asked = []
    shop = keyless(lookup=lambda action: asked.append(action) or Outcome(True, "found"))
    action = in_doubt(shop)
    with chat() as agent:
        assert agent.turn(shop.pay, "new_id", **A) == agent.dispatch("new_id", shop.pay, A) == "found"
    assert ([a.id for a in asked], asked[0].arguments["invoice"], len(shop.paid)) == ([action], "A", 1)


def test_a_lookup_that_finds_nothing_lets_the_retry_run_under_the_same_id():
    shop = keyless(lookup=lambda action: Outcome(False))
    action = in_doubt(shop)
    with chat() as agent:
        assert agent.turn(shop.pay, "new_id", **A) == agent.dispatch("call_0", shop.pay, A) == "receipt 2"
    assert shop.ids == [action, action]


@pytest.mark.parametrize("lookup", [lambda action: None, lambda action: False, lambda action: 1 / 0])
def test_a_lookup_that_cannot_tell_leaves_the_doubt(lookup):
    shop = keyless(lookup=lookup)
    action = in_doubt(shop)
    for attempt in (lambda: shop.pay(**A), lambda: auditcore.resolve(action)):
        with pytest.raises(ActionInDoubt, match="its lookup"):
            attempt()


DIES = """
import auditcore, os, signal

@auditcore.writes("invoice:{invoice}", key="{invoice}", lookup=lambda action: auditcore.Outcome(False))
def pay(invoice: str, amount: float):
    print(auditcore.current_action().id, flush=True)
    input()
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_process_that_dies_in_the_body_leaves_a_doubt_and_no_lock(cli):
    process = start(DIES + "pay('A', 100)")
    action = process.communicate("\n")[0].strip()
    assert process.returncode == -signal.SIGKILL
    (run,) = auditcore.runs()
    assert (run.status, run.steps[0].status, run.steps[0].args) == ("incomplete", "in_doubt", A)
    assert python(DIES + f"print(auditcore.resolve('{action}'))") == "no_effect"


@pytest.mark.parametrize(
    ("no_effect", "outcome"),
    [
        (ValueError, ValueError("declined")),
        ((KeyError, ValueError), ValueError("declined")),
        (lambda outcome: "declined" in str(outcome), ValueError("declined")),
        (lambda outcome: outcome.startswith("Error"), "Error: declined"),
    ],
)
def test_no_effect_frees_the_key_under_a_new_id(no_effect, outcome):
    outcomes, ids = [outcome, "paid"], []

    @auditcore.writes("x", key="k", no_effect=no_effect)
    def pay():
        ids.append(auditcore.current_action().id)
        if isinstance(result := outcomes.pop(0), Exception):
            raise result
        return result

    with contextlib.suppress(ValueError):
        assert pay() == "Error: declined"
    assert pay() == pay() == "paid"
    assert (statuses(), len(set(ids))) == (["error", "ok", "duplicate"], 2)


def test_a_no_effect_rule_that_breaks_leaves_a_doubt():
    with pytest.warns(auditcore.AuditWarning, match="in doubt"):
        assert auditcore.writes("x", name="pay", no_effect=lambda result: result["error"])(lambda: 5)() == 5
    assert statuses() == ["in_doubt"]


def test_a_cancelled_request_is_in_doubt_whatever_no_effect_says():
    async def main():
        started = asyncio.Event()

        @auditcore.writes("x", no_effect=BaseException)
        async def pay():
            started.set()
            await asyncio.Event().wait()

        task = asyncio.create_task(pay())
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        with pytest.raises(ActionInDoubt):
            await pay()

    asyncio.run(main())
    assert statuses() == ["in_doubt", "blocked"]


def test_a_cancellation_at_any_moment_before_the_body_leaves_no_doubt_and_no_lock():
    ran = []

    @auditcore.writes("x")
    async def pay():
        ran.append(1)

    async def main():
        for delay in range(40):
            task = asyncio.create_task(pay())
            await asyncio.sleep(delay / 4000)
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
        await pay()

    asyncio.run(main())
    assert "in_doubt" not in statuses()
    assert statuses().count("ok") == len(ran)


def test_current_action_outside_a_write_is_an_error():
    with pytest.raises(auditcore.AuditError, match="writes"):
        auditcore.current_action()


def test_a_key_that_leaves_out_the_tenant_never_answers_one_with_anothers_result():
    refund = auditcore.writes("order:{order}", key="{order}")(lambda order: "refunded")
    with auditcore.capture("test", labels={"tenant": "acme"}):
        refund(1)
    with (
        auditcore.capture("test", labels={"tenant": "globex"}),
        pytest.raises(ActionBlocked, match="already used"),
    ):
        refund(1)
    with pytest.raises(ActionBlocked, match="already used"):
        auditcore.writes("parcel:{order}", key="{order}")(lambda order: "shipped")(1)


def test_a_label_that_differs_on_a_resume_does_not_make_the_call_new():
    shop = keyless()
    with chat(labels={"actor": "customer", "tenant": "acme"}) as agent:
        agent.turn(shop.pay, **A)
    for labels in ({"actor": "approver", "tenant": "acme"}, {}):
        with chat(labels=labels) as agent:
            agent.dispatch("call_0", shop.pay, A)
    assert statuses() == ["ok", "duplicate", "blocked"]


def test_a_retry_after_a_timeout_that_fell_as_the_body_returned_is_a_repeat():
    @auditcore.writes("x")
    async def pay():
        asyncio.current_task().cancel()
        return "paid"

    async def main():
        async with auditcore.capture("test"):
            with pytest.raises(asyncio.CancelledError):
                await pay()
            asyncio.current_task().uncancel()
            assert await pay() == "paid"

    asyncio.run(main())
    assert statuses() == ["ok", "duplicate"]


def test_arguments_that_cannot_be_compared_are_never_taken_for_a_repeat():
    pay = auditcore.writes("x", key="{invoice}")(lambda invoice, money: "paid")
    pay(1, object())
    with pytest.raises(ActionBlocked, match="cannot be compared"):
        pay(1, object())


def test_a_model_is_known_by_its_class_and_the_fields_that_were_chosen():
    def model(name, **more):
        return create_model(name, amount=(int, ...), **more)

    post = auditcore.writes("x", key="k")(lambda entry: "posted")
    post(model("Credit")(amount=5))
    later = model("Credit", note=(str, ""), id=(UUID, Field(default_factory=uuid4)))
    assert post(later(amount=5)) == "posted"
    for other in (model("Debit")(amount=5), later(amount=5, note="x"), later(amount=5, id=uuid4())):
        with pytest.raises(ActionBlocked, match="other arguments"):
            post(other)


def test_plain_data_is_an_argument_whatever_its_name():
    send = auditcore.writes("x", key="k")(lambda context: "sent")
    send({"to": "a"})
    with pytest.raises(ActionBlocked, match="other arguments"):
        send({"to": "b"})
