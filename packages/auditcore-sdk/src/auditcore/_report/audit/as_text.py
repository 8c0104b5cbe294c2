"""A report for a terminal and as Markdown: one outline, written in two ways."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from auditcore._model.display import display
from auditcore._model.guarded import Evidence
from auditcore._rank.analysis import TRIAGE
from auditcore._report.audit.content import Content
from auditcore._report.audit.differences import differences
from auditcore._report.audit.findings import Finding
from auditcore._report.audit.story import OUTCOMES, Story, amount
from auditcore._report.text import inline, markdown, plural

_COMMENT_BYTES = 60_000
"""GitHub takes 65,536 characters in a comment."""
_ELSEWHERE = "the JSON report has all"
_Rows = Sequence[Sequence[Any]]


class _Limits(NamedTuple):
    items: int
    characters: int


class _Form(Protocol):
    def heading(self, depth: int, text: str) -> str: ...
    def verdict(self, verdict: str, lead: str) -> str: ...
    def text(self, text: str) -> str: ...
    def facts(self, rows: _Rows) -> str: ...
    def finding(self, rows: _Rows, finding: Finding) -> str: ...
    def table(self, header: Sequence[str], rows: _Rows) -> str: ...


class _Terminal:
    def heading(self, depth: int, text: str) -> str:
        line = inline(text)
        return line if depth > 1 else f"{line}\n{'=-'[depth] * min(len(line), 100)}"

    def verdict(self, verdict: str, lead: str) -> str:
        return f"{verdict}: {lead}"

    def text(self, text: str) -> str:
        return inline(text)

    def facts(self, rows: _Rows) -> str:
        return self._columns(rows)

    def finding(self, rows: _Rows, finding: Finding) -> str:
        return self._columns([*rows, ("What to do", finding.action)])

    def table(self, header: Sequence[str], rows: _Rows) -> str:
        return self._columns([header, *rows])

    def _columns(self, rows: _Rows) -> str:
        cells = [[inline(cell) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join(f"  {'  '.join(map(str.ljust, row, widths))}".rstrip() for row in cells)


class _Markdown:
    def __init__(self, level: int) -> None:
        self._level = max(level, 1)

    def heading(self, depth: int, text: str) -> str:
        return f"{'#' * min(self._level + depth, 6)} {markdown(text)}"

    def verdict(self, verdict: str, lead: str) -> str:
        return f"**{verdict}**: {lead}"

    def text(self, text: str) -> str:
        return markdown(text)

    def facts(self, rows: _Rows) -> str:
        return "\n".join(f"- **{markdown(term)}:** {markdown(text)}" for term, text in rows)

    def finding(self, rows: _Rows, finding: Finding) -> str:
        parts = (f"`{part}`" if n % 2 else markdown(part) for n, part in enumerate(finding.action_parts))
        return f"{self.facts(rows)}\n- **What to do:** {''.join(parts)}"

    def table(self, header: Sequence[str], rows: _Rows) -> str:
        cells = [header, ["---"] * len(header), *([markdown(cell) for cell in row] for row in rows)]
        return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def as_terminal(content: Content) -> str:
    return "\n\n".join(_blocks(content, _Terminal(), _Limits(20, 200)))


def as_markdown(content: Content, level: int) -> str:
    """Lists are shortened until it fits in a pull request's comment."""
    for limits in (_Limits(50, 400), _Limits(15, 200), _Limits(5, 100), _Limits(1, 60)):
        text = "\n\n".join(_blocks(content, _Markdown(level), limits)) + "\n"
        if len(text.encode()) <= _COMMENT_BYTES:
            break
    return text


def _blocks(content: Content, form: _Form, limits: _Limits) -> Iterator[str]:
    yield form.heading(0, display(content.title, 200))
    yield form.verdict(content.verdict, content.lead)
    yield form.facts([*content.rollup, (content.log.label, display(content.log.detail, 1000))])
    yield from _runs(content, form, limits) if len(content.runs) > 1 else _keystone(content, form, limits)
    yield from _findings(content, form, limits)
    if content.tally:
        yield form.heading(1, "Recovery")
        rows = [(OUTCOMES[row.outcome], f"{row.actions:,}", amount(row.cost) or "") for row in content.tally]
        yield form.table(("Outcome", "Actions", "Their cost"), rows)
        yield form.heading(1, "Actions")
    shown = sorted(content.stories, key=lambda story: story.is_quiet)[: limits.items]
    for story in sorted(shown, key=lambda story: story.number):
        yield from _story(content, story, form, limits)
    yield from _more(form, len(content.stories), limits, "action")


def _more(form: _Form, total: int, limits: _Limits, noun: str) -> Iterator[str]:
    if total > limits.items:
        yield form.text(f"Not shown: {plural(total - limits.items, f'more {noun}')}; {_ELSEWHERE}.")


def _keystone(content: Content, form: _Form, limits: _Limits) -> Iterator[str]:
    rows = []
    for run in content.runs:
        rows += [("Run", run.keystone), ("Coverage", run.coverage)]
        rows += [(run.suspects_heading, f"Step {s.idx} ({s.label}): {s.reasons[0]}") for s in run.suspects]
        rows += [("Note", note) for note in run.analysis.notes[: limits.items]]
    if (plan := content.plan) and plan.keystone_idx is not None:
        followers = plural(plan.keystone_followers, "node")
        rows.append(("Plan", f"{plan.node(plan.keystone_idx).name}, followed by {followers}."))
    if rows:
        yield form.heading(1, "Keystone")
        yield form.facts([(term, display(text, 2 * limits.characters)) for term, text in rows])
        yield form.text(TRIAGE)


def _runs(content: Content, form: _Form, limits: _Limits) -> Iterator[str]:
    verdicts = Counter(run.verdict for run in content.runs)
    yield form.heading(1, "Runs")
    yield form.text(", ".join(f"{count:,} {verdict}" for verdict, count in verdicts.most_common()) + ".")
    if common := content.commonest:
        yield form.table(("Severity", "Runs", "Finding"), common[: limits.items])
        yield from _more(form, len(common), limits, "kind")
    ordered = content.by_urgency
    rows = [
        (display(run.analysis.trace.id, 60), run.verdict, len(run.findings), display(run.keystone, 100))
        for run in ordered[: limits.items]
    ]
    yield form.table(("Run", "Verdict", "Findings", "Keystone"), rows)
    yield from _more(form, len(ordered), limits, "run")
    yield form.text(TRIAGE)


def _findings(content: Content, form: _Form, limits: _Limits) -> Iterator[str]:
    if content.findings:
        yield form.heading(1, "Findings")
    for finding in content.findings[: limits.items]:
        yield form.heading(2, f"{finding.number}. {finding.severity.upper()}: {finding.title}")
        story = f"action {finding.story.number}" if finding.story else ""
        where = ", ".join(filter(None, (content.place(finding), story, f"rule {finding.rule}")))
        rows = [("Why", finding.detail), ("Where", where)]
        yield form.finding(
            [(term, display(text, 3 * limits.characters)) for term, text in rows if text], finding
        )
    yield from _more(form, len(content.findings), limits, "finding")


def _story(content: Content, story: Story, form: _Form, limits: _Limits) -> Iterator[str]:
    place = f" ({display(place, 100)})" if (place := content.place(story)) else ""
    yield form.heading(2, f"Action {story.number}: {display(story.tool, 60)}{place}")
    if story.evidence:
        facts = story.evidence[: limits.items]
        rows = [row for fact in facts for row in _evidence(fact, limits.characters // 3)]
        yield form.table(("Relied on", "The agent saw", "The check found", "Changed"), rows)
        yield from _more(form, len(story.evidence), limits, "value")
    yield form.facts(story.facts(limits.characters))


def _evidence(fact: Evidence, limit: int) -> list[tuple[str, ...]]:
    if fact.changed:
        return [(*pair, "YES") for pair in differences(fact.resource, fact.seen, fact.live, limit)]
    seen = "(only the gate reads it)" if fact.is_check else display(fact.seen, limit)
    live = "(not recorded)" if fact.live_at is None else display(fact.live, limit)
    return [(display(fact.resource, limit), seen, live, "" if fact.changed is None else "no")]
