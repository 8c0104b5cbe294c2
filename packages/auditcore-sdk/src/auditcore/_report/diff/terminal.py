"""A diff for the terminal, and the wording that its other forms share."""

from collections.abc import Iterator

from auditcore._regress.choices import FailOn
from auditcore._regress.diff.findings import Category, Diff, Finding
from auditcore._report.text import printable

LABELS: dict[Category, str] = {
    "regression": "Regression",
    "cost_regression": "Cost regression",
    "behavior_change": "Behaviour change",
    "improvement": "Improvement",
}
_BASES = {
    "pooled": "beyond noise over all tasks",
    "repeats": "beyond noise in its own repeats",
    "fresh_repeats": "confirmed on fresh repeats",
    "steady": "the suite is otherwise steady",
    "far_beyond_noise": "far beyond its spread between repeats",
    "single_repeat": "one repeat a side",
}
_TASKS_SHOWN = 10
_UNCONFIRMED_SHOWN = 10


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def headline(diff: Diff) -> str:
    counts = [
        f"{count:,} with {'an' if label[0] == 'I' else 'a'} {label.lower()}"
        for category, label in LABELS.items()
        if (count := diff.count(category))
    ]
    compared = f"{counted(len(diff.tasks), 'task')} compared"
    doubts = f"; {counted(len(diff.unconfirmed), 'unconfirmed difference')}" if diff.unconfirmed else ""
    return f"{compared}: {', '.join(counts) or 'no established change'}{doubts}"


def label(finding: Finding) -> str:
    return "Changed effect" if finding.effect else LABELS[finding.category]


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
    outcome = f"Failed on {counted(failing, 'finding')}" if failing else "Passed"
    return f"{outcome} (--fail-on {fail_on})"


def remarks(diff: Diff) -> Iterator[tuple[str, list[str]]]:
    """The lists that follow the findings, each with its heading."""
    gone = [f"{change.task}: {change.text}" for f in diff.not_reproduced for change in f.changes]
    ignored = [f"{i.tool} {i.argument}, in {counted(len(i.tasks), 'task')}: {i.reason}" for i in diff.ignored]
    for heading, items in (
        ("Tasks added", diff.tasks_added),
        ("Tasks removed", diff.tasks_removed),
        ("Not seen again in fresh repeats", gone),
        ("Ignored", ignored),
    ):
        if items:
            yield heading, items


def diff_text(diff: Diff, fail_on: FailOn) -> str:
    lines = [f"{diff.suite}: {headline(diff)}" if diff.suite else headline(diff), *diff.warnings]
    for finding in diff.findings:
        lines += ["", f"{label(finding)}: {finding.title} ({evidence(finding)})"]
        lines += _cut([f"{change.task}: {change.text}" for change in finding.changes], _TASKS_SHOWN, "  ")
    if diff.unconfirmed:
        lines += ["", "Unconfirmed: noise could explain these. `auditcore run --confirm BASE` tests them."]
        for finding in diff.unconfirmed[:_UNCONFIRMED_SHOWN]:
            lines.append(f"  {finding.title} ({evidence(finding)})")
            lines += _cut([f"{change.task}: {change.text}" for change in finding.changes], 2, "    ")
        if more := diff.unconfirmed[_UNCONFIRMED_SHOWN:]:
            lines.append(f"  and {len(more):,} more; --format json has them all")
    for heading, items in remarks(diff):
        lines += ["", f"{heading}:", *_cut(items, _TASKS_SHOWN, "  ")]
    return "\n".join(map(printable, [*lines, "", verdict(diff, fail_on)]))


def _cut(items: list[str], limit: int, indent: str) -> list[str]:
    more = [f"and {len(items) - limit:,} more"] if len(items) > limit else []
    return [indent + item for item in items[:limit] + more]
