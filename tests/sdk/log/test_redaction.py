from pathlib import Path

import pytest
from pydantic import SecretStr

import auditcore
from support.processes import python
from support.shop import tool_calls

CARD, OTHER_CARD = "4111111111111111", "5555555555554444"
API_KEY = "sk-" + "a1B2" * 8


def stored_bytes():
    return b"".join(
        file.read_bytes() for file in [*Path(".auditcore").glob("*.db*"), *Path().glob("*.jsonl")]
    )


@pytest.mark.parametrize(
    ("value", "secret"),
    [
        (f"charged {CARD}.", CARD),
        ("4111 1111 1111 1111", "4111 1111"),
        ("3782-822463-10005", "822463"),
        (int(CARD), CARD),
        ({CARD: "as a key"}, CARD),
        ((f"in a tuple {CARD}",), CARD),
        (f"{CARD} \ud800", CARD),
        (f"use {API_KEY} here", API_KEY),
        ("Authorization: Bearer abc123def456", "abc123def456"),
        ("Authorization: Basic dXNlcjpwYXNz", "dXNlcjpwYXNz"),
        ('{"body": "{\\"token\\": \\"hunter22\\"}"}', "hunter22"),
        ("AKIA" + "ABCDEFGH23456789", "ABCDEFGH23456789"),
        ("ghp_" + "q" * 30, "q" * 30),
        ("eyJhbGciOiJIUzI1.eyJzdWIiOiIxMjM0.c2lnbmF0dXJl", "eyJzdWIiOiIxMjM0"),
        ("postgresql://app:hunter22@db/x", "hunter22"),
        ("GET /x?api_key=hunter22&y=1", "hunter22"),
        ('{"password": "hunter22"}', "hunter22"),
        ("-----BEGIN PRIVATE KEY-----\nhunter22\n-----END PRIVATE KEY-----", "hunter22"),
        ({"user": {"Api-Key": "hunter22"}}, "hunter22"),
        ({"clientSecret": ["hunter22"]}, "hunter22"),
        (SecretStr("hunter22"), "hunter22"),
    ],
)
def test_secrets_are_redacted_before_signing(record, value, secret):
    kept = record(value=value)
    record(sink=auditcore.FileSink("log.jsonl"), value=value)
    assert secret.encode() not in stored_bytes()
    (loaded,) = auditcore.load_log(".auditcore/log.db")
    assert "redacted" in ascii(loaded.data.inputs)
    assert loaded.digest() == kept.digest() == kept.record_id
    assert kept.data.inputs == {"value": value}


@pytest.mark.parametrize(
    "value",
    [
        "4111111111111112",
        1766188800000,
        "0.4111111111111111",
        "order-4111111111111111x",
        "the bearer instrument",
        "task-abcdefghijklmnopqrstu",
        {"max_tokens": 5, "token_count": 3, "key": "k", "has_password": True},
    ],
)
def test_ordinary_values_are_kept(record, value):
    record(value=value)
    assert auditcore.default_sink.records[0].data.inputs == {"value": value}


def test_different_secrets_differ_and_equal_ones_do_not(record):
    record(a=CARD, b=OTHER_CARD, c=CARD)
    inputs = auditcore.default_sink.records[0].data.inputs
    assert inputs["a"] == inputs["c"] != inputs["b"]


def test_fields_can_be_added_and_exempted(record):
    auditcore.configure(redact=["iban"], redact_exempt=["order_number"])
    record(IBAN="DE89", orderNumber=CARD)
    inputs = auditcore.default_sink.records[0].data.inputs
    assert (inputs["IBAN"].reason, inputs["orderNumber"]) == ("redacted", CARD)


CHARGE = """
import auditcore

@auditcore.reads("limit:{card}")
def get_limit(card: str):
    return {"left": 500, "password": "hunter22"}

@auditcore.writes(
    "card:{card}", key="{card}", relies_on={"limit": "limit:{card}"}, undo=lambda action: print("undone")
)
def charge(card: str):
    return f"charged {card}"

def attempt(call):
    try:
        return call()
    except auditcore.Refusal as refusal:
        return f"{refusal.status}: {refusal}"
"""


def test_the_gate_uses_originals_here_and_never_a_placeholder_elsewhere():
    here = {}
    exec(CHARGE, here)
    with auditcore.capture("test", "thread", labels={"card": CARD}):
        for card in (CARD, OTHER_CARD):
            here["get_limit"](card)
        assert here["charge"](CARD) == here["charge"](CARD) == f"charged {CARD}"
    action = tool_calls("charge")[0].guard.action_id
    repeat, other, undo = python(
        CHARGE
        + f"""
with auditcore.capture("test", "thread"):
    print(attempt(lambda: charge("{CARD}")), attempt(lambda: charge("{OTHER_CARD}")), sep="\\n")
print(attempt(lambda: auditcore.undo("{action}")))
"""
    ).splitlines()
    assert repeat.startswith("duplicate: charge was already done, result withheld")
    assert other.startswith("held: ") and "arguments are redacted" in other
    assert undo.startswith("held: ") and "redacted" in undo
    assert not [secret for secret in (CARD, OTHER_CARD, "hunter22") if secret.encode() in stored_bytes()]


def test_error_text_is_redacted():
    @auditcore.writes("account")
    def pay():
        raise RuntimeError(f"401 for {API_KEY}")

    with pytest.raises(RuntimeError, match=API_KEY):
        pay()
    assert API_KEY.encode() not in stored_bytes()
    assert "401 for [redacted key" in tool_calls()[0].error


def test_an_oversized_value_is_a_digest_and_no_policy_is_judged_on_it(record):
    auditcore.configure(max_value_bytes=1000)
    with auditcore.audit("pay", snapshot=auditcore.DependencySnapshot({"rows": "x" * 5000})) as decision:
        decision.act(auditcore.Action("pay"))
    (loaded,) = auditcore.default_sink.records
    assert (loaded.data.snapshot.state.reason, len(loaded.data.snapshot.state.digest)) == ("lossy", 32)
    verdict = auditcore.replay(loaded, live_state={}, policy=lambda state, action: (bool(state), "rows"))
    assert verdict.action == "human_review"


def test_neither_a_refusal_nor_a_resource_gives_a_secret_field_away():
    auditcore.configure(redact=["iban"])
    account = {"cvv": 98765, "passphrase": "open sesame", "iban": "DE89370400440532013000", "left": 1}
    read = auditcore.reads("session:{token}")(lambda token: account)
    write = auditcore.writes("x:{token}", relies_on={"account": "session:{token}"})(lambda token: None)
    with pytest.raises(auditcore.ActionBlocked, match="left was 1"), auditcore.capture("test"):
        read("tok_abcdef")
        account["left"] = 0
        write("tok_abcdef")
    leaks = ('": 98765', "sesame", "DE8937", "tok_abcdef")
    assert [secret for secret in leaks if secret.encode() in stored_bytes()] == []
