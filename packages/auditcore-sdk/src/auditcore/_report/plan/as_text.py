"""A plan's report for people: for a terminal, and as Markdown."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from auditcore._lint.analysis import PlanAnalysis
from auditcore._lint.checks.hits import LintFinding, listed
from auditcore._model.findings import LINTS
from auditcore._report.text import markdown, printable


def relative(file: str) -> str:
    """A path from the current folder, if the file is inside it."""
    return _relative(file, str(Path.cwd()))


@lru_cache(maxsize=256)
def _relative(file: str, here: str) -> str:
    path = Path(file)
    return (path.relative_to(here) if path.is_relative_to(here) else path).as_posix()


def terminal(report: PlanAnalysis) -> str:
    lines = []
    for finding in report.findings:
        lines += [": ".join(filter(None, (source_place(finding), finding.severity, _title(finding))))]
        lines += [
            f"  {finding.detail}",
            *(f"  {term}: {text}" for term, text in _advice(report, finding)),
            "",
        ]
    for heading, items in remark_lists(report):
        lines += [f"{heading}:", *(f"  {item}" for item in items), ""]
    return "\n".join(map(printable, [*lines, *coverage_lines(report), verdict(report)]))


def document(report: PlanAnalysis, level: int) -> str:
    def heading(depth: int, text: str) -> str:
        return f"{'#' * min(6, max(1, level) + depth)} {markdown(text)}"

    title = f"Plan lint: {report.plan.name}" if report.plan.name else "Plan lint"
    lines = [heading(0, title), "", f"**{markdown(verdict(report))}**", ""]
    for finding in report.findings:
        place = [("at", place)] if (place := source_place(finding)) else []
        lines += [heading(1, f"{finding.severity}: {_title(finding)}"), "", markdown(finding.detail), ""]
        lines += [*(f"- {term}: {markdown(text)}" for term, text in [*place, *_advice(report, finding)]), ""]
    for name, items in [*remark_lists(report), ("Coverage", coverage_lines(report))]:
        lines += [heading(1, name), "", *(f"- {markdown(item)}" for item in items), ""]
    return "\n".join(lines)


def verdict(report: PlanAnalysis) -> str:
    if report.status == "empty":
        return "The plan is empty: there was nothing to lint."
    nodes = _count(report.n_steps, "node")
    ignored = f" ({len(report.ignored)} ignored)" if report.ignored else ""
    gaps = [f"{_count(len(report.unknowns), 'thing')} not known"] if report.unknowns else []
    gaps += [f"{len(report.unplanned)} outside the plan"] if report.unplanned else []
    if report.findings:
        return "; ".join([f"{_count(len(report.findings), 'finding')} in {nodes}{ignored}", *gaps]) + "."
    if gaps:
        return f"No findings in what could be seen of {nodes}{ignored}. Incomplete: {', '.join(gaps)}."
    return f"Clean: no findings in {nodes}{ignored}."


def path_text(report: PlanAnalysis, finding: LintFinding) -> str:
    return " -> ".join("..." if idx is None else report.node(idx).name for idx in finding.path)


def _title(finding: LintFinding) -> str:
    rule = LINTS[finding.lint]
    known_as = ", ".join(filter(None, (rule.cwe, rule.owasp)))
    return f"{finding.lint} ({known_as})" if known_as else finding.lint


def source_place(finding: LintFinding) -> str:
    if finding.source is None:
        return ""
    return relative(finding.source.file) + (f":{finding.source.line}" if finding.source.line else "")


def _advice(report: PlanAnalysis, finding: LintFinding) -> list[tuple[str, str]]:
    path = [("path", path_text(report, finding))] if len(finding.path) > 1 else []
    return [*path, ("fix", finding.fix)]


def remark_lists(report: PlanAnalysis) -> Iterator[tuple[str, list[str]]]:
    if report.ignored:
        yield "Ignored", [f"{f.lint} at {f.name!r}: {f.ignored}" for f in report.ignored]
    if report.unknowns:
        sharing: dict[str, dict[str, None]] = defaultdict(dict)
        for unknown in report.unknowns:
            sharing[unknown.reason] |= {} if unknown.node is None else {report.node(unknown.node).name: None}
        yield "Not known", [f"{listed(names, 20)}: {why}" if names else why for why, names in sharing.items()]
    if report.unplanned:
        yield (
            "Ran outside the plan",
            [
                f"{step.kind} {step.name!r} in {_count(step.runs, 'run')}, first in {step.first_run}"
                for step in report.unplanned
            ],
        )
    if report.notes:
        yield "Notes", report.notes


def coverage_lines(report: PlanAnalysis) -> list[str]:
    edges = report.preflight_coverage
    keystone = "none, as no step follows another"
    if report.keystone_idx is not None:
        followers = _count(report.keystone_followers, "node")
        keystone = (
            f"{report.node(report.keystone_idx).name!r} (idx {report.keystone_idx}), followed by {followers}"
        )
    return [
        f"Keystone: {keystone}",
        f"Dependencies: {edges.observed} observed, {edges.declared} declared, {edges.inferred} inferred; "
        f"rho {edges.rho:.3f}",
        f"Risk score: withheld; {report.state_b_withheld_reason}",
    ]


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
