"""`auditcore report`, and what it says about the log."""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import auditcore
from auditcore._log.signing.keys import new_key_pem
from support.reports import HOSTILE, decide, hostile_plan, hostile_store, long_chat, pay
from support.shop import Shop


def report(cli, *arguments):
    finished = cli("report", *arguments, "--format", "json")
    assert finished.code == (finished.json["log"]["state"] == "failed"), finished.err
    return finished.json


def test_it_names_the_key_that_the_log_verified_with(cli, store):
    pay(falls_to=3000)
    key = cli("key", "--format", "json").json["id"]
    assert report(cli)["log"]["keys"] == [key]
    assert re.search(rf"Log verified +\d+ events, signed with key {key}", cli("report").out)


def test_a_changed_log_does_not_pass(cli):
    pay()
    assert report(cli)["verdict"] == "PASS"
    with closing(sqlite3.connect(".auditcore/log.db")) as database, database:
        database.execute("UPDATE events SET content = CAST(replace(content, '4200', '42') AS BLOB)")
    found = report(cli)
    assert (found["verdict"], found["log"]["state"]) == ("REVIEW", "failed")
    assert found["findings"][0]["rule"] == "log_not_verified"
    assert re.match(r"event \d+", found["findings"][0]["detail"])
    assert report(cli, "--no-verify")["log"]["state"] == "unchecked"


def test_someone_elses_log_needs_their_key(cli, monkeypatch):
    run = pay()
    Path("theirs.pem").write_text(cli("key").out)
    assert cli("export", "--run", run, "--out", "bundle.zip").code == 0
    monkeypatch.setenv("AUDITCORE_KEY", "mine.pem")
    log = report(cli, ".auditcore/log.db")["log"]
    assert log["state"] == "unchecked" and "no key to trust" in log["detail"]
    Path("mine.pem").write_bytes(new_key_pem())
    for source in (".auditcore/log.db", "bundle.zip"):
        assert report(cli, source)["log"]["state"] == "failed"
        assert report(cli, source, "--key", "theirs.pem")["log"]["state"] == "verified"
    assert auditcore.AuditReport.from_source(key="theirs.pem").headline_verdict == "PASS"


def test_a_checkpoint_is_named(cli):
    pay()
    assert "cut tail" in report(cli)["log"]["detail"]
    Path("checkpoint.json").write_text(cli("checkpoint").out)
    assert "reaches the checkpoint" in report(cli, "--checkpoint", "checkpoint.json")["log"]["detail"]


def test_sources_that_are_no_store(cli):
    record, _, _ = decide(sink=auditcore.MemorySink())
    decide(sink=auditcore.FileSink("signed.jsonl"))
    Path("unsigned.jsonl").write_text(json.dumps(record.to_dict()) + "\n")
    Path("chat.json").write_text(json.dumps(long_chat(6)))
    states = [
        report(cli, name)["log"]["state"] for name in ("signed.jsonl", "unsigned.jsonl", "chat.json", ".")
    ]
    assert states == ["verified", "unsigned", "unsigned", "unchecked"]
    assert report(cli, "unsigned.jsonl")["actions"][0]["record_id"] == record.record_id


def test_it_takes_a_run_and_the_filters(cli):
    good, stale = pay(), pay(invoice="INV-2", falls_to=1)
    assert [(run["id"], run["verdict"]) for run in report(cli)["runs"]] == [(good, "PASS"), (stale, "REVIEW")]
    assert "1 of 2 runs needs a look" in cli("report").out
    assert report(cli, "--run", good[:10])["verdict"] == "PASS"
    assert [finding["run"] for finding in report(cli, "--status", "blocked")["findings"]] == [stale]
    assert report(cli, "--tool", "no_such_tool")["verdict"] == "EMPTY"


@pytest.mark.parametrize(("name", "start"), [("r.html", "<!doctype html>"), ("new/R.MD", "# Friday")])
def test_the_suffix_picks_the_files_form(cli, name, start):
    pay(amount=20_000)
    finished = cli("report", "--out", name, "--title", "Friday")
    assert (finished.code, finished.err) == (0, f"Wrote {name}\n")
    assert "BLOCK: 1 finding" in finished.out
    assert Path(name).read_text("utf-8").startswith(start)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.json"], "missing.json: No such file"),
        (["--out", "r.pdf"], "prints to PDF"),
        (["--out", "r.txt"], "must end in .html or .md"),
        (["--run", "zzz"], "there is no run"),
        (["--key", "missing.pem"], "missing.pem"),
        (["--key", "missing.pem", "--no-verify"], "cannot be used with"),
        (["chat.json", "--key", "key.pem"], "not an auditcore store"),
        (["--out", "chat.json/r.md"], "cannot write"),
    ],
)
def test_unusable_input(cli, arguments, cause):
    pay()
    Path("chat.json").write_text(json.dumps(long_chat(4)))
    Path("key.pem").write_text(cli("key").out)
    finished = cli("report", *arguments)
    assert (finished.code, finished.out) == (2, "")
    assert cause in finished.err and finished.err.count("\n") == 1


def test_markdown_fits_in_a_comment_and_says_what_it_left_out():
    shop = Shop()
    with auditcore.capture("payables"):
        shop.get_budget()
        for n in range(60):
            with pytest.raises(auditcore.ActionBlocked):
                shop.pay(f"{n}" + "<&>" * 500, 20_000)
    report = auditcore.AuditReport.from_source()
    text = report.to_markdown()
    assert len(text.encode()) < 65_536
    shown = len(re.findall(r"^### \S+ HIGH", text, re.MULTILINE))
    assert shown and f"Not shown: {len(report.to_dict()['findings']) - shown} more findings" in text


def test_users_text_stays_text_in_the_terminal_in_markdown_and_in_json(cli):
    run = hostile_store()
    plan = auditcore.analyze_plan(hostile_plan())
    for one in (None, run):
        made = auditcore.AuditReport.from_source(run=one, pre=plan, title=HOSTILE)
        assert "[red]rich[/red]" in made.summary()
        for text in (made.summary(), made.to_markdown()):
            assert text.replace("\n", "").isprintable()
        blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(made.to_markdown())
        inline = [token for block in blocks for token in block.children or ()]
        assert not {block.type for block in blocks} & {"html_block", "fence", "code_block", "blockquote_open"}
        assert {token.type for token in inline} <= {"text", "strong_open", "strong_close", "code_inline"}
        written = [token.content for token in inline if token.type == "text"]
        assert any("<script>alert(2)</script>" in text and "**bold** `code` |" in text for text in written)
        assert not any("@everyone" in token.content or token.content == "code" for token in inline)
    assert report(cli, "--run", run)["runs"][0]["name"] == HOSTILE
    assert cli("report", "--format", "json").out.isascii()


def test_a_real_file_of_200_runs(cli, shared):
    source = shared / "traces/tau-bench/gpt-4o-airline.json"
    found = report(cli, source)
    assert len(found["runs"]) == 200
    assert all(run["verdict"] == "REVIEW" for run in found["runs"] if not run["passed"])
    assert {"PASS", "REVIEW"} == {run["verdict"] for run in found["runs"]}
