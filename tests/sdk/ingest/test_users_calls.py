"""In tau2-bench the user has tools too. The agent does not answer for those calls."""

import json
from pathlib import Path

import auditcore
from auditcore import Step, Trace
from auditcore._regress.run.results import repeat_record
from support.trace_samples import SCRIPT
from support.trace_writers import FORMATS

RULES = 'rules:\n  - {name: never, tools: delete_*, require: "false"}\n'


def write(name, user_calls):
    results = FORMATS["tau2"](SCRIPT)
    (run,) = results["simulations"]
    for n in range(user_calls):
        asked = {"id": f"u{n}", "name": "delete_app", "arguments": {"app_id": "APP-9041"}}
        run["messages"][2:2] = [
            {"role": "user", "tool_calls": [asked]},
            {"role": "tool", "id": f"u{n}", "content": "Deleted", "requestor": "user"},
        ]
    results["simulations"] = [{**run, "id": f"s{n}"} for n in range(8)]
    Path(name).write_text(json.dumps(results))
    return name


def test_they_are_no_change_and_no_difference_in_calls(cli):
    sources = write("a.json", 0), write("b.json", 9)
    assert cli("diff", *sources, "--fail-on", "changes").code == 0
    found = cli("compare", *sources, "--format", "json").json["differences"]
    assert [difference["text"] for difference in found] == ["steps"]


def test_they_give_no_finding_and_are_not_drafted(cli):
    source = write("b.json", 3)
    assert "delete_app" not in [found.tool for found in auditcore.analyze_run(source, run="s0").findings]
    assert cli("suite", "--from", source, "--out", "suite.yaml").code == 0
    draft = Path("suite.yaml").read_text()
    assert "get_order" in draft and "delete_app" not in draft


def test_they_break_no_rule_unless_a_model_asked_for_them(cli):
    Path("auditcore.yaml").write_text(RULES)
    assert cli("check", write("b.json", 1)).code == 0
    asked = {"id": "c", "type": "function", "function": {"name": "delete_app", "arguments": "{}"}}
    Path("c.json").write_text(json.dumps([{"role": "assistant", "name": "user", "tool_calls": [asked]}]))
    assert cli("check", "c.json").code == 1


def test_a_results_file_keeps_them_apart():
    record = repeat_record(Trace([Step("tool_call", "reboot", agent="user"), Step("tool_call", "pay")]), [])
    assert (record["tool_sequence"], record["metrics"]["steps"]) == (["pay"], 1)
    assert [(step["name"], step["agent"]) for step in record["other_steps"]] == [("reboot", "user")]
