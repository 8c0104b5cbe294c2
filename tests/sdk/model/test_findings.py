import pytest

from auditcore._lint import analysis
from auditcore._model.findings import LINTS, RULES, RUN_CHECKS
from support.pages import ROOT


def test_every_method_of_a_check_is_a_lint_in_the_table():
    methods = [name for kind in analysis._CHECKS for name in vars(kind) if not name.startswith("_")]
    assert sorted(methods) == sorted(LINTS)


@pytest.mark.parametrize(
    ("page", "rules"), [("lints", LINTS), ("ranking", RUN_CHECKS), ("reports", RULES.keys() - LINTS.keys())]
)
def test_the_manual_names_every_rule(page, rules):
    text = (ROOT / "docs" / f"{page}.md").read_text()
    assert [rule for rule in rules if f"`{rule.partition('/')[0]}`" not in text] == []
