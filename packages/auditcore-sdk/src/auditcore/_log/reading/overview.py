"""Figures over time, by tool and by rule, each with the search that finds its runs."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import islice, pairwise
from typing import Literal

from auditcore._log.reading.outcomes import NANO, OUTCOMES
from auditcore._log.reading.tally import SLOT_SECONDS, Key, Tally
from auditcore._model.errors import InputError

MOST_PERIODS = 1000
Unit = Literal["hour", "day"]


@dataclass(frozen=True, kw_only=True)
class Figure:
    """A count of guarded calls, and of the runs that made them."""

    calls: int
    runs: int
    cost: float
    """The sum of the calls' own `cost`, in whatever unit their tools use."""
    filter: dict[str, str]
    """The arguments with which `Reader.runs` finds exactly those runs."""


@dataclass(frozen=True, kw_only=True)
class Period:
    """The runs that began from `since` up to `until`."""

    since: float
    until: float
    runs: int
    cost_usd: float
    """Of the model turns that have a price."""
    unpriced_turns: int
    filter: dict[str, str]
    outcomes: dict[str, Figure]


@dataclass(frozen=True, kw_only=True)
class Overview:
    """A period's figures: in all, for each day or hour, by tool and by rule."""

    total: Period
    periods: list[Period]
    tools: dict[str, dict[str, Figure]]
    rules: dict[str, dict[str, Figure]]
    """Both by name, the busiest first, and then by outcome."""


def overview(tally: Tally, since: float, until: float | None, unit: Unit, zone: tzinfo | None) -> Overview:
    if unit not in ("hour", "day"):
        raise InputError(f"an overview goes by hour or by day, not by {unit!r}")
    if since > (until := time.time() if until is None else until):
        raise InputError("'since' is later than 'until'")
    try:
        edges = list(islice(_edges(since, until, unit, zone), MOST_PERIODS + 2))
    except (OverflowError, OSError, ValueError):
        raise InputError("that period lies outside the calendar") from None
    if len(edges) > MOST_PERIODS + 1:
        raise InputError(f"that is more than {MOST_PERIODS:,} {unit}s; choose a shorter period")
    counts, details = tally.between([edge // SLOT_SECONDS for edge in edges])
    total: Counter[Key] = Counter()
    for counted in counts:
        total.update(counted)
    whole = _period(edges[0], edges[-1], total)
    return Overview(
        total=whole,
        periods=[_period(*span, counted) for span, counted in zip(pairwise(edges), counts, strict=True)],
        tools=_by("tool", details, whole.filter),
        rules=_by("rule", details, whole.filter),
    )


def _edges(since: float, until: float, unit: Unit, zone: tzinfo | None) -> Iterator[int]:
    """Whole hours or days of the zone. A day on which the clocks change is longer or shorter."""
    start = datetime.fromtimestamp(since, zone).replace(minute=0, second=0, microsecond=0)
    start = start.replace(hour=0, fold=0) if unit == "day" else start
    yield (edge := _on_slot(start.timestamp()))
    while True:
        start += timedelta(days=1)
        yield (edge := _on_slot(start.timestamp()) if unit == "day" else edge + 3600)
        if edge >= until:
            return


def _on_slot(seconds: float) -> int:
    return int(seconds // SLOT_SECONDS * SLOT_SECONDS)


def _period(since: int, until: int, counts: Counter[Key]) -> Period:
    span = {
        name: datetime.fromtimestamp(edge, UTC).isoformat().replace("+00:00", "Z")
        for name, edge in (("since", since), ("until", until))
    }
    return Period(
        since=since,
        until=until,
        runs=counts[Key("runs")],
        cost_usd=counts[Key("nanodollars")] / NANO,
        unpriced_turns=counts[Key("unpriced")],
        filter=span,
        outcomes=_figures(counts, span),
    )


def _figures(counts: Counter[Key], where: dict[str, str]) -> dict[str, Figure]:
    tool, rule = where.get("tool"), where.get("rule")
    return {
        outcome: Figure(
            calls=counts[Key("calls", outcome, tool, rule)],
            runs=counts[Key("runs", outcome, tool, rule)],
            cost=counts[Key("cost", outcome, tool, rule)] / NANO,
            filter={"outcome": outcome, **where},
        )
        for outcome in OUTCOMES
    }


def _by(part: str, details: Counter[Key], span: dict[str, str]) -> dict[str, dict[str, Figure]]:
    calls: Counter[str] = Counter()
    for key, count in details.items():
        if count and key.unit == "calls" and (name := getattr(key, part)) is not None:
            calls[name] += count
    names = sorted(calls, key=lambda name: (-calls[name], name))
    return {name: _figures(details, {part: name, **span}) for name in names}
