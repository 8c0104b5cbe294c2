"""The form in which a person edits a tool's arguments."""

from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel

import auditcore
from auditcore_console._web.arguments import edited, fields
from support.console import hold


class Line(BaseModel):
    item: str
    count: int


@auditcore.writes("invoice", review=True)
def bill(
    total: Decimal,
    due: date,
    lines: list[Line],
    copies: list[str],
    urgent: bool,
    letter: str,
    password: str,
    rates: list[float],
    discount: int | None = None,
):
    return locals()


GIVEN = {
    "total": Decimal("10.50"),
    "due": date(2030, 1, 31),
    "lines": [Line(item="007", count=2)],
    "copies": ["a@example.com"],
    "urgent": False,
    "letter": "\nDear customer,\r\nhello ",
    "password": "hunter2hunter2",
    "rates": [0.5],
    "discount": 5,
}


@pytest.fixture
def review():
    return auditcore.review(hold(bill, **GIVEN))


def fill(review, **typed):
    """As a browser sends it, with CRLF."""
    texts = {field.name: typed.get(field.path[-1], field.text) for field in fields(review)}
    return edited(
        review, {name: text.replace("\r", "").replace("\n", "\r\n") for name, text in texts.items()}
    )


def test_each_value_has_a_field_of_its_kind_and_an_untouched_form_changes_nothing(review):
    assert {field.label: field.kind for field in fields(review)} == {
        "Total": "decimal",
        "Due": "text",
        "Lines · 1 · Item": "text",
        "Lines · 1 · Count": "number",
        "Copies": "lines",
        "Urgent": "choice",
        "Letter": "prose",
        "Password": "fixed",
        "Rates": "json",
        "Discount": "number",
    }
    assert fill(review) == (None, {})


def test_what_is_typed_reaches_the_tool_in_its_own_types(review):
    typed = {"total": " 9.10 ", "due": "2030-02-01", "count": "3", "copies": "b\n\n c\n", "urgent": "Yes"}
    arguments, _ = fill(review, **typed, rates="[1.5]", discount="", password="another")
    auditcore.approve(review.id, arguments=arguments)
    assert auditcore.execute(review.id) == GIVEN | {
        "total": Decimal("9.10"),
        "due": date(2030, 2, 1),
        "lines": [Line(item="007", count=3)],
        "copies": ["b", "c"],
        "urgent": True,
        "rates": [1.5],
        "discount": None,
    }


def test_a_number_that_could_be_read_two_ways_is_not_guessed_at(review):
    for text in ("1,200", "1.200", "1.200,50", "1 200", "$5", "", "nan", "1e999", "1_0"):
        assert list(fill(review, total=text)[1]) == ['argument.["total"]'], text
    assert not any(fill(review, total=text)[1] for text in ("1.2000", "0.125", "1250.500", "1.20"))
    assert len(fill(review, urgent="maybe", rates="[1,")[1]) == 2
