"""One run inside a host's page, under a policy that allows only the host's files."""

import re
from contextlib import suppress

import auditcore
from auditcore._ingest.sources import load_traces
from auditcore.adapter import page_asset, run_html
from support.reports import hostile_store
from support.shop import Shop

HOST = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Host</title>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src file:; script-src file:">
<link rel="stylesheet" href="page.css"><script defer src="page.js"></script><main>{}</main>"""


def hosted(visit, folder, fragment, address=""):
    for name in ("page.css", "page.js"):
        (folder / name).write_text(page_asset(name), "utf-8")
    return visit(HOST.format(fragment), address)


def test_a_newer_view_of_an_open_run_keeps_the_readers_place(visit, tmp_path):
    shop = Shop()
    with auditcore.capture("payables") as run:
        assert "No step has been recorded" in run_html(auditcore.Trace(id=run.id))
        shop.get_budget()
        shop.pay("INV-1", 4200)
        page = hosted(visit, tmp_path, run_html(run.trace))
        page.click(".row[data-step='0']")
        shop.budget = 1
        with suppress(auditcore.Refusal):
            shop.pay("INV-2", 4200)
        page.evaluate("html => { document.querySelector('main').innerHTML = html }", run_html(run.trace))
    assert page.locator(".row").count() == 3 and "was refused" in page.inner_text(".finding")
    assert page.inner_text(".card:visible").startswith("Step 0")
    assert page.get_attribute(":focus", "data-step") == "0" and page.locator(".downstream").count() == 2
    page.keyboard.press("End")
    assert "INV-2" in page.inner_text(".card:visible")


def test_a_link_opens_its_step_and_users_text_stays_text(visit, tmp_path):
    run = hostile_store()
    fragment = run_html(*load_traces(None, run=run))
    assert not re.search(r"<script|<style|<[^>]* style=", fragment)
    page = hosted(visit, tmp_path, fragment, f"#run-{run}--2")
    assert page.inner_text(":focus").startswith("Step 2: send")
    assert page.locator("img, #hostile, [onerror]").count() == 0
