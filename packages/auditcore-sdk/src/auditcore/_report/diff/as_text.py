"""A diff for a terminal or a pull request: the scoreboard, the findings that matter, and the rest folded."""

from collections.abc import Iterator, Sequence

from auditcore._model.display import display
from auditcore._regress.choices import FailOn
from auditcore._regress.diff.findings import Diff, Finding
from auditcore._report.diff.words import (
    HEADER,
    by_urgency,
    evidence,
    headline,
    label,
    not_compared,
    remarks,
    rows,
    title,
    verdict,
)
from auditcore._report.outline import (
    Block,
    Code,
    Fold,
    Group,
    Heading,
    Items,
    Strong,
    Table,
    to_comment,
    to_terminal,
)
from auditcore._report.text import plural

_LINE = 400
_WRITES = 6
_FINDINGS = 5
_TASKS = 5
_SHORT_ENOUGH = 10
"""A terminal prints what is folded if it takes no more lines than this."""


def diff_text(diff: Diff, fail_on: FailOn, *, unfolded: bool = False) -> str:
    lead = f"{diff.suite}: {headline(diff)}" if diff.suite else headline(diff)
    rest = list(_rest(diff, fail_on, None, None))
    if not unfolded and to_terminal(rest).count("\n") >= _SHORT_ENOUGH:
        rest = [(f"Not shown: {_summary(diff)}. ", Code("--all"), " prints them.")]
    shown = _shown(diff, fail_on, None if unfolded else _TASKS)
    return to_terminal([lead, *shown, *rest, verdict(diff, fail_on)])


def diff_markdown(diff: Diff, fail_on: FailOn) -> str:
    def outline(findings: int, tasks: int) -> Iterator[Block]:
        yield Heading(0, display(f"auditcore diff: {diff.suite}", _LINE) if diff.suite else "auditcore diff")
        yield Strong(f"{verdict(diff, fail_on)}."), f" {headline(diff)}."
        yield from _shown(diff, fail_on, min(tasks, _TASKS))
        if rest := list(_rest(diff, fail_on, findings, tasks)):
            yield Fold(f"More: {_summary(diff)}", rest)

    return to_comment(
        (outline(*limits) for limits in ((200, 20), (100, 3), (50, 1), (10, 1), (0, 0))), level=2
    )


def _scores_shown(diff: Diff) -> int:
    """The writes come last, those that changed most first."""
    return sum(score.tool is None for score in diff.scoreboard) + _WRITES


def _shown(diff: Diff, fail_on: FailOn, tasks: int | None) -> Iterator[Block]:
    yield Table(HEADER, rows(diff.scoreboard[: _scores_shown(diff)]))
    if notes := [display(note, _LINE) for note in (*diff.warnings, not_compared(diff)) if note]:
        yield Items(notes)
    yield from (_finding(finding, tasks) for finding in by_urgency(diff, fail_on)[:_FINDINGS])


def _rest(diff: Diff, fail_on: FailOn, most: int | None, tasks: int | None) -> Iterator[Block]:
    yield from _findings(by_urgency(diff, fail_on)[_FINDINGS:], most, tasks)
    if writes := diff.scoreboard[_scores_shown(diff) :][:most]:
        yield Table(HEADER, rows(writes))
    if diff.unconfirmed:
        yield (
            "Noise could explain the unconfirmed differences. ",
            Code("auditcore run --confirm BASE"),
            " tests them.",
        )
        yield from _findings(diff.unconfirmed, most, tasks and min(tasks, 3))
    for heading, lines in remarks(diff):
        yield Group([Strong(heading), _items(lines, tasks)])


def _summary(diff: Diff) -> str:
    counts = {
        "other finding": len(diff.findings[_FINDINGS:]),
        "other write": len(diff.scoreboard[_scores_shown(diff) :]),
        "unconfirmed difference": len(diff.unconfirmed),
    }
    parts = [plural(count, noun) for noun, count in counts.items() if count]
    return ", ".join(parts + [f"{heading.lower()} ({len(lines):,})" for heading, lines in remarks(diff)])


def _findings(findings: Sequence[Finding], most: int | None, tasks: int | None) -> Iterator[Block]:
    yield from (_finding(finding, tasks) for finding in findings[:most])
    if left := len(findings) - len(findings[:most]):
        yield f"There is no room for {left:,} more. ", Code("--json FILE"), " writes them all."


def _finding(finding: Finding, tasks: int | None) -> Block:
    heading = Strong(display(f"{label(finding)}: {title(finding)}", _LINE).strip()), f" ({evidence(finding)})"
    return Group([heading, _items([f"{change.task}: {change.text}" for change in finding.changes], tasks)])


def _items(lines: list[str], most: int | None) -> Items:
    shown = [display(line.strip(), _LINE) for line in lines[:most]]
    return Items(shown + [f"and {len(lines) - len(shown):,} more"] * (len(shown) < len(lines)))
