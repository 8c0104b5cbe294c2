"""A check in words, for the terminal, Markdown and the page."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from auditcore._model.display import display
from auditcore._model.words import word
from auditcore._report.outline import (
    Block,
    Code,
    Group,
    Heading,
    Items,
    Strong,
    Table,
    to_comment,
    to_terminal,
)
from auditcore._report.text import plural
from auditcore._rules.recorded.findings import Check, Finding, Share, Tally

_REASON_CHARS = 300


def check_text(check: Check, examples: int) -> str:
    return to_terminal(_outline(check, examples))


def check_markdown(check: Check, examples: int) -> str:
    return to_comment(_outline(check, fewer) for fewer in (examples, min(examples, 1), 0))


def verdict(check: Check) -> str:
    return "FAIL" if check.fails else "PASS" if check.calls else "EMPTY"


def title(check: Check) -> str:
    return f"Rules: {check.source}" + (f", against {check.against}" if check.against else "")


def headline(check: Check) -> str:
    if not check.calls:
        return f"No call in {plural(len(check.runs), 'run')} is of a tool that writes or that a rule names."
    new = "new " if check.against else ""
    parts = [
        f"{plural(check.calls, 'call')} judged in {plural(len(check.runs), 'run')}.",
        f"{plural(len(check.violations), f'{new}violation')}.",
    ]
    if stopped := _calls(finding for finding in check.violations if finding.fails):
        parts.append(f"{plural(stopped, 'call')} ran that would have been refused or held.")
    elif check.violations:
        parts.append("A warning does not fail it, nor does a call that was stopped or approved.")
    if check.lifted:
        parts.append(f"{plural(len(check.lifted), 'violation')} of the older file would be allowed.")
    if unsure := _calls(check.unknown):
        parts.append(f"{plural(unsure, 'call')} could not be fully judged.")
    return " ".join(parts)


def table(check: Check) -> Table:
    new = "New " if check.against else ""
    header = ["Rule", "Applied", f"{new}violations".capitalize(), f"{new}unknown".capitalize()]
    outcomes = any(passed is not None for passed in check.runs.values())

    def row(tally: Tally) -> list[str]:
        counts = [f"{count:,}" for count in (tally.applied, tally.violations, tally.unknown)]
        shares = [_share(tally.in_passed_runs), _share(tally.in_failed_runs)] if outcomes else []
        return [tally.name, *counts, *shares]

    shown = [tally for tally in check.rules if not check.against or tally.violations or tally.unknown]
    return Table(
        [*header, *(["In passed runs", "In failed runs"] if outcomes else [])], list(map(row, shown))
    )


def sections(check: Check) -> list[tuple[str, dict[str, list[Finding]]]]:
    """Each kind of finding that there is, by rule."""
    kinds = {
        "New violations" if check.against else "Violations": check.violations,
        "No longer violations": check.lifted,
        "Could not be judged": check.unknown,
    }
    return [(heading, by_rule(findings)) for heading, findings in kinds.items() if findings]


def by_rule(findings: Iterable[Finding]) -> dict[str, list[Finding]]:
    """Those that fail the check come first."""
    grouped = defaultdict(list)
    for finding in sorted(findings, key=lambda finding: not finding.fails):
        grouped[finding.rule].append(finding)
    return grouped


def consequence(finding: Finding) -> str:
    said = word(finding.outcome) if finding.outcome == "warn" else f"would be {word(finding.outcome)}"
    if not finding.ran:
        return f"{said}, did not run"
    return f"{said}, approved" if finding.outcome == "review" and finding.approved else said


def line(finding: Finding) -> str:
    place = f"{finding.run} step {finding.step}"
    return f"{place}: {finding.tool} ({consequence(finding)}): {display(finding.reason, _REASON_CHARS)}"


def _outline(check: Check, examples: int) -> list[Block]:
    blocks: list[Block] = [Heading(0, title(check)), (Strong(verdict(check)), ": ", headline(check))]
    if check.calls and (counts := table(check)).rows:
        blocks.append(counts)
    for heading, rules in sections(check) if examples else ():
        blocks.append(Heading(1, heading))
        blocks += [Group([Heading(2, rule), _examples(found, examples)]) for rule, found in rules.items()]
    if check.notes:
        blocks += [Heading(1, "Notes"), Items(check.notes)]
    if check.violations or check.unknown:
        blocks.append((Code("auditcore show SOURCE --run ID --step N"), " shows a call."))
    return blocks


def _examples(findings: Sequence[Finding], most: int) -> Items:
    more = [f"and {len(findings) - most:,} more"] if len(findings) > most else []
    return Items([*map(line, findings[:most]), *more])


def _share(share: Share) -> str:
    if not share.applied:
        return "-"
    return f"{share.violations:,} of {share.applied:,} ({share.violations / share.applied:.0%})"


def _calls(findings: Iterable[Finding]) -> int:
    return len({(finding.run, finding.step) for finding in findings})
