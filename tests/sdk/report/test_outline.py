import html
import re

import pytest
from markdown_it import MarkdownIt

from auditcore._report import outline
from auditcore._report.outline import Code, Facts, Fold, Group, Heading, Items, Strong, Table
from auditcore._report.text import printable
from support.reports import HOSTILE

EVERY_BLOCK = [
    (HOSTILE, {"p"}),
    ((Strong(f"a {HOSTILE} z"), " ", Code("auditcore runs")), {"p", "strong", "code"}),
    (Heading(1, HOSTILE), {"h2"}),
    (Items([HOSTILE]), {"ul", "li"}),
    (Facts([("Why", HOSTILE)]), {"ul", "li", "strong"}),
    (Table([HOSTILE], [[HOSTILE]]), {"table", "thead", "tbody", "tr", "th", "td"}),
    (Group([HOSTILE, HOSTILE]), {"p"}),
    (Fold(HOSTILE, [Items(["inside"])]), {"details", "summary", "p", "ul", "li"}),
]


@pytest.mark.parametrize(("block", "tags"), EVERY_BLOCK, ids=range(len(EVERY_BLOCK)))
def test_users_text_stays_text_in_every_block(block, tags):
    page = MarkdownIt().enable("table").render(outline.to_markdown([block]))
    assert set(re.findall(r"<(\w+)", page)) == tags
    assert printable(HOSTILE) in html.unescape(page).replace("\u200b", "")
    text = outline.to_terminal([block])
    assert printable(HOSTILE) in text
    assert "\x1b" not in text


def test_a_comment_takes_the_first_outline_that_fits():
    assert outline.to_comment([["é" * 40_000], ["shorter"], ["shortest"]]) == "shorter\n"
