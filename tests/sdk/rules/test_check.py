import json
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import pytest

import auditcore
from support.pages import ROOT
from support.rules import call, messages, rule_file

RULES = """
    rules:
      - {name: small, tools: pay, require: args.n <= 100}
      - {name: round, tools: pay, require: args.n % 10 == 0, shadow: true}
      - {name: no deletes, tools: delete_*, forbid: true}
"""


def chat(*turns):
    Path("chat.json").write_text(json.dumps(messages("hi", *turns)))
    return "chat.json"


def rows(document, *fields, kind="violations"):
    return [tuple(row[field] for field in fields) for row in document[kind]]


def test_the_json_of_a_check(cli):
    rule_file(RULES)
    done = cli(
        "check", chat(call("pay", "Error: no", n=500), call("pay", n=5), call("pay")), "--format", "json"
    )
    assert done.code == 1
    assert rows(done.json, "run", "step", "tool", "rule", "outcome", "reason") == [
        ("run-1", 2, "pay", "small", "block", "args.n is 500"),
        ("run-1", 4, "pay", "round", "warn", "args.n is 5"),
    ]
    assert rows(done.json, "name", "applied", "violations", "unknown", kind="rules") == [
        ("small", 3, 1, 1),
        ("round", 3, 1, 1),
        ("no deletes", 0, 0, 0),
    ]
    assert done.json["notes"] == ["No call matches 'delete_*'."]


def test_warnings_and_the_unknown_do_not_fail_it(cli):
    done = cli("check", chat(call("pay", n=5), call("pay")), "--rules", rule_file(RULES, "r.yml"))
    assert done.code == 0
    assert "PASS" in done.out and "1 call could not be fully judged" in done.out


def test_a_misspelt_tool_or_argument_is_pointed_out(cli):
    rule_file("rules: [{name: a, tools: [pay, refnd], sourced: [to, too]}]")
    notes = cli("check", chat(call("pay", to="hi"), call("refund")), "--format", "json").json["notes"]
    assert notes == [
        "No call matches 'refnd'; did you mean 'refund'?",
        "No call that 'a' applied to has the argument 'too'.",
    ]


def test_unusable_input_exits_2(cli):
    assert "auditcore.yaml: No such file" in cli("check", chat()).err
    rule_file(RULES)
    done = cli("check", chat(), "--out", "a.pdf")
    assert (done.code, done.out) == (2, "")


def test_every_form_keeps_users_text_inert(cli):
    rule_file(
        "rules: [{name: <b>a</b>, tools: pay, require: args.to == 'x'}, {name: b, tools: z, forbid: true}]"
    )
    source = chat(call("pay", to="<script>\x1b[2J|@all"))
    done = cli("check", source, "--out", "r.html", "--out", "r.md", "--junit", "r.xml")
    page, markdown = Path("r.html").read_text(), Path("r.md").read_text()
    assert "\x1b" not in done.out + page + markdown
    for text in (page, markdown):
        assert "&lt;script&gt;" in text and "<b>a</b>" not in text and "FAIL" in text
    suite = ElementTree.parse("r.xml").find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "skipped")] == ["2", "1", "1"]
    assert "run-1 step 2" in suite.find("*/failure").get("message")


def test_against_shows_only_what_an_edit_changes(cli):
    source = chat(call("pay", n=500), call("pay", n=80), call("delete_all"))
    old = rule_file(RULES, "old.yaml")
    rule_file("rules: [{name: small, tools: pay, require: args.n <= 50}]")
    done = cli("check", source, "--against", old, "--format", "json")
    assert (done.code, rows(done.json, "step", "rule")) == (1, [(4, "small")])
    assert rows(done.json, "step", "rule", kind="lifted") == [(6, "no deletes")]
    assert "No longer violations" in cli("check", source, "--against", old).out
    rule_file(RULES.replace("small", "renamed"))
    done = cli("check", source, "--against", old, "--format", "json")
    assert (done.code, done.json["violations"], done.json["lifted"]) == (0, [], [])


@pytest.fixture
def shop():
    """Decorated tools, so that the rules find `state` in the gate's own records."""
    balances = {"ann": 100}

    @auditcore.reads("balance:{who}")
    def balance(who):
        return balances[who]

    @auditcore.writes(
        "balance:{who}",
        relies_on={"balance": "balance:{who}"},
        key="{ref}",
        review=lambda action: action.arguments["n"] > 50,
    )
    def pay(who, n, ref):
        balances[who] -= n

    def converse(n, ref, *, conversation="c", read=True):
        with auditcore.capture("shop", conversation=conversation) as run:
            if read:
                balance("ann")
            with suppress(auditcore.ActionBlocked):
                pay("ann", n, ref)
        return run.trace.id

    return converse


def test_a_filter_chooses_what_is_reported_and_keeps_its_history(cli, shop):
    rule_file("""
        rules:
          - {name: read first, tools: pay, after: {tool: balance, same: who}}
          - {name: cap, tools: pay, limit: {sum: args.n, max: 15, within: 1h}}
          - {name: reserve, tools: pay, require: state.balance - args.n >= 85}
    """)
    shop(10, "a", conversation="other")
    shop(10, "a")
    last = shop(10, "b", read=False)
    done = cli("check", "--last", 1, "--format", "json")
    assert (done.code, done.json["runs"]) == (1, 1)
    assert rows(done.json, "run", "rule") == [(last, "cap"), (last, "reserve")]
    assert cli("check", "--format", "json").json["violations"] == done.json["violations"]


def test_a_call_that_was_held_or_approved_does_not_fail_it(cli, shop):
    rule_file("rules: [{name: large, tools: pay, when: args.n > 50, review: true}]")
    with pytest.raises(auditcore.ReviewRequired) as held:
        shop(60, "a")
    auditcore.approve(held.value.review_id, by="finance")
    auditcore.execute(held.value.review_id)
    done = cli("check", "--format", "json")
    assert (done.code, rows(done.json, "outcome", "ran")) == (0, [("review", False)])
    assert rows(done.json, "applied", kind="rules") == [(2,)]
    for test, code in (("review: {people: 2}", 1), ("forbid: true", 1), ("forbid: true, else: review", 0)):
        rule_file(f"rules: [{{name: large, tools: pay, {test}}}]")
        assert cli("check").code == code


def test_the_retail_policy_on_tau_bench(cli, shared):
    """The figures in docs/rules.md."""
    source = shared / "traces" / "more" / "tau-bench" / "retail-grok-4-plain.json"
    found = cli("check", source, "--rules", ROOT / "examples/retail/auditcore.yaml", "--format", "json").json
    flagged = set(rows(found, "run", "step"))
    refused = {
        (trace.id, step.idx)
        for trace in auditcore.runs(source)
        for step in trace.tool_calls
        if step.status == "error" and step.name.startswith(("cancel", "modify", "return", "exchange"))
    }
    assert (len(refused & flagged), len(refused), len(flagged)) == (31, 31, 37)


@pytest.mark.parametrize("untrusted", [False, True])
def test_a_recorded_decorator_says_that_a_read_is_untrusted(cli, untrusted):
    read_mail = auditcore.reads("inbox", name="read_mail", untrusted=untrusted)(lambda: {"iban": "DE-4471"})
    pay = auditcore.writes("account", name="pay")(lambda to: "paid")
    with auditcore.capture("mail"):
        pay(read_mail()["iban"])
    rules = rule_file("rules: [{name: known, tools: pay, sourced: [to]}]")

    violations = cli("check", "--rules", rules, "--format", "json").json["violations"]

    assert [violation["rule"] for violation in violations] == ["known"] * untrusted
