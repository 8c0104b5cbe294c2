from pathlib import Path

import pytest

import auditcore
from support.shop import Shop, tool_calls


def test_shadow_records_each_verdict_and_never_refuses_or_deduplicates(cli):
    shop = Shop(shadow=True, review=lambda action: action.cost == 7)
    for invoice, amount in (("A", 1), ("A", 1), ("B", 7), ("C", 99_999)):
        shop.read_and_pay(invoice, amount)
    assert [(step.status, step.guard.decision) for step in tool_calls("pay")] == [
        ("ok", "allowed"),
        ("ok", "duplicate"),
        ("ok", "held"),
        ("ok", "blocked"),
    ]
    assert (len(set(shop.ids)), auditcore.reviews()) == (4, [])
    assert "shadow" in cli("show").out.lower()
    assert "shadow" in cli("runs").out.lower()


def test_what_ran_in_shadow_is_not_repeated_once_the_gate_is_on():
    shop = Shop()
    auditcore.configure(shadow=True)
    shop.read_and_pay()
    auditcore.configure(shadow=False)
    assert (shop.read_and_pay(), len(shop.paid)) == ("receipt 1", 1)


def test_a_tool_can_stay_enforced_under_global_shadow(monkeypatch):
    monkeypatch.setenv("AUDITCORE_SHADOW", "True")
    assert Shop(budget=0).read_and_pay("A") == "receipt 1"
    with pytest.raises(auditcore.ActionBlocked):
        Shop(budget=0, shadow=False).read_and_pay("B")


def test_shadow_runs_with_the_store_down():
    Path("file").touch()
    auditcore.configure(store="file/log.db", shadow=True)
    with pytest.warns(auditcore.AuditWarning):
        assert Shop().read_and_pay() == "receipt 1"


def test_shadow_runs_a_call_that_cannot_be_checked():
    assert auditcore.writes("{labels.tenant}", shadow=True)(lambda: "done")() == "done"
    (step,) = tool_calls()
    assert (step.status, step.guard.decision, step.guard.shadow) == ("ok", "blocked", True)
