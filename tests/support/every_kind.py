"""Writes every kind of event and every value tag into the configured store, as users' code would."""

import warnings
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import auditcore
from auditcore._log.integrity import repair as upkeep
from auditcore._log.opening import current_log
from support.refunds import action_of, get_order, refund, send_voucher, serve
from support.shop import Shop, chat

VALUES = {
    "int": -(2**70),
    "float": float("inf"),
    "decimal": Decimal("49.90"),
    "uuid": UUID(int=7),
    "complex": 1 + 2j,
    "path": Path("invoices/17.pdf"),
    "datetime": datetime(2026, 3, 1, 12, 30, tzinfo=ZoneInfo("Europe/Paris")),
    "date": date(2026, 3, 1),
    "time": time(12, 30),
    "timedelta": timedelta(1, 2, 3),
    "bytes": b"\x00\xff",
    "bytearray": bytearray(b"ab"),
    "str": "lone \ud800",
    "tuple": (1, "Zoë"),
    "set": {2, 10},
    "frozenset": frozenset("a"),
    "map": {1: "one", "$t": "two"},
}


def decide(sink=None):
    snapshot = auditcore.DependencySnapshot({"budget": 500})
    with auditcore.audit("pay", snapshot=snapshot, sink=sink) as decision:
        decision.act(auditcore.Action("pay", {"values": VALUES, "password": "hunter22", "odd": range(3)}))


def write_store(erase):
    """`erase(subject)` runs the command. Each run's `subject` label says what it shows."""
    serve("paid", "Zoë", "paid")
    serve("erased", "Forgotten", "erased")
    erase("erased")
    serve("in-doubt", "Ada", "in-doubt", then="raise")
    auditcore.resolve(
        action_of(serve("no-effect", "Ada", "no-effect", then="raise")), "not_happened", by="ops"
    )
    _undo_at_second_try(action_of(serve("undone", "Ada", "undone")))
    for subject, answer in (("rejected", auditcore.reject), ("withdrawn", auditcore.withdraw)):
        serve(subject, "Ada", subject, 500)
        answer(auditcore.reviews()[0].id, by="finance", reason="no")

    with auditcore.capture("support", "thread", labels={"subject": "read-earlier"}):
        get_order("approved", "Bob")
    with auditcore.capture("support", "thread", labels={"subject": "approved"}), suppress(auditcore.Refusal):
        refund("approved", "Bob", 500)
    auditcore.execute(auditcore.approve(auditcore.reviews()[0].id, by="finance", expires_in=3600).id)

    with chat("vouchers", labels={"subject": "default-key"}) as agent:
        agent.turn(send_voucher, "call-1", name="Ada")
    _model_asks_twice()
    _retry_after_a_lookup()
    with auditcore.capture("decisions", labels={"subject": "values"}):
        decide()
    _outcome_after_a_resolve()
    with current_log().store.writing() as session:
        session.execute("DELETE FROM terms")
    upkeep.repair()
    for passed in (True, False):
        auditcore.grade(auditcore.runs()[0].id, passed=passed, by="ana")
    auditcore.pause(tool="pay", reason="an incident", by="ops")
    auditcore.unpause(tool="pay", by="ops")


def _undo_at_second_try(action):
    (outage := Path("bank-is-down")).touch()
    with suppress(ConnectionError):
        auditcore.undo(action, by="ops")
    outage.unlink()
    auditcore.undo(action, by="ops", reason="sent twice")


def _model_asks_twice():
    shop = Shop(review=True, policy=None)
    with chat(labels={"subject": "superseded"}, input="Pay A") as agent:
        agent.run.system("You pay invoices.")
        agent.run.begin("decision", "model").finish("Looking", model="gpt-4o", tokens_in=90, tokens_out=10)
        for shop.budget in (900, 800):
            agent.turn(shop.get_budget, f"read-{shop.budget}")
            agent.turn(shop.pay, f"pay-{shop.budget}", invoice="A", amount=5)
        shop.budget = 1
        agent.turn(shop.pay, "stale", invoice="B", amount=5)


def _outcome_after_a_resolve():
    @auditcore.writes("parcel")
    def ship():
        auditcore.resolve(auditcore.current_action().id, "not_happened", by="ops")
        return "shipped"

    with warnings.catch_warnings(), auditcore.capture("shipping", labels={"subject": "late"}):
        warnings.simplefilter("ignore", auditcore.AuditWarning)
        ship()


def _retry_after_a_lookup():
    shop = Shop(lookup=lambda action: auditcore.Outcome(False))
    with auditcore.capture("payer", labels={"subject": "absent"}):
        shop.get_budget()
        for shop.fail_with in (TimeoutError("no answer"), None):
            with suppress(TimeoutError):
                shop.pay("C", 5)
