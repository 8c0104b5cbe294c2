"""The wording that every form of a diff shares."""

import math
from collections.abc import Callable, Iterable, Iterator

from auditcore._model.display import display
from auditcore._regress.choices import FailOn
from auditcore._regress.diff.findings import Category, Diff, Estimate, Finding, Metric, Score
from auditcore._report.text import plural

HEADER = ("Per run (95% interval)", "Before", "After", "Change")
_NAMES: dict[Metric, tuple[str, str]] = {
    "pass_rate": ("Pass rate", "{}%"),
    "crash_rate": ("Crashes", "{}%"),
    "cost_usd": ("Cost", "${}"),
    "tokens": ("Tokens", "{}"),
    "seconds": ("Time", "{} s"),
}
LABELS: dict[Category, str] = {
    "regression": "Regression",
    "cost_regression": "Cost regression",
    "behavior_change": "Behaviour change",
    "improvement": "Improvement",
}
_BASES = {
    "prohibition": "one violation is enough",
    "pooled": "beyond noise over all tasks",
    "repeats": "beyond noise in its own repeats",
    "fresh_repeats": "confirmed on fresh repeats",
    "steady": "the suite is otherwise steady",
    "far_beyond_noise": "far beyond its spread between repeats",
    "single_repeat": "one repeat a side",
}


def headline(diff: Diff) -> str:
    counts = [
        f"{count:,} with {'an' if label[0] == 'I' else 'a'} {label.lower()}"
        for category, label in LABELS.items()
        if (count := diff.count(category))
    ]
    compared = f"{plural(len(diff.tasks), 'task')} compared"
    doubts = f"; {plural(len(diff.unconfirmed), 'unconfirmed difference')}" if diff.unconfirmed else ""
    return f"{compared}: {', '.join(counts) or 'no established change'}{doubts}"


def by_urgency(diff: Diff, fail_on: FailOn) -> list[Finding]:
    return sorted(diff.findings, key=lambda finding: not finding.fails(fail_on))


def label(finding: Finding) -> str:
    if finding.basis is None:
        return "Unconfirmed"
    return "Changed effect" if finding.effect else LABELS[finding.category]


def title(finding: Finding) -> str:
    """It says how many tasks, since the others may have gone the opposite way."""
    return f"{finding.title}, in {plural(len(finding.changes), 'task')}"


def evidence(finding: Finding) -> str:
    """Why a finding is established, or what would settle an unconfirmed difference."""
    if finding.basis is None:
        repeats = f"about {finding.repeats_needed}" if finding.repeats_needed else "over 100"
        return f"{repeats} repeats a side would settle it"
    if finding.p_value is None:
        return _BASES[finding.basis]
    p_value = "p < 0.001" if finding.p_value < 0.001 else f"p = {finding.p_value:.3f}"
    return f"{_BASES[finding.basis]}, {p_value}"


def verdict(diff: Diff, fail_on: FailOn) -> str:
    failing = sum(finding.fails(fail_on) for finding in diff.findings)
    outcome = f"Failed on {plural(failing, 'finding')}" if failing else "Passed"
    return f"{outcome} (--fail-on {fail_on})"


def remarks(diff: Diff) -> Iterator[tuple[str, list[str]]]:
    """The lists that follow the findings, each with its heading."""
    gone = [f"{change.task}: {change.text}" for f in diff.not_reproduced for change in f.changes]
    ignored = [f"{i.tool} {i.argument}, in {plural(len(i.tasks), 'task')}: {i.reason}" for i in diff.ignored]
    for heading, items in (
        ("Tasks added", diff.tasks_added),
        ("Tasks removed", diff.tasks_removed),
        ("Not seen again in fresh repeats", gone),
        ("Ignored values", ignored),
    ):
        if items:
            yield heading, items


def rows(scores: Iterable[Score]) -> list[list[str]]:
    return [_row(score) for score in scores]


def not_compared(diff: Diff) -> str | None:
    lone = [
        f"{plural(len(tasks), 'task')} only in {side}"
        for tasks, side in ((diff.tasks_removed, "the baseline"), (diff.tasks_added, "the current run"))
        if tasks
    ]
    return f"Not compared: {'; '.join(gaps)}." if (gaps := diff.not_compared + lone) else None


def _row(score: Score) -> list[str]:
    name, unit = _NAMES.get(score.metric) or (f"Calls to {display(score.tool, 80)}", "{}")
    is_rate = score.metric.endswith("rate")
    places = _places(score)

    def digits(value: float) -> str:
        return f"{abs(value) * (100 if is_rate else 1):,.{places}f}"

    def signed(value: float, unit: str = "{}") -> str:
        sign = "" if digits(value) == digits(0) else "+" if value > 0 else "-"
        return sign + unit.format(digits(value))

    sides = [
        unit.format(digits(side.value)) + _interval(side, digits) for side in (score.before, score.after)
    ]
    change = signed(score.change.value, "{} points" if is_rate else unit) + _interval(score.change, signed)
    return [name, *sides, change]


def _places(score: Score) -> int:
    """Three digits for a measure. A rate gets a decimal where it would otherwise read as none or all."""
    values = score.before.value, score.after.value
    if score.metric.endswith("rate"):
        return int(any(0 < min(value, 1 - value) <= 0.005 for value in values))
    if score.metric == "calls" or not 0 < max(values) < math.inf:
        return 2
    return min(max(2 - math.floor(math.log10(max(values))), 0), 3 if score.metric == "seconds" else 8)


def _interval(estimate: Estimate, shown: Callable[[float], str]) -> str:
    if estimate.low is None or estimate.high is None or shown(estimate.low) == shown(estimate.high):
        return ""
    return f" ({shown(estimate.low)} to {shown(estimate.high)})"
