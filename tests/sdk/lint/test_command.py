import json
import subprocess
import sys
from importlib.metadata import EntryPoints
from pathlib import Path

import jsonschema
import pytest

from auditcore import InputError, analyze_plan
from support.plans import node, volatile

NASTY = 'x"] <img src=y> [a](b) @team `c` %%{init}%% \x1b[31m\n# z'


def write_plan(*nodes):
    Path("plan.json").write_text(json.dumps({"nodes": list(nodes)}, indent=1))
    return "plan.json"


@pytest.fixture
def stale():
    pay = node(1, name="pay", reads=[volatile("price:{sku}", producer=0)], writes="order")
    return write_plan(node(0, name="quote", reads=[volatile("price:{sku}")], fork="unknown"), pay)


def settings(text):
    Path("pyproject.toml").write_text(f"[tool.auditcore.lint]\n{text}")


def test_text(cli, stale):
    result = cli("lint", stale, "--select", "missing_revalidation_barrier")
    assert result.code == 1
    assert result.out.splitlines()[:7] == [
        "plan.json:16: warning: missing_revalidation_barrier (CWE-367)",
        "  'pay' acts on 'price:{sku}' as of 'quote', which may have changed: "
        "on this path nothing checks it again",
        "  path: quote -> pay",
        "  fix: Read 'price:{sku}' with `revalidates: true` at 'pay', or on every path to it.",
        "",
        "Not known:",
        "  'quote': where it leads is not known",
    ]
    assert result.out.endswith("1 finding in 2 nodes; 1 thing not known.\n")


def test_json(cli, stale):
    document = cli("lint", stale, "--format", "json").json
    assert (document["status"], document["keystone"], document["risk"]) == ("findings", 0, None)
    assert [(f["lint"], f["node"], f["name"], f["resource"], f["path"]) for f in document["findings"]] == [
        ("write_with_no_prior_read", 1, "pay", "order", []),
        ("missing_revalidation_barrier", 1, "pay", "price:{sku}", [0, 1]),
    ]
    assert [(unknown["name"], unknown["what"]) for unknown in document["unknown"]] == [("quote", "targets")]


def test_sarif(cli, stale, shared):
    settings('ignore = [{lint = "write_with_no_prior_read", node = "pay", reason = "orders are new"}]')
    log = cli("lint", stale, "--format", "sarif").json
    jsonschema.validate(log, json.loads((shared / "cases" / "sarif-schema-2.1.0.json").read_text()))
    (run,) = log["runs"]
    (found,), (ignored,) = run["results"], run["properties"]["ignored"]
    rule = run["tool"]["driver"]["rules"][found["ruleIndex"]]
    assert (rule["id"], rule["properties"]["tags"]) == (found["ruleId"], ["external/cwe/cwe-367"])
    assert found["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "plan.json"},
        "region": {"startLine": 16},
    }
    steps = found["codeFlows"][0]["threadFlows"][0]["locations"]
    assert [step["location"]["message"]["text"] for step in steps] == ["quote", "pay"]
    assert ignored["suppressions"][0]["justification"] == "orders are new"
    assert len(run["invocations"][0]["toolExecutionNotifications"]) == 1


def test_mermaid_draws_both_layers(cli, stale):
    lines = [line.strip() for line in cli("lint", stale, "--format", "mermaid").out.splitlines()]
    assert lines[:5] == [
        "flowchart TD",
        'n0(["quote"])',
        'n1(["pay writes order"])',
        "n0 --> n1",
        'n1 -.->|"price#58;#123;sku#125;"| n0',
    ]
    assert {"class n1 finding", "class n0 unknown"} <= set(lines)


@pytest.mark.parametrize(
    ("form", "active"),
    [
        ("text", ["\x1b", "\n# z"]),
        ("markdown", ["\x1b", "\n# z", "<img", "[a](b)", "@team", "`c`"]),
        ("mermaid", ["\x1b", "\n# z", "<img", 'x"', "%%", "`"]),
    ],
)
def test_names_stay_text(cli, form, active):
    first = node(0, name=NASTY, reads=[volatile(NASTY)], fork="unknown")
    second = node(1, name=NASTY, reads=[volatile(NASTY, producer=0)], writes=NASTY)
    out = cli("lint", write_plan(first, second), "--format", form).out
    assert "img" in out
    assert [text for text in active if text in out] == []


def test_exit_codes(cli):
    assert cli("lint", write_plan(node(0)), "--strict").code == 0
    unknown = cli("lint", write_plan(node(0, fork="unknown")))
    assert (unknown.code, "Incomplete" in unknown.out, "clean" in unknown.out.lower()) == (0, True, False)
    assert cli("lint", "plan.json", "--strict").code == 1


def test_a_note_does_not_fail(cli, stale):
    settings('select = "write_with_no_prior_read"\nseverity = {write_with_no_prior_read = "note"}')
    result = cli("lint", stale, "--format", "json")
    assert (result.code, [finding["severity"] for finding in result.json["findings"]]) == (0, ["note"])
    assert cli("lint", stale, "--select", "missing_revalidation_barrier").code == 1


def test_ignores(cli):
    settings(
        """ignore = [
            {lint = "scope_vs_snapshot", node = "pay*", resource = "ledger:{x}", reason = "one shared key"},
            {lint = "scope_vs_snapshot", node = 5, reason = "outdated"},
        ]"""
    )
    own = {"write_with_no_prior_read": "orders are new"}
    plan = write_plan(node(0, name="pay_out", scope=["ledger:{id}", "payroll"], writes="order", ignore=own))
    document = cli("lint", plan, "--format", "json").json
    assert [finding["resource"] for finding in document["findings"]] == ["payroll"]
    assert [finding["reason"] for finding in document["ignored"]] == ["orders are new", "one shared key"]
    assert document["notes"] == ["The ignore of scope_vs_snapshot at 5 matches no finding here."]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('selct = ["unguarded_write"]', "unknown key 'selct'; did you mean 'select'?"),
        ('select = ["unguarded"]', "unknown lint 'unguarded'; did you mean 'unguarded_write'?"),
        ("select = []", "should have at least 1 item"),
        ('severity = {unguarded_write = "eror"}', "did you mean 'error'?"),
        ('severity = {unguarded = "error"}', "did you mean 'unguarded_write'?"),
        ('ignore = [{lint = "unguarded_write", node = "pay"}]', "ignore[0]: the key 'reason' is missing"),
    ],
)
def test_bad_settings(cli, stale, text, message):
    settings(text)
    result = cli("lint", stale)
    assert (result.code, result.err.startswith("auditcore: [tool.auditcore.lint]: ")) == (2, True)
    assert message in result.err


def test_runs(cli):
    call = {"id": "1", "type": "function", "function": {"name": "refund", "arguments": "{}"}}
    Path("run.json").write_text(json.dumps([{"role": "assistant", "tool_calls": [call]}]))
    document = cli("lint", write_plan(node(0, name="quote")), "--runs", "run.json", "--format", "json").json
    assert (document["status"], [step["name"] for step in document["unplanned"]]) == (
        "incomplete",
        ["refund"],
    )


def test_what_a_module_prints_stays_out_of_the_json():
    Path("my_app.py").write_text(f"print('starting')\nplan = {{'nodes': [{node(0)!r}]}}")
    command = [Path(sys.executable).with_name("auditcore"), "lint", "my_app:plan", "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (json.loads(done.stdout)["plan"], done.stderr) == ("my_app:plan", "starting\n")


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("missing.yaml", "missing.yaml: No such file"),
        ("my_app.py", "name the object to lint, as in my_app:graph"),
        ("no_such_module:graph", "cannot import no_such_module"),
        ("json:graph", "has no attribute 'graph'"),
        ("json:loads", "found a function; if it builds the app, lint what it returns"),
    ],
)
def test_unusable_targets(cli, monkeypatch, target, message):
    monkeypatch.setattr(sys, "path", list(sys.path))
    result = cli("lint", target)
    assert (result.code, message in result.err) == (2, True), result.err


@pytest.mark.parametrize("form", [lambda flow: flow, lambda flow: flow()], ids=["class", "instance"])
def test_a_missing_adapter_is_named(monkeypatch, form):
    monkeypatch.setattr("auditcore._inputs.frameworks.entry_points", lambda group: EntryPoints())
    flow = type("Payments", (type("Flow", (), {"__module__": "crewai.flow"}),), {})
    with pytest.raises(InputError, match=r"pip install ./packages/auditcore-sdk ./packages/auditcore-crewai"):
        analyze_plan(form(flow))


def test_the_page_shows_the_findings_and_names_stay_text(cli):
    plan = write_plan(node(0, name=NASTY, writes="order"))
    result = cli("lint", plan, "--html", "out/plan.html", "--format", "json")
    assert (result.code, result.json["findings"][0]["lint"]) == (1, "write_with_no_prior_read")
    page = Path("out/plan.html").read_text()
    assert "write_with_no_prior_read" in page
    assert "&lt;img src=y&gt;" in page
    assert "<img" not in page
