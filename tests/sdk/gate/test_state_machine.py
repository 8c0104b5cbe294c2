"""The gate beside a small model of its rules, under any order of events."""

import os
from dataclasses import dataclass
from unittest.mock import patch

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import auditcore
from auditcore import adapter
from auditcore._gate.call.pipeline import GuardedWrite
from auditcore._log.integrity.verify import verify
from support.shop import Chat

REVIEW_ABOVE = 50


@dataclass(eq=False)
class Payment:
    invoice: str
    amount: int
    calls: set[str]
    real: bool
    """Whether the money moved."""
    state: str
    id: str = ""


@dataclass(frozen=True)
class Call:
    id: str
    invoice: str
    amount: int
    had_read: bool


class Rules:
    def __init__(self):
        self.budget, self.has_read = 150, False
        self.payments, self.reviews = [], {}

    def expect(self, call):
        mine = [payment for payment in self.payments if payment.invoice == call.invoice]
        if any(p.state == "in_doubt" for p in mine):
            return "blocked"
        if any(p.state == "undone" and call.id in p.calls for p in mine):
            return "undone"
        for payment in (p for p in mine if p.state == "committed"):
            if payment.amount != call.amount:
                return "blocked"
            payment.calls.add(call.id)
            return "duplicate"
        if not call.had_read:
            return "blocked"
        request = call.invoice, call.amount
        if call.amount > self.budget:
            self.reviews.pop(request, None)
            return "blocked"
        if call.amount > REVIEW_ABOVE and self.reviews.setdefault(request, ["pending"])[0] == "pending":
            self.reviews[request].append(call.id)
            return "held"
        return "runs"

    def ran(self, call, real, state):
        waited = self.reviews.pop((call.invoice, call.amount), [])[1:]
        self.payments.append(Payment(call.invoice, call.amount, {call.id, *waited}, real, state))
        self.budget -= call.amount * real
        return self.payments[-1]

    def undo(self, payment):
        payment.state, payment.real = "undone", False
        self.budget += payment.amount


class Died(BaseException):
    pass


async def never_recorded(*_):
    """What a killed process gets to write of its outcome."""


fates = st.sampled_from(["fine"] * 4 + ["declined", "pays and raises", "pays and dies", "dies"])


class Gate(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.rules, self.calls = Rules(), []
        self.budget, self.bank, self.fate, self.last_id = 150, {}, "fine", None
        tenant = os.urandom(4).hex()
        self.chat = Chat(adapter.open_run("machine", conversation=tenant, labels={"tenant": tenant}))

        @auditcore.reads("budget:{labels.tenant}")
        def get_budget():
            return self.budget

        def refund(action):
            self.budget += self.bank.pop(action.id)

        @auditcore.writes(
            "{labels.tenant}:{invoice}",
            key="{labels.tenant}:{invoice}",
            relies_on={"budget": "budget:{labels.tenant}"},
            cost="amount",
            policy=lambda state, action: action.cost <= state["budget"],
            review=lambda action: action.cost > REVIEW_ABOVE,
            no_effect=ValueError,
            undo=refund,
            still_holds=lambda state, action: state["budget"] >= 0,
        )
        def pay(invoice, amount):
            self.last_id = auditcore.current_action().id
            if self.fate not in ("declined", "dies"):
                assert self.last_id not in self.bank
                self.bank[self.last_id] = amount
                self.budget -= amount
            if self.fate != "fine":
                raise {"declined": ValueError, "pays and raises": TimeoutError}.get(self.fate, Died)
            return "paid"

        self.get_budget, self.pay = get_budget, pay

    def teardown(self):
        self.budget = 10**6  # So that later machines' sweeps find nothing here.
        self.chat.run.end()

    def having(self, *states):
        return [payment for payment in self.rules.payments if payment.state in states]

    @rule()
    def read(self):
        self.chat.turn(self.get_budget, "read")
        self.rules.has_read = True

    @rule(change=st.sampled_from([-120, -40, 100]))
    def drift(self, change):
        self.budget += change
        self.rules.budget += change

    @rule(invoice=st.sampled_from("AB"), amount=st.sampled_from([30, 80]), fate=fates)
    def write(self, invoice, amount, fate):
        call = Call(f"call {len(self.calls)}", invoice, amount, self.rules.has_read)
        self.calls.append(call)
        self.chat.decide((call.id, self.pay, {"invoice": invoice, "amount": amount}))
        self.dispatch(call, fate)

    @precondition(lambda self: self.calls)
    @rule(data=st.data(), fate=fates)
    def retry(self, data, fate):
        self.dispatch(data.draw(st.sampled_from(self.calls)), fate)

    def dispatch(self, call, fate):
        expected, self.fate, self.last_id = self.rules.expect(call), fate, None
        with patch.object(
            GuardedWrite, "_conclude", never_recorded if "dies" in fate else GuardedWrite._conclude
        ):
            try:
                answer = self.chat.dispatch(
                    call.id, self.pay, {"invoice": call.invoice, "amount": call.amount}
                )
            except (ValueError, TimeoutError, Died):
                answer = None
        assert ("runs" if self.last_id else getattr(answer, "status", "duplicate")) == expected, answer
        if self.last_id:
            state = {"fine": "committed", "declined": "no_effect"}.get(fate, "in_doubt")
            self.rules.ran(call, fate not in ("declined", "dies"), state).id = self.last_id

    @precondition(lambda self: any(review[0] == "pending" for review in self.rules.reviews.values()))
    @rule()
    def approve(self):
        review = next(
            r for r in auditcore.reviews(conversation=self.chat.run.conversation) if r.state == "pending"
        )
        auditcore.approve(review.id)
        self.rules.reviews[review.arguments["invoice"], review.arguments["amount"]][0] = "approved"

    @precondition(lambda self: self.having("in_doubt"))
    @rule()
    def resolve(self):
        payment = self.having("in_doubt")[0]
        payment.state = "committed" if payment.real else "no_effect"
        assert auditcore.resolve(payment.id, "happened" if payment.real else "not_happened") == payment.state

    @precondition(lambda self: self.having("committed"))
    @rule(data=st.data())
    def undo(self, data):
        payment = data.draw(st.sampled_from(self.having("committed", "undone")))
        assert auditcore.undo(payment.id) is (payment.state == "committed")
        if payment.state == "committed":
            self.rules.undo(payment)

    @precondition(lambda self: self.having("committed"))
    @rule()
    def sweep(self):
        expected = []
        for payment in reversed(self.having("committed")):
            if self.rules.budget < 0:
                self.rules.undo(payment)
                expected.append((payment.id, "undone"))
        assert [(swept.action_id, swept.status) for swept in auditcore.sweep(apply=True)] == expected

    @invariant()
    def the_bank_and_the_queue_agree_with_the_rules(self):
        assert self.budget == self.rules.budget
        assert self.bank == {payment.id: payment.amount for payment in self.rules.payments if payment.real}
        queue = auditcore.reviews(conversation=self.chat.run.conversation)
        assert {(r.arguments["invoice"], r.arguments["amount"]): r.state for r in queue} == {
            request: review[0] for request, review in self.rules.reviews.items()
        }


def test_the_gate_agrees_with_its_rules():
    examples = int(os.environ.get("GATE_EXAMPLES", 20))
    run_state_machine_as_test(Gate, settings=settings(max_examples=examples, stateful_step_count=40))
    assert verify().ok
