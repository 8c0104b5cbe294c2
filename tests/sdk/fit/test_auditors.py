import random

import pytest

import auditcore
from auditcore import Action, CompoundReport, DataAuditor, DependencySnapshot, ModelAuditor, ModelSpan, Report
from support.fitting import STORED, order, saved, shop_run


def test_the_data_auditor_uses_the_profile_and_then_the_age():
    auditor = DataAuditor(max_age_seconds=100, fitted=STORED, reads={"order": "get_order"})

    def assessed(state, age=10):
        return auditor.assess(DependencySnapshot(state, 0), now=age)

    odd = assessed({"order": order(total=9000)})
    assert (odd.flag, odd.score, odd.reason) == ("unusual", 1, "Unusual: order.total.")
    assert (assessed({"order": order()}).flag, assessed({"order": order()}, 200).flag) == ("ok", "stale")
    assert assessed({"budget": 5}) == DataAuditor(max_age_seconds=100).assess(
        DependencySnapshot({}, 0), now=10
    )
    with pytest.raises(auditcore.InputError, match="did you mean 'get_order'"):
        DataAuditor(fitted=STORED, reads={"order": "get_ordr"})


def test_the_snapshots_of_decision_records_are_fitted(cli):
    rng = random.Random(0)
    for _ in range(25):
        with auditcore.audit("pay", snapshot=DependencySnapshot({"budget": rng.uniform(500, 900)})):
            pass
    assert cli("fit", "--out", "fitted.json").code == 0
    auditor = DataAuditor(fitted="fitted.json")
    assert [auditor.assess(DependencySnapshot({"budget": b}, 0), now=1).flag for b in (700, 70_000)] == [
        "ok",
        "unusual",
    ]


def test_the_model_auditor_goes_by_each_models_record():
    small, large, new = (ModelAuditor(fitted=STORED).assess(ModelSpan(m)) for m in ("small", "large", "new"))
    assert (small.score, small.flag) == (round(63 / 86, 3), "low_trust")
    assert (large.score, large.flag) == (round(23 / 78, 3), "ok")
    assert new == ModelAuditor().assess(ModelSpan("new"))


@pytest.mark.parametrize(("account", "flag"), [("AC-40417", "ok"), ("AC-66666", "unsourced")])
def test_the_model_auditor_asks_where_the_arguments_came_from(account, flag):
    with auditcore.audit("pay", snapshot=DependencySnapshot({"account": "AC-40417"})) as decision:
        decision.read(invoice="INV-2041").model("large")
        decision.act(Action("pay", {"invoice_id": "INV-2041", "to": account, "amount": 12.5}))
    report = ModelAuditor(fitted=STORED).assess(decision.record)
    assert (report.flag, report.evidence.get("unsourced")) == (flag, ["to"] if flag == "unsourced" else None)


def test_the_calibrated_score_is_the_runs_risk_and_is_stored():
    risk = auditcore.analyze_run(saved([shop_run(items=4)]), fitted=STORED).risk
    with auditcore.audit("pay", snapshot=DependencySnapshot()) as decision:
        decision.record.compound = CompoundReport.of([Report("data", score=0.2)], risk=risk)
    [stored] = auditcore.default_sink.records
    assert (stored.compound.uncalibrated_score, stored.compound.calibrated_score) == (0.2, risk.score)
    assert stored.digest() == decision.record.record_id


def test_a_compound_with_no_risk_keeps_its_released_form():
    compound = CompoundReport.of([Report("data", score=0.2)])
    assert compound.digest() == "c58ba03569a44cccf8e3b2f86164f8a4f65062d432db1fbcd44f37a4e8dbbb72"
    assert list(auditcore.DecisionRecord("pay", compound=compound).to_dict()["compound"]) == [
        "reports",
        "uncalibrated_score",
    ]
