import json
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import auditcore
from auditcore._regress.run.results import repeat_record, results_record, task_record, write_results
from support.behaviours import run_of

FORMATS = Path(__file__).parents[3] / "formats" / "v1"
LOOKUP = ("lookup", {"id": 1})


def save(name, runs, **header):
    repeats = {}
    for run in runs:
        repeats.setdefault(run.task, []).append(repeat_record(run, [] if run.passed else ["wrong answer"]))
    write_results(name, results_record(header, {task: task_record(made) for task, made in repeats.items()}))
    return name


def refund(task, amount=49.99, **fields):
    return [run_of(task, LOOKUP, ("refund", {"amount": amount}), **fields)] * 3


def from_tracediff(calls, cost=0.0):
    metrics = {
        "steps": len(calls) + 1,
        "tool_calls": len(calls),
        "tokens_in": 0,
        "tokens_out": 0,
        "cost_usd": cost,
    }
    repeat = {"passed": True, "failures": [], "tool_calls": [{"name": n, "args": a} for n, a in calls]}
    tasks = {"a": {"pass_rate": 1.0, "repeats": [repeat | {"metrics": metrics, "output": "Done."}]}}
    Path("old.json").write_text(json.dumps({"tracediff_version": "0.1.0", "suite": "s", "tasks": tasks}))
    return "old.json"


def test_every_output_holds_the_findings(cli):
    before = [*refund("a"), *refund("b"), *refund("c"), *refund("same"), *refund("gone")]
    after = [
        *refund("a", 499.99),
        *refund("b", passed=False),
        *refund("c", cost=1),
        *refund("same"),
        *refund("new"),
    ]
    files = (
        save("base.json", before, suite="s", suite_hash="1"),
        save("now.json", after, suite="s", suite_hash="2"),
    )
    finished = cli("diff", *files, "--md", "d.md", "--json", "d.json", "--junit", "d.xml", "--html", "d.html")
    assert finished.code == 1
    for text in (finished.out, Path("d.md").read_text()):
        assert text.index("wrong answer") < text.index("49.99 → 499.99") < text.index("100 times")
        assert "suite version changed from 1 to 2" in text
    assert "499.99" in Path("d.html").read_text()

    document = json.loads(Path("d.json").read_text())
    assert document == cli("diff", *files, "--format", "json").json
    assert [(f["category"], f["tasks"], f["tool"], f["argument"]) for f in document["findings"]] == [
        ("regression", ["b"], None, None),
        ("behavior_change", ["a"], "refund", "amount"),
        ("cost_regression", ["c"], None, None),
    ]
    assert (document["tasks_added"], document["tasks_removed"], document["has_regressions"]) == (
        ["new"],
        ["gone"],
        True,
    )
    counts = {"regressions": 1, "behavior_changes": 1, "cost_regressions": 1, "unchanged": 1}
    assert document["summary"] == {"compared": 4, "improvements": 0, **counts}
    a, b, c, same = document["entries"]
    assert (a["arg_drift"][0]["before"], a["arg_drift"][0]["after"]) == (
        {"amount": 49.99},
        {"amount": 499.99},
    )
    assert (b["pass_rate"], c["cost"]["ratio"], same["classification"]) == (
        {"before": 1, "after": 0},
        100,
        "unchanged",
    )

    suite = ElementTree.parse("d.xml").find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "skipped")] == ["6", "3", "2"]


def test_fail_on_levels(cli):
    files = save("base.json", refund("a")), save("now.json", refund("a", 499.99))
    codes = [
        cli("diff", *files, "--fail-on", level).code
        for level in ("effects", "changes", "regressions", "none")
    ]
    assert codes == [1, 1, 0, 0]
    assert cli("diff", files[0], save("now.json", refund("a", 499.99), reads=["ref*"])).code == 0


def test_a_baseline_from_tracediff_works_and_its_zero_cost_is_unknown(cli):
    calls = [LOOKUP, ("refund", {"amount": 49.99})]
    assert cli("diff", from_tracediff(calls), save("now.json", refund("a")), "--fail-on", "changes").code == 0
    assert cli("diff", from_tracediff(calls), save("now.json", refund("a", 499.99))).code == 1
    assert cli("diff", from_tracediff(calls, 0.001), save("now.json", refund("a"))).code == 1


def test_two_stores_are_compared_by_task(cli):
    @auditcore.writes("refund:{order}")
    def pay_back(order, amount):
        return "ok"

    for store, amount in (("base.db", 49.99), ("now.db", 499.99)):
        auditcore.configure(store=store)
        for options in ({"task": "a"}, {"labels": {"task": "a"}}, {}):
            with auditcore.capture("support", **options):
                pay_back("A1", amount)
    document = cli("diff", "base.db", "now.db", "--format", "json").json
    assert [(f["tool"], f["argument"], f["basis"]) for f in document["findings"]] == [
        ("pay_back", "amount", "steady")
    ]
    assert "1 of 3 runs" in document["warnings"][0]


def test_what_cannot_be_compared_exits_2(cli):
    good = save("good.json", refund("a"))
    crashed = save("crashed.json", [auditcore.Trace(task="a", status="error")])
    Path("chat.json").write_text('[{"role": "user", "content": "hi"}]')
    Path("cut.json").write_text(Path(good).read_text()[:500])
    Path("odd.json").write_text(Path(good).read_text().replace('"tool_calls": [', '"calls": ['))
    for files, message in (
        (("absent.json", good), "absent.json"),
        ((good, save("other.json", refund("b"))), "no task in common"),
        ((crashed, crashed), "every run on both sides crashed"),
        (("chat.json", good), "no run names a task"),
        (("cut.json", good), "cut.json"),
        (("odd.json", good), "odd.json: tasks.a.repeats[0]: the key 'tool_calls' is missing"),
    ):
        finished = cli("diff", *files, "--fail-on", "none")
        assert (finished.code, finished.out) == (2, "")
        assert message in finished.err


def test_limits_hold_for_results(cli):
    good = save("good.json", refund("a"))
    for limit, value in (("max_steps", 2), ("max_depth", 4), ("max_file_bytes", 100)):
        auditcore.configure(**{limit: value})
        finished = cli("diff", good, good)
        assert (finished.code, limit in finished.err) == (2, True)
        auditcore.configure(**{limit: None})


def test_a_baseline_saved_on_windows_is_the_same(cli):
    text = Path(save("now.json", refund("é"))).read_text()
    Path("base.json").write_bytes(("\ufeff\n" + text).replace("\n", "\r\n").encode())
    assert cli("diff", "base.json", "now.json", "--fail-on", "changes").code == 0


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_names_and_arguments_stay_text(cli):
    hostile = "<img src=x> [a](http://b) `c` @team \x1b[2J\n# d \x00\uffff\ud800"
    before = [run_of(hostile, (hostile, {hostile: "plain"}))]
    after = [run_of(hostile, (hostile, {hostile: hostile})), run_of(hostile * 2)]
    for name, runs in (("base.json", before), ("now.json", after)):
        save(name, runs, suite=hostile)
    finished = cli("diff", "base.json", "now.json", "--md", "d.md", "--junit", "d.xml", "--html", "d.html")
    assert (finished.code, finished.err) == (1, "")
    html = Tags(Path("d.html").read_text())
    assert "img" not in html.tags
    assert "<img src=x> [a]" in html.text
    assert "\x1b" not in finished.out
    assert "\n# d" not in finished.out
    page = Tags(MarkdownIt().enable("table").render(Path("d.md").read_text()))
    table = {"table", "thead", "tbody", "tr", "th", "td"}
    assert page.tags <= {"h2", "p", "strong", "ul", "li", "details", "summary", *table}
    assert "<img src=x> [a]" in page.text
    assert "@team" not in page.text
    assert "<img src=x>" in ElementTree.parse("d.xml").find("*/*/failure").text


@pytest.mark.parametrize(("fail_on", "code", "verdict"), [("effects", 1, "FAIL"), ("regressions", 0, "PASS")])
def test_the_page_gives_the_verdict_of_the_exit_code(cli, fail_on, code, verdict):
    files = save("base.json", refund("a")), save("now.json", refund("a", 499.99))
    assert cli("diff", *files, "--fail-on", fail_on, "--html", "out/d.html").code == code
    text = Tags(Path("out/d.html").read_text()).text
    assert [word for word in ("PASS", "FAIL") if word in text] == [verdict]
    assert "49.99 → 499.99" in text


@pytest.mark.parametrize(
    ("tool", "marks", "code"),
    [
        ("payer", {"delegate": "Payer"}, 0),
        ("payer", {"handoff": "Payer"}, 0),
        ("delegate_work_to_coworker", {}, 0),
        ("ask_question_to_coworker", {}, 0),
        ("payer", {}, 1),
    ],
)
def test_a_reworded_delegation_is_a_change_but_no_effect(cli, tool, marks, code):
    files = []
    for name, wording in (("base.json", "Pay it"), ("now.json", "Please pay")):
        run = run_of("t", (tool, {"task": wording}), ("pay", {"amount": 5}))
        run.steps[0].node_attrs.update(marks)
        files.append(save(name, [run]))
    finished = cli("diff", *files, "--format", "json")
    assert (finished.code, [f["tool"] for f in finished.json["findings"]]) == (code, [tool])


def test_rank_does_not_charge_a_run_with_what_its_results_file_left_out(cli):
    call = {"name": "refund", "args": {"order": "ORD-55121"}}
    task = {"input": "Refund it", "repeats": [{"passed": True, "tool_calls": [call, call]}]}
    rules = {}
    for stamp in ({"tracediff_version": "0.1.0"}, {"auditcore_results": 1}):
        Path("results.json").write_text(json.dumps({**stamp, "tasks": {"t": task}}))
        (run,) = cli("rank", "results.json", "--format", "json").json["runs"]
        rules[next(iter(stamp))] = [finding["rule"] for finding in run["findings"]]
    assert rules == {"tracediff_version": [], "auditcore_results": ["repeated_write"]}


def test_markdown_fits_a_comment_and_keeps_the_most_serious(cli):
    before = [run_of(f"t{n}", (f"get_{n}", {"q": "é" * 200})) for n in range(300)] + refund("z")[:1]
    after = [run_of(f"t{n}", (f"get_{n}", {"q": "ü" * 200})) for n in range(300)] + refund("z", 499.99)[:1]
    cli("diff", save("base.json", before), save("now.json", after), "--md", "d.md")
    comment = Path("d.md").read_text()
    assert 20_000 < len(comment.encode()) < 65_000
    assert "49.99 → 499.99" in comment[:1500]
    assert ("no room for 246 more" in comment, comment.endswith("</details>\n")) == (True, True)


def test_the_first_results_format_opens_whole():
    refunded, crashed = auditcore.runs(FORMATS / "results.json")
    assert (refunded.task, refunded.input, refunded.passed) == ("refund", {"order": "A1"}, True)
    assert (refunded.usage.input_tokens, refunded.usage.cost_usd, refunded.final_output) == (
        100,
        0.002,
        "Refunded.",
    )
    stock, paid, said = refunded.steps
    assert (stock.result, stock.reads, said.kind) == (3, ("order:A1",), "decision")
    assert (paid.args, paid.effect, paid.turn) == ({"order": "A1", "amount": 49.99, "note": "é"}, "write", 1)
    assert auditcore.DependencyEdge(0, "observed", "order:A1") in paid.deps
    assert refunded.attrs["rules"] == {"ignore": ["refund.note"], "tolerance": {"refund.amount": "1%"}}
    assert (crashed.passed, crashed.status, crashed.usage.cost_usd) == (False, "error", None)
    assert "RuntimeError: no order" in crashed.error


def test_a_newer_results_format_is_refused_by_name():
    Path("new.json").write_text('{"auditcore_results": 2, "tasks": []}')
    with pytest.raises(auditcore.InputError, match=r"new\.json: results format 2"):
        auditcore.runs("new.json")


def test_a_draft_expects_only_what_was_steady(cli):
    def paid(task, said, note, *extra, passed=True):
        args = {"amount": 5, "note": note, "when": "no", "key": "123e4567-e89b-12d3-a456-426614174000"}
        return run_of(task, LOOKUP, *extra, ("refund", args), input=said, passed=passed)

    runs = [
        *(paid("007", "Refund me", note) for note in "ab"),
        paid("copy", " refund  ME", "c"),
        paid("007", "Refund me", "d", ("send_email", {}), passed=False),
        paid("varied", "Other", "a"),
        paid("varied", "Other", "a", ("search", {})),
    ]
    tasks = {run.task: {"input": run.input, "repeats": []} for run in runs}
    for run in runs:
        tasks[run.task]["repeats"].append(repeat_record(run, [] if run.passed else ["no"]))
    write_results("runs.json", {"auditcore_results": 1, "tasks": tasks})

    steady, varied = cli("suite", "--from", "runs.json", "--format", "json").json["tasks"]
    assert (steady["id"], steady["input"]) == ("007", "Refund me")
    arguments = {"lookup": {"id": 1}, "refund": {"amount": 5, "when": "no"}}
    assert steady["expect"] == {"tools": ["lookup", "refund"], "mode": "strict", "args": arguments}
    assert (varied["expect"]["tools"], varied["expect"]["calls"]) == (["lookup", "refund"], {"refund": 1})
    assert "mode" not in varied["expect"]

    shown = cli("suite", "--from", "runs.json", "--out", "draft.yaml", "--format", "json").json
    assert "  - id: '007'\n    description:" in Path("draft.yaml").read_text()
    assert "when: 'no'" in Path("draft.yaml").read_text()
    assert sorted(shown["dev"] + shown["holdout"]) == ["007", "varied"]
    assert cli("suite", "--from", "runs.json", "--out", "draft.yaml").code == 2


def test_real_trials_pass_the_suite_drafted_from_them(cli, shared):
    from auditcore._regress.suite.expectations import failures
    from auditcore._regress.suite.loading import load_suite

    source = shared / "traces" / "tau-bench" / "gpt-4o-airline.json"
    assert cli("suite", "--from", source, "--out", "draft.yaml").code == 0
    suite = load_suite("draft.yaml")
    tasks = {task.id: task for task in suite.file.tasks}
    good = [(run, tasks[run.task]) for run in auditcore.runs(source) if run.passed and run.task in tasks]
    assert sum(bool(task.expect.args) for _, task in good) > 40
    assert [failures(run, task.expect, [], suite.rules(task)) for run, task in good] == [[]] * len(good)
