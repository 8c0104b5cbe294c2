import time
from datetime import UTC, date, datetime, timedelta

import pytest

from auditcore import InputError
from auditcore._inputs.times import parse_time

MIDNIGHT_IN_TOKYO = datetime(2026, 3, 30, 15, tzinfo=UTC).timestamp()


@pytest.fixture(autouse=True)
def in_tokyo():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    "day",
    [
        "2026-03-31",
        " 2026/3/31 ",
        "20260331",
        "31.03.2026",
        "3/31/2026",
        "31 march 2026",
        "Mar 31, 2026",
        date(2026, 3, 31),
    ],
)
def test_a_date_is_a_local_day(day):
    assert parse_time(day) == MIDNIGHT_IN_TOKYO
    assert parse_time(day, end_of_day=True) == MIDNIGHT_IN_TOKYO + 86400


@pytest.mark.parametrize(
    "moment",
    [
        "2026-03-31 9:00",
        "2026-03-31t00:00:00z",
        "2026-03-31 00:00 UTC",
        "2026-03-31 02:00:00+02:00",
        datetime(2026, 3, 31, 9),
    ],
)
def test_a_time_keeps_its_zone(moment):
    assert parse_time(moment, end_of_day=True) == MIDNIGHT_IN_TOKYO + 9 * 3600


@pytest.mark.parametrize("age", ["7d", "7D", "1w", "168h", "7 days ago", timedelta(days=7)])
def test_an_age_counts_back_from_now(age):
    before = time.time()
    assert before <= parse_time(age) + 7 * 86400 <= time.time()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/02/2026", "ambiguous; write 2026-01-02 or 2026-02-01"),
        ("3M", "minutes or months"),
        *((text, "is not a time") for text in ("", "7", "soon", "7 moons", "2026-02-30", "999999999999y")),
    ],
)
def test_an_unclear_time_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_time(text)
