"""Each job, as a person does it in Chromium."""

import re
import zipfile

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

import auditcore
from auditcore.adapter import open_run
from support.console import TOKEN, aside, ask, faults, hold, orders, paid, send_mail, wait_until

expect.set_options(timeout=60_000)
HOSTILE = '<img src=x onerror=alert(1)>"><script>alert(2)</script>{{7*7}}'


@pytest.fixture
def visit(browser):
    """A person's browser. A script error, a broken policy, a dialog or a request elsewhere fails it."""
    contexts, troubles = [], []

    def open_page(console, path="/", person=None, **options):
        contexts.append(context := browser.new_context(base_url=console.url, **options))
        context.set_default_timeout(60_000)
        if person is not False:
            cookies = console.person(person).cookies.items()
            context.add_cookies([{"name": n, "value": v, "url": console.url} for n, v in cookies])
            context.on("request", lambda sent: sent.url.startswith(console.url) or troubles.append(sent.url))
        else:  # The provider's own page links to a stylesheet on the web.
            context.route(re.compile(r"^https://"), lambda route: route.abort())
        page = context.new_page()
        page.on("console", lambda said: "Failed to load resource" in said.text or troubles.append(said.text))
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.goto(path)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert troubles == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name).first.click()


def says(page, text):
    expect(page.locator("main")).to_contain_text(text)


def test_a_review_appears_and_is_approved_edited_or_rejected(store, start, visit):
    page = visit(start(has_tools=True))
    says(page, "Nothing waits for approval")
    ask(500, says="The sofa came torn.")
    orders["A-1"]["status"] = "returned"
    follow(page, "Refund for c-1")  # With no reload.
    says(page, "The sofa came torn.")
    says(page, "The rule finance approves")
    expect(page.get_by_role("row", name="Status")).to_have_text(
        re.compile(r"delivered\s+returned \(changed\)")
    )
    page.get_by_label("Reason").fill("the photos agree")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    says(page, "It has run.")
    says(page, "the photos agree")
    assert paid == [("A-1", 500)]

    page.goto(f"/reviews/{ask(700, 'A-2').review.id}")
    follow(page, "Edit")
    page.get_by_label("Amount").fill("1,200")
    page.get_by_label("Why you changed it").fill("less postage")
    press(page, "Approve with these changes")
    says(page, "with no commas")
    page.get_by_label("Amount").fill("650.5")
    press(page, "Approve with these changes")
    expect(page.get_by_label("Amount")).to_have_accessible_description(re.compile("integer|whole"))
    page.get_by_label("Amount").fill("650")
    press(page, "Approve with these changes")
    says(page, "was 700 now 650")
    wait_until(lambda: ("A-2", 650) in paid)

    page.goto(f"/reviews/{(review := ask(800, 'A-3').review.id)}")
    press(page, "Reject")
    says(page, "Your rejection was not recorded. Give a reason.")
    page.get_by_label("Reason").fill("it was not damaged")
    press(page, "Reject")
    says(page, "Rejected by")
    assert auditcore.review(review).note == "it was not damaged"
    follow(page, "Back to the inbox")
    follow(page, "Closed")
    expect(page.locator(".entry")).to_have_count(3)


def test_a_doubt_is_settled_an_action_undone_and_a_tool_paused(store, start, visit):
    console = start(has_tools=True)
    faults.update(["refund", "undo"])
    ask(50)
    page = visit(console, "/attention")
    follow(page, "Refund for c-1")
    page.get_by_label("It happened").check()
    page.get_by_label("How you know").fill("it is on the statement")
    press(page, "Settle")
    page.get_by_label("Why undo it").fill("a mistake")
    press(page, "Undo")
    says(page, "The undo failed")
    says(page, "the bank is closed")
    faults.clear()
    page.get_by_label("Why undo it").fill("once more")
    press(page, "Undo")
    says(page, "There is nothing to do here")
    assert paid == []

    follow(page, "Needs a person")
    says(page, "Nothing needs settling")
    page.get_by_text("Pause something").click()
    page.get_by_label("Its name").fill("refund")
    page.get_by_label("Reason").fill("an incident")
    press(page, "Pause")
    says(page, "Paused: the tool refund")
    assert ask(5, "A-2").decision == "held"
    press(page, "Unpause the tool refund")
    says(page, "Nothing is paused")
    assert ask(5, "A-3").decision == "allowed"


def test_runs_are_found_opened_followed_and_downloaded(store, start, visit):
    console = start()
    ask(5), ask(5), ask(13, "A-2"), ask(500, "A-3"), ask(9000, "A-4", subject="c-2", tenant="north")
    page = visit(console, "/overview")
    expect(page.locator(".totals b")).to_have_text(["2", "1", "1", "1", "1", "$2.50"])
    follow(page, "1: Refused, never above 5000")
    expect(page.locator(".entry")).to_contain_text(["for c-2"])
    follow(page, "Clear")
    page.get_by_label("Customer").fill("c-1")
    page.get_by_label("Tool").fill("refund")
    page.get_by_label("Status").select_option("Finished")
    press(page, "Search")
    expect(page.locator(".entry")).to_have_count(4)
    page.go_back()
    expect(page.locator(".entry")).to_have_count(5)
    page.goto("/runs?since=1h")
    page.get_by_label("Label", exact=True).fill("tenant=north")
    press(page, "Search")
    expect(page.locator(".entry")).to_have_count(1)
    follow(page, "Support for c-2")
    expect(page.locator(".graph .row")).to_have_count(5)
    with page.expect_download() as download:
        press(page, "Download the evidence")
    assert "actions.csv" in zipfile.ZipFile(download.value.path()).namelist()

    def say(text):
        run.message(text)
        run.flush()

    run = aside(open_run, "open")
    aside(say, "the first")
    page.goto(f"/runs/{run.run_id}")
    says(page, "This run has not ended")
    aside(say, "the second")
    expect(page.locator(".graph .row")).to_have_count(2)
    aside(run.end, "done")


def test_two_who_decide_at_once_both_see_what_happened(postgres_store, start, issuer, visit):
    console = start(issuer)
    path = f"/reviews/{ask(500).review.id}"
    ann, bob = visit(console, path, "ann"), visit(console, path, "bob", java_script_enabled=False)
    ann.get_by_label("Reason").fill("it is a repeat")
    press(ann, "Reject")
    says(ann, "Rejected by ann@example.com")
    press(bob, "Approve")
    says(bob, "Your approval was not recorded")
    says(bob, "Rejected by ann@example.com")

    path = f"/reviews/{(review := ask(2000, 'A-2').review.id)}"
    ann.goto(path), bob.goto(f"{path}/edit")
    ann.get_by_label("Reason").fill("half a thought")
    bob.get_by_label("Amount").fill("3000")
    bob.get_by_label("Why you changed it").fill("and the chairs")
    press(bob, "Approve with these changes")
    says(bob, "You have approved this already")
    says(ann, "was 2000 now 3000")
    expect(ann.get_by_label("Reason")).to_have_value("half a thought")
    expect(ann.get_by_label("Reason")).to_be_focused()
    press(ann, "Approve as edited")
    says(ann, "Someone changed this request after you opened it")
    assert auditcore.review(review).state == "pending"
    press(ann, "Approve as edited")
    says(ann, "Approved by bob@example.com and ann@example.com")
    assert auditcore.review(review).edited_arguments["amount"] == 3000


def test_a_viewer_signs_in_at_the_provider_sees_no_buttons_and_signs_out(start, issuer, visit):
    console = start(issuer)
    page = visit(console, f"/reviews/{ask(500).review.id}", person=False)
    press(page, "vera")
    says(page, "You can look, but not decide.")
    expect(page.locator("main button")).to_have_count(0)
    other_tab = page.context.new_page()
    other_tab.goto("/")
    page.locator(".account summary").click()
    press(page, "Sign out")
    says(page, "You are signed out")
    expect(other_tab.locator("#connection")).to_contain_text("Your session has ended")


def test_every_page_is_accessible_fits_a_phone_and_keeps_text_as_text(start, visit):
    console = start(has_tools=True)
    review = ask(500, HOSTILE, says=HOSTILE + "x" * 300, subject=HOSTILE, **{HOSTILE: HOSTILE}).review
    mail = hold(send_mail, to="a\u202eb", body=f"</textarea>{HOSTILE}\n\ud800")
    faults.add("refund")
    doubt = ask(5, "A-2").action_id
    aside(auditcore.pause, reason=HOSTILE, tool=HOSTILE)
    page, axe = visit(console), Axe()
    paths = ["/", f"/reviews/{review.id}", f"/reviews/{mail}/edit", "/attention", f"/actions/{doubt}"]
    paths += ["/runs", f"/runs/{review.run}", "/overview", "/docs", "/signed-out"]
    for path in paths:
        page.set_viewport_size({"width": 1280, "height": 800})
        page.emulate_media(color_scheme="light")
        assert page.goto(path).ok
        page.evaluate("document.querySelectorAll('details.fold').forEach(fold => fold.open = true)")
        assert not (found := axe.run(page)).violations_count, f"{path}\n{found.generate_report()}"
        page.set_viewport_size({"width": 360, "height": 800})
        page.emulate_media(color_scheme="dark")
        if path in (paths[1], "/attention", "/runs", "/overview"):
            found = axe.run(page, options={"runOnly": ["color-contrast", "scrollable-region-focusable"]})
            assert not found.violations_count, f"{path}\n{found.generate_report()}"
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        assert page.locator("main img, main script").count() == 0
    page.goto(f"/reviews/{review.id}")
    expect(page.locator("#conversation")).to_contain_text(HOSTILE)
    page.goto(f"/reviews/{mail}?token={TOKEN}")
    says(page, "a⟨U+202E⟩b")
    assert TOKEN not in page.url
