"""An `audit` record and its action rest on the reads that gave the record's snapshot."""

import pytest

import auditcore
from auditcore import Action, ActionGate, DependencySnapshot, ReferenceLedger


def sources(results, state):
    """After calls with these results, a record and its action: the steps that each of the two rests on."""
    action = Action("wire", {"amount": 5}, cost=5)
    with auditcore.capture("payables") as run:
        for name, result in results:
            auditcore.reads(name, name=name)(lambda result=result: result)()
        with auditcore.audit("approve", snapshot=DependencySnapshot(state)) as decision:
            decision.act(action)
        ActionGate(ReferenceLedger(balance=100)).commit(action)
    return [
        {edge.src_idx for edge in step.deps} for step in auditcore.analyze_run(run.trace).trace.steps[-2:]
    ]


@pytest.mark.parametrize(
    ("results", "state", "reads"),
    [
        ([("get_budget", 10_000)], {"budget_remaining": 10_000.0}, {0}),
        ([("account", {"creditLimit": 500})], {"limit": 500}, {0}),
        ([("get_budget", 100), ("get_budget", 100), ("get_stock", 100)], {"budget": 100}, {1}),
        ([("get_budget", 100), ("get_stock", 3)], {"budget": 100, "stock": 3}, {0, 1}),
        ([("get_budget", 100)], {"budget": 90}, set()),
        ([("get_stock", 100)], {"budget": 100}, set()),
    ],
)
def test_the_value_and_its_name_must_both_agree(results, state, reads):
    assert sources(results, state) == [reads, {*reads, len(results)}]
