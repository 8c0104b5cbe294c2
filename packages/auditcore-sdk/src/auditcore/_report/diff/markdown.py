"""A diff as a pull request comment, most serious first."""

from collections.abc import Iterator

from auditcore._regress.choices import FailOn
from auditcore._regress.diff.findings import Diff, Finding
from auditcore._report.diff.terminal import evidence, headline, label, remarks, verdict
from auditcore._report.text import markdown

_LIMIT = 60_000
"""In bytes. GitHub takes 65,536 characters in a comment, and the Action adds a few."""
_LINE = 400
_ITEMS = 20


def diff_markdown(diff: Diff, fail_on: FailOn) -> str:
    """Lists are shortened before any finding is left out."""
    for items in (_ITEMS, 3, 1):
        blocks = list(_blocks(diff, fail_on, items))
        if len((text := "\n\n".join(blocks) + "\n").encode()) <= _LIMIT:
            return text
    size, kept = 0, []
    for block in blocks:
        if (size := size + len(block.encode()) + 2) > _LIMIT:
            break
        kept.append(block)
    return "\n\n".join([*kept, "The rest does not fit in a comment. `--json FILE` writes all of it.\n"])


def _blocks(diff: Diff, fail_on: FailOn, items: int) -> Iterator[str]:
    yield f"## auditcore diff: {markdown(diff.suite, _LINE)}" if diff.suite else "## auditcore diff"
    yield f"**{verdict(diff, fail_on)}.** {headline(diff)}."
    yield from (f"> {markdown(warning, _LINE)}" for warning in diff.warnings)
    for finding in diff.findings:
        heading = f"### {label(finding)}: {markdown(finding.title, _LINE)}"
        yield f"{heading}\n\nEstablished: {markdown(evidence(finding))}.\n\n{_changes(finding, items)}"
    if diff.unconfirmed:
        yield "### Unconfirmed\n\nNoise could explain these, so they do not fail the check."
    for finding in diff.unconfirmed:
        title = markdown(finding.title.strip(), _LINE)
        yield f"**{title}** ({evidence(finding)})\n\n{_changes(finding, min(items, 3))}"
    for heading, lines in remarks(diff):
        yield f"### {heading}\n\n{_bullets(lines, items)}"


def _changes(finding: Finding, limit: int) -> str:
    return _bullets([f"{change.task}: {change.text}" for change in finding.changes], limit)


def _bullets(lines: list[str], limit: int) -> str:
    more = [f"and {len(lines) - limit:,} more"] if len(lines) > limit else []
    return "\n".join(f"- {markdown(line.strip(), _LINE)}" for line in lines[:limit] + more)
