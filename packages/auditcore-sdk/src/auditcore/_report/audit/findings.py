"""What a reader must act on, from the plan, the gate, the rules for finished runs and the log."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from auditcore._model.display import display
from auditcore._model.findings import LEVELS, RULES, Severity
from auditcore._model.trace import Trace
from auditcore._model.words import VERDICTS, word
from auditcore._rank.analysis import Analysis
from auditcore._rank.results import label_of
from auditcore._report.audit.crashes import crash_of
from auditcore._report.audit.log_check import LogCheck
from auditcore._report.audit.story import Story, amount
from auditcore._report.plan import as_text as plan_text
from auditcore._report.plan.report import PreReport

Headline = Literal["BLOCK", "REVIEW", "PASS", "EMPTY"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
_TOLD_OF_IT = ("stale_read", "unsupported_claim", "unsourced_id")
_BY_OUTCOME = ("in_doubt", "undo_in_doubt", "undo_failed", "shadow")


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
    action_on_page: str = ""
    """What to do on a host's own page for the action or its review, if `action` gives commands."""
    number: int = 0

    def action_parts(self, limit: int | None = 1200) -> list[str]:
        """The recommended action: text and commands in turn. What could be markup is never a command."""
        action = display(self.action, limit)
        return re.split(r"`([\w .:=-]+)`", action) if self.has_commands else [action]

    @property
    def rule_name(self) -> str:
        """A rule that is named after a verdict goes by that verdict's words."""
        return VERDICTS.get(self.rule, self.rule)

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
        *([_found("log_not_verified", log.detail)] if log.state == "failed" else ()),
        *(finding for story in stories for finding in (*_of_action(story), *_of_auditors(story))),
        *(finding for run, analysis in enumerate(analyses) for finding in _of_run(run, analysis)),
        *(_of_plan(plan) if plan else ()),
    ]
    found.sort(key=lambda finding: (SEVERITIES.index(finding.severity), finding.rule == "run_failed"))
    for number, finding in enumerate(found, 1):
        finding.number = number
    return found


def _found(case: str, detail: object, words: Mapping[str, object] | None = None, **place: Any) -> Finding:
    rule = RULES[case]
    title, action = (template.format_map(words or {}) for template in (rule.title, rule.fix))
    name = case.partition("/")[0]
    return Finding(rule.severity, name, title, str(detail), action, action_on_page=rule.fix_on_page, **place)


def _case_of(story: Story) -> str | None:
    """The row in RULES for an action, or None if it went as planned."""
    outcome, review = story.outcome, story.call and story.call.review
    if outcome in _BY_OUTCOME:
        return outcome
    if story.to_reverse:
        return "reversal_needed"
    if story.verdict in ("rollback", "block"):
        return f"{story.verdict}/{outcome if outcome in ('refused', 'undone') else 'stands'}"
    if outcome == "undone":
        return outcome
    if review and (case := f"review_{review.state}") in RULES:
        return case
    if story.verdict == "human_review" or (outcome == "held" and not review):
        return "human_review/approved" if review else "human_review"
    if outcome == "refused":
        return "refused/erased" if story.call and story.call.erased else outcome
    return None


def _of_action(story: Story) -> Iterator[Finding]:
    if not (case := _case_of(story)):
        return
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
    elif call and call.state and not case.startswith(("rollback", "block", "shadow", "human_review")):
        details = [event.detail for event in call.developments if event.detail]
        detail = details[-1] if details else "" if case == "undone" else "No outcome was recorded."
    yield _found(case, detail, words, run=story.run, step=story.step, story=story)


def _of_auditors(story: Story) -> Iterator[Finding]:
    if not (record := story.record):
        return
    attached = [span.report for span in (record.data, record.model, record.harness)]
    reports = [*filter(None, attached), *(record.compound.reports if record.compound else ())]
    what = display(story.tool, 60)
    for (stage, flag), report in {(r.stage, r.flag): r for r in reports if r.flag != "ok"}.items():
        words = {"what": what, "stage": stage, "flag": flag}
        yield _found("auditor_flag", report.reason, words, run=story.run, step=story.step)
    if record.error:
        yield _found("decision_error", record.error, {"what": what}, run=story.run, step=story.step)


def _of_run(run: int, analysis: Analysis) -> Iterator[Finding]:
    for found in analysis.findings:
        detail = f"It {found.evidence}" if found.rule in _TOLD_OF_IT else found.evidence
        words = {"what": display(found.tool or "The agent", 60)}
        yield _found(found.rule, detail, words, run=run, step=found.step, related=found.related)
    trace = analysis.trace
    yield from _of_bare_statuses(run, trace)
    crash = crash_of(trace)
    if crash or trace.status == "error" or trace.passed is False:
        look = "Read its last steps."
        if first := next((suspect for suspect in analysis.suspects[:1] if suspect.reasons), None):
            look = f"Look first at step {first.idx} ({display(first.label, 60)}): it {first.reasons[0]}."
        case = "run_failed/error" if trace.status == "error" else "run_failed"
        detail, step = trace.error or "Its source marks it as failed.", None
        if crash:
            case, detail, step = "run_failed/crash", crash.error, crash.step
        if apart := analysis.peers.divergence:
            detail += f" First difference from run {apart.run}, which passed: {apart.evidence}."
        yield _found(case, detail, {"look": look}, run=run, step=step, has_commands=False)
    elif trace.status == "incomplete":
        yield _found("run_incomplete", " ".join(trace.notes), run=run)


def _of_bare_statuses(run: int, trace: Trace) -> Iterator[Finding]:
    """Calls that were stopped or left open and have no story, as in exported spans."""
    statuses = ("blocked", "in_doubt", "undone", *(["held"] if trace.status == "paused" else []))
    told = {idx for step in trace.steps if step.guard for idx in (step.idx, step.parent)}
    for step in trace.tool_calls:
        if step.status in statuses and step.idx not in told:
            case = "step_status/in_doubt" if step.status == "in_doubt" else "step_status"
            words = {"what": display(label_of(step), 60), "status": word(step.status)}
            yield _found(case, step.error or "", words, run=run, step=step.idx)


def _of_plan(plan: PreReport) -> Iterator[Finding]:
    for found in plan.findings:
        fault = RULES[found.lint].title
        title = f"{display(found.name, 60)}: {fault[0].lower()}{fault[1:]}"
        finding = Finding(LEVELS[found.severity], found.lint, title, found.detail, found.fix)
        finding.node, finding.related = found.node_idx, [idx for idx in found.path if idx is not None]
        finding.source = plan_text.source_place(found.source)
        finding.has_commands = not any("`" in text for text in (found.name, found.detail, *found.resources))
        yield finding
    if plan.unknowns or plan.unplanned:
        yield _found("plan_incomplete", plan_text.verdict(plan))
