import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

AGENT = """
import collections, json, os
from auditcore import Step, Trace

turns = collections.Counter()

def agent(task):
    plans = json.loads(os.environ["PLANS"])[task]
    turns[task] += 1
    return Trace([Step("tool_call", tool) for tool in plans[turns[task] - 1].split()])
"""
GOOD = "verify issue_refund"


@pytest.fixture
def record(cli, monkeypatch):
    def run(out, expect, **plans):
        Path("bot.py").write_text(AGENT)
        tasks = [{"id": name, "input": name} for name in plans]
        Path("suite.json").write_text(json.dumps({"holdout_fraction": 0, "expect": expect, "tasks": tasks}))
        monkeypatch.setenv("PLANS", json.dumps(plans))
        cli("run", "--suite", "suite.json", "--agent", "bot:agent", "--repeats", 3, "--out", out)
        return out

    return run


def test_one_violation_fails_unless_the_baseline_had_it_too(cli, record):
    # The baseline is older than the rules.
    base = record(
        "base.json", {}, kept=[GOOD] * 3, ordered=[GOOD] * 3, known=[GOOD, GOOD, "verify delete_user"]
    )
    now = record(
        "now.json",
        {"forbid": "delete_*", "order": "verify before issue_*"},
        kept=[GOOD, GOOD, f"{GOOD} delete_user"],
        ordered=[GOOD, "issue_refund verify", GOOD],
        known=[GOOD, "verify delete_user", "verify delete_user"],
        new=[GOOD, GOOD, "delete_user"],
    )
    finished = cli("diff", base, now, "--fail-on", "regressions", "--format", "json", "--junit", "d.xml")
    findings = finished.json["findings"]
    assert [(f["kind"], f["tool"], f["tasks"], f["basis"]) for f in findings] == [
        ("forbid", "delete_user", ["kept", "new"], "prohibition"),
        ("order", "issue_refund", ["ordered"], "prohibition"),
    ]
    assert [change["text"] for change in findings[0]["changes"]] == [
        "called delete_user, which is forbidden (in 1 of 3 repeats; before, 0 of 3)",
        "called delete_user, which is forbidden (in 1 of 3 repeats; the task is new)",
    ]
    assert (finished.code, finished.json["summary"]["regressions"]) == (1, 3)
    failed = [case.get("name") for case in ElementTree.parse("d.xml").iterfind("*/testcase[failure]")]
    assert failed == ["kept", "ordered", "new"]
    assert cli("diff", now, now, "--fail-on", "changes").code == 0
    assert cli("diff", base, now, "--fail-on", "none").code == 0
