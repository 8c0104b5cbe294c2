import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.browser import browser as browser
from support.pages import ROOT
from support.postgres import free_port
from support.walkthrough import follow

# The MCP guide is followed in that package's environment.
GUIDES = sorted(page for page in ROOT.glob("docs/guides/*.md") if page.stem != "mcp-server")


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_a_guide_does_what_it_shows(page):
    follow(page.read_text())


def test_the_readme_does_what_it_shows():
    Path("examples").symlink_to(ROOT / "examples")
    follow((ROOT / "README.md").read_text())


def test_the_tutorial_ends_with_an_approval_in_the_browser(browser):
    shutil.copy(ROOT / "examples/shop.py", ".")
    before, serve, after = re.split(
        r"```sh\n(auditcore serve .*)\n```", (ROOT / "docs/tutorial.md").read_text()
    )
    follow(before)
    command = [Path(sys.executable).with_name("auditcore"), *shlex.split(serve)[1:], f"--port={free_port()}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as console:
        try:
            link = next(found[0] for line in console.stdout if (found := re.search(r"http://\S+", line)))
            page = browser.new_page()
            page.set_default_timeout(60_000)
            page.goto(link)
            page.locator("main").get_by_role("link", name="Refund").click()
            page.get_by_text("Refund 180 on A62").wait_for()
            page.get_by_role("button", name="Approve", exact=True).click()
            page.get_by_text("It has run.").wait_for()
        finally:
            console.terminate()
    follow(after)


@pytest.mark.parametrize(
    "block", ["$ echo one\ntwo", "$ echo a; echo b\nb\na", "$ false", "$ true  # exits 1"]
)
def test_a_page_that_shows_something_else_fails(block):
    with pytest.raises(AssertionError):
        follow(f"```console\n{block}\n```")
