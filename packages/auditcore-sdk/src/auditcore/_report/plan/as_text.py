"""A plan's report for people: for a terminal, and as Markdown."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from auditcore._lint.analysis import PlanAnalysis
from auditcore._lint.checks.hits import LintFinding, listed
from auditcore._model.findings import LINTS
from auditcore._model.plan import Source
from auditcore._report.outline import (
    Block,
    Group,
    Heading,
    Items,
    Strong,
    to_markdown,
    to_terminal,
)
from auditcore._report.text import plural


def relative(file: str) -> str:
    """A path from the current folder, if the file is inside it."""
    return _relative(file, str(Path.cwd()))


@lru_cache(maxsize=256)
def _relative(file: str, here: str) -> str:
    path = Path(file)
    return (path.relative_to(here) if path.is_relative_to(here) else path).as_posix()


def terminal(report: PlanAnalysis) -> str:
    """In a compiler's manner: each finding opens with its file and line, and the verdict comes last."""
    blocks: list[Block] = []
    for finding in report.findings:
        title = ": ".join(filter(None, (source_place(finding.source), _title(finding))))
        blocks.append(Group([title, Items([finding.detail, *_advice(report, finding)])]))
    blocks += [Group([f"{name}:", Items(items)]) for name, items in remark_lists(report)]
    return to_terminal([*blocks, Group([*coverage_lines(report), verdict(report)])])


def document(report: PlanAnalysis, level: int) -> str:
    blocks: list[Block] = [Heading(0, title_of(report)), Strong(verdict(report))]
    for finding in report.findings:
        at = [("at: ", place)] if (place := source_place(finding.source)) else []
        blocks += [Heading(1, _title(finding)), finding.detail, Items([*at, *_advice(report, finding)])]
    for name, items in [*remark_lists(report), ("Coverage", coverage_lines(report))]:
        blocks += [Heading(1, name), Items(items)]
    return to_markdown(blocks, level)


def title_of(report: PlanAnalysis) -> str:
    return f"Plan lint: {report.plan.name}" if report.plan.name else "Plan lint"


def verdict(report: PlanAnalysis) -> str:
    if report.status == "empty":
        return "The plan is empty: there was nothing to lint."
    nodes = plural(report.n_steps, "node")
    ignored = f" ({len(report.ignored)} ignored)" if report.ignored else ""
    gaps = [f"{plural(len(report.unknowns), 'thing')} not known"] if report.unknowns else []
    gaps += [f"{len(report.unplanned)} outside the plan"] if report.unplanned else []
    if report.findings:
        return "; ".join([f"{plural(len(report.findings), 'finding')} in {nodes}{ignored}", *gaps]) + "."
    if gaps:
        return f"No findings in what could be seen of {nodes}{ignored}. Incomplete: {', '.join(gaps)}."
    return f"Clean: no findings in {nodes}{ignored}."


def _title(finding: LintFinding) -> str:
    rule = LINTS[finding.lint]
    known_as = ", ".join(filter(None, (rule.cwe, rule.owasp)))
    return f"{finding.severity}: {finding.lint}" + (known_as and f" ({known_as})")


def source_place(source: Source | None) -> str:
    return relative(source.file) + (f":{source.line}" if source.line else "") if source else ""


def _advice(report: PlanAnalysis, finding: LintFinding) -> list[tuple[str, str]]:
    path = " -> ".join("..." if idx is None else report.node(idx).name for idx in finding.path)
    return [*([("path: ", path)] if len(finding.path) > 1 else []), ("fix: ", finding.fix)]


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
                f"{step.kind} {step.name!r} in {plural(step.runs, 'run')}, first in {step.first_run}"
                for step in report.unplanned
            ],
        )
    if report.notes:
        yield "Notes", report.notes


def coverage_lines(report: PlanAnalysis) -> list[str]:
    edges = report.preflight_coverage
    keystone = "none, as no step follows another"
    if report.keystone_idx is not None:
        followers = plural(report.keystone_followers, "node")
        keystone = (
            f"{report.node(report.keystone_idx).name!r} (idx {report.keystone_idx}), followed by {followers}"
        )
    return [
        f"Keystone: {keystone}",
        f"Dependencies: {edges.observed} observed, {edges.declared} declared, {edges.inferred} inferred; "
        f"rho {edges.rho:.3f}",
        f"Risk score: withheld; {report.state_b_withheld_reason}",
    ]
