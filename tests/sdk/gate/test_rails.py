import pytest

import auditcore
from auditcore import Action, ActionGate, DependencySnapshot, FixAction, ReferenceLedger, audit, replay
from support.processes import python

PAYMENT = Action("pay", {"vendor": "acme"}, cost=4200.0)


def covered(state, action):
    if "budget" not in state:
        raise auditcore.ReplayUndecidable("no budget")
    return action.cost <= state["budget"], "the budget"


def verdict(then=10_000, now=3000, action=PAYMENT):
    with audit("pay", snapshot=DependencySnapshot({"budget": then})) as decision:
        decision.act(action)
    return replay(decision.record, live_state={} if now is None else {"budget": now}, policy=covered)


@pytest.mark.parametrize(
    ("then", "now", "fix", "before", "after", "balance"),
    [
        (1, 9000, "allow", ("allow", "allowed"), "committed", 5800),
        (10_000, 3000, "rollback", ("block", "blocked"), "rolled_back", 10_000),
        (1, 1, "block", ("block", "blocked"), "reversed", 10_000),
        (1, None, "human_review", ("human_review", "held"), "held", 5800),
    ],
)
def test_each_verdict_is_enforced(then, now, fix, before, after, balance):
    ledger = ReferenceLedger(10_000)
    gate, judged = ActionGate(ledger), verdict(then, now)
    assert (judged.action, judged.justified) == (FixAction(fix), fix == "allow")
    early = gate.enforce_pre_commit(judged, PAYMENT)
    assert ((early.fix, early.executed), ledger.balance) == (before, 10_000)
    receipt = gate.commit(PAYMENT)
    assert (receipt, gate.enforce_post_commit(judged, receipt=receipt).executed) == ("rcpt-1", after)
    assert ledger.balance == balance


def test_replay_gives_the_policy_copies_and_asks_the_snapshot_only_on_failure():
    asked, live = [], {"budget": [9]}
    with audit("pay", snapshot=DependencySnapshot({"budget": [1]})) as decision:
        decision.act(PAYMENT)
    replay(
        decision.record, live_state=live, policy=lambda s, a: (asked.append(s["budget"].pop()) is None, "")
    )
    assert (asked, live) == ([9], {"budget": [9]})


def test_without_a_receipt_nothing_can_be_compensated():
    assert ActionGate(ReferenceLedger()).enforce_post_commit(verdict()).executed == "compensation_unavailable"


class Bank:
    """A rail that would refund twice if it were asked to."""

    def __init__(self):
        self.issued, self.refunded, self.down = 0, [], False

    def commit(self, action):
        self.issued += 1
        return f"r{self.issued}"

    def compensate(self, receipt):
        if self.down:
            raise ConnectionError
        self.refunded.append(receipt)


@pytest.mark.parametrize("through_the_gate", [True, False])
def test_one_rollback_enforced_twice_refunds_once_also_after_a_restart(store, through_the_gate):
    bank, judged = Bank(), verdict()
    gate = ActionGate(bank)
    receipt = (gate if through_the_gate else bank).commit(PAYMENT)
    outcomes = [gate.enforce_post_commit(v, receipt=receipt).executed for v in (judged, judged, verdict())]
    assert (outcomes, bank.refunded) == (
        ["rolled_back", "already_compensated", "already_compensated"],
        ["r1"],
    )
    restarted = python(f"""
        from auditcore import ActionGate, load_log, replay
        judged = replay(load_log({store!r})[0], live_state={{}}, policy=lambda s, a: (bool(s), ""))
        print(ActionGate(None).enforce_post_commit(judged, receipt="r1").executed)
    """)
    assert restarted == "already_compensated"


def test_another_actions_receipt_is_refused_also_by_a_new_gate():
    bank = Bank()
    gate = ActionGate(bank)
    gate.commit(PAYMENT)
    other = gate.commit(Action("pay", {"vendor": "globex"}, 1.0))
    for enforcer in (gate, ActionGate(bank)):
        assert enforcer.enforce_post_commit(verdict(), receipt=other).executed == "refused"
    assert bank.refunded == []


def test_a_program_run_twice_on_one_store_refunds_each_time_though_receipts_repeat():
    for _ in range(2):
        ledger = ReferenceLedger(5000)
        gate = ActionGate(ledger)
        gate.enforce_post_commit(verdict(), receipt=gate.commit(PAYMENT))
        assert ledger.balance == 5000


def test_a_failed_compensation_can_be_tried_again():
    bank, judged = Bank(), verdict()
    gate = ActionGate(bank)
    receipt, bank.down = gate.commit(PAYMENT), True
    with pytest.raises(ConnectionError):
        gate.enforce_post_commit(judged, receipt=receipt)
    bank.down = False
    assert gate.enforce_post_commit(judged, receipt=receipt).executed == "rolled_back"


def test_a_receipt_that_its_rail_marks_as_refunded_is_still_the_same_receipt():
    class Marking(Bank):
        def commit(self, action):
            return {"id": 1}

        def compensate(self, receipt):
            receipt["refunds"] = receipt.get("refunds", 0) + 1

    gate, judged = ActionGate(Marking()), verdict()
    receipt = gate.commit(PAYMENT)
    for enforcer in (gate, gate, ActionGate(gate.rail)):
        enforcer.enforce_post_commit(judged, receipt=receipt)
    assert receipt["refunds"] == 1


def test_a_receipt_that_two_rails_issued_is_enforced_only_by_the_gate_that_knows_it():
    first, second = ActionGate(Bank()), ActionGate(Bank())
    first.commit(PAYMENT), second.commit(PAYMENT)
    assert ActionGate(first.rail).enforce_post_commit(verdict(), receipt="r1").executed == "refused"
    assert [g.enforce_post_commit(verdict(), receipt="r1").executed for g in (first, second)] == [
        "rolled_back"
    ] * 2


def test_a_receipt_that_is_still_on_its_way_into_the_log_is_not_reversed_twice():
    outcomes = []

    class Quick(Bank):
        def commit(self, action):
            receipt = super().commit(action)
            outcomes.append(ActionGate(self).enforce_post_commit(verdict(), receipt=receipt).executed)
            return receipt

    gate = ActionGate(bank := Quick())
    outcomes.append(gate.enforce_post_commit(verdict(), receipt=gate.commit(PAYMENT)).executed)
    assert (outcomes, bank.refunded) == (["refused", "rolled_back"], ["r1"])
