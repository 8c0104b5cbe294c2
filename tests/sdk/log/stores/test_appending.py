import base64
import json
import os
import shutil
import sqlite3
import stat
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import auditcore
from auditcore._log.integrity.verify import verify
from support.processes import python, start, together
from support.shop import Shop

APPEND = """
import auditcore
auditcore.audit, auditcore.FileSink

def append(number, sink=None):
    with auditcore.audit("pay", snapshot=auditcore.DependencySnapshot({"n": number}), sink=sink):
        pass
"""
PLACES = {".auditcore/log.db": "None", "log.jsonl": "auditcore.FileSink('log.jsonl')"}


def numbers(path):
    return sorted(record.data.snapshot.state["n"] for record in auditcore.load_log(path))


@pytest.mark.parametrize("path", PLACES)
def test_eight_processes_append_at_once_from_a_cold_start(path):
    together(8, APPEND, f"sink = {PLACES[path]}\nfor n in range(25): append(int(sys.argv[1]) * 25 + n, sink)")
    assert numbers(path) == list(range(200))
    assert len(verify(path).keys) == 1
    folder = Path(os.environ["XDG_CONFIG_HOME"], "auditcore")
    assert {stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()} == {0o600}


@pytest.mark.parametrize("path", PLACES)
def test_eight_threads_append_at_once_from_a_cold_start(path, record):
    sink = auditcore.FileSink(path) if path.endswith("jsonl") else None
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: record(number, sink), range(200)))
    records = auditcore.load_log(path)
    assert sorted(r.harness.arguments["invoice"] for r in records) == list(range(200))
    assert [r.prev_digest for r in records] == [None] + [r.record_id for r in records[:-1]]


def test_parent_and_child_both_append_after_a_fork(store):
    python(
        APPEND
        + """
import os
with auditcore.capture("forks"):
    append(0)
    child = os.fork()
    for n in range(1, 41):
        append(n if child else 40 + n)
    if not child:
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""
    )
    assert numbers(store) == list(range(81))
    assert len(auditcore.runs()[0].steps) == 81


def test_a_store_whose_writer_is_killed_keeps_what_was_appended(record):
    process = start(APPEND + "for n in range(10**6): append(n); print(n, flush=True)")
    acknowledged = [int(process.stdout.readline()) for _ in range(50)]
    process.kill()
    process.communicate()
    assert numbers(".auditcore/log.db")[:50] == acknowledged
    record()
    assert verify().ok


@pytest.mark.parametrize(("cut", "whole"), [(1, 3), (200, 2)], ids=["newline", "mid-line"])
def test_a_torn_line_stops_appends_until_a_recorded_repair(record, cli, cut, whole):
    sink = auditcore.FileSink("log.jsonl")
    for number in range(3):
        record(number, sink)
    torn = sink.path.read_bytes()[:-cut]
    sink.path.write_bytes(torn)
    with pytest.warns(auditcore.AuditWarning, match="line 3"):
        assert len(auditcore.load_log(sink.path)) == whole
    for attempt in (lambda: record(9, sink), lambda: auditcore.FileSink(sink.path)):
        with pytest.raises(ValueError, match="auditcore repair"):
            attempt()
    assert (cli("verify", sink.path).code, sink.path.read_bytes()) == (1, torn)

    assert cli("repair", sink.path).code == 0
    kept = json.loads(sink.path.read_bytes().splitlines()[-1])["torn_base64"]
    assert base64.b64decode(kept) == torn.splitlines()[-1]
    last = record(9, sink)
    *earlier, loaded = auditcore.load_log(sink.path)
    assert (len(earlier), loaded.record_id, loaded.prev_digest) == (
        whole,
        last.record_id,
        earlier[-1].record_id,
    )
    assert cli("repair", sink.path).out == "nothing to repair\n"


@pytest.mark.parametrize("path", PLACES)
def test_a_full_disk_is_a_clear_error_and_loses_nothing(path, cli):
    appended, message = python(
        APPEND
        + f"""
import resource
sink = {PLACES[path]}
append(0, sink)
resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
try:
    for n in range(1, 10_000):
        append(n, sink)
except auditcore.StoreError as error:
    print(n, error, sep="\\n")
"""
    ).splitlines()
    assert Path(path).name in message
    assert cli("repair", path).code == 0
    assert numbers(path) == list(range(int(appended)))


def test_a_locked_database_refuses_a_write_and_spares_the_rest():
    auditcore.configure(lock_timeout=0.05)
    shop = Shop()
    shop.read_and_pay("A")
    with closing(sqlite3.connect(".auditcore/log.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.warns(auditcore.AuditWarning, match="locked"), auditcore.capture("test") as run:
            assert shop.get_budget() == 9900
            with pytest.raises(auditcore.ActionBlocked, match="locked"):
                shop.pay("B", 1)
            other.execute("ROLLBACK")
    assert shop.paid == [("A", 100)]
    assert [step.status for step in run.trace.steps] == ["ok", "blocked"]


@pytest.mark.parametrize(
    ("setting", "content", "message"),
    [
        ("key", None, "cannot read the signing key"),
        ("key", b"not a key", "not an unencrypted Ed25519 private key"),
        ("secret", None, "cannot read the secret"),
        ("secret", b"short", "at least 32"),
        ("secret", b"x" * 40, "another secret"),
        ("store", b"x" * 5000, "not a database"),
    ],
)
def test_a_bad_key_secret_or_database_refuses_a_write_by_name(setting, content, message):
    shop = Shop()
    shop.read_and_pay("A")
    if content:
        Path("given").write_bytes(content)
    auditcore.configure(**{setting: "given"})
    with pytest.warns(auditcore.AuditWarning), pytest.raises(auditcore.ActionBlocked, match=message):
        shop.read_and_pay("B")
    assert len(shop.paid) == 1
    assert Path("given").exists() == bool(content)


def test_a_read_only_folder_can_be_read_but_not_written():
    folder = Path(tempfile.mkdtemp())
    python(APPEND + f"auditcore.configure(store='{folder}/log.db'); append(1)")
    folder.chmod(0o555)
    for file in folder.iterdir():
        file.chmod(0o444)
    printed = python(
        APPEND
        + f"""
import os
append(0); auditcore.runs()
auditcore.configure(store="{folder}/log.db")
from auditcore._log.opening import current_log
current_log().identity.signer, current_log().identity.secret
if os.geteuid() == 0:
    os.setuid(65534)
print(len(auditcore.runs("{folder}/log.db")))
try:
    append(2)
except auditcore.StoreError as error:
    print(error)
"""
    )
    folder.chmod(0o755)
    shutil.rmtree(folder)
    assert printed.startswith(f"1\n{folder}/log.db: ")


def test_a_clock_that_jumps_back_changes_neither_order_nor_snapshots(monkeypatch):
    shop, real = Shop(policy=None), time.time_ns
    with auditcore.capture("test") as run:
        shop.get_budget()
        monkeypatch.setattr(time, "time_ns", lambda: real() - 10**15)
        monkeypatch.setattr(time, "time", lambda: real() / 1e9 - 10**6)
        shop.budget = 9000
        shop.get_budget()
        shop.pay("A", 1)
    assert [edge.src_idx for edge in run.trace.steps[2].deps] == [1]
    assert verify().ok


def test_key_create_makes_the_named_key_once(cli, monkeypatch):
    monkeypatch.setenv("AUDITCORE_KEY", "keys/worker.pem")
    assert cli("key").code == 2
    made = cli("key", "--create").out
    assert made.startswith("-----BEGIN PUBLIC KEY-----")
    assert cli("key", "--create").out == cli("key").out == made
