"""A report for a terminal and as Markdown: one outline, written in two ways."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from auditcore._model.display import display
from auditcore._model.guarded import Evidence
from auditcore._rank.analysis import TRIAGE
from auditcore._report.audit.content import Content
from auditcore._report.audit.differences import differences
from auditcore._report.audit.story import OUTCOMES, Story, amount
from auditcore._report.outline import (
    Block,
    Code,
    Facts,
    Heading,
    Strong,
    Table,
    to_comment,
    to_terminal,
)
from auditcore._report.text import plural

_ELSEWHERE = "the JSON report has all"


class _Limits(NamedTuple):
    items: int
    characters: int
    advice: int | None = 1200


def as_terminal(content: Content) -> str:
    return to_terminal(_blocks(content, _Limits(20, 200, None)))


def as_markdown(content: Content, level: int) -> str:
    shorter = (_Limits(50, 400), _Limits(15, 200), _Limits(5, 100), _Limits(1, 60))
    return to_comment((_blocks(content, limits) for limits in shorter), level)


def _blocks(content: Content, limits: _Limits) -> Iterator[Block]:
    yield Heading(0, display(content.title, 200))
    yield Strong(content.verdict), f": {content.lead}"
    yield Facts([*content.rollup, (content.log.label, display(content.log.detail, 1000))])
    yield from _runs(content, limits) if len(content.runs) > 1 else _keystone(content, limits)
    yield from _findings(content, limits)
    if content.tally:
        yield Heading(1, "Recovery")
        rows = [(OUTCOMES[row.outcome], f"{row.actions:,}", amount(row.cost) or "") for row in content.tally]
        yield Table(("Outcome", "Actions", "Their cost"), rows)
        yield Heading(1, "Actions")
    shown = sorted(content.stories, key=lambda story: story.is_quiet)[: limits.items]
    for story in sorted(shown, key=lambda story: story.number):
        yield from _story(content, story, limits)
    yield from _more(len(content.stories), limits, "action")


def _more(total: int, limits: _Limits, noun: str) -> Iterator[Block]:
    if total > limits.items:
        yield f"Not shown: {plural(total - limits.items, f'more {noun}')}; {_ELSEWHERE}."


def _keystone(content: Content, limits: _Limits) -> Iterator[Block]:
    rows = []
    for run in content.runs:
        rows += [("Run", run.keystone), ("Coverage", run.coverage)]
        rows += [("Risk", run.risk)] if run.risk else []
        rows += [(run.suspects_heading, f"Step {s.idx} ({s.label}): {s.reasons[0]}") for s in run.suspects]
        rows += [("Note", note) for note in run.analysis.notes[: limits.items]]
    if (plan := content.plan) and plan.keystone_idx is not None:
        followers = plural(plan.keystone_followers, "node")
        rows.append(("Plan", f"{plan.node(plan.keystone_idx).name}, followed by {followers}."))
    if rows:
        yield Heading(1, "Keystone")
        yield Facts([(term, display(text, 2 * limits.characters)) for term, text in rows])
        yield TRIAGE


def _runs(content: Content, limits: _Limits) -> Iterator[Block]:
    verdicts = Counter(run.verdict for run in content.runs)
    yield Heading(1, "Runs")
    yield ", ".join(f"{count:,} {verdict}" for verdict, count in verdicts.most_common()) + "."
    if common := content.commonest:
        yield Table(("Severity", "Runs", "Finding"), common[: limits.items])
        yield from _more(len(common), limits, "kind")
    ordered = content.by_urgency
    rows = [
        (display(run.analysis.trace.id, 60), run.verdict, len(run.findings), display(run.keystone, 100))
        for run in ordered[: limits.items]
    ]
    yield Table(("Run", "Verdict", "Findings", "Keystone"), rows)
    yield from _more(len(ordered), limits, "run")
    if risky := content.by_risk[: limits.items]:
        yield Table(("Run", "Risk"), [(display(run.analysis.trace.id, 60), run.risk) for run in risky])
    yield TRIAGE


def _findings(content: Content, limits: _Limits) -> Iterator[Block]:
    if content.findings:
        yield Heading(1, "Findings")
    for finding in content.findings[: limits.items]:
        yield Heading(2, f"{finding.number}. {finding.severity.upper()}: {finding.title}")
        story = f"action {finding.story.number}" if finding.story else ""
        rule = f"rule {finding.rule}" if finding.rule_name == finding.rule else ""
        where = ", ".join(filter(None, (content.place(finding), story, rule)))
        told = {"Why": finding.detail, "Where": where}
        rows = [(term, display(text, 3 * limits.characters)) for term, text in told.items() if text]
        advice = (Code(part) if n % 2 else part for n, part in enumerate(finding.action_parts(limits.advice)))
        yield Facts([*rows, ("What to do", tuple(advice))])
    yield from _more(len(content.findings), limits, "finding")


def _story(content: Content, story: Story, limits: _Limits) -> Iterator[Block]:
    place = f" ({display(place, 100)})" if (place := content.place(story)) else ""
    yield Heading(2, f"Action {story.number}: {display(story.tool, 60)}{place}")
    if story.evidence:
        facts = story.evidence[: limits.items]
        rows = [row for fact in facts for row in _evidence(fact, limits.characters // 3)]
        yield Table(("Relied on", "The agent saw", "The check found", "Changed"), rows)
        yield from _more(len(story.evidence), limits, "value")
    yield Facts(story.facts(limits.characters))


def _evidence(fact: Evidence, limit: int) -> list[tuple[str, ...]]:
    if fact.changed:
        return [(*pair, "YES") for pair in differences(fact.resource, fact.seen, fact.live, limit)]
    seen = "(only the gate reads it)" if fact.is_check else display(fact.seen, limit)
    live = "(not recorded)" if fact.live_at is None else display(fact.live, limit)
    return [(display(fact.resource, limit), seen, live, "" if fact.changed is None else "no")]
