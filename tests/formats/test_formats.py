"""What each release wrote must open for good, and docs/format.md must cover what is stored."""

import hashlib
import hmac
import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key

import auditcore
from auditcore._log import events
from support import bundles, every_kind, ruled_shop
from support.refunds import paid, send_voucher, serve
from support.shop import chat

ROOT = Path(__file__).parents[2]
in_each_format = pytest.mark.parametrize("old", ["v1", "v2"], indirect=True)


@pytest.fixture
def old(request, monkeypatch, own_folder):
    shutil.copytree(ROOT / "tests/formats" / getattr(request, "param", "v1") / "log", ".", dirs_exist_ok=True)
    for name, path in {"STORE": "log.db", "TRUST": "public.pem", "SECRET": "secret"}.items():
        monkeypatch.setenv(f"AUDITCORE_{name}", path)


def query(sql, path="log.db"):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(sql).fetchall()


def has_every_value(arguments):
    assert arguments["values"] == every_kind.VALUES
    assert list(map(type, arguments["values"].values())) == list(map(type, every_kind.VALUES.values()))
    assert (arguments["password"].reason, arguments["odd"].reason) == ("redacted", "lossy")


@in_each_format
def test_the_store_verifies_and_reads_whole(old, cli):
    verified = cli("verify", "--checkpoint", "checkpoint.json", "--format", "json").json
    assert verified["ok"] and verified["erased"] > 0
    assert verified["events"] == verified["checkpoint"] == query("SELECT count(*) FROM events")[0][0]

    runs = {run.labels.get("subject"): run for run in auditcore.runs() if run.steps}
    runs.pop("late", None)
    assert {subject: [s.status for s in run.steps if s.guard] for subject, run in runs.items()} == {
        "paid": ["ok"],
        None: ["ok"],
        "in-doubt": ["in_doubt"],
        "no-effect": ["error"],
        "undone": ["undone"],
        "rejected": ["held"],
        "withdrawn": ["held"],
        "read-earlier": [],
        "approved": ["held", "ok"],
        "default-key": ["ok"],
        "superseded": ["held", "held", "blocked"],
        "absent": ["error", "ok"],
        "values": [],
    }
    states = [review.state for review in auditcore.reviews(closed=True)]
    assert states == ["rejected", "withdrawn", "executed", "superseded", "pending"]
    assert runs["paid"].steps[-1].result == "refunded 10 to Zoë" and runs[None].steps[-1].guard.erased
    assert (runs["superseded"].system, runs["superseded"].steps[0].tokens_in) == ("You pay invoices.", 90)
    has_every_value(runs["values"].steps[0].args)
    assert "Log verified" in cli("report").out


@in_each_format
def test_its_used_keys_still_stop_a_repeat(old, cli, monkeypatch):
    monkeypatch.setenv("AUDITCORE_KEY", "today.pem")
    Path("public.pem").write_text(Path("public.pem").read_text() + cli("key", "--create").out)
    for order, name in (("paid", "Zoë"), ("erased", "Forgotten"), ("in-doubt", "Ada"), ("new", "Ada")):
        serve("someone", name, order)
    with chat("vouchers") as agent:
        agent.dispatch("call-1", send_voucher, {"name": "Ada"})
    assert paid() == ["new"]
    statuses = [run.steps[-1].status for run in auditcore.runs(last=5)]
    assert statuses == ["duplicate", "duplicate", "blocked", "ok", "duplicate"]
    assert cli("verify", "--checkpoint", "checkpoint.json").code == 0
    assert cli("export", "--out", "all.zip").code == cli("verify", "all.zip").code == 0


def test_only_a_write_upgrades_it_and_no_event_changes(old, cli, monkeypatch):
    monkeypatch.setenv("AUDITCORE_KEY", "today.pem")
    Path("public.pem").write_text(Path("public.pem").read_text() + cli("key", "--create").out)
    before = query("SELECT * FROM events")
    Path("today.json").write_text(cli("checkpoint").out)
    assert cli("export", "--checkpoint", "today.json", "--out", "b.zip").code == 0
    assert query("SELECT value FROM meta") == [("1",)]

    (review,) = auditcore.reviews()
    auditcore.reject(review.id, by="finance")
    assert query("SELECT value FROM meta") == [("2",)] and query("SELECT * FROM events")[:-1] == before
    with pytest.raises(sqlite3.IntegrityError, match="upgrade auditcore"):
        query("INSERT INTO events SELECT 999, 'r', 1, 'step', 0, envelope, '', '', '' FROM events LIMIT 1")
    assert cli("erase", "--subject", "paid", "--by", "dpo", "--apply").code == 0
    for checkpoint in ("checkpoint.json", "today.json"):
        assert cli("verify", "--checkpoint", checkpoint, "--format", "json").json["problem"] is None
    assert cli("verify", "b.zip", "--checkpoint", "today.json").code == 0
    assert cli("verify", "b.zip", "--checkpoint", "checkpoint.json").code == 2
    assert cli("verify", "bundle.zip", "--checkpoint", "today.json").code == 2

    every_kind.decide(auditcore.FileSink("records.jsonl"))
    assert len(auditcore.load_log("records.jsonl")) == 3


@pytest.mark.parametrize("upgraded", [False, True])
@pytest.mark.parametrize(
    ("statements", "problem"),
    [
        (["UPDATE events SET content = CAST('{}' AS BLOB) WHERE seq = 3"], "event 3: its content"),
        (["UPDATE events SET content = NULL, salt = NULL WHERE seq = 3"], "event 3: its content is missing"),
        (["DELETE FROM events WHERE seq = 3"], "event 3: it is missing"),
        (
            ["DELETE FROM events WHERE seq = 3", "UPDATE events SET seq = 3 WHERE seq = 4"],
            "signed as event 4",
        ),
        (["DELETE FROM events WHERE seq > 2"], "event 3: it is missing"),
        (["DELETE FROM events"], "event 1: it is missing"),
    ],
)
def test_tampering_with_its_events_is_named(old, cli, statements, problem, upgraded):
    assert not upgraded or "now has format 2" in cli("upgrade").out
    for statement in statements:
        query(statement)
    assert problem in cli("verify", "--checkpoint", "checkpoint.json").out


@in_each_format
def test_the_file_sinks_file(old, cli):
    assert cli("verify", "records.jsonl", "--format", "json").json["events"] == 3
    first, second = auditcore.load_log("records.jsonl")
    assert first.signed and second.prev_digest == first.record_id
    has_every_value(second.harness.arguments)


@in_each_format
def test_the_bundle(old, cli):
    statement = cli("verify", "bundle.zip", "--format", "json").json["statement"]
    keys = [{"public_key": Path("public.pem").read_text(), "roles": bundles.ROLES}]
    assert bundles.documented_verifier()("bundle.zip", keys)["counts"] == statement["counts"]
    assert (statement["counts"]["actions"], len(statement["borrowed"])) == (1, 1)
    assert auditcore.runs("bundle.zip") == auditcore.runs(labels={"subject": "approved"})


def test_the_documented_bytes_of_lines_checkpoints_tags_and_terms(old):
    key = load_pem_public_key(Path("public.pem").read_bytes())
    for line in Path("records.jsonl").read_bytes().splitlines():
        content, _, rest = line.rpartition(b',"auditcore":{"envelope":')
        envelope, salt, signature = re.fullmatch(rb'(.*),"salt":"(.*)","signature":"(.*)"}}', rest).groups()
        key.verify(bytes.fromhex(signature.decode()), b"auditcore.event\n" + envelope)
        digest = hashlib.sha256(bytes.fromhex(salt.decode()) + content + b"}").hexdigest()
        assert digest == json.loads(envelope)["digest"]

    checkpoint = json.loads(Path("checkpoint.json").read_text())
    signature = bytes.fromhex(checkpoint.pop("signature"))
    body = json.dumps(checkpoint, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    key.verify(signature, b"auditcore.statement\n" + body.encode())
    ((last,),) = query(f"SELECT envelope FROM events WHERE seq = {checkpoint['size']}")
    assert hashlib.sha256(last).hexdigest() == checkpoint["head"]

    tag = hmac.digest(Path("secret").read_bytes().strip(), b"5:store", "sha256")[:16].hex()
    assert json.loads(query("SELECT envelope FROM events WHERE seq = 1")[0][0])["secret"] == tag
    assert query("SELECT * FROM meta") == [("format", "1")]
    term = hashlib.blake2b(b"5:label7:subject4:paid", digest_size=16).digest()
    assert (term, 1) in query("SELECT term, seq FROM terms")


@pytest.mark.parametrize("old", ["v2"], indirect=True)
def test_the_documented_bytes_of_the_tree_and_its_seals(old):
    def root(leaves):
        if len(leaves) == 1:
            return hashlib.sha256(b"\0" + leaves[0]).digest()
        split = 1 << (len(leaves) - 1).bit_length() - 1
        return hashlib.sha256(b"\1" + root(leaves[:split]) + root(leaves[split:])).digest()

    leaves = [
        seq.to_bytes(8) + envelope for seq, envelope in query("SELECT seq, envelope FROM events ORDER BY seq")
    ]
    seals = [json.loads(statement) for (statement,) in query("SELECT statement FROM seals")]
    assert len(seals) > 1
    for stated in (*seals, json.loads(Path("checkpoint.json").read_text())):
        assert root(leaves[: stated["count"]]).hex() == stated["root"] == stated["head"]


def newer_store():
    query("UPDATE meta SET value = '3' WHERE name = 'format'")
    return [("verify",), ("show",), ("export", "--out", "x.zip")]


def newer_checkpoint():
    path = Path("checkpoint.json")
    path.write_text(json.dumps({**json.loads(path.read_text()), "v": 3}))
    return [("verify", "--checkpoint", path)]


def newer_bundle():
    bundles.repack("bundle.zip", {"statement.json": '{"v": 3, "type": "bundle"}', "events.bin": ""})
    return [("verify", "bundle.zip"), ("show", "bundle.zip")]


@pytest.mark.parametrize("make_newer", [newer_store, newer_checkpoint, newer_bundle])
def test_a_newer_format_is_refused_by_name(old, cli, make_newer):
    for arguments in make_newer():
        refused = cli(*arguments)
        assert refused.code == 2 and "has format 3, and this auditcore knows format 2" in refused.err


def test_a_newer_line_is_refused_by_name(cli, monkeypatch):
    with monkeypatch.context() as later_release:
        later_release.setattr(events, "FORMAT", 3)
        every_kind.decide(auditcore.FileSink("records.jsonl"))
    for command in ("verify", "show"):
        refused = cli(command, "records.jsonl")
        assert refused.code == 2 and "has format 3" in refused.err


def test_the_specification_names_all_that_is_stored_today(cli):
    every_kind.write_store(lambda subject: cli("erase", "--subject", subject, "--by", "dpo", "--apply"))
    rules = ["review: {role: finance}", "limit: {max: 5, within: run}", "after: user"]
    with ruled_shop.Shop(
        *(f"name: rule {n}, tools: send, {rule}" for n, rule in enumerate(rules))
    ).chat() as chat:
        chat.run.message("Send it.")
        chat.ask("send", to="x")
    auditcore.execute(auditcore.approve(chat.refusal.review_id, by="ana", role="finance").id)
    stored = query("SELECT kind, envelope, content FROM events", ".auditcore/log.db")
    assert {kind for kind, *_ in stored} == set(events.Kind)

    used = set()
    for kind, envelope, content in stored:
        fields = json.loads(content or "{}")
        used |= {
            kind,
            *json.loads(envelope),
            *fields,
            *(n for fact in fields.get("evidence", ()) for n in fact),
        }
        used |= set(re.findall(r'"\$t":"(\w+)"', (content or b"").decode()))
    assert used - set(re.findall(r"`(\w+)`", (ROOT / "docs/format.md").read_text("utf-8"))) == set()
