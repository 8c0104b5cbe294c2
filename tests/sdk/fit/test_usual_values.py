import json
import random
import sys
from dataclasses import make_dataclass
from decimal import Decimal
from pathlib import Path

import pytest

import auditcore
from auditcore._fit.ranges import robust_range
from support.fitting import STORED, order, saved, shop_run, shop_runs


def unusual(result, fitted=STORED):
    report = auditcore.analyze_run(saved([shop_run(result)], "one.jsonl"), fitted=fitted)
    return [(f.argument, f.evidence) for f in report.findings if f.rule == "unusual_value"]


def fitted(cli, runs, *options):
    done = cli("fit", saved(runs), "--out", "fitted.json", "--group-by", "customer", *options)
    assert done.code == 0, done.err
    return "fitted.json"


def item(price=50, **options):
    return {"price": price, "options": options or {"finish": "matt"}}


@pytest.mark.parametrize(
    ("changes", "field", "why"),
    [
        ({"total": 9000}, "total", "is 9,000, and is usually at most 250"),
        ({"total": -90}, "total", "is -90, and is usually not negative"),
        ({"total": 0.9}, "total", "is 0.9, and is usually at least 5.1"),
        ({"total": None}, "total", "is null, and is usually a number"),
        ({"total": "90"}, "total", "is text, and is usually a number"),
        ({"total": float("nan")}, "total", "is not a finite number, and is usually a number"),
        ({"total": 10**400}, "total", "is not a finite number, and is usually a number"),
        ({"tax": "900.00"}, "tax", "is 900, and is usually at most 25"),
        ({"items": [item(), item(5000)]}, "items[1].price", "is 5,000, and is usually at most 120"),
        ({"items": [{"options": {"finish": "matt"}}]}, "items[0].price", "is missing"),
        ({"items": [item(), item(finish="matt", size="S")]}, "items[0].options.size", "is missing"),
        ({"payments": {"pay_007007": {"kind": "voucher"}}}, "payments.pay_007007.balance", "is missing"),
    ],
)
def test_the_finding_names_the_field(changes, field, why):
    assert unusual(order(**changes)) == [(field, f"{field} {why}")]


def test_new_customers_new_fields_and_failures_are_not_unusual():
    rng = random.Random(7)
    results = [order(rng, f"new{n}") for n in range(20)] + [order(gift_wrap=None), "Error: no such order"]
    assert [found for result in results for found in unusual(result)] == []


def test_nothing_changes_without_a_fitted_file():
    report = auditcore.analyze_run(saved([shop_run(order(total=9000))]))
    assert (report.findings, report.risk) == ([], None)


def test_python_values_are_judged_as_the_log_would_hold_them():
    def judged(total):
        record = make_dataclass("Order", list(order()))(**order(total=total))
        step = auditcore.Step("tool_call", "get_order", result=record)
        return [f.argument for f in auditcore.analyze_run(auditcore.Trace([step]), fitted=STORED).findings]

    assert (judged(Decimal("90.50")), judged(Decimal("9050"))) == ([], ["total"])


def test_a_fault_in_the_recordings_does_not_become_usual(cli):
    faulty = [shop_run(order(total=9000)), shop_run(order(total=None)), shop_run(order(total=-50))]
    file = fitted(cli, shop_runs(fails=None) + faulty)
    assert [len(unusual(order(total=total), file)) for total in (50, 9000, None, -50)] == [0, 1, 1, 1]


def test_the_file_holds_no_customers_data(cli):
    runs = shop_runs(60, customers=6, fails=None)  # Each name keys a sixth of the maps.
    runs += [shop_run(order(notes={"custa": "known"}), customer=f"other{n}") for n in range(6)]
    text = Path(fitted(cli, runs)).read_text()
    assert "total" in text
    assert [word for word in ("cust", "other", "@", "AC-", "pay_", "delivered", "red") if word in text] == []


@pytest.mark.parametrize("sigma", [0.1, 1, 2])
def test_a_long_tail_gets_more_room(sigma):
    rng, outside = random.Random(0), 0
    for _ in range(30):
        usual = robust_range([rng.lognormvariate(3, sigma) for _ in range(200)])
        outside += sum(not usual.low <= rng.lognormvariate(3, sigma) <= usual.high for _ in range(200))
    assert outside / 6000 < 0.005


def test_ranges_follow_the_signs():
    debts, changes = robust_range(range(-90, -10)), robust_range(range(-10, 90))
    assert debts.low < -90 < -11 < debts.high < 0
    assert changes.low < -10 < 89 < changes.high < 200


def test_any_detector_with_pyods_interface_can_draw_the_ranges(cli, monkeypatch):
    Path("own_detector.py").write_text(
        "class Under1000:\n"
        "    def fit(self, rows): self.labels_ = self.predict(rows)\n"
        "    def predict(self, rows): return (rows[:, 0] >= 1000) * 1\n"
    )
    monkeypatch.syspath_prepend(".")
    file, runs = "fitted.json", saved(shop_runs(40, fails=None))
    assert "left open" in cli("fit", runs, "--out", file, "--detector", "own_detector:Under1000").err
    del sys.modules["own_detector"]
    assert json.loads(Path(file).read_text())["reads"]["get_order"]["fields"]["total"]["range"] == {
        "high": 1000
    }
    assert [len(unusual(order(total=total), file)) for total in (-5, 900, 1100)] == [0, 0, 1]


def test_a_pyod_detector_by_name(cli):
    pytest.importorskip("pyod", reason="PyOD needs 400 MB of packages, so only `make bench` runs this")
    file = fitted(cli, shop_runs(40, fails=None), "--detector", "knn")
    assert [len(unusual(order(total=total), file)) for total in (90, 9000)] == [0, 1]
    assert "did you mean 'ecod'" in cli("fit", "runs.jsonl", "--out", file, "--detector", "ecodd").err


def test_a_detector_without_the_extra_says_how_to_get_it(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyod", None)
    done = cli("fit", "--out", "fitted.json", "--detector", "ECOD")
    assert (done.code, "auditcore-sdk[pyod]" in done.err) == (2, True)
