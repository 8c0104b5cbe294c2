"""What a reader must act on, from the plan, the gate, the rules for finished runs and the log."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from auditcore._lint.rules import RULES
from auditcore._model.values import display
from auditcore._rank.analysis import Analysis
from auditcore._report import plan_text
from auditcore._report.audit_actions import Story, amount
from auditcore._report.audit_log import LogCheck
from auditcore._report.plan import PreReport

Headline = Literal["BLOCK", "REVIEW", "PASS", "EMPTY"]
Severity = Literal["high", "medium", "low", "note"]
SEVERITIES: tuple[Severity, ...] = ("high", "medium", "low", "note")
"""A note asks for nothing, and leaves the verdict as it is."""

_LINT_SEVERITY: dict[str, Severity] = {"error": "high", "warning": "medium", "note": "low"}
_RULES: dict[str, tuple[Severity, str, str]] = {
    "repeated_write": (
        "high",
        "{tool} made the same write twice",
        "Check for a double effect and reverse it. Give the tool a key= so that a repeat cannot run.",
    ),
    "stale_read": (
        "high",
        "{tool} acted on a value that had changed",
        "Check the write against the newer value. Declare relies_on so that the gate reads it again.",
    ),
    "unsourced_argument": (
        "medium",
        "{tool} was given an id that nothing in the run supplied",
        "Check whether the model made it up, and have the agent look it up first.",
    ),
    "ignored_error": (
        "medium",
        "{tool} failed, and the run went on as if it had not",
        "Check what the user was told, and make the agent handle this error.",
    ),
    "loop": ("low", "{tool} went round in a loop", "Find why it made no progress, and cap its retries."),
}
_SETTLE = "Ask the outside system what happened, then record it with `auditcore resolve {action}`."
_BY_OUTCOME: dict[str, tuple[Severity, str, str]] = {
    "in_doubt": ("high", "{what} may or may not have taken effect", _SETTLE),
    "undo_in_doubt": ("high", "The undo of {what} may or may not have taken effect", _SETTLE),
    "undo_failed": (
        "high",
        "{what} could not be reversed, and still stands",
        "Fix the cause and undo it again, or reverse it by hand and run `auditcore resolve {action}`.",
    ),
    "shadow": (
        "high",
        "{what} ran in shadow mode, and would have been {would_be}",
        "Check its effect. If the gate was right, turn shadow mode off; if not, change the policy.",
    ),
}
_BY_VERDICT: dict[tuple[str | None, str], tuple[Severity, str, str]] = {
    ("rollback", "refused"): (
        "medium",
        "{what} was refused: what it relied on had changed",
        "It did not run. If it is still wanted, decide again on the new value.",
    ),
    ("rollback", "undone"): (
        "medium",
        "{what} was reversed: what it relied on had changed",
        "Confirm that the reversal arrived, and decide again on the new value.",
    ),
    ("rollback", "stands"): (
        "high",
        "{what} no longer holds, and no undo is recorded",
        "If it ran, reverse it, and decide again on the new value.",
    ),
    ("block", "refused"): (
        "high",
        "{what} was refused: it breaks the policy",
        "It did not run. Find out why the agent chose it: it failed on the values that the agent saw, too.",
    ),
    ("block", "undone"): (
        "high",
        "{what} was reversed: it broke the policy from the start",
        "Confirm that the reversal arrived, and check such actions before they run.",
    ),
    ("block", "stands"): (
        "high",
        "{what} breaks the policy, and no undo is recorded",
        "If it ran, reverse it. Find out why the agent chose it.",
    ),
}
_BY_REVIEW: dict[str, tuple[Severity, str, str]] = {
    "pending": (
        "medium",
        "{what} waits for a person's decision",
        "Run `auditcore review approve {review}` or `auditcore review reject {review}`.",
    ),
    "approved": ("medium", "{what} is approved, and has not run yet", "Resume the run, or execute it."),
    "expired": ("medium", "The review of {what} expired", "It did not run. Ask again if it is still wanted."),
    "rejected": ("low", "A person rejected {what}", "It did not run. Find out why the agent chose it."),
    "withdrawn": ("low", "The review of {what} was withdrawn", "It did not run. Ask again if it is wanted."),
    "superseded": ("low", "The review of {what} was overtaken by a change", "See the later call of it."),
}
_UNDECIDED: tuple[Severity, str, str] = (
    "medium",
    "The policy could not decide on {what}",
    "Have a person decide, and fix what kept the policy from answering.",
)
_REFUSED: tuple[Severity, str, str] = (
    "medium",
    "{what} was refused before any policy judged it",
    "It did not run. Remove the cause, and call it again if it is still wanted.",
)
_REVERSE: tuple[Severity, str, str] = (
    "high",
    "{what} no longer holds, and a person must reverse it",
    "It has no undo. Reverse it by hand, then record that with `auditcore resolve {action}`.",
)
_UNDONE: tuple[Severity, str, str] = ("medium", "{what} was reversed", "Confirm that the reversal arrived.")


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
    story: Story | None = None
    number: int = 0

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
    found.sort(key=lambda finding: SEVERITIES.index(finding.severity))
    for number, finding in enumerate(found, 1):
        finding.number = number
    return found


def _of_log(log: LogCheck) -> Iterator[Finding]:
    if log.state == "failed":
        action = "Trust nothing here until it does. If another key signed the log, pass that key with --key."
        yield Finding("high", "log_not_verified", "The log does not verify", log.detail, action)


def _advice(story: Story) -> tuple[str, tuple[Severity, str, str]] | None:
    outcome, review = story.outcome, story.call and story.call.review
    if outcome in _BY_OUTCOME:
        return outcome, _BY_OUTCOME[outcome]
    if story.to_reverse:
        return "reversal_needed", _REVERSE
    fate = outcome if outcome in ("refused", "undone") else "stands"
    if story.verdict and (advice := _BY_VERDICT.get((story.verdict, fate))):
        return story.verdict, advice
    if outcome == "undone":
        return outcome, _UNDONE
    if review and review.state in _BY_REVIEW:
        return f"review_{review.state}", _BY_REVIEW[review.state]
    if story.verdict == "human_review" or (outcome == "held" and not review):
        return "human_review", _UNDECIDED
    return (outcome, _REFUSED) if outcome == "refused" else None


def _of_action(story: Story) -> Iterator[Finding]:
    if not (advice := _advice(story)):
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
        severity, title, action = _RULES[found.rule]
        title = title.format(tool=display(found.tool or "The agent", 60))
        yield Finding(severity, found.rule, title, found.evidence, action, run, found.step, found.related)
    trace = analysis.trace
    if trace.status == "error" or trace.passed is False:
        title = "The run ended in an error" if trace.status == "error" else "The run failed its task"
        detail = trace.error or "Its source marks it as failed."
        action = "Read its suspect steps first. They say where to look, not what went wrong."
        yield Finding("medium", "run_failed", title, str(detail), action, run)
    elif trace.status == "incomplete":
        action = "If it is not still running, check what it did after its last recorded step."
        yield Finding("low", "run_incomplete", "The record has gaps", " ".join(trace.notes), action, run)


def _of_plan(plan: PreReport) -> Iterator[Finding]:
    for found in plan.findings:
        where = f" At {place}." if (place := plan_text._place(found)) else ""
        path = [idx for idx in found.path if idx is not None]
        title = f"{display(found.name, 60)}: {_lower_first(RULES[found.lint].summary)}"
        severity, detail = _LINT_SEVERITY[found.severity], found.detail + where
        yield Finding(severity, found.lint, title, detail, found.fix, related=path, node=found.node_idx)
    if plan.unknowns or plan.unplanned:
        action = "Declare what these steps read and write, or lint with --runs."
        yield Finding(
            "note", "plan_incomplete", "Part of the plan is not known", plan_text.verdict(plan), action
        )


def _lower_first(text: str) -> str:
    return text[:1].lower() + text[1:]
