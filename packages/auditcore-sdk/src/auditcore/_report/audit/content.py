"""Everything that a report says, before it is given a form."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from auditcore._model.findings import Severity
from auditcore._model.records import DecisionRecord, Verdict
from auditcore._rank.analysis import Analysis
from auditcore._rank.results import Suspect
from auditcore._report.audit.findings import SEVERITIES, Finding, Headline, findings_of, headline
from auditcore._report.audit.gathering import stories_of
from auditcore._report.audit.log_check import LogCheck
from auditcore._report.audit.story import OUTCOMES, Story, tally
from auditcore._report.plan import as_text as plan_text
from auditcore._report.plan.report import PreReport
from auditcore._report.runs.ranking import keystone_text, risk_text
from auditcore._report.text import dollars, plural, tokens

_Placed = TypeVar("_Placed", Story, Finding)
EMPTY = "This report is empty: it found no step, plan, record or verdict to report on."


@dataclass
class Run:
    position: int
    analysis: Analysis
    findings: list[Finding]
    stories: list[Story]

    @property
    def verdict(self) -> Headline:
        return headline(self.findings) if self.findings or self.analysis.trace.steps else "EMPTY"

    @property
    def suspects(self) -> list[Suspect]:
        """Where to look first, unless the gate explains what went wrong or the source says nothing did."""
        is_unjudged = not self.stories and self.analysis.trace.passed is None
        if is_unjudged or any(f.story is None and f.severity != "note" for f in self.findings):
            return [suspect for suspect in self.analysis.suspects[:3] if suspect.reasons]
        return []

    @property
    def suspects_heading(self) -> str:
        return "If it went wrong" if self.verdict == "PASS" else "Look first at"

    @property
    def request(self) -> Any:
        """What the run was first asked."""
        trace = self.analysis.trace
        return next((s.result for s in trace.steps if s.kind == "message" and s.result), trace.input)

    @property
    def keystone(self) -> str:
        return keystone_text(self.analysis)

    @property
    def risk(self) -> str | None:
        return risk_text(self.analysis)

    @property
    def coverage(self) -> str:
        coverage = self.analysis.coverage
        if not coverage.n_dep_edges:
            return "No dependency was recorded or matched."
        grades = ", ".join(f"{count:,} {grade}" for grade, count in coverage.by_grade.items() if count)
        share = f"{coverage.observed_fraction:.0%} are observed or matched; a keystone needs 50%"
        return f"{plural(coverage.n_dep_edges, 'dependency edge')} ({grades}). {share}."


class Content:
    def __init__(
        self,
        log: LogCheck,
        analyses: Sequence[Analysis] = (),
        plan: PreReport | None = None,
        records: Iterable[DecisionRecord] = (),
        verdicts: Iterable[Verdict] = (),
        title: str | None = None,
        source: str = "",
    ) -> None:
        """`source` is how a command names what was read. The configured store needs no name."""
        traces = [analysis.trace for analysis in analyses]
        self.log, self.plan, self.source = log, plan, source
        self.stories = stories_of(traces, records, verdicts)
        self.findings = findings_of(log, plan, analyses, self.stories)
        self.tally = tally(self.stories)
        findings, stories = _by_run(self.findings), _by_run(self.stories)
        self.runs = [Run(n, analysis, findings[n], stories[n]) for n, analysis in enumerate(analyses)]
        named = (traces[0].name or traces[0].id) if len(traces) == 1 else None
        self.title = title or (f"Audit report: {named}" if named else "Audit report")
        has_content = self.findings or self.stories or (plan and plan.n_steps) or any(t.steps for t in traces)
        self.verdict: Headline = headline(self.findings) if has_content else "EMPTY"

    @property
    def lead(self) -> str:
        """The verdict's reason, in one line."""
        if self.verdict == "EMPTY":
            return EMPTY
        if len(self.runs) > 1 and (flagged := sum(run.verdict in ("BLOCK", "REVIEW") for run in self.runs)):
            return f"{flagged:,} of {len(self.runs):,} runs {'needs' if flagged == 1 else 'need'} a look."
        pressing = [finding for finding in self.findings if finding.severity != "note"]
        if pressing:
            return f"{plural(len(pressing), 'finding')} {'needs' if len(pressing) == 1 else 'need'} a look."
        if any(run.analysis.trace.attrs.get("erased") for run in self.runs):
            return "No finding in what is left. Some content was erased."
        if any(story.verdict for story in self.stories):
            return "No finding, and no verdict went against an action."
        if not (self.runs or self.stories):
            return "No finding in the plan."
        return "No finding. But no policy judged the actions, so this does not show that they were right."

    @property
    def by_urgency(self) -> list[Run]:
        last = len(self.findings) + 1
        return sorted(
            self.runs,
            key=lambda run: (run.verdict != "BLOCK", run.findings[0].number if run.findings else last),
        )

    @property
    def by_risk(self) -> list[Run]:
        """The riskiest first. Empty if nothing is fitted."""
        scores = {run.position: risk.score or 0 for run in self.runs if (risk := run.analysis.risk)}
        return [self.runs[position] for position in sorted(scores, key=lambda position: -scores[position])]

    @cached_property
    def commonest(self) -> Sequence[tuple[Severity, int, str]]:
        """Each kind of finding with its severity and the number of its runs, the most pressing first."""
        runs = Counter(
            (f.severity, f.kind) for run in self.runs for f in {f.kind: f for f in run.findings}.values()
        )
        rows = [(severity, count, kind) for (severity, kind), count in runs.most_common()]
        return sorted(rows, key=lambda row: SEVERITIES.index(row[0]))

    @property
    def rollup(self) -> list[tuple[str, str]]:
        severities = Counter(finding.severity for finding in self.findings)
        rows = {
            "Findings": ", ".join(f"{severities[name]:,} {name}" for name in SEVERITIES if severities[name]),
            "Actions": "; ".join(f"{row.actions:,} {OUTCOMES[row.outcome]}" for row in self.tally),
            "Plan": self.plan and plan_text.verdict(self.plan),
            "Runs" if len(self.runs) > 1 else "Run": self._runs_line(),
        }
        return [(term, text) for term, text in rows.items() if text]

    def _runs_line(self) -> str:
        if not (traces := [run.analysis.trace for run in self.runs]):
            return ""
        usages = [trace.usage for trace in traces]
        costs = [usage.cost_usd for usage in usages if usage.cost_usd is not None]
        cost = f"model cost {dollars(sum(costs))}" if costs else "model cost unknown"
        if 0 < len(costs) < len(traces):
            cost += f" in {plural(len(costs), 'run')}, unknown in the rest"
        counted = tokens(usages[0].input_tokens, usages[0].output_tokens) if len(traces) == 1 else ""
        parts = [
            plural(len(traces), "run") if len(traces) > 1 else "",
            plural(sum(len(trace.steps) for trace in traces), "step"),
            plural(sum(len(trace.tool_calls) for trace in traces), "tool call"),
            counted and f"tokens {counted}",
            cost,
        ]
        return "; ".join(filter(None, parts))

    def place(self, item: Story | Finding) -> str:
        """Where a finding or an action is: its step, and its run if there are several."""
        if isinstance(item, Finding) and item.node is not None:
            return item.source or "in the plan"
        several = len(self.runs) > 1
        run = f"run {self.runs[item.run].analysis.trace.id}" if item.run is not None and several else ""
        return ", ".join(filter(None, (run, "" if item.step is None else f"step {item.step}")))


def _by_run(items: Iterable[_Placed]) -> dict[int | None, list[_Placed]]:
    grouped: dict[int | None, list[_Placed]] = defaultdict(list)
    for item in items:
        grouped[item.run].append(item)
    return grouped
