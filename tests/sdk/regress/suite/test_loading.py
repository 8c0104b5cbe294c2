import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

import auditcore
from auditcore._regress.suite.loading import load_suite
from auditcore._regress.suite.reveals import charge

ROOT = Path(__file__).parents[4]
STATE = Path(".tracediff-state.json")

# tracediff 0.1.0 prints the version 4a7eabf4671c for this text, and holds out its second and third task.
FOR_TRACEDIFF = """\
suite: demo
seed: 7
tasks:
  - id: refund-order
    input: {order: A1, when: 2024-01-02}
    expect:
      tools: [lookup_order, refund]
      args: {refund: {amount: 49.99}}
      max_steps: 5
      max_cost_usd: 0.1
    checks:
      - {type: output_contains, value: refunded}
  - id: summarize-meeting
    input: "héllo"
  - id: 12
    input: boom
  - id: noinput
    expect: {tools: [x], mode: strict, max_tool_calls: 0, args: {refund: {amount: 3}, zz: {a: 1}}}
    checks: [{type: output_equals, value: 5}, {type: output_regex, value: "^z"}]
"""


def write(text, name="suite.yaml"):
    Path(name).write_bytes(text.encode())
    return name


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n# a comment\n---\n" + text.replace("\n", "  \n\n") + "---\n",
    ],
)
def test_a_suite_for_tracediff_keeps_its_version_and_split(cli, saved):
    shown = cli("suite", write(saved(FOR_TRACEDIFF)), "--format", "json").json
    assert (shown["suite"], shown["version"]) == ("demo", "4a7eabf4671c")
    assert (shown["dev"], shown["holdout"]) == (["refund-order", "noinput"], ["summarize-meeting", "12"])
    assert "reveals: 0 of 5 spent" in cli("suite", "suite.yaml").out


def test_ids_are_read_as_typed(cli):
    ids = ["007", "7", "1.10", "1.1", "no", "12:30", "2024-01-02", "true", "1e3"]
    text = "holdout_fraction: 0\ntasks:\n" + "".join(f"  - id: {name}\n" for name in ids)
    assert cli("suite", write(text), "--format", "json").json["dev"] == ids
    write('{"holdout_fraction": 0, "tasks": [{"id": 1.10}, {"id": 3}]}', "s.json")
    assert cli("suite", "s.json", "--format", "json").json["dev"] == ["1.10", "3"]


def test_an_input_that_two_yaml_versions_read_differently_is_pointed_out(cli):
    write("tasks:\n  - id: a\n    input: {zip: 01234,\n      notify: no}\n")
    assert 'line 4: no is read as text; write "no" or false' in cli("suite", "suite.yaml").err
    with pytest.warns(auditcore.AuditWarning):
        assert load_suite("suite.yaml").file.tasks[0].input == {"zip": "01234", "notify": "no"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("expects: {tools: [a]}", "tasks[1].expects: unknown key 'expects'; did you mean 'expect'?"),
        ("checks: [{type: output_equals, vaule: x}]", "did you mean 'value'?"),
        ("id: c", "duplicate key 'id', first on line 3"),
        ("checks: [{type: output_regex, value: '(a'}]", "not a regular expression"),
        ("checks: [{type: output_contain, value: a}]", "did you mean 'output_contains'?"),
        ("expect: {mode: strct}", "did you mean 'strict'?"),
        ("expect: {max_steps: -1}", "greater than or equal to 0"),
        ("expect: {max_steps: many}", "expected a whole number, found 'many'"),
        ("expect: {order: [a after b]}", "as in 'lookup_order before refund'"),
        ("expect: {args: {refund: 5}}", "tasks[1].expect.args.refund: expected a list"),
        ("tolerance: {refund.amount: some}", "a percentage such as 1%"),
    ],
)
def test_a_mistake_names_its_line_before_a_reveal_is_spent(cli, line, message):
    write(f"tasks:\n  - id: a\n  - id: b\n    {line}\n")
    finished = cli("run", "--suite", "suite.yaml", "--agent", "absent:agent", "--split", "all")
    assert finished.code == 2
    assert "suite.yaml: line 4: " in finished.err
    assert message in finished.err
    assert not STATE.exists()


def test_a_repeated_id_is_refused(cli):
    finished = cli("suite", write("tasks:\n  - id: 5\n  - id: '5'\n"))
    assert "line 3: tasks[1].id: duplicate id '5', first on line 2" in finished.err


def test_the_published_schema_is_current_and_agrees_with_the_reader(cli):
    schema = cli("suite", "--schema").json
    assert schema == json.loads((ROOT / "docs" / "suite.schema.json").read_text())
    validator = jsonschema.Draft202012Validator(schema)
    validator.check_schema(schema)
    yaml = YAML(typ="safe")
    free = "x-by: me\ntolerance: {n: 1%}\n"
    free += "tasks: [{id: a, description: d, expect: {tools: t, order: a before b}}]"
    for text in (FOR_TRACEDIFF, free, (ROOT / "examples" / "behaviour_diff" / "suite.yaml").read_text()):
        validator.validate(yaml.load(text))
        assert cli("suite", write(text)).code == 0
    assert not validator.is_valid({"tasks": [{"id": "a", "expects": {}}]})


def spend(text, allow_overrun=False):
    return charge(load_suite(write(text)), allow_overrun=allow_overrun).holdout_reveals


def test_only_an_edit_to_a_task_renews_the_budget(cli):
    text = "max_holdout_reveals: 2\ntasks:\n  - {id: a, input: one}\n"
    assert [spend(text), spend("seed: 9\nsuite: renamed\n" + text)] == [1, 2]
    with pytest.raises(auditcore.InputError, match="budget of 2 is spent"):
        spend(text.replace("input:", "description: reworded, input:"))
    finished = cli("run", "--suite", "suite.yaml", "--agent", "absent:agent", "--split", "all")
    assert (finished.code, "--allow-holdout-overrun" in finished.err) == (2, True)
    assert spend(text, allow_overrun=True) == 3
    assert "3 of 2 spent, 1 over the budget" in cli("suite", "suite.yaml").out
    assert spend(text.replace("one", "two")) == 1


def test_reveals_that_tracediff_counted_still_count():
    STATE.write_text('{"4a7eabf4671c": {"suite": "demo", "holdout_reveals": 5, "overridden": 0}}')
    for text in (FOR_TRACEDIFF, FOR_TRACEDIFF.replace("seed: 7", "seed: 8")):
        with pytest.raises(auditcore.InputError, match="spent"):
            spend(text)


def test_concurrent_runs_cannot_overspend():
    suite = load_suite(write(FOR_TRACEDIFF))
    with ThreadPoolExecutor(12) as pool:
        attempts = [pool.submit(charge, suite, allow_overrun=False) for _ in range(12)]
    granted = [attempt.result().holdout_reveals for attempt in attempts if not attempt.exception()]
    assert sorted(granted) == [1, 2, 3, 4, 5]


def test_a_damaged_state_is_not_a_fresh_budget():
    STATE.write_text('{"4a7eabf4671c": {"holdout_rev')
    with pytest.raises(auditcore.InputError, match="not valid JSON"):
        spend(FOR_TRACEDIFF)
    assert STATE.read_text().endswith("holdout_rev")


def test_the_first_state_format_opens_and_a_newer_one_is_refused(cli):
    formats = ROOT / "tests" / "formats" / "v1"
    shutil.copy(formats / "reveal-state.json", STATE)
    write("seed: 3\n" + (formats / "suite.yaml").read_text())
    shown = cli("suite", "suite.yaml", "--format", "json").json
    assert (shown["holdout_reveals"], shown["overridden"]) == (2, 1)
    STATE.write_text(STATE.read_text().replace('"format": 1', '"format": 2'))
    finished = cli("suite", "suite.yaml")
    assert (finished.code, "reveal state format 2" in finished.err) == (2, True)
