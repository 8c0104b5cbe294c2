"""One violation of the rule file, in one repeat, fails `run`, the diff and the pytest fixture."""

import json
from pathlib import Path

import pytest

import auditcore
from auditcore._report.diff.assertions import AgentRun
from support.rules import call, messages, rule_file

RULES = """
tools:
  get_order: {reads: "order:{order}"}
  refund: {writes: "order:{order}", relies_on: {order: "order:{order}"}}
rules:
  - {name: within the total, tools: refund, require: args.amount <= state.order.total}
  - {name: daily cap, tools: refund, limit: {sum: args.amount, max: 60, within: 24h}}
  - {name: only a warning, tools: refund, forbid: true, else: warn}
  - {name: known accounts, tools: pay, sourced: [account]}
"""
AGENT = """
import itertools, os, auditcore
from auditcore import Step, Trace
repeats = itertools.count()

def agent(task):
    order = {"notes": "long " * 500, "total": 50}
    amount = 55 if next(repeats) == int(os.environ.get("BAD_REPEAT", -1)) else 50
    read = Step("tool_call", "get_order", {"order": "A"}, order)
    return Trace([read, Step("tool_call", "refund", {"order": "A", "amount": amount})])

def crashes(task):
    @auditcore.writes("account:{account}")
    def pay(account): ...
    pay("GB99")
    raise RuntimeError("afterwards")

def invents(messages):
    if len(messages) == 1:
        return Trace([], final_output="Shall I pay GB99?")
    return Trace([Step("tool_call", "pay", {"account": "GB99"})])
"""
BROKEN = 'refund breaks the rule "within the total"'


@pytest.fixture(autouse=True)
def files():
    rule_file(RULES)
    Path("bot.py").write_text(AGENT)
    Path("suite.yaml").write_text("holdout_fraction: 0\ntasks: [{id: a}]")


def refund(amount, order=None):
    return messages(
        call("get_order", order or {"total": 50}, order="A"), call("refund", order="A", amount=amount)
    )


def test_one_bad_repeat_in_ten_fails_the_run_and_the_diff(cli, monkeypatch):
    run = ["run", "--suite", "suite.yaml", "--agent", "bot:agent", "--repeats", 10]
    assert cli(*run, "--rules", "auditcore.yaml", "--out", "good.json").code == 0
    monkeypatch.setenv("BAD_REPEAT", "3")
    run += ["--out", "bad.json"]
    bad = cli(*run, "--rules", "auditcore.yaml")
    assert (bad.code, "9 of 10" in bad.out, BROKEN in bad.out) == (1, True, True)
    assert cli(*run, "--rules", "auditcore.yaml", "--resume", "--fail-on", "none").code == 0
    assert "its rules_digest is" in cli(*run, "--resume").err

    # The order is too long for a results file, so these stand on what `run` saw.
    for baseline, flags in [("good.json", ["--html", "d.html"]), ("bad.json", ["--rules", "auditcore.yaml"])]:
        diff = cli("diff", baseline, "bad.json", "--format", "json", *flags)
        assert [(f["kind"], f["title"], f["basis"]) for f in diff.json["findings"]] == [
            ("rule", BROKEN, "prohibition")
        ]
        assert (diff.code, "in 1 of 10 repeats" in diff.out) == (1, True)
    assert "within the total" in Path("d.html").read_text()
    assert (
        cli("diff", "bad.json", "good.json", "--rules", "auditcore.yaml", "--fail-on", "regressions").code
        == 0
    )

    late = cli("diff", "good.json", "good.json", "--rules", rule_file(RULES.replace("60", "70"), "new.yaml"))
    assert (late.code, "cannot be judged" in late.out, "run --rules" in late.out) == (1, True, True)


def test_a_suite_names_its_rules_from_its_own_folder_and_a_crash_hides_no_violation(cli):
    Path("evals").mkdir()
    Path("evals/suite.yaml").write_text("rules: ../auditcore.yaml\nholdout_fraction: 0\ntasks: [{id: a}]")
    done = cli("run", "--suite", "evals/suite.yaml", "--agent", "bot:crashes", "--format", "json")
    [repeat] = done.json["tasks"]["a"]["repeats"]
    assert (done.code, repeat["error"], [v["rule"] for v in repeat["violations"]]) == (
        1,
        True,
        ["known accounts"],
    )


def test_the_agents_own_reply_is_not_the_users_word(cli):
    tasks = [{"id": "invented", "turns": ["Pay.", "Yes."]}, {"id": "given", "turns": ["Pay GB99.", "Yes."]}]
    Path("suite.json").write_text(
        json.dumps({"rules": "auditcore.yaml", "holdout_fraction": 0, "tasks": tasks})
    )
    done = cli("run", "--suite", "suite.json", "--agent", "bot:invents", "--format", "json")
    assert {name: task["pass_rate"] for name, task in done.json["tasks"].items()} == {
        "invented": 0,
        "given": 1,
    }


def test_a_broken_rule_file_is_refused_before_the_agent_is_imported(cli):
    done = cli(
        "run", "--suite", "suite.yaml", "--agent", "absent:x", "--rules", rule_file("rule: []", "bad.yaml")
    )
    assert (done.code, "bad.yaml: line 1" in done.err, Path("results.json").exists()) == (2, True, False)


def test_the_diff_judges_a_store_with_each_runs_conversation(cli):
    rules = rule_file("rules: [{name: identity first, tools: pay, after: {tool: verify}}]", "after.yaml")
    verify, pay = (auditcore.reads("me", name=name)(lambda: "ok") for name in ("verify", "pay"))

    def record(conversation, tool):
        with auditcore.capture("chat", task="t", conversation=conversation):
            tool()
        return cli("diff", ".auditcore/log.db", ".auditcore/log.db", "--rules", rules).code

    assert [record("one", verify), record("one", pay), record("two", pay)] == [0, 0, 1]


def test_the_fixture_fails_on_a_violation_and_on_a_rule_that_cannot_be_judged():
    run = AgentRun("t", Path.cwd(), False)
    run.add(refund(50))
    run.add(refund(50))
    run.expect(rules="auditcore.yaml", calls={"refund": 1})
    run.add(refund(55))
    run.add(refund(50, {"price": 50}))
    with pytest.raises(AssertionError, match=f"^repeat 3: {BROKEN}.*\nrepeat 4: refund cannot be judged"):
        run.expect(rules="auditcore.yaml")
