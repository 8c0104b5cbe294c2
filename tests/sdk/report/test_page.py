"""The pages, in a real browser. The `visit` fixture fails a test on any console message or request."""

import json
import re
import uuid
from pathlib import Path

import pytest

import auditcore
from auditcore import AuditReport
from auditcore._regress.diff.compare import diff_traces
from auditcore._report.html import diff_page, pages, plan_page
from support.behaviours import run_of
from support.reports import HOSTILE, forked_run, hostile_plan, hostile_store, long_chat, pay, report_on


def steps(page, selector):
    return page.eval_on_selector_all(f".row{selector}", "rows => rows.map(row => row.dataset.step)")


def card(page):
    return page.locator(".card:visible").inner_text()


def broken_links(page):
    return page.evaluate(
        "[...document.links].map(a => a.hash).filter(h => !document.getElementById(h.slice(1)))"
    )


def style(page, selector, name):
    return page.locator(selector).first.evaluate("(part, name) => getComputedStyle(part)[name]", name)


def test_the_first_screen_says_what_went_wrong(visit):
    pay(falls_to=3000)
    page = visit(AuditReport.from_source().to_html())
    assert page.inner_text("#verdict") == "REVIEW"
    assert "Log verified" in page.inner_text("#log")
    finding = page.locator(".finding")
    assert "pay (4,200.00) was refused" in finding.inner_text()
    old, new = finding.locator(".old"), finding.locator(".new")
    assert (old.inner_text(), new.inner_text()) == ("10000", "3000")
    assert old.bounding_box()["y"] == new.bounding_box()["y"] < 500
    assert "INV-1" in card(page)
    page.click("text=the whole story")
    assert "Policy\naffordable" in page.inner_text(":focus")
    assert broken_links(page) == []


def test_a_click_shows_a_step_and_lights_both_directions(visit):
    page = visit(report_on(forked_run()).to_html())
    page.click(".row[data-step='3']")
    assert '"sum": 7' in card(page) and "sent" in card(page) and "observed: order" in card(page)
    assert (steps(page, ".upstream"), steps(page, ".downstream")) == (["0", "1"], ["4"])
    assert page.locator(".relation").all_inner_texts() == ["↑ basis of 3"] * 2 + ["", "", "↓ rests on 3"]
    page.click(".gutter [data-row='2']")
    assert "rain" in card(page) and steps(page, ".upstream") + steps(page, ".downstream") == []
    assert page.url.endswith("#run-forked--2")


def test_layers_and_grades_differ_without_colour_and_meet_their_rows(visit):
    page = visit(report_on(forked_run()).to_html())
    edges = page.eval_on_selector_all(
        ".gutter g", "all => all.map(g => [g.classList[0], +g.dataset.from, +g.dataset.to].join(' '))"
    )
    control = {f"control {a} {b}" for a, b in [(0, 1), (0, 2), (1, 3), (2, 3), (3, 4)]}
    assert set(edges) == control | {"matched 0 1", "observed 1 3", "inferred 3 4"}
    kinds = ("control", "observed", "matched", "inferred")
    looks = {
        tuple(style(page, f".gutter .{k} .line", n) for n in ("strokeDasharray", "strokeWidth"))
        for k in kinds
    }
    assert len(looks) == 4
    assert all(kind in page.inner_text(".legend") for kind in kinds)
    head, row = (page.locator(s).bounding_box() for s in (".gutter .observed .head", ".row[data-step='3']"))
    assert row["y"] < head["y"] < head["y"] + head["height"] < row["y"] + row["height"]


def test_the_timeline_has_times_tokens_and_cost(visit):
    page = visit(report_on(forked_run()).to_html())
    bars = page.eval_on_selector_all(".bar rect", "all => all.map(bar => bar.getAttribute('x'))")
    assert bars == ["0.0%", "25.0%", "25.0%", "50.0%", "75.0%"]
    assert page.inner_text(".row[data-step='4']").split()[-6:] == ["1.0", "s", "1,200", "/", "30", "$0.0123"]


def test_the_keyboard_reaches_every_step(visit):
    page = visit(report_on(forked_run()).to_html())
    for _ in range(10):
        page.keyboard.press("Tab")
        if steps(page, ":focus"):
            break
    for key, step in (("End", "4"), ("ArrowUp", "3"), ("Home", "0"), ("ArrowDown", "1")):
        page.keyboard.press(key)
        assert steps(page, ":focus") == steps(page, "[aria-current]") == [step]
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert card(page).startswith("Step 0")
    page.keyboard.press("Escape")
    assert steps(page, ":focus") == ["0"]


def test_it_reads_without_javascript(visit):
    pay()
    pay(invoice="INV-2", falls_to=3000)
    page = visit(AuditReport.from_source().to_html(), java_script_enabled=False)
    assert not page.is_visible(".filter") and not page.is_visible("#theme")
    page.click(".item summary")
    assert "was refused" in page.inner_text(".item[open] .finding") and "INV-2" in card(page)
    page.click(".item[open] .row[data-step='0']")
    assert card(page).startswith("Step 0: get_budget") and "10000" in card(page)


def test_both_themes_have_contrast(visit):
    pay(falls_to=3000)
    page = visit(AuditReport.from_source().to_html(), color_scheme="dark")

    def brightness(name):
        return sum(map(int, re.findall(r"\d+", style(page, "body", name))[:3])) / 3

    assert brightness("backgroundColor") < 40 and brightness("color") > 200
    page.click("#theme")
    assert brightness("backgroundColor") > 240 and brightness("color") < 50


def test_it_prints_light_and_whole(visit):
    page = visit(report_on(long_chat(100, invented_at=60)).to_html(), color_scheme="dark")
    page.click(".row[data-step='2']")
    page.evaluate("window.print = () => { window.printed = true }")
    page.click("#print")
    assert page.evaluate("window.printed")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": 1000})
    assert style(page, "body", "backgroundColor") == "rgb(255, 255, 255)"
    assert not page.is_visible("#print")
    assert page.locator(".card:visible").count() == len(steps(page, ":visible")) == 100
    assert page.evaluate("document.documentElement.scrollWidth") <= 700
    assert 10 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 25


def test_a_run_of_5000_steps_is_folded_and_every_step_can_be_reached(visit):
    page = visit(report_on(long_chat(5000, invented_at=3002)).to_html())
    rows = steps(page, "")
    shown = [row for row in rows if row.isdigit()]
    assert len(rows) < 150 and "3002" in shown and "GHOST-777777" in card(page)
    assert f"{5000 - len(shown):,} of 5,000 steps are folded" in page.inner_text(".folding")
    counts = [int(text.split()[0].replace(",", "")) for text in page.locator(".folded").all_inner_texts()]
    assert sum(counts) + len(shown) == 5000
    assert "4998" in steps(page, ".downstream")

    page.locator(".folded").last.click()
    page.click(".card.chosen a[href$='--4000']")
    assert "ORD-001999" in card(page)
    assert "3002" in steps(page, ".upstream") and "2" not in steps(page, ".upstream")


def test_past_the_pages_limits_it_says_what_it_left_out(visit, monkeypatch, tmp_path):
    for name, limit in (("_MOST_CARDS", 160), ("_MOST_LISTED", 3), ("_MOST_DRAWN", 2)):
        monkeypatch.setattr(pages, name, limit)
    for n in range(4):
        Path(f"{n}.json").write_text(json.dumps(long_chat(400 if n == 3 else 6, invented_at=300)))
    page = visit(AuditReport.from_source(tmp_path).to_html())
    text = page.text_content("main")
    assert page.inner_text(".item .id").startswith("3.json")
    assert all(words in text for words in ("too many for this page", "no room for this run", "1 more run"))
    assert broken_links(page) == []


def test_200_real_runs_can_be_searched_and_filtered(visit, shared):
    report = AuditReport.from_source(shared / "traces/tau-bench/gpt-4o-airline.json")
    document = report.to_dict()
    page = visit(report.to_html())

    def shown():
        return set(page.locator(".item:not([hidden]) .id").all_inner_texts())

    assert len(shown()) == 200
    page.select_option("select", "PASS")
    assert shown() == {run["id"] for run in document["runs"] if run["verdict"] == "PASS"}
    page.select_option("select", rule := "unsourced_argument")
    assert shown() == {found["run"] for found in document["findings"] if found["rule"] == rule}
    page.fill("input", "m20izo TASK-26-trial-0")
    assert (shown(), page.inner_text("output")) == ({"task-26-trial-0"}, "1 of 200 shown")
    page.click(".item:not([hidden]) summary")
    finding = page.locator(".item[open] .finding").first
    assert "credit_card_7334" in finding.inner_text()
    finding.locator(".trail a").first.click()
    assert card(page).startswith("Step 22: update_reservation_flights") and "16" in steps(page, ".upstream")
    assert broken_links(page) == []


def test_a_link_opens_its_run_and_its_step(visit):
    pay()
    run = pay(invoice="INV-2")
    assert "INV-2" in card(visit(AuditReport.from_source().to_html(), f"#run-{run}--1"))


def test_a_plan_with_a_loop(visit, cli):
    plan = hostile_plan("price")
    plan["nodes"][0]["control_preds"] = [1]
    Path("plan.json").write_text(json.dumps(plan))
    linted = cli("lint", "plan.json", "--html", "plan.html", "--format", "json")
    page = visit(Path("plan.html").read_text("utf-8"))
    assert page.inner_text("#verdict") == "REVIEW"
    assert page.locator(".finding").count() == len(linted.json["findings"]) > 0
    assert page.locator(".gutter .control[data-from='1'][data-to='0']").count() == 1
    page.click(".row[data-step='1']")
    assert "declared: price" in card(page) and steps(page, ".upstream") == ["0"]
    assert broken_links(page) == []


def refund(task, amount, *more, **fields):
    return run_of(
        task, ("lookup_order", {"order": 7}), ("refund", {"order": 7, "amount": amount}), *more, **fields
    )


def test_a_diff_shows_the_repeat_that_changed_beside_the_baseline(visit):
    baseline = [refund(task, 49.99) for task in "abc" for _ in range(3)]
    current = [refund("a", 49.99) for _ in range(3)] + [
        refund("b", amount) for amount in (49.99, 499.99, 499.99)
    ]
    current += [refund("c", 49.99, ("send_email", {"to": "x"})) for _ in range(3)]
    page = visit(diff_page(diff_traces(baseline, current)))
    assert page.inner_text("#verdict") == "FAIL"
    old, new = (page.locator(f".changed .{side} mark") for side in ("old", "new"))
    assert (old.inner_text(), new.inner_text()) == ("amount=49.99", "amount=499.99")
    assert old.bounding_box()["y"] == new.bounding_box()["y"]
    assert page.inner_text("tr.added").split() == ["+", "added", "send_email", "to=x"]
    page.select_option("select", "unchanged")
    assert page.locator(".item:visible .id").all_inner_texts() == ["a"]
    page.click(".finding a:text-is('b')")
    assert page.inner_text(":focus .id") == "b"


def test_an_argument_that_one_task_ignores_still_shows_in_another():
    def side(ticket):
        noisy = [run_of("noisy", ("refund", {"ticket": str(uuid.uuid4())})) for _ in range(3)]
        return noisy + [run_of("steady", ("refund", {"ticket": ticket}))] * 3

    diff = diff_traces(side("old"), side("new"))
    assert [item.tasks for item in diff.ignored] == [["noisy"]]
    assert re.findall("<mark>(.*?)</mark>", diff_page(diff)) == ["ticket=old", "ticket=new"]


@pytest.mark.parametrize(("fail_on", "verdict"), [("effects", "FAIL"), ("none", "PASS")])
def test_the_diff_page_agrees_with_the_exit_code(cli, fail_on, verdict):
    for name, amount in (("a.json", 5), ("b.json", 500)):
        repeats = [{"passed": True, "tool_calls": [{"name": "refund", "args": {"amount": amount}}]}] * 3
        Path(name).write_text(
            json.dumps({"tracediff_version": "0.1.0", "tasks": {"t": {"repeats": repeats}}})
        )
    finished = cli("diff", "a.json", "b.json", "--html", "diff.html", "--fail-on", fail_on)
    assert finished.code == (verdict == "FAIL"), finished.err
    assert f'id="verdict">{verdict}<' in Path("diff.html").read_text("utf-8")


def test_users_text_stays_text_in_every_page(visit):
    run, plan = hostile_store(), auditcore.analyze_plan(hostile_plan())
    baseline = [run_of(HOSTILE, (HOSTILE, {HOSTILE: HOSTILE}))] * 3
    current = [run_of(HOSTILE, (HOSTILE, {HOSTILE: f"{HOSTILE}\ud800"}), passed=False)] * 3
    for html in (
        AuditReport.from_source(title=HOSTILE).to_html(),
        AuditReport.from_source(run=run, pre=plan).to_html(),
        plan_page(plan),
        diff_page(diff_traces(baseline, current)),
    ):
        assert not re.search("[\x00\x07\x1b\r\u202e\ud800]", html)
        page = visit(html)
        assert page.locator("img, #hostile, [onerror]").count() == 0 and page.locator("script").count() == 1
        assert "<img src=x onerror=alert(1)><script>alert(2)</script>" in page.text_content("main")
        assert page.evaluate("document.documentElement.scrollWidth") <= 1360
        assert broken_links(page) == []


def test_the_policy_would_stop_markup_that_got_through(visit):
    smuggled = (
        "<script>window.ran = 1</script><style>main { display: none }</style><svg onload='window.ran = 1'/>"
    )
    html = report_on(forked_run()).to_html()
    assert "default-src 'none'" in html and "unsafe" not in html
    page = visit(html.replace("<main>", f"<main>{smuggled}"), may_complain=True)
    assert page.evaluate("window.ran") is None and page.is_visible("main")
