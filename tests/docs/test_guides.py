import pytest

from support.pages import ROOT
from support.walkthrough import follow

GUIDES = sorted(ROOT.glob("docs/guides/*.md"))


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_a_guide_does_what_it_shows(page):
    follow(page.read_text())


@pytest.mark.parametrize(
    "block", ["$ echo one\ntwo", "$ echo a; echo b\nb\na", "$ false", "$ true  # exits 1"]
)
def test_a_page_that_shows_something_else_fails(block):
    with pytest.raises(AssertionError):
        follow(f"```console\n{block}\n```")
