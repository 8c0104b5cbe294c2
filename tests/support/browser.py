"""Chromium, offline, for the tests of pages."""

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
