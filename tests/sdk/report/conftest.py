import os
import shutil

import pytest

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def _unavailable(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"the browser tests need {what}")


@pytest.fixture(scope="module")
def browser():
    """For one module only: Playwright keeps an event loop running, which would break other tests' own."""
    if not (chromium := shutil.which("chromium")):
        _unavailable("chromium on PATH")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        _unavailable("playwright")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=FLAGS, timeout=120_000)
        yield launched
        launched.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Open a page from a file. The test fails on any console message, dialog or request beyond its folder."""
    contexts, troubles = [], []

    def open_page(html, fragment="", *, may_complain=False, **options):
        options.setdefault("viewport", {"width": 1360, "height": 900})
        path = tmp_path / f"page-{len(contexts)}.html"
        path.write_text(html, "utf-8")
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(90_000)
        if not may_complain:
            page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", troubles.append)
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda sent: sent.url.startswith(tmp_path.as_uri()) or troubles.append(sent.url))
        page.goto(path.as_uri() + fragment)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert troubles == []
