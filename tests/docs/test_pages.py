import re
from pathlib import Path

import pytest

from support.pages import ROOT, run_code_blocks

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("packages/*/README.md")])
# CrewAI has an environment of its own, whose tests run its page.
WITH_CODE = [page for page in PAGES if "```python" in page.read_text() and "crewai" not in page.parent.name]


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", WITH_CODE, ids=name)
def test_the_code_blocks_run(page):
    finished = run_code_blocks(page)
    assert finished.returncode == 0, finished.stderr


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose)
    for path, anchor in targets:
        target = Path(page.parent, path) if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}, anchor
