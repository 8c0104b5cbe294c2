import base64
import traceback
from pathlib import Path

import pytest

import auditcore
from auditcore._log.opening import current_log
from auditcore._log.signing.keys import new_key_pem
from auditcore._model.settings import settings

PEM = new_key_pem().decode()
BODY = PEM.splitlines()[1]
HEX = "9f2c" * 16


def pay():
    return auditcore.writes("invoice", name="pay", key="once")(lambda: "paid")()


def files():
    return {str(path) for path in Path().rglob("*") if path.is_file() and ".auditcore" not in path.parts}


@pytest.mark.parametrize(
    "key",
    [
        PEM,
        PEM.replace("\n", "\r\n"),
        PEM.replace("\n", " "),
        '"' + PEM.replace("\n", "\\n") + '"',
        base64.b64encode(PEM.encode()).decode(),
        BODY,
    ],
    ids=["plain", "crlf", "spaces", "quoted and escaped", "base64", "body"],
)
def test_a_key_as_a_value_is_the_same_key_as_in_a_file(key, monkeypatch, cli):
    monkeypatch.setenv("AUDITCORE_KEY", key)
    monkeypatch.setenv("AUDITCORE_SECRET", HEX)
    assert pay() == "paid"
    assert cli("key", "--create").code == 0
    assert not files()
    assert BODY not in repr(vars(settings()))
    assert HEX not in repr(vars(settings()))
    Path("key.pem").write_text(PEM)
    monkeypatch.setenv("AUDITCORE_KEY", "key.pem")
    assert cli("verify").code == 0


@pytest.mark.parametrize("secret", [HEX, "/kT3+Zr8" * 5 + "abc=", "aB3/xY9+" * 8, "x$7!k(2_" * 6])
def test_a_secret_as_a_value_is_the_same_secret_as_in_a_file(secret, monkeypatch):
    Path("file").write_text(secret + "\n")
    monkeypatch.setenv("AUDITCORE_SECRET", "file")
    tag = current_log().tag("x")
    monkeypatch.setenv("AUDITCORE_SECRET", secret + "\n")
    assert current_log().tag("x") == tag


def test_a_file_wins_and_a_missing_path_is_no_secret(monkeypatch):
    monkeypatch.setenv("AUDITCORE_SECRET", HEX)
    tag = current_log().tag("x")
    Path("n" * 40).write_text(HEX)
    monkeypatch.setenv("AUDITCORE_SECRET", "n" * 40)
    assert current_log().tag("x") == tag
    monkeypatch.setenv("AUDITCORE_SECRET", "/Users/Ann/projects/Agent2/production/auditcoreSecret")
    with pytest.raises(auditcore.InputError, match="cannot read the secret"):
        current_log().tag("x")


def test_trusted_keys_as_a_value(monkeypatch, cli):
    pay()
    monkeypatch.setenv("AUDITCORE_TRUST", cli("key").out.replace("\n", "\\n"))
    assert cli("verify").code == 0
    monkeypatch.setenv("AUDITCORE_KEY", PEM)
    with pytest.raises(auditcore.AuditError, match="is not trusted"):
        auditcore.writes("other", name="other")(lambda: None)()


@pytest.mark.parametrize(
    ("variable", "value", "hidden"),
    [
        ("KEY", PEM[:70], BODY[20:40]),
        ("KEY", HEX, HEX),
        ("SECRET", "too-short-hunter2", "hunter2"),
        ("SECRET", PEM, BODY[-20:]),
        ("TRUST", PEM, BODY[-20:]),
        ("STORE", PEM, BODY[-20:]),
    ],
    ids=[
        "a cut key",
        "a raw key",
        "a short secret",
        "a key for a secret",
        "a key for trust",
        "a key for a store",
    ],
)
def test_a_value_that_cannot_be_used_is_never_shown(variable, value, hidden, monkeypatch):
    monkeypatch.setenv(f"AUDITCORE_{variable}", value)
    with pytest.raises(auditcore.AuditError) as raised:
        pay()
    assert hidden not in "".join([*traceback.format_exception(raised.value), *files()])
