import csv
import io
import subprocess
import sys
import zipfile
from collections import Counter
from pathlib import Path

import pytest

import auditcore
from support.refunds import stored_text

pytest.importorskip("auditcore_langgraph")
pytest.importorskip("auditcore_console")

MAIN = Path(__file__).parents[2] / "examples" / "refund_service" / "main.py"
LEDGER = """
What the payment provider did
  re_1 north/1001 40 sent
  re_2 south/1001 25 failed
  re_3 north/1002 900 sent
  re_4 south/1003 60 sent
  re_5 south/1001 25 sent
"""


@pytest.fixture(autouse=True)
def compile_once(tmp_path_factory, monkeypatch):
    """Where packages are installed without bytecode, each worker would compile LangChain again."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.getbasetemp() / "bytecode"))


def year(*options):
    done = subprocess.run([sys.executable, MAIN, "--keep", ".", *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stderr == ""
    assert done.stdout.endswith(LEDGER)
    return done.stdout


def test_by_default_it_runs_on_sqlite_and_the_erased_name_is_in_no_byte_of_the_store():
    year()
    stored = b"".join(path.read_bytes() for path in Path().glob("log.db*"))
    assert b"I have a new account" in stored
    assert b"Quillfeather" not in stored and b"blue sofa" not in stored


def test_two_workers_on_postgres(postgres_store, cli, monkeypatch):
    told = year("--workers", "2", "--store", postgres_store)
    assert told.count("agent: Refund re_2 is on its way.") == 2
    assert told.count("[to the approvers]") == 1 and "agent: Noted, thank you.\n  worker$" in told
    assert told.count("execute: {'answer': 'Refund re_3 is on its way.'}") == 2
    assert "console: approved (the sofa came back)" in told
    assert "refund: CancelledError" in told
    assert "agent: refund was already done, result withheld" in told

    monkeypatch.setenv("AUDITCORE_TRUST", "keys/trust.toml")
    assert "Quillfeather" not in stored_text() and "I have a new account" in stored_text()
    verified = cli("verify", "--format", "json").json
    assert verified["ok"] and verified["erased"] and len(verified["keys"]) == 5
    assert cli("status").code == 0

    calls = [step.guard for run in auditcore.runs(labels={"tenant": "south"}) for step in run.steps]
    settled = [(d.kind, d.by) for call in calls if call for d in call.developments if d.by]
    assert settled == [("no_effect", "payment provider"), ("committed", "lookup")]

    assert cli("verify", "quarter.zip", "--key", "keys/trust.toml").code == 0
    with zipfile.ZipFile("quarter.zip") as bundle:
        actions = list(csv.DictReader(io.StringIO(bundle.read("actions.csv").decode("utf-8-sig"))))
    assert Counter(row["outcome"] for row in actions if row["outcome"]) == {"committed": 4, "no_effect": 1}
    assert b"Quillfeather" not in Path("quarter.zip").read_bytes()
