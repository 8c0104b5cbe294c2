"""Every change to a bundle fails, in `auditcore verify` and in the verifier that the docs print."""

import hashlib
import json
import random
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from cryptography.exceptions import InvalidSignature

import auditcore
from auditcore._log.bundles.check import verify_source
from auditcore._log.signing.keys import local_signer
from auditcore._log.statements import sign_statement
from support import bundles
from support.bundles import envelope, files_of, lines_of, repack
from support.refunds import get_order, refund, serve

verify_bundle = bundles.documented_verifier()


@pytest.fixture(autouse=True)
def bundle(cli, own_folder):
    """b.zip has event 2, a read of an earlier run, and events 7 to 11. all.zip has the whole log."""
    with auditcore.capture("chat", "thread"):
        get_order("o1", "Ada")
    with auditcore.capture("chat", "other"):
        pass
    with auditcore.capture("chat", "thread") as run:
        refund("o1", "Ada", 5)
    serve("s2", "Bob", "o2")
    assert cli("export", "--run", run.id, "--out", "b.zip").code == 0
    assert cli("export", "--out", "all.zip").code == 0
    assert [line["seq"] for line in lines_of("b.zip")] == [2, 7, 8, 9, 10, 11]


@pytest.fixture
def fails(cli):
    def check(message):
        result = cli("verify", "b.zip")
        assert result.code == 1 and message in result.out, result
        with pytest.raises((InvalidSignature, KeyError, ValueError)):
            verify_bundle("b.zip", [{"public_key": cli("key").out, "roles": bundles.ROLES}])

    return check


def put_events(lines):
    data = "".join(json.dumps(line) + "\n" for line in lines).encode()
    repack("b.zip", {**files_of("b.zip"), "events.jsonl": data})


def sign_again(**changes):
    """What an exporter who holds a trusted key could do."""
    files = files_of("b.zip")
    old = json.loads(files.pop("statement.json"))
    claims = {name: old[name] for name in old.keys() - {"v", "type", "at", "key", "signature"}}
    claims |= {"files": {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}, **changes}
    statement = sign_statement(local_signer(create=False), "bundle", **claims)
    repack("b.zip", {"statement.json": json.dumps(statement), **files})


def edit(position, part, change):
    def edited(lines):
        lines[position][part] = change(lines[position][part])
        return lines

    return edited


CHANGES = {
    "content": (edit(2, "content", lambda text: text.replace("Ada", "Eve")), "event 8: its content"),
    "borrowed content": (edit(0, "content", lambda text: text.replace("Ada", "Eve")), "event 2: its content"),
    "envelope": (
        edit(3, "envelope", lambda t: t.replace("committed", "no_effect")),
        "event 9: its signature",
    ),
    "salt": (edit(1, "salt", lambda _: "00" * 16), "event 7: its content"),
    "blanked": (
        lambda ls: [*ls[:3], {**ls[3], "salt": None, "content": None}, *ls[4:]],
        "event 9: its content is",
    ),
    "borrowed blanked": (
        lambda ls: [{**ls[0], "salt": None, "content": None}, *ls[1:]],
        "event 2: its content is",
    ),
    "borrowed dropped": (lambda lines: lines[1:], "event 2: it is missing"),
    "first dropped": (lambda lines: [lines[0], *lines[2:]], "event 8: number 1 of its run"),
    "middle dropped": (lambda lines: [*lines[:3], *lines[4:]], "event 10: number 3 of its run"),
    "last dropped": (lambda lines: lines[:-1], "its end is missing: 4 of 5"),
    "all dropped": (lambda _: [], "its end is missing: 0 of 5"),
    "repeated": (lambda lines: [*lines, lines[-1]], "event 11: it is repeated"),
    "moved": (lambda lines: [*lines[1:], lines[0]], "event 2: it is repeated or out of order"),
    "another run's added": (
        lambda lines: [*lines, lines_of("all.zip")[11]],
        "event 12: the statement does not",
    ),
    "proof": (edit(0, "before", lambda nodes: [[1, "00" * 32]]), "does not lead to the signed root"),
    "position": (edit(5, "seq", lambda seq: seq + 1), "does not lead to the signed root"),
    "junk added": (lambda lines: [*lines, {}], "line 7 is not an event"),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_changed_event_is_named(fails, name):
    change, message = CHANGES[name]
    put_events(change(lines_of("b.zip")))
    fails(message)
    sign_again()
    fails(message)


def test_an_exporter_cannot_leave_out_a_read_or_misstate_the_count(fails):
    sign_again(counts={"runs": 1, "actions": 0, "events": 6})
    fails("its counts differ")
    put_events(lines_of("b.zip")[1:])
    sign_again(borrowed=[], counts={"runs": 1, "actions": 1, "events": 5})
    fails("event 2: it is missing, and event 8 rests on it")


def test_a_later_event_of_the_run_cannot_be_added(cli, fails):
    auditcore.undo(envelope(lines_of("b.zip")[2])["action"], by="Eve")
    cli("export", "--out", "all.zip")
    put_events([*lines_of("b.zip"), lines_of("all.zip")[-2]])
    fails("ends before it by the statement")


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("report.md", b"PASS", "report.md: it does not match"),
        ("actions.csv", b"", "actions.csv: it does not match"),
        ("actions.csv", None, "actions.csv: it is missing"),
        ("events.jsonl", None, "events.jsonl: it is missing"),
        ("statement.json", None, "statement.json: it is missing"),
        ("../notes.txt", b"hello", "../notes.txt: the statement does not list it"),
    ],
)
def test_a_changed_file_is_named(fails, name, data, message):
    files = {**files_of("b.zip"), name: data}
    repack("b.zip", {name: data for name, data in files.items() if data is not None})
    fails(message)


def test_a_changed_statement(fails):
    files = files_of("b.zip")
    repack("b.zip", {**files, "statement.json": files["statement.json"].replace(b'"runs": 1', b'"runs": 2')})
    fails("the signature of the bundle does not match")


def test_another_key(fails, cli, monkeypatch):
    monkeypatch.setenv("AUDITCORE_KEY", "other.pem")
    cli("key", "--create")
    fails("is not trusted")


def test_a_second_copy_that_another_tool_would_show(cli):
    files = files_of("b.zip")
    with zipfile.ZipFile("b.zip", "a") as archive, pytest.warns(UserWarning, match="Duplicate"):
        archive.writestr("report.md", "PASS")
    assert "report.md: it is in the bundle twice" in cli("verify", "b.zip").out

    with zipfile.ZipFile("b.zip", "w") as archive:
        for name, data in {**files, "unlisted.md": "PASS"}.items():
            archive.writestr(name, data)
        archive.filelist.pop()
    assert "not those that the ZIP directory lists" in cli("verify", "b.zip").out

    repack("b.zip", {**files, "statement.json": b'{"counts": 0,' + files["statement.json"][1:]})
    assert "not the statement of a bundle" in cli("verify", "b.zip").out


def test_a_changed_byte_fails_or_changes_no_file():
    whole, files, chosen = Path("b.zip").read_bytes(), files_of("b.zip"), random.Random(0)
    directory = whole.index(b"PK\x01\x02")
    spans = [range(start := whole.index(data), start + len(data)) for data in files.values()]
    for place in [*range(4, 50), *chosen.sample(range(spans[1].stop), 100), *range(directory, len(whole), 2)]:
        Path("x.zip").write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        with suppress(auditcore.InputError):
            assert not (verify_source("x.zip").ok and any(place in span for span in spans))
            auditcore.runs("x.zip")


def test_a_cut_file(cli):
    Path("b.zip").write_bytes(Path("b.zip").read_bytes()[:3000])
    assert (cli("verify", "b.zip").code, cli("show", "b.zip").code) == (1, 2)
    assert "cut short" in cli("show", "b.zip").err


def test_unpacked_and_packed_again_it_still_verifies(cli):
    repack("renamed", dict(sorted(files_of("b.zip").items())), zipfile.ZIP_DEFLATED)
    assert cli("verify", "renamed").code == 0


def test_what_unpacks_past_the_limit_is_refused(cli):
    repack("b.zip", {**files_of("b.zip"), "events.jsonl": bytes(5_000_000)}, zipfile.ZIP_DEFLATED)
    auditcore.configure(max_file_bytes=1_000_000)
    for command in ("verify", "show"):
        refused = cli(command, "b.zip")
        assert refused.code == 2 and "unpacked: larger than the limit" in refused.err


def test_other_unusable_input(cli):
    repack("other.zip", {"a.txt": "a"})
    assert "not an auditcore bundle" in cli("verify", "other.zip").err
