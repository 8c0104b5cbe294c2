"""Programs that write the variants of events that `support.every_kind` leaves out."""

from contextlib import suppress

import auditcore
from auditcore import Action, ActionGate, DependencySnapshot, Outcome, ReferenceLedger, Refusal
from support.reports import decide, hostile_store, pay
from support.shop import Shop, affordable, chat


def gate():
    pay(invoice="allowed")
    pay(invoice="drifted", falls_to=9000)
    pay(invoice="stale", falls_to=100)
    pay(invoice="changed", falls_to=9000, policy=None)
    pay(invoice="over", amount=20_000)
    pay(invoice="unread", reads=False)
    pay(
        invoice="checked",
        checks={"open": auditcore.reads("books", name="is_open")(lambda: True)},
        scope="invoices",
    )
    pay(invoice="undecided", policy=lambda state, action: 1 / 0)
    shop = Shop()
    for amount in (5, 5, 6):
        pay(shop, invoice="repeated", amount=amount)
    with auditcore.capture("payables"), suppress(Refusal):
        shop.get_budget()
        shop.read_fails_with = ConnectionError("no database")
        with suppress(ConnectionError):
            shop.get_budget()
        shop.pay("unreadable", 5)
    with suppress(auditcore.AuditError):
        auditcore.writes("{labels.tenant}", name="unkeyed")(lambda: "done")()


def doubts():
    for name, options in {
        "doubted": {},
        "harmless": {"no_effect": TimeoutError},
        "found": {"lookup": lambda action: Outcome(True, "receipt 7")},
        "absent": {"lookup": lambda action: Outcome(False)},
    }.items():
        shop = Shop(**options)
        for shop.fail_with in (TimeoutError("no answer"), None):
            pay(shop, invoice=name, amount=5)
    pay(invoice="declined", no_effect=lambda result: True)
    for outcome in ("happened", "not_happened"):
        shop = Shop()
        shop.fail_with = TimeoutError()
        pay(shop, invoice=outcome)
        auditcore.resolve(shop.ids[0], outcome, by="ops", reason="asked the bank")


def shadow():
    shop = Shop(shadow=True, review=lambda action: action.cost == 7)
    for invoice, amount in (("A", 1), ("A", 1), ("B", 7), ("C", 99_999)):
        pay(shop, invoice=f"shadow-{invoice}", amount=amount)
    pay(invoice="shadow-stale", falls_to=100, shadow=True)
    auditcore.writes("{labels.tenant}", name="unkeyed", shadow=True)(lambda: "done")()


def reviews():
    for name, falls_to in (("approved", 9000), ("overtaken", 1)):
        shop = Shop(review=True, review_ttl=3600)
        pay(shop, invoice=name)
        review = auditcore.approve(auditcore.reviews()[0].id, by="finance", reason="known vendor")
        shop.budget = falls_to
        with suppress(Refusal):
            auditcore.execute(review.id)
    shop = Shop(review=True)
    pay(shop, invoice="rejected")
    auditcore.reject(auditcore.reviews()[-1].id, by="finance")
    for invoice in ("rejected", "waiting", "waiting"):
        pay(shop, invoice=invoice)


def undos():
    shop = Shop()
    for invoice in ("by-hand", "left"):
        pay(shop, invoice=invoice)
        with suppress(auditcore.ReviewRequired):
            auditcore.undo(shop.ids[-1], by="ops", reason="wrong vendor")
    auditcore.resolve(shop.ids[0], "undone", by="ops")
    shop = Shop(undo=lambda action: "refunded", still_holds=lambda state, action: (False, "overdrawn"))
    pay(shop, invoice="swept")
    auditcore.sweep(apply=True, by="cron")


class _Down(ReferenceLedger):
    def commit(self, action):
        if action.cost == 13:
            raise TimeoutError("no answer")
        return super().commit(action)

    def compensate(self, receipt):
        raise ConnectionError("the bank is down")


def action_gate():
    def undecided(state, action):
        raise auditcore.ReplayUndecidable("no budget")

    ledger = ReferenceLedger(10_000)
    for amount, saw, live in ((100, 500, 500), (200, 500, 1), (300, 1, 1)):
        with auditcore.capture("rails"):
            record, action, verdict = decide(amount, saw, live)
            rails = ActionGate(ledger)
            rails.enforce_pre_commit(verdict, action)
            rails.enforce_post_commit(verdict, receipt=rails.commit(action))
    with auditcore.capture("rails"):
        rails.enforce_pre_commit(auditcore.replay(record, live_state={}, policy=undecided), action)
    with auditcore.capture("rails"):
        _, action, verdict = decide(400)
        rails.enforce_post_commit(decide(400, live=1)[2], receipt=ledger.commit(action))
    down = ActionGate(_Down())
    with suppress(TimeoutError):
        down.commit(Action("wire", cost=13))
    with auditcore.capture("rails"), suppress(ConnectionError):
        _, action, verdict = decide(5000)
        down.enforce_post_commit(verdict, receipt=down.commit(action))


def runs():
    with chat("turns", task="greet", input={"text": "Hello"}) as agent:
        agent.run.message("Hello")
        agent.run.begin("tool_call", "search", {"q": "x"}, call_id="c1").finish(error="not found")
    with chat("turns"), auditcore.capture("inner", labels={"team": "ops"}):
        snapshot = DependencySnapshot({"budget": 1}, captured_at=1_700_000_000)
        with suppress(KeyError), auditcore.audit("pay", snapshot=snapshot) as decision:
            decision.act(Action("pay", {"amount": 5}))
            decision.attach(auditcore.Report("data", "age", 0.9, "stale", "a day old"))
            raise KeyError("vendor")
        auditcore.replay(decision.record, live_state={"budget": 9}, policy=affordable)


SCENARIOS = [gate, doubts, shadow, reviews, undos, action_gate, runs, hostile_store]
