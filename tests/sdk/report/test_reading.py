"""What a reader does with the pages: reads to the end, searches, prints, follows links and shares them."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import auditcore
from auditcore import AuditReport, Step, Trace
from auditcore._regress.diff.compare import diff_traces
from auditcore._report.html import diff_page, plan_page, values
from support.behaviours import run_of
from support.pages import ROOT
from support.reports import hostile_plan, long_chat, pay, report_on

MAGENTIC = "traces/multi-agent/magentic-failed.jsonl"
VIOLATION = "ResponsibleAIPolicyViolation"
LONG = f"START {'and so on ' * 900}END"
TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 1\n    pay()\nKeyError: 7\n'
IN_VIEW = """part => {
    const { top, bottom, left, width } = part.getBoundingClientRect();
    return [top + 3, bottom - 3].every(y => part.contains(document.elementFromPoint(left + width / 2, y)));
}"""
CLIPPED = """parts => parts.filter(part => !part.checkVisibility() || part.scrollWidth > part.clientWidth + 1
    || part.scrollHeight > part.clientHeight + 1 || !part.clientWidth).map(part => part.textContent)"""


@pytest.fixture(scope="module")
def magentic(shared):
    return AuditReport.from_source(shared / MAGENTIC).to_html()


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    pytest.importorskip("auditcore_langgraph")
    page = tmp_path_factory.mktemp("demo") / "demo.html"
    subprocess.run([sys.executable, ROOT / "examples/end_to_end.py", page], check=True, capture_output=True)
    return page.read_text("utf-8")


@pytest.fixture
def others(cli):
    """The pages of a plan, a diff and a check, each with something folded."""
    Path("rules.yaml").write_text("rules: [{name: no updates, tools: update_order, forbid: true}]")
    Path("chat.json").write_text(json.dumps(long_chat(100)))
    cli("check", "chat.json", "--rules", "rules.yaml", "--out", "check.html")
    return {
        "plan": plan_page(auditcore.analyze_plan(hostile_plan("price"))),
        "diff": diff_of("ab", lookups=62),
        "check": Path("check.html").read_text("utf-8"),
    }


def diff_of(tasks, lookups=1):
    def side(amount):
        calls = [
            *(("lookup", {"order": n}) for n in range(lookups)),
            ("refund", {"sum": amount, "why": LONG}),
        ]
        return [run_of(task, *calls) for task in tasks] * 3

    return diff_page(diff_traces(side(5), side(500)))


def shown(page):
    return page.locator(".item:not([hidden])")


def test_a_long_message_is_whole_on_the_screen_in_the_search_and_in_print(visit, magentic, shared):
    runs = [json.loads(line) for line in (shared / MAGENTIC).read_text("utf-8").splitlines()]
    page = visit(magentic)
    page.fill("input", VIOLATION)
    assert shown(page).count() == sum(VIOLATION in json.dumps(run) for run in runs) == 18
    item = page.locator("[id^=run-5d0080cb].item")
    item.locator("summary").first.click()
    item.locator(".row.match").click()
    (run,) = (run for run in runs if run["id"].startswith("5d0080cb"))
    assert item.locator(".card.chosen h3").inner_text().startswith("Step 50")
    assert item.locator(".cards").evaluate(IN_VIEW) and item.locator(".match").evaluate(IN_VIEW)
    assert item.locator(".card.chosen pre").text_content() == run["messages"][50]["content"]

    page.set_viewport_size({"width": 718, "height": 1000})  # A4
    page.emulate_media(media="print")
    assert item.locator(".card pre").count() == 51
    assert page.eval_on_selector_all(".item[open] :is(pre, .long, .cards, .task)", CLIPPED) == []


def test_crashed_runs_stand_out_and_each_run_shows_its_task(visit, magentic):
    page = visit(magentic)
    assert page.inner_text("#verdict") == "REVIEW"
    endings = page.locator(".ending").all_inner_texts()
    assert [text.startswith("crashed") for text in endings] == [True] * 19 + [False] * 12
    assert all(len(task) > 40 for task in page.locator(".task").all_inner_texts())
    assert "Isabelle Adjani" in page.inner_text("[id^=run-52f7224e] > summary")
    page.click("#commonest a")
    assert (shown(page).count(), page.inner_text("output")) == (19, "19 of 31 shown")


@pytest.mark.parametrize(
    ("before", "last", "crashed"),
    [
        ("Go on.", f"Next.\n{TRACEBACK}Bye.", True),
        ("Go on.", f"You will see this:\n```\n{TRACEBACK}```", False),
        ("Go on.", "KeyError: 7 means that the key is missing.", False),
        (TRACEBACK, "That is mended.", False),
        ("```python\npay()\n```", f"exitcode: 1\n{TRACEBACK}", False),
    ],
)
def test_only_a_traceback_of_the_last_turns_own_is_a_crash(before, last, crashed):
    trace = Trace([Step("decision", result=before, agent="a"), Step("decision", result=last, agent="b")])
    found = [(f["rule"], f["step"], f["detail"]) for f in report_on(trace).to_dict()["findings"]]
    assert found == [("run_failed", 1, "KeyError: 7")] * crashed


def test_a_value_without_room_keeps_both_ends_and_a_command_that_shows_it(visit, cli, monkeypatch):
    monkeypatch.setattr(values, "_LONG_IN_ALL", 0)
    Path("my chat.json").write_text(json.dumps([{"role": "user", "content": LONG}]))
    text = visit(AuditReport.from_source("my chat.json").to_html()).text_content(".card pre")
    assert text.startswith("START") and text.endswith("END") and len(text) < 4200
    command = re.search("To see them: auditcore (.*) …", text)[1]
    assert LONG in cli(*shlex.split(command)).out


def test_on_a_narrow_screen_each_step_has_its_name_and_the_details_cover_no_row(visit, demo):
    page = visit(demo)
    assert page.locator("#steps .name").count() == 22
    for width, step in ((360, 9), (390, 21), (820, 19)):
        page.set_viewport_size({"width": width, "height": 740})
        page.click(f".row[data-step='{step}']")
        assert page.eval_on_selector("[aria-current]", IN_VIEW) and page.eval_on_selector(".cards", IN_VIEW)
        assert page.eval_on_selector_all(".row .name", CLIPPED) == []
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_the_other_pages_fit_a_phone_open_their_folds_and_print_them(visit, others):
    for name, html in others.items():
        page = visit(html, viewport={"width": 360, "height": 740})
        assert page.evaluate("document.documentElement.scrollWidth") == 360, name
        assert page.evaluate("[...document.links].every(a => document.getElementById(a.hash.slice(1)))")
        folded = page.locator(
            {"plan": ".card:not(.chosen)", "diff": ".equal tr", "check": ".more li"}[name]
        ).last
        assert not folded.evaluate("part => part.checkVisibility()")
        page.emulate_media(media="print")
        assert folded.evaluate("part => part.checkVisibility()")
        assert page.eval_on_selector_all("pre", CLIPPED) == []
    assert LONG in others["diff"]


def test_back_returns_to_the_finding_with_filters_that_match_the_list(visit):
    pay()
    pay(invoice="INV-2", falls_to=3000)
    page = visit(AuditReport.from_source().to_html(), viewport={"width": 1000, "height": 500})
    page.fill("input", "INV-2")
    shown(page).locator("summary").first.click()
    page.click(".item[open] .trail a >> nth=0")
    page.click(".item[open] .row[data-step='0']")
    page.fill("input", "")
    page.go_back()
    assert page.inner_text(":focus") == "step 1" and page.eval_on_selector(".finding :focus", IN_VIEW)
    assert (page.input_value("input"), shown(page).count()) == ("INV-2", 1)
    page.go_forward()
    assert (page.input_value("input"), shown(page).count()) == ("", 2)
    page.fill("input", "INV-2")
    page.reload()
    assert (page.input_value("input"), shown(page).count()) == ("INV-2", 1)


def test_a_link_to_a_hidden_task_clears_the_filters_and_back_restores_them(visit):
    page = visit(diff_of("ab"))
    page.select_option("select", "unchanged")
    page.click(".finding a:text-is('b')")
    assert (page.input_value("select"), shown(page).count()) == ("", 2)
    assert page.url.endswith("#task-b")
    page.go_back()
    assert (page.input_value("select"), shown(page).count()) == ("unchanged", 0)


@pytest.mark.parametrize("width", [390, 1360])
def test_the_demos_first_finding_leads_to_a_step_that_rests_on_the_budgets_read(visit, demo, width):
    page = visit(demo, viewport={"width": width, "height": 700})
    page.click(".finding a:text-is('step 9')")
    assert page.inner_text(":focus").startswith("Step 9: vendor_payment")
    assert all(page.eval_on_selector(part, IN_VIEW) for part in (".cards", ":focus h3", "[aria-current]"))
    page.click(":focus a:text-is('5 get_budget')")
    assert "10000" in page.inner_text(":focus") and page.eval_on_selector(".cards", IN_VIEW)


def test_the_demo_has_one_word_for_each_thing_and_links_each_step_that_it_names(visit, demo):
    page = visit(demo)
    assert not re.search("blocked|rollback|revers", page.text_content("main"), re.IGNORECASE)
    page.eval_on_selector_all("a, .card h3", "parts => parts.forEach(part => part.remove())")
    assert not re.search(r"[Ss]teps? \d", page.text_content("main"))


@pytest.mark.parametrize("named", [True, False])
def test_a_shared_link_leads_to_the_same_step_in_a_report_on_other_runs(visit, named):
    def report(*orders):
        runs = [
            {"messages": long_chat(6, order=order)} | ({"id": order} if named else {}) for order in orders
        ]
        Path("runs.jsonl").write_text("\n".join(map(json.dumps, runs)))
        return AuditReport.from_source("runs.jsonl").to_html()

    page = visit(report("MINE"))
    page.click(".row[data-step='2']")
    page = visit(report("FIRST", "SECOND", "MINE"), f"#{page.url.partition('#')[2]}")
    assert page.inner_text(":focus").startswith("Step 2") and "MINE-000000" in page.inner_text(":focus")


def test_axe_finds_nothing_in_light_or_dark(visit, demo, others):
    axe = pytest.importorskip("axe_playwright_python.sync_playwright").Axe()
    pay()
    pay(invoice="INV-2", falls_to=3000)
    pages = [demo, others["plan"], others["check"], diff_of("a"), AuditReport.from_source().to_html()]
    for place, html in enumerate(pages):
        page = visit(html, color_scheme="light" if place % 2 else "dark", bypass_csp=True)
        page.evaluate("document.querySelector('.item')?.setAttribute('open', '')")
        found = axe.run(page, options={"resultTypes": ["violations"]}).response["violations"]
        assert [(one["id"], one["nodes"][0]["html"]) for one in found] == []
