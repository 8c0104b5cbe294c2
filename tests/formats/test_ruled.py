"""Work that format 2 left half done under a rule file goes on as it would have."""

import shutil
from pathlib import Path

import pytest

import auditcore
from auditcore._gate.rules.history import LoggedHistory
from support.ruled_desk import chat, refund, send_voucher


@pytest.fixture(autouse=True)
def stored(own_folder, monkeypatch, cli):
    shutil.copytree(Path(__file__).parent / "v2/ruled", ".", dirs_exist_ok=True)
    for name, path in {
        "STORE": "log.db",
        "KEY": "today.pem",
        "SECRET": "secret",
        "RULES": "rules.yaml",
    }.items():
        monkeypatch.setenv(f"AUDITCORE_{name}", path)
    Path("public.pem").write_text(Path("public.pem").read_text() + cli("key", "--create").out)
    monkeypatch.setenv("AUDITCORE_TRUST", "public.pem")
    yield
    assert cli("verify").code == 0


def test_a_limit_and_a_conversations_past_still_count(monkeypatch):
    monkeypatch.delattr(LoggedHistory, "_replay")  # The stored digests must answer.
    with chat("ada"):
        with pytest.raises(auditcore.ActionBlocked, match="rule 'cap'"):
            refund("A2", 61, "ACC-ada")
        with pytest.raises(auditcore.ActionBlocked, match="rule 'known accounts'"):
            refund("A2", 60, "ACC-bob")
        assert refund("A2", 60, "ACC-ada") == "refunded 60"


def test_an_edit_with_one_of_two_approvals_runs_after_the_second():
    (review,) = auditcore.reviews()
    assert (review.edited_by, review.awaits) == ("ann", "1 person with the role finance")
    auditcore.approve(review.id, by="bea", role="finance", arguments={"amount": 120})
    with chat("bob"):
        assert refund("B1", 140, "ACC-bob") == "refunded 120"


def test_a_pause_and_a_grade_stand():
    with pytest.raises(auditcore.ReviewRequired, match="a promotion went wrong"):
        send_voucher()
    assert [run.labels["subject"] for run in auditcore.runs(status="passed")] == ["bob"]
