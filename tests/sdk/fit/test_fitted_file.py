import json
from pathlib import Path

import pytest

import auditcore
from support.fitting import STORED, order, saved, shop_run, shop_runs


def test_a_stored_file_of_version_1_gives_what_it_gave():
    report = auditcore.analyze_run(saved([shop_run(order(total=9000), items=4)]), fitted=STORED)
    assert [f.evidence for f in report.findings] == ["total is 9,000, and is usually at most 250"]
    assert report.risk.score == 0.965


def test_a_bom_and_crlf_change_nothing():
    Path("fitted.json").write_bytes(b"\xef\xbb\xbf" + STORED.read_bytes().replace(b"\n", b"\r\n"))
    runs = saved([shop_run(items=4)])
    assert (
        auditcore.analyze_run(runs, fitted="fitted.json").risk
        == auditcore.analyze_run(runs, fitted=STORED).risk
    )


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        ("format", "other", "not a file that `auditcore fit` wrote"),
        ("version", 2, "it has version 2, and this auditcore reads 1"),
        ("reads.get_order.types", ["dict"], "unknown value 'dict'"),
        ("reads.get_order.fields.total.range.low", 999, "low is above high"),
        ("reads.get_order.fields.total.range.high", float("nan"), "total.range.high"),
        ("reads.get_order.fields.total.range.high", "250", "expected a number"),
        ("reads.get_order.fields.total.rang", {}, "did you mean 'range'"),
        ("models.small.failed", 999, "more runs failed than there were"),
        ("risk.validation.least_gain", -0.1, "beats the baseline"),
        ("risk.scorer", None, "either a scorer"),
    ],
)
def test_a_damaged_file_is_refused_with_its_cause(cli, place, value, cause):
    data = inner = json.loads(STORED.read_text())
    *outer, last = place.split(".")
    for key in outer:
        inner = inner[key]
    inner[last] = value
    Path("fitted.json").write_text(json.dumps(data, indent=1))
    done = cli("rank", saved([shop_run()]), "--fitted", "fitted.json")
    assert (done.code, done.out) == (2, "")
    assert cause in done.err


def test_fit_overwrites_only_a_fitted_file(cli):
    before = Path(runs := saved(shop_runs(30))).read_text()
    assert "is not a fitted file" in cli("fit", runs, "--out", runs).err
    assert Path(runs).read_text() == before
    Path("fitted.json").write_text(STORED.read_text()[:300])
    assert cli("fit", runs, "--out", "fitted.json").code == 0
    assert json.loads(Path("fitted.json").read_text())["risk"]["runs"] == 30


def test_too_few_runs_leave_the_file_that_is_in_use(cli):
    Path("fitted.json").write_text(STORED.read_text())
    done = cli("fit", saved(shop_runs(3)), "--out", "fitted.json")
    assert (done.code, "3 results; no profile" in done.out) == (2, True)
    assert Path("fitted.json").read_text() == STORED.read_text()


def test_a_misspelt_group_is_refused(cli):
    assert (
        "did you mean 'customer'"
        in cli("fit", saved(shop_runs(3)), "--out", "f", "--group-by", "custmer").err
    )
