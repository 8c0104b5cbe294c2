"""What a reader must act on, from the plan, the gate, the rules for finished runs and the log."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from auditcore._lint.rules import RULES
from auditcore._model.display import display
from auditcore._model.trace import Trace
from auditcore._rank.analysis import Analysis
from auditcore._rank.results import label_of
from auditcore._report.audit.advice import BY_RULE, Severity, advice_on
from auditcore._report.audit.log_check import LogCheck
from auditcore._report.audit.story import Story, amount
from auditcore._report.plan import as_text as plan_text
from auditcore._report.plan.report import PreReport

Headline = Literal["BLOCK", "REVIEW", "PASS", "EMPTY"]
SEVERITIES: tuple[Severity, ...] = ("high", "medium", "low", "note")
"""A note asks for nothing, and leaves the verdict as it is."""

_LINT_SEVERITY: dict[str, Severity] = {"error": "high", "warning": "medium", "note": "low"}


@dataclass
class Finding:
    severity: Severity
    rule: str
    title: str
    detail: str
    action: str
    """What to do about it."""
    run: int | None = None
    """The position of its run in the report."""
    step: int | None = None
    related: Sequence[int] = ()
    node: int | None = None
    """In the plan."""
    source: str = ""
    """The file and line of that node."""
    story: Story | None = None
    has_commands: bool = True
    """Whether the backticks in `action` are ours, and not a user's."""
    number: int = 0

    @property
    def action_parts(self) -> list[str]:
        """The recommended action: text and commands in turn. What could be markup is never a command."""
        action = display(self.action, 1200)
        return re.split(r"`([\w .:=-]+)`", action) if self.has_commands else [action]

    @property
    def kind(self) -> str:
        """The title without its action's cost, so that like findings can be counted."""
        return self.title.replace(f" ({amount(self.story.cost)})", "") if self.story else self.title


def headline(findings: Sequence[Finding]) -> Headline:
    if any(finding.story and finding.story.verdict == "block" for finding in findings):
        return "BLOCK"
    return "REVIEW" if any(finding.severity != "note" for finding in findings) else "PASS"


def findings_of(
    log: LogCheck, plan: PreReport | None, analyses: Sequence[Analysis], stories: Sequence[Story]
) -> list[Finding]:
    """Numbered, the most severe first."""
    found = [
        *_of_log(log),
        *(finding for story in stories for finding in (*_of_action(story), *_of_auditors(story))),
        *(finding for run, analysis in enumerate(analyses) for finding in _of_run(run, analysis)),
        *(_of_plan(plan) if plan else ()),
    ]
    found.sort(key=lambda finding: (SEVERITIES.index(finding.severity), finding.rule == "run_failed"))
    for number, finding in enumerate(found, 1):
        finding.number = number
    return found


def _of_log(log: LogCheck) -> Iterator[Finding]:
    if log.state == "failed":
        action = "Trust nothing here until it does. If another key signed the log, pass that key with --key."
        yield Finding("high", "log_not_verified", "The log does not verify", log.detail, action)


def _of_action(story: Story) -> Iterator[Finding]:
    if not (advice := advice_on(story)):
        return
    rule, (severity, title, action) = advice
    call, cost = story.call, amount(story.cost)
    words = {
        "what": display(story.tool, 60) + (f" ({cost})" if cost else ""),
        "would_be": story.would_be,
        "action": call and call.action_id,
        "review": call and call.review and call.review.id,
    }
    detail = story.reason
    if story.to_reverse:
        detail = story.to_reverse.reason
    elif call and call.state and rule not in ("rollback", "block", "shadow", "human_review"):
        details = [event.detail for event in call.developments if event.detail]
        detail = details[-1] if details else "" if rule == "undone" else "No outcome was recorded."
    title, action = title.format(**words), action.format(**words)
    yield Finding(severity, rule, title, str(detail), action, story.run, story.step, story=story)


def _of_auditors(story: Story) -> Iterator[Finding]:
    if not (record := story.record):
        return
    attached = [span.report for span in (record.data, record.model, record.harness)]
    reports = [*filter(None, attached), *(record.compound.reports if record.compound else ())]
    for (stage, flag), report in {(r.stage, r.flag): r for r in reports if r.flag != "ok"}.items():
        title = f"The {stage} auditor flags {display(story.tool, 60)} as {flag}"
        action = "An auditor's flag is advice. It does not decide the verdict."
        yield Finding("note", "auditor_flag", title, str(report.reason), action, story.run, story.step)
    if record.error:
        title = f"The decision on {display(story.tool, 60)} ended in an error"
        action = "Check whether its action ran."
        yield Finding("medium", "decision_error", title, str(record.error), action, story.run, story.step)


def _of_run(run: int, analysis: Analysis) -> Iterator[Finding]:
    for found in analysis.findings:
        severity, title, action = BY_RULE[found.rule]
        title = title.format(tool=display(found.tool or "The agent", 60))
        detail = f"It {found.evidence}" if found.rule == "stale_read" else found.evidence
        yield Finding(severity, found.rule, title, detail, action, run, found.step, found.related)
    trace = analysis.trace
    yield from _of_bare_statuses(run, trace)
    if trace.status == "error" or trace.passed is False:
        title = "The run ended in an error" if trace.status == "error" else "The run failed its task"
        detail = trace.error or "Its source marks it as failed."
        first = next((suspect for suspect in analysis.suspects[:1] if suspect.reasons), None)
        action = "Read its last steps."
        if first:
            action = f"Look first at step {first.idx} ({display(first.label, 60)}): it {first.reasons[0]}."
        yield Finding("medium", "run_failed", title, str(detail), action, run, has_commands=False)
    elif trace.status == "incomplete":
        action = "If it is not still running, check what it did after its last recorded step."
        yield Finding("low", "run_incomplete", "The record has gaps", " ".join(trace.notes), action, run)


def _of_bare_statuses(run: int, trace: Trace) -> Iterator[Finding]:
    """Calls that were stopped or left open and have no story, as in exported spans."""
    statuses = ("blocked", "in_doubt", "undone", *(["held"] if trace.status == "paused" else []))
    told = {idx for step in trace.steps if step.guard for idx in (step.idx, step.parent)}
    for step in trace.tool_calls:
        if step.status in statuses and step.idx not in told:
            title = f"{display(label_of(step), 60)} has the status {step.status.replace('_', ' ')}"
            action = "This source has no record of the gate's decision on it. Check the step."
            severity: Severity = "high" if step.status == "in_doubt" else "medium"
            yield Finding(severity, "step_status", title, step.error or "", action, run, step.idx)


def _of_plan(plan: PreReport) -> Iterator[Finding]:
    for found in plan.findings:
        title = f"{display(found.name, 60)}: {_lower_first(RULES[found.lint].summary)}"
        finding = Finding(_LINT_SEVERITY[found.severity], found.lint, title, found.detail, found.fix)
        finding.node, finding.related = found.node_idx, [idx for idx in found.path if idx is not None]
        finding.source = plan_text.source_place(found)
        finding.has_commands = not any("`" in text for text in (found.name, found.detail, *found.resources))
        yield finding
    if plan.unknowns or plan.unplanned:
        action = "Declare what these steps read and write, or lint with --runs."
        yield Finding(
            "note", "plan_incomplete", "Part of the plan is not known", plan_text.verdict(plan), action
        )


def _lower_first(text: str) -> str:
    return text[:1].lower() + text[1:]
