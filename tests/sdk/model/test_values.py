import json
import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field

import auditcore
from auditcore._log.events import dump_content
from auditcore._model.display import display
from auditcore._model.sameness import fingerprint, rebuild
from auditcore._model.values import Withheld, decode, encode
from support.processes import python

AWKWARD = [
    Decimal("49.990"),
    datetime(2026, 3, 1, 12, 0, 0, 5, UTC),
    datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris")),
    date(2026, 3, 1),
    time(9, 30),
    timedelta(days=-1, microseconds=3),
    UUID(int=7),
    {2, 3},
    frozenset({"a"}),
    b"\x00\xff",
    (1, (2, [3])),
    float("nan"),
    float("-inf"),
    2**70,
    {2: "two", 10: "ten"},
    {"$t": "decimal", "v": "1"},
    "lone \ud800",
    "\ud83d\ude00 as two halves",
    {"\udc00": 1},
    Path("a/b"),
]

scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False),
    st.text(st.characters(exclude_categories=())),
    st.binary(),
    st.decimals(allow_nan=False),
    st.datetimes(),
    st.uuids(),
    st.just("$t"),
)
values = st.recursive(
    scalars,
    lambda inner: st.one_of(
        st.lists(inner), st.tuples(inner, inner), st.sets(scalars), st.dictionaries(scalars, inner)
    ),
    max_leaves=12,
)


def stored(value):
    return decode(json.loads(dump_content(encode(value))))


@given(values)
def test_any_value_comes_back_equal(value):
    back = stored(value)
    assert back == value
    assert type(back) is type(value)
    assert fingerprint(encode(back)) == fingerprint(encode(value))


def test_awkward_values_come_back_with_their_types_in_another_process():
    with auditcore.audit("x", snapshot=auditcore.DependencySnapshot({"all": AWKWARD})):
        pass
    printed = python(
        "import auditcore; print(ascii(auditcore.load_log('.auditcore/log.db')[0].data.snapshot.state))"
    )
    assert printed == ascii({"all": AWKWARD})
    assert math.isnan(stored(float("nan")))
    assert stored("\ud83d\ude00") == "\ud83d\ude00"


class Colour(Enum):
    RED = "red"


class Line(BaseModel):
    price: Decimal = Field(alias="unitPrice")
    colour: Colour


@dataclass
class Order:
    lines: list[Line]


def test_a_model_is_a_dict_unless_an_annotation_names_its_class():
    order = Order([Line(unitPrice=Decimal("1.50"), colour=Colour.RED)])
    assert stored(order) == {"lines": [{"price": Decimal("1.50"), "colour": "red"}]}
    assert rebuild(stored(order), Order) == order


def test_an_annotation_does_not_coerce_what_was_recorded():
    assert rebuild("7", int) == "7"


def test_a_tag_cannot_name_code():
    assert decode({"$t": "os.system", "v": "true"}).reason == "lossy"


class Unprintable:
    def __repr__(self):
        raise RuntimeError


def test_what_cannot_be_copied_is_marked_lossy():
    cycle = [1]
    cycle.append(cycle)
    deep = []
    for _ in range(5000):
        deep = [deep]
    assert stored(cycle) == [1, Withheld("lossy", "a cycle")]
    assert stored(Unprintable()) == Withheld("lossy", "<Unprintable>")
    assert stored(object()).reason == "lossy"
    assert "lossy" in display(stored(deep))


def test_a_value_that_appears_twice_is_no_cycle():
    shared = [1]
    assert stored([shared, shared]) == [[1], [1]]


@pytest.mark.parametrize(
    ("left", "right", "same"),
    [
        (5, 5.0, True),
        (Decimal("5.00"), 5, True),
        (0.1, Decimal("0.1"), True),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, True),
        ((1, 2), [1, 2], True),
        (1, True, False),
        (5, "5", False),
        (50, 5, False),
        (Decimal("1." + "0" * 40 + "1"), 1, False),
        (2**70, 2**70 + 1, False),
    ],
)
def test_fingerprints_follow_meaning(left, right, same):
    assert (fingerprint(encode(left)) == fingerprint(encode(right))) is same
