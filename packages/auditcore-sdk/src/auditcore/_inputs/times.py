"""Times as people type them."""

import re
import time
from datetime import date, datetime, timedelta

from auditcore._model.errors import InputError

When = str | float | date | timedelta

_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "week", "weeks"), 7 * 86400),
    **dict.fromkeys(("y", "year", "years"), 365 * 86400),
}
_DAYS_BACK = {"today": 0, "yesterday": 1}
_DURATION = re.compile(r"(\d{1,12}(?:\.\d+)?) ?([a-zA-Z]+)")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)(.*)")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})(?!\d)(.*)")
_MONTH_NAMED = ("%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y", "%d-%b-%Y")
_EXAMPLES = "write an age (7d, 12h), a date (2026-03-31) or an ISO 8601 time (2026-03-31T09:00+02:00)"


def parse_time(when: When, *, end_of_day: bool = False) -> float:
    """Epoch seconds. A time with no zone is local. A date is its start, or with `end_of_day` its end."""
    try:
        moment = _parse(" ".join(when.split())) if isinstance(when, str) else when
        if isinstance(moment, timedelta):
            return time.time() - moment.total_seconds()
        if isinstance(moment, datetime):
            return moment.timestamp()
        if isinstance(moment, date):
            return datetime.combine(moment + timedelta(days=end_of_day), datetime.min.time()).timestamp()
        return float(moment)
    except InputError:
        raise
    except (ValueError, TypeError, OverflowError, OSError):
        raise InputError(f"{when!r} is not a time; {_EXAMPLES}") from None


def parse_duration(text: str) -> float | None:
    """The seconds in `24h` or `7 days`. None for text that is no duration."""
    if not (found := _DURATION.fullmatch(text)) or found[2].lower() not in _UNITS:
        return None
    if found[2] == "M":
        raise InputError(f"{text!r} could be minutes or months; write {found[1]}min, or a number of days")
    return float(found[1]) * _UNITS[found[2].lower()]


def _parse(text: str) -> date | timedelta:
    if text.lower() == "now":
        return timedelta()
    if text.lower() in _DAYS_BACK:
        return date.today() - timedelta(days=_DAYS_BACK[text.lower()])
    if (seconds := parse_duration(text.removesuffix(" ago"))) is not None:
        return timedelta(seconds=seconds)
    for spelling in _MONTH_NAMED:
        try:
            return datetime.strptime(text.replace(",", ""), spelling).date()
        except ValueError:
            continue
    text = re.sub(r" ?(?:UTC|GMT|Z)$", "Z", _year_first(text).upper())
    try:
        return date.fromisoformat(text)
    except ValueError:
        return datetime.fromisoformat(re.sub(r"(?<=[ T])(?=\d:)", "0", text))


def _year_first(text: str) -> str:
    if found := _YEAR_FIRST.fullmatch(text):
        return f"{found[1]}-{found[2]:0>2}-{found[3]:0>2}{found[4]}"
    if not (found := _YEAR_LAST.fullmatch(text)):
        return text
    low, high = sorted((int(found[1]), int(found[2])))
    if low != high <= 12:
        readings = f"{found[3]}-{low:02}-{high:02} or {found[3]}-{high:02}-{low:02}"
        raise InputError(f"{text!r} is ambiguous; write {readings}")
    return f"{found[3]}-{low:02}-{high:02}{found[4]}"
