import json
import os
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from auditcore import InputError
from auditcore._rules.file.loading import load_rules
from auditcore._rules.file.watching import RuleWatcher
from support.pages import ROOT
from support.rules import rule_file, rules_of

RULE = "rules:\n  - name: a\n    tools: pay\n"
RELIES = "tools:\n  pay: {writes: x, relies_on: {order: 'order:{id}'}}\n"


@pytest.mark.parametrize(
    ("text", "line", "advice"),
    [
        ("rule: []", 1, "did you mean 'rules'?"),
        ("# nothing\nrules:\n", 2, "no tools and no rules"),
        (RULE + "    requires: x", 4, "did you mean 'require'?"),
        (RULE, 2, "has no test"),
        (RULE + "    forbid: true\n    review: true", 4, "one test"),
        (RULE + "    forbid: false", 4, "True"),
        (RULE + "    review: false", 4, "found false"),
        (RULE + "    review: {people: 0}", 4, "greater than or equal to 1"),
        (RULE + "    review: true\n    else: block", 5, "forbid: true"),
        (RULE + "    forbid: true\n    else: blok", 5, "did you mean 'block'?"),
        (RULE + "    forbid: true\n    when:", 5, "empty"),
        (RULE + "    require: arg.amount > 1", 4, "did you mean 'args'?"),
        (RULE + "    require: len(args.to) > 1", 4, "did you mean 'size'?"),
        (RULE + "    require: args.to.startswith('a')", 4, "did you mean 'startsWith'?"),
        (RULE + "    require: args.a > 1 and args.b", 4, "write && for and"),
        (RULE + "    require: args.a = 1", 4, "write == to compare"),
        (RULE + "    require: result == 1", 4, "unknown name 'result'"),
        (RULE + "    require: size(args.to)", 4, "expected true or false"),
        (RULE + "    require: labels.tier > 2", 4, "types do not fit"),
        (RULE + "    require: size(seen) > 1", 4, "name of a tool"),
        (RELIES + RULE + "    require: state.ordr.paid", 6, "did you mean 'order'?"),
        (RULE + "    after: usr", 4, "did you mean 'user'?"),
        (RULE + "    after: verify", 4, "{tool: verify}"),
        (RULE + "    after:\n      tool: a\n      sme: b", 6, "did you mean 'same'?"),
        (RULE + "    sourced: to, cc", 4, "[to, cc]"),
        (RULE + "    sourced: args.to", 4, "alone: to"),
        (RULE + "    limit: {max: 1, within: 24}", 4, "a duration such as"),
        (RULE + "    limit: {max: 1, within: 1M}", 4, "minutes or months"),
        (RULE + "    limit: {max: -1, within: run}", 4, "greater than or equal to 0"),
        (RULE + "    limit: {max: .nan, within: run}", 4, "limit.max"),
        (RULE + "    limit: {max: 1}", 4, "'within' is missing"),
        (RULE + "    limit: {max: 1, within: run, per: state.x}", 4, "from args or labels"),
        (RULE + "    forbid: true\n  - {name: a, tools: b, forbid: true}", 5, "first on line 2"),
        ("tools:\n  a:\n    reads: x\n    key: y", 4, "for a tool that writes"),
        ("tools:\n  a:\n    writes: 'order:{'", 3, "template"),
        ("tools:\n  a:\n    no_effect: args.x", 3, "unknown name 'args'"),
    ],
)
def test_a_mistake_is_named_with_its_line(text, line, advice):
    with pytest.raises(InputError) as raised:
        rules_of(text)
    assert f"auditcore.yaml: line {line}: " in str(raised.value)
    assert advice in str(raised.value)


def test_the_digest_follows_the_meaning_and_not_the_layout():
    plain = rules_of(RULE + "    forbid: true\n").digest
    saved = "\ufeff# ours\r\n\r\nrules: [{tools: pay, name: a, forbid: true}]\r\n"
    Path("saved.yml").write_bytes(saved.encode())
    assert load_rules("saved.yml").digest == plain
    assert rules_of(RULE + "    forbid: true\n    else: warn").digest != plain


def test_a_tool_takes_each_option_from_its_own_entry_and_then_from_globs():
    rules = rules_of("""
        tools:
          fetch_*: {reads: web, untrusted: true}
          fetch_page: {reads: "page:{url}"}
          fetch_and_save: {writes: disk}
        rules: [{name: a, tools: delete_*, forbid: true}]
    """)
    page = rules.tool("fetch_page")
    assert (page.options.reads.text, page.options.untrusted, page.gated) == ("page:{url}", True, False)
    saving = rules.tool("fetch_and_save")
    assert (saving.options.reads, saving.options.untrusted, saving.gated) == (None, True, True)
    assert rules.tool("delete_user").gated
    assert rules.unmatched(["fetch_page", "fetch_and_save"]) == ["delete_*"]


def test_the_published_schema_is_current_and_fits_the_example(cli):
    schema = cli("check", "--schema").json
    assert schema == json.loads((ROOT / "docs" / "rules.schema.json").read_text())
    example = (ROOT / "examples" / "retail" / "auditcore.yaml").read_text()
    assert len(example.splitlines()) <= 100
    jsonschema.validate(YAML(typ="safe").load(example), schema)
    for wrong in ({}, {"forbid": True, "review": True}, {"forbid": True, "els": "warn"}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({"rules": [{"name": "a", "tools": "b", **wrong}]}, schema)


def test_the_expression_library_is_imported_only_for_an_expression():
    rule_file(RULE + "    forbid: true")
    code = (
        "import sys, auditcore._rules.recorded.check, auditcore._rules.file.watching as w;"
        "w.RuleWatcher('auditcore.yaml').current(); sys.exit('cel_expr_python' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def forbidding(tool, *, old=False):
    rule_file(f"rules: [{{name: a, tools: {tool}, forbid: true}}]")
    if old:
        os.utime("auditcore.yaml", (1e9, 1e9))


def test_a_watcher_raises_until_there_has_been_a_good_file():
    watcher = RuleWatcher("auditcore.yaml")
    with pytest.raises(InputError, match="No such file"):
        watcher.current()
    rule_file("rules: [")
    for _ in range(2):
        with pytest.raises(InputError, match="line"):
            watcher.current()
    forbidding("pay")
    assert watcher.current().tool("pay").gated


@pytest.mark.parametrize("old", [False, True])
def test_a_watcher_picks_up_an_edit_of_the_same_size(old):
    forbidding("aaa", old=old)
    watcher = RuleWatcher("auditcore.yaml")
    assert watcher.current() is watcher.current()
    forbidding("bbb")
    assert watcher.current().tool("bbb").gated


def test_a_bad_edit_leaves_the_last_good_rules_in_force_with_one_alert():
    alerts = []
    forbidding("pay")
    watcher = RuleWatcher("auditcore.yaml", alerts.append)
    good = watcher.current()
    rule_file(RULE + "    forbd: true")
    assert watcher.current() is watcher.current() is good
    assert len(alerts) == 1 and "line 4" in alerts[0] and good.digest[:12] in alerts[0]
    Path("auditcore.yaml").unlink()
    assert watcher.current() is watcher.current() is good
    assert len(alerts) == 2 and "No such file" in watcher.problem
    forbidding("send")
    assert watcher.current().tool("send").gated and watcher.problem is None


MANY_MISTAKES = """\
shadw: true
tools:
  get_order: {reeds: "order:{id}", volatile: maybe}
  pay: {writes: "invoice:{", no_effect: reslt == 1}
rules:
  - name: a
    tool: pay
    forbid: true
  - name: b
    tools: pay
    when: arg.amount > 1
    require: len(args.to) > 1
    else: blok
  - {name: b, tools: pay, limit: {maxx: 1, within: run}}
  - just a text
  - {name: sound, tools: pay, forbid: true}
"""


def test_every_mistake_is_named_once_in_the_order_of_the_file():
    with pytest.raises(InputError) as refusal:
        load_rules(rule_file(MANY_MISTAKES))

    expected = [
        (1, "did you mean 'shadow'?"),
        (3, "did you mean 'reads'?"),
        (3, "expected true or false"),
        (4, "template"),
        (4, "did you mean 'result'?"),
        (7, "did you mean 'tools'?"),
        (11, "did you mean 'args'?"),
        (12, "did you mean 'size'?"),
        (13, "did you mean 'block'?"),
        (14, "did you mean 'max'?"),
        (14, "duplicate name 'b', first on line 9"),
        (15, "expected a mapping"),
    ]
    for said, (line, cause) in zip(str(refusal.value).splitlines(), expected, strict=True):
        assert f"line {line}:" in said and cause in said


def test_a_file_that_is_all_mistakes_names_the_first_fifty():
    with pytest.raises(InputError) as refusal:
        load_rules(rule_file("rules:\n" + "  - {name: a, tools: b, forbd: true}\n" * 300))
    assert str(refusal.value).splitlines()[50:] == ["There may be more than these 50."]
