import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import auditcore
from auditcore._log.integrity.verify import verify
from auditcore._log.signing.keys import new_key_pem

STORE = ".auditcore/log.db"


def sql(*statements):
    with closing(sqlite3.connect(STORE)) as database, database:
        for statement in statements:
            database.execute(statement)


def edited(column, old, new, seq=3):
    return f"UPDATE events SET {column} = CAST(replace({column}, '{old}', '{new}') AS BLOB) WHERE seq = {seq}"


@pytest.fixture
def five(record):
    for number in range(5):
        record(number)


@pytest.fixture
def lines(record):
    sink = auditcore.FileSink("log.jsonl")
    for number in range(5):
        record(number, sink)
    return Path("log.jsonl").read_bytes().splitlines(keepends=True)


def test_an_honest_store_verifies_with_the_public_key_alone(five, cli, monkeypatch, tmp_path):
    Path("key.pub").write_text(cli("key").out)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "elsewhere"))
    auditcore.configure()
    result = cli("verify", "--key", "key.pub", "--format", "json")
    assert (result.code, result.json["ok"], result.json["events"]) == (0, True, 5)
    assert not (tmp_path / "elsewhere").exists()
    assert "no key to trust" in cli("verify").err


SWAP = [f"UPDATE events SET seq = {new} WHERE seq = {old}" for old, new in ((3, 99), (4, 3), (99, 4))]


@pytest.mark.parametrize(
    ("statements", "cause"),
    [
        ([edited("content", "5000", "9000")], "content does not match"),
        ([edited("content", ",", ", ")], "content does not match"),
        ([edited("envelope", '"record"', '"step"')], "signature"),
        (["UPDATE events SET signature = zeroblob(64) WHERE seq = 3"], "signature"),
        (["UPDATE events SET salt = zeroblob(16) WHERE seq = 3"], "content does not match"),
        (["UPDATE events SET envelope = 'text' WHERE seq = 3"], "stored format"),
        (["UPDATE events SET run = 'other' WHERE seq = 3"], "differs from its envelope"),
        (["UPDATE events SET at = at - 1 WHERE seq = 3"], "differs from its envelope"),
        (["UPDATE events SET content = NULL, salt = NULL WHERE seq = 3"], "no signed tombstone"),
        (["DELETE FROM events WHERE seq = 3"], "missing"),
        (
            ["DELETE FROM events WHERE seq = 3", "UPDATE events SET seq = seq - 1 WHERE seq > 3"],
            "does not follow",
        ),
        (SWAP, "does not follow"),
    ],
)
def test_tampering_with_a_store_names_the_event(five, cli, statements, cause):
    sql(*statements)
    result = cli("verify")
    assert result.code == 1
    assert "event 3: " in result.out
    assert cause in result.out
    assert cli("checkpoint").code == 1
    with pytest.raises(ValueError, match="event 3"):
        auditcore.load_log(STORE)


def test_an_event_from_another_log_of_the_same_key_does_not_fit(five, record, cli):
    auditcore.configure(store="other.db")
    for number in range(5):
        record(number)
    sql("ATTACH 'other.db' AS other", "REPLACE INTO events SELECT * FROM other.events WHERE seq = 3")
    assert "event 3: it does not follow" in cli("verify", STORE).out


def test_a_chain_rebuilt_with_another_key_fails(record, cli):
    Path("key.pub").write_text(cli("key").out)
    Path("thief.pem").write_bytes(new_key_pem())
    auditcore.configure(key="thief.pem")
    record()
    result = cli("verify", "--key", "key.pub")
    assert result.code == 1
    assert "event 1: key" in result.out
    assert "is not trusted" in result.out


@pytest.mark.parametrize(("kept", "place"), [(3, "event 4"), (0, "event 1")])
def test_a_cut_tail_fails_against_a_checkpoint(five, cli, record, kept, place):
    Path("checkpoint.json").write_text(cli("checkpoint").out)
    record(5)
    assert cli("verify", "--checkpoint", "checkpoint.json").code == 0
    sql(*(f"DELETE FROM {table} WHERE seq > {kept}" for table in ("events", "terms", "seals")))
    assert cli("verify").code == 0
    result = cli("verify", "--checkpoint", "checkpoint.json")
    assert result.code == 1
    assert f"{place}: it is missing" in result.out
    for number in range(6):
        record(number)
    assert "event 5: the log up to here differs" in cli("verify", "--checkpoint", "checkpoint.json").out


def test_an_edited_checkpoint_fails_and_a_resaved_one_does_not(five, cli):
    checkpoint = cli("checkpoint").json
    Path("c.json").write_text(json.dumps(checkpoint, indent=4), encoding="utf-8-sig", newline="\r\n")
    assert cli("verify", "--checkpoint", "c.json").code == 0
    Path("c.json").write_text(json.dumps(checkpoint | {"size": 2}))
    assert "signature of the checkpoint" in cli("verify", "--checkpoint", "c.json").out


@pytest.mark.parametrize("statement", ["DELETE FROM terms WHERE seq = 2", "DELETE FROM unfinished"])
def test_indexes_that_hide_an_action_fail_until_they_are_rebuilt(cli, statement):
    @auditcore.writes("account", key="once")
    def pay():
        raise TimeoutError

    with pytest.raises(TimeoutError):
        pay()
    sql(statement)
    assert "indexes differ" in cli("verify").out
    assert "rebuilt" in cli("repair").out
    assert cli("verify").code == 0
    with pytest.raises(auditcore.ActionInDoubt):
        pay()


def test_repair_does_not_paper_over_tampering(five, cli):
    sql(edited("content", "5000", "9000"))
    result = cli("repair")
    assert (result.code, "event 3" in result.err) == (2, True)


def without_seal(line):
    fields = json.loads(line)
    del fields["auditcore"]
    return json.dumps(fields).encode() + b"\n"


@pytest.mark.parametrize(
    ("change", "place"),
    [
        (lambda ls: [*ls[:2], ls[2].replace(b"5000", b"9000"), *ls[3:]], "event 3"),
        (lambda ls: ls[:2] + ls[3:], "event 3"),
        (lambda ls: [*ls[:2], ls[3], ls[2], ls[4]], "event 3"),
        (lambda ls: [*ls[:3], ls[2], *ls[3:]], "event 4"),
        (lambda ls: [*ls[:4], without_seal(ls[4])], "line 5 is not signed"),
        (lambda ls: [without_seal(ls[0]), *ls[1:]], "event 1"),
        (lambda ls: [*ls[:2], b"{}\n", *ls[2:]], "line 3"),
        (lambda ls: [b"{}\n", *ls], "line 1"),
        (lambda ls: [ls[0].replace(b'"salt"', b'"sale"'), *ls[1:]], "line 1"),
    ],
)
def test_tampering_with_a_file_names_the_place(lines, cli, change, place):
    Path("log.jsonl").write_bytes(b"".join(change(lines)))
    result = cli("verify", "log.jsonl")
    assert (result.code, place in result.out) == (1, True), result
    with pytest.raises(ValueError, match=r"log\.jsonl"):
        auditcore.load_log("log.jsonl")


def test_a_file_stripped_of_signatures_opens_only_as_unsigned(lines, cli):
    Path("log.jsonl").write_bytes(b"".join(map(without_seal, lines)))
    assert [record.signed for record in auditcore.load_log("log.jsonl")] == [False] * 5
    result = cli("verify", "log.jsonl")
    assert (result.code, "unsigned" in result.out) == (1, True)


def test_an_emptied_file_fails_against_a_checkpoint(lines, cli):
    Path("c.json").write_text(cli("checkpoint", "log.jsonl").out)
    Path("log.jsonl").write_text("")
    assert cli("verify", "log.jsonl", "--checkpoint", "c.json").code == 1


def test_a_file_as_an_editor_saves_it_still_verifies(lines):
    Path("log.jsonl").write_bytes(
        b"\xef\xbb\xbf" + b"\r\n\r\n".join(line.strip() for line in lines) + b"\r\n"
    )
    assert verify("log.jsonl").events == len(auditcore.load_log("log.jsonl")) == 5


@settings(max_examples=150)
@given(line=st.integers(0, 4), place=st.floats(0, 1, exclude_max=True), bit=st.integers(0, 7))
def test_any_flipped_bit_inside_an_event_fails(lines, line, place, bit):
    changed = bytearray(lines[line])
    changed[int(place * (len(changed) - 1))] ^= 1 << bit
    Path("log.jsonl").write_bytes(b"".join([*lines[:line], changed, *lines[line + 1 :]]))
    assert not verify("log.jsonl").ok


@pytest.mark.parametrize("command", ["verify", "checkpoint", "repair", "show", "runs", "rank"])
@pytest.mark.parametrize("kind", ["missing", "empty", "truncated", "unrecognised", "foreign"])
def test_an_unusable_file_exits_2_with_one_message(five, cli, command, kind):
    sql("VACUUM INTO 'whole.db'")
    if kind == "foreign":
        with closing(sqlite3.connect("given")) as database:
            database.execute("CREATE TABLE other (x)")
    elif kind != "missing":
        whole = Path("whole.db").read_bytes()
        Path("given").write_bytes({"empty": b"", "truncated": whole[:5000], "unrecognised": b"hello\n"}[kind])
    result = cli(command, "given")
    assert (result.code, result.out) == (2, "")
    assert "given" in result.err
    assert result.err.count("auditcore: ") == 1


def test_a_newer_format_is_refused_by_name(five, cli):
    sql("UPDATE meta SET value = '3' WHERE name = 'format'")
    result = cli("show", STORE)
    assert (result.code, "format 3" in result.err) == (2, True)
