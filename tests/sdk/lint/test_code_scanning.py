"""SARIF by the rules of GitHub's code scanning."""

import sys
from pathlib import Path

import pytest

import auditcore

APP = """\
import auditcore
from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel
from vendor_tools import wire

@auditcore.writes("invoice:{invoice}")
def pay(invoice: str):
    "Pay."

graph = create_agent(FakeListChatModel(responses=[""]), [pay, wire])
"""
VENDOR = """\
import auditcore

@auditcore.writes("wire:{to}")
def wire(to: str):
    "Wire."
"""
PLAN = {"nodes": [{"idx": 0, "agent": "a", "kind": "tool_call", "writes": ["order"]}]}


def places(document):
    """The URI and line of every location, wherever it stands."""
    if isinstance(document, dict) and "logicalLocations" in document:
        place = document["physicalLocation"]
        yield place["artifactLocation"]["uri"], place["region"]["startLine"]
    elif isinstance(document, dict | list):
        for part in document.values() if isinstance(document, dict) else document:
            yield from places(part)


def test_every_location_is_in_the_users_code_from_the_repositorys_root(cli, monkeypatch):
    pytest.importorskip("langchain")
    installed, service = Path(".venv/lib/site-packages").resolve(), Path("my service")
    for folder in (installed, service, Path(".git")):
        folder.mkdir(parents=True)
    (installed / "vendor_tools.py").write_text(VENDOR)
    (service / "scanned_app.py").write_text(APP)
    monkeypatch.syspath_prepend(installed)
    monkeypatch.chdir(service)

    (run,) = cli("lint", "scanned_app:graph", "--format", "sarif").json["runs"]
    del sys.modules["vendor_tools"]

    file = "my%20service/scanned_app.py"
    unguarded = [result["locations"] for result in run["results"] if result["ruleId"] == "unguarded_write"]
    assert sorted(places(unguarded)) == [(file, 6), (file, 10)]
    assert {uri for uri, _ in places(run)} == {file}


def test_a_plan_made_in_code_is_shown_where_it_was_linted():
    script = Path("check.py")
    script.write_text("import auditcore\nlog = auditcore.analyze_plan(plan).to_sarif()\n")
    exec(compile(script.read_text(), script, "exec"), names := {"plan": PLAN})
    assert list(places(names["log"])) == [("check.py", 2)]


def test_every_rule_explains_itself():
    for rule in auditcore.analyze_plan(PLAN).to_sarif()["runs"][0]["tool"]["driver"]["rules"]:
        assert len(rule["shortDescription"]["text"]) + 2 < len(rule["fullDescription"]["text"]) <= 1024
        assert rule["help"]["text"].partition("If it does not apply")[0].strip()
