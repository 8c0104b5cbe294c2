"""Analyses as text, Markdown and JSON."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from auditcore._rank.analysis import ASSUMED, TRIAGE, Analysis, tally
from auditcore._rank.results import Finding, Suspect
from auditcore._report.outline import (
    Block,
    Facts,
    Group,
    Heading,
    Items,
    Table,
    to_markdown,
    to_terminal,
)
from auditcore._report.text import plural

_SUSPECTS_SHOWN = 3
_ROWS_SHOWN = 10
_FINDINGS_SHOWN = 50


def runs_lines(analyses: Iterable[Analysis]) -> Iterator[str]:
    """Each run as soon as it is analysed, and then a summary."""
    findings = []
    scored = 0
    assumed = False
    for analysis in analyses:
        yield run_text(analysis, omit=ASSUMED) + "\n"
        findings.append(analysis.findings)
        scored += analysis.state == "scored"
        assumed = ASSUMED in analysis.notes
    if not findings:
        yield "No runs."
        return
    yield from [ASSUMED, TRIAGE] if assumed else [TRIAGE]
    if len(findings) > 1:
        total = plural(sum(map(len, findings)), "finding")
        yield f"\n{len(findings):,} runs, {scored:,} scored, {total}"
        if rows := [(f"{r.findings:8,}", f"{r.runs:6,}", r.rule, r.tool or "-") for r in tally(findings)]:
            yield to_terminal([Table(("findings", "  runs", f"{'rule':18}", "tool"), rows)])


def run_text(analysis: Analysis, omit: str | None = None) -> str:
    if keystone := analysis.keystone:
        reason = f"step {keystone.idx} ({keystone.label}): {analysis.keystone_reason}"
    else:
        reason = f"none: {analysis.no_score_reason}"
    found = [
        f"step {f.step} {_rule(f)}{_subject(f)}: {f.evidence}" for f in analysis.findings[:_FINDINGS_SHOWN]
    ]
    sections = {
        "keystone": [reason],
        "suspects": [f"step {s.idx} ({s.label}): {_reasons(s)}" for s in _leading(analysis, _SUSPECTS_SHOWN)],
        "findings": found + _more_findings(analysis),
        "risk": [risk] if (risk := risk_text(analysis)) else [],
        "others": _beside_others(analysis),
        "notes": [note for note in analysis.notes if note != omit],
    }
    rows = [("" if n else name, line) for name, lines in sections.items() for n, line in enumerate(lines)]
    return to_terminal([Group([f"{_title(analysis)}: {_facts(analysis)}", Facts(rows)])])


def run_markdown(analysis: Analysis, level: int) -> str:
    blocks: list[Block] = [Heading(0, _title(analysis)), f"{_facts(analysis)}.", Heading(1, "Keystone")]
    blocks.append(keystone_text(analysis))
    leading = [row for row in analysis.ranked[:_ROWS_SHOWN] if row.score]
    if ranked := [(row.idx, row.label, f"{row.score:.3f}", row.dependents) for row in leading]:
        blocks.append(Table(("Step", "What", "Blast share", "Steps that rest on it"), ranked))
    suspects = [(s.idx, s.label, _reasons(s)) for s in _leading(analysis, _ROWS_SHOWN)]
    blocks += _section("Suspects", ("Step", "What", "Why"), suspects)
    shown = analysis.findings[:_FINDINGS_SHOWN]
    found = [(f.step, _rule(f), f.tool or "", f.argument or "", f.evidence) for f in shown]
    blocks += _section("Findings", ("Step", "Rule", "Tool", "Argument", "Evidence"), found)
    blocks += _more_findings(analysis)
    if risk := risk_text(analysis):
        blocks += [Heading(1, "Risk"), risk]
    if beside := _beside_others(analysis):
        blocks += [Heading(1, "Other runs of the task"), Items(beside)]
    return to_markdown([*blocks, *analysis.notes, TRIAGE], level)


def keystone_text(analysis: Analysis) -> str:
    if keystone := analysis.keystone:
        return f"Step {keystone.idx} ({keystone.label}): {analysis.keystone_reason}."
    return f"None: {analysis.no_score_reason}."


def risk_text(analysis: Analysis) -> str | None:
    if (risk := analysis.risk) is None:
        return None
    chance = "none" if risk.score is None else f"{risk.score:.0%} chance that it failed"
    return f"{chance} ({'; '.join(risk.reasons)})"


def runs_document(analyses: Iterable[Analysis]) -> dict[str, Any]:
    runs = []
    findings = []
    for analysis in analyses:
        runs.append(_run_document(analysis))
        findings.append(analysis.findings)
    summary = {
        "runs": len(runs),
        "scored": sum(run["state"] == "scored" for run in runs),
        "findings": [asdict(row) for row in tally(findings)],
    }
    return {"runs": runs, "summary": summary, "note": TRIAGE}


def _run_document(analysis: Analysis) -> dict[str, Any]:
    keystone, coverage = analysis.keystone, analysis.coverage
    return {
        "id": analysis.trace.id,
        "task": analysis.trace.task,
        "passed": analysis.trace.passed,
        "adapter": analysis.adapter,
        "state": analysis.state,
        "no_score_reason": analysis.no_score_reason,
        "n_steps": len(analysis.trace.steps),
        "coverage": {**asdict(coverage), "by_grade": {str(g): n for g, n in coverage.by_grade.items()}},
        "keystone": keystone.idx if keystone else None,
        "keystone_reason": analysis.keystone_reason,
        "ranked": [{"idx": r.idx, "label": r.label, "score": r.score} for r in analysis.ranked if r.score],
        "suspects": [suspect.idx for suspect in analysis.suspects],
        "suspect_reasons": [asdict(suspect) for suspect in _leading(analysis, _ROWS_SHOWN)],
        "findings": [{**asdict(finding), "severity": finding.severity} for finding in analysis.findings],
        "risk": analysis.risk and asdict(analysis.risk),
        "disagreement": analysis.peers.disagreement,
        "divergence": analysis.peers.divergence and asdict(analysis.peers.divergence),
        "notes": analysis.notes,
    }


def _title(analysis: Analysis) -> str:
    return f"Run {analysis.trace.id}".rstrip()


def _facts(analysis: Analysis) -> str:
    grades = ", ".join(f"{count:,} {grade}" for grade, count in analysis.coverage.by_grade.items() if count)
    edges = plural(analysis.coverage.n_dep_edges, "edge") + (f" ({grades})" if grades else "")
    outcome = {True: ", passed", False: ", failed", None: ""}[analysis.trace.passed]
    return f"{plural(len(analysis.trace.steps), 'step')}, {edges}, {analysis.state}{outcome}"


def _beside_others(analysis: Analysis) -> list[str]:
    peers = analysis.peers
    if peers.disagreement is None:
        return []
    others = plural(len(peers.others), "other run")
    lines = [f"its writes disagree by {peers.disagreement:.0%} with {others} of the task"]
    if first := peers.divergence:
        lines.append(f"first difference from {first.run}, which passed: {first.evidence}")
    return lines


def _leading(analysis: Analysis, count: int) -> list[Suspect]:
    return [suspect for suspect in analysis.suspects[:count] if suspect.reasons]


def _reasons(suspect: Suspect) -> str:
    return "; ".join(suspect.reasons[:3])


def _rule(finding: Finding) -> str:
    return f"{finding.rule} [note]" if finding.severity == "note" else finding.rule


def _subject(finding: Finding) -> str:
    named = ", ".join(filter(None, (finding.tool, finding.argument)))
    return f" ({named})" if named else ""


def _more_findings(analysis: Analysis) -> list[str]:
    more = len(analysis.findings) - _FINDINGS_SHOWN
    return [f"{plural(more, 'more finding')}; `auditcore rank --format json` lists all."] if more > 0 else []


def _section(name: str, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[Block]:
    return [Heading(1, name), Table(header, rows) if rows else "None."]
