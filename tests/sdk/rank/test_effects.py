import re
from pathlib import Path

import pytest

from auditcore import Step, configure
from auditcore._model.effects import READ_VERBS, WRITE_VERBS, Effects


@pytest.mark.parametrize(
    ("name", "effect"),
    [
        ("get_order", "read"),
        ("get_refund", "read"),
        ("listOrders", "read"),
        ("Web-Search", "read"),
        ("mcp__github__create_issue", "write"),
        ("HTTPPost", "write"),
        ("update_search_index", "write"),
        ("get_or_create_user", "write"),
        ("transfer_funds", "write"),
        ("transfer_to_billing", None),
        ("settings", None),
        ("", None),
    ],
)
def test_the_first_verb_decides(name, effect):
    assert Effects().of_tool(name) == effect


def test_a_decorator_wins_over_a_suite_which_wins_over_settings_and_verbs():
    configure(reads=["post_*"], writes=["GET_*"])
    assert [Effects().of_tool(name) for name in ("post_query", "get_ticket")] == ["read", "write"]
    suite = Effects(reads=["get_ticket"])
    assert suite.of(Step("tool_call", "get_ticket")) == "read"
    assert suite.of(Step("tool_call", "get_ticket", effect="write")) == "write"


def test_only_calls_are_judged_by_their_name():
    assert Effects().of(Step("node", "send")) is None


@pytest.mark.parametrize(("row", "verbs"), [("Read", READ_VERBS), ("Write", WRITE_VERBS)])
def test_the_docs_list_the_verbs(row, verbs):
    page = (Path(__file__).parents[3] / "docs/ranking.md").read_text("utf-8")
    assert re.search(rf"^\| {row} \| (.*) \|$", page, re.MULTILINE)[1].split(", ") == sorted(verbs)
