"""Every rule that a plan, a run or a report is judged by: how grave it is, its words, and what to do.

A new lint is a row in LINTS, and a method of that name in `_lint/checks/`. A new check of runs is a row in
RUN_CHECKS, and a `Check` in `_rank/checks/`.
"""

from typing import Literal, NamedTuple

Severity = Literal["high", "medium", "low", "note"]
"""The gravest first. A note asks for nothing, and leaves a report's verdict as it is."""
Level = Literal["error", "warning", "note"]
LEVELS: dict[Level, Severity] = {"error": "high", "warning": "medium", "note": "low"}
"""How SARIF, and so a lint's settings and output, spell the severities."""


class Rule(NamedTuple):
    severity: Severity
    title: str
    fix: str = ""
    """Like `title`, a template. A lint words its own for each finding."""
    cwe: str | None = None
    owasp: str | None = None
    """An entry of the OWASP Top 10 for Agentic Applications, 2026."""
    about_place: bool = False
    """The fault is in where a plan's node stands, and not in what it declares."""
    why: str = ""
    advice: str = ""
    """Of a lint, whatever the finding: what can go wrong, and what to do."""
    fix_on_page: str = ""
    """In place of a `fix` that gives commands, for a reader whose host has a page with buttons for them."""

    @property
    def level(self) -> Level:
        return next(level for level, severity in LEVELS.items() if severity == self.severity)


LINTS = {
    "write_with_no_prior_read": Rule(
        "medium",
        "A step writes a resource that nothing it rests on has read",
        why="The write may overwrite or repeat something that the agent never saw.",
        advice="Read the resource first, or give the write a `key` or `relies_on`.",
    ),
    "flippable_dependency_annotation": Rule(
        "medium",
        "A decision rests on a volatile value that another step handed over",
        cwe="CWE-367",
        why="The value may have changed since it was read, and the decision with it.",
        advice="Pin or revalidate the value, or add `relies_on` to the writes that follow.",
    ),
    "scope_vs_snapshot": Rule(
        "medium",
        "A step's credentials reach a resource that it has not read",
        cwe="CWE-250",
        owasp="ASI03",
        why="A mistaken or misled step can then touch more than its task needs.",
        advice="Narrow the credentials to what the step reads.",
    ),
    "missing_revalidation_barrier": Rule(
        "medium",
        "A volatile value reaches a write or a decision without being checked again",
        cwe="CWE-367",
        why="On some path, the agent can act on a value that no longer holds.",
        advice="Add `relies_on` to the write, or declare the read `volatile=False` if it cannot change.",
    ),
    "unguarded_write": Rule(
        "medium",
        "A model can call a write that has no policy, no relies_on and no review",
        owasp="ASI02",
        why="Whatever arguments the model chooses take effect.",
        advice="Give the write a `policy`, `relies_on` or `review`.",
    ),
    "repeatable_effect": Rule(
        "medium",
        "An effect with no key can run again",
        cwe="CWE-837",
        why="A retry, a loop or a resumed interrupt repeats it.",
        advice="Give the write a `key`.",
    ),
    "parallel_write_conflict": Rule(
        "medium",
        "Branches that can run together write one resource or state key",
        cwe="CWE-362",
        about_place=True,
        why="The result depends on which branch ends last.",
        advice="Put the branches in order, or give the state key a reducer.",
    ),
    "unsatisfiable_dependency": Rule(
        "medium",
        "A step relies on something that has not been read or produced",
        about_place=True,
        why="The step is refused, or runs without the value.",
        advice="Add the read, or the step that produces the value, before it.",
    ),
    "untrusted_input_reaches_write": Rule(
        "medium",
        "An untrusted read can steer a write with no review or policy between",
        cwe="CWE-1427",
        owasp="ASI01",
        why="Text that an outsider wrote can choose what the agent does.",
        advice="Give the write a `policy` or `review`.",
    ),
    "approval_without_recheck": Rule(
        "medium",
        "A volatile value is not read again after a person's approval",
        cwe="CWE-367",
        why="The value can change while the approval is awaited.",
        advice="Add `relies_on` to the write.",
    ),
    "unreachable_node": Rule(
        "medium",
        "No path leads to a node",
        cwe="CWE-561",
        about_place=True,
        why="It never runs, and neither does any check in it.",
        advice="Connect the node, or remove it.",
    ),
}
RUN_CHECKS = {
    "unsourced_argument": Rule(
        "medium",
        "{what} was given an id that nothing in the run supplied",
        "Check whether the model made it up, and have the agent look it up first.",
    ),
    "stale_read": Rule(
        "high",
        "{what} acted on a value that had changed",
        "Check the write against the newer value. Declare relies_on so that the gate reads it again.",
    ),
    "repeated_write": Rule(
        "high",
        "{what} made the same write twice",
        "Check for a double effect and undo it. Give the tool a key= so that a repeat cannot run.",
    ),
    "ignored_error": Rule(
        "note",
        "{what} failed, and the run went on as if it had not",
        "Check what the user was told, and make the agent handle this error.",
    ),
    "unsupported_claim": Rule(
        "note",
        "{what} said that something was done, and no call did it",
        "Do it or correct what the user was told, and have the agent report only what its calls returned.",
    ),
    "unsourced_id": Rule(
        "medium",
        "{what} quoted an id that nothing in the run supplied",
        "Check whether the model made it up, and correct what the user was told.",
    ),
    "unusual_value": Rule(
        "medium",
        "{what} gave a result that is unlike those it was fitted on",
        "Check the value at its source, and what rests on it. If it is right, run `auditcore fit` again.",
    ),
    "loop": Rule("low", "{what} went round in a loop", "Find why it made no progress, and cap its retries."),
}
_SETTLE = "Ask the outside system what happened, then record it with `auditcore resolve {action}`."
_SETTLE_ON_PAGE = "Ask the outside system what happened, then record its answer."
_NO_RECORD = "This source has no record of the gate's decision on it. Check the step."
RULES = {
    **LINTS,
    **RUN_CHECKS,
    "in_doubt": Rule(
        "high",
        "{what} is in doubt: it may or may not have taken effect",
        _SETTLE,
        fix_on_page=_SETTLE_ON_PAGE,
    ),
    "undo_in_doubt": Rule("high", "The undo of {what} is in doubt", _SETTLE, fix_on_page=_SETTLE_ON_PAGE),
    "undo_failed": Rule(
        "high",
        "{what} could not be undone, and still stands",
        "Fix the cause and undo it again, or do that by hand and run `auditcore resolve {action}`.",
        fix_on_page="Fix the cause and undo it again, or do that by hand and record it.",
    ),
    "shadow": Rule(
        "high",
        "{what} ran in shadow mode, and would have been {would_be}",
        "Check its effect. If the gate was right, turn shadow mode off; if not, change the policy.",
    ),
    "rollback/refused": Rule(
        "medium",
        "{what} was refused: what it relied on had changed",
        "It did not run. If it is still wanted, decide again on the new value.",
    ),
    "rollback/undone": Rule(
        "medium",
        "{what} was undone: what it relied on had changed",
        "Confirm that the undo took effect, and decide again on the new value.",
    ),
    "rollback/stands": Rule(
        "high",
        "{what} no longer holds: what it relied on has changed",
        "This report shows no undo. If it ran and still stands, undo it, and decide again.",
    ),
    "block/refused": Rule(
        "high",
        "{what} was refused: it breaks the policy",
        "It did not run. Find out why the agent chose it: it failed on the values that the agent saw, too.",
    ),
    "block/undone": Rule(
        "high",
        "{what} was undone: it broke the policy from the start",
        "Confirm that the undo took effect, and check such actions before they run.",
    ),
    "block/stands": Rule(
        "high",
        "{what} breaks the policy, and did so from the start",
        "This report shows no undo. If it ran and still stands, undo it. Find out why it was chosen.",
    ),
    "review_pending": Rule(
        "medium",
        "{what} is held for a person's decision",
        "Run `auditcore review approve {review}` or `auditcore review reject {review}`.",
        fix_on_page="Approve or reject it.",
    ),
    "review_approved": Rule(
        "medium", "{what} is approved, and has not run yet", "Resume the run, or execute it."
    ),
    "review_expired": Rule(
        "medium", "The review of {what} expired", "It did not run. Ask again if it is still wanted."
    ),
    "review_rejected": Rule(
        "low", "A person rejected {what}", "It did not run. Find out why the agent chose it."
    ),
    "review_withdrawn": Rule(
        "low", "The review of {what} was withdrawn", "It did not run. Ask again if it is wanted."
    ),
    "review_superseded": Rule(
        "low", "The review of {what} was overtaken by a change", "See the later call of it."
    ),
    "human_review": Rule(
        "medium",
        "The policy could not decide on {what}",
        "Have a person decide, and fix what kept the policy from answering.",
    ),
    "human_review/approved": Rule(
        "low",
        "A person approved {what}, on which the policy could not decide",
        "Fix what kept the policy from answering.",
    ),
    "refused": Rule(
        "medium",
        "{what} was refused before any policy judged it",
        "It did not run. Remove the cause, and call it again if it is still wanted.",
    ),
    "refused/erased": Rule(
        "low", "A call did not run, and the reason was erased", "Nothing more can be learnt from this log."
    ),
    "reversal_needed": Rule(
        "high",
        "{what} no longer holds, and a person must undo it",
        "The tool has no `undo`. Do it by hand, then record that with `auditcore resolve {action}`.",
        fix_on_page="The tool has no undo. Do it by hand, then record that.",
    ),
    "undone": Rule("medium", "{what} was undone", "Confirm that the undo took effect."),
    "log_not_verified": Rule(
        "high",
        "The log does not verify",
        "Trust nothing here until it does. If another key signed the log, pass that key with --key.",
    ),
    "auditor_flag": Rule(
        "note",
        "The {stage} auditor flags {what} as {flag}",
        "An auditor's flag is advice. It does not decide the verdict.",
    ),
    "decision_error": Rule(
        "medium", "The decision on {what} ended in an error", "Check whether its action ran."
    ),
    "run_failed": Rule("medium", "The run failed its task", "{look}"),
    "run_failed/error": Rule("medium", "The run ended in an error", "{look}"),
    "run_failed/crash": Rule("medium", "The run ends in a crash", "{look}"),
    "run_incomplete": Rule(
        "low",
        "The record has gaps",
        "If it is not still running, check what it did after its last recorded step.",
    ),
    "step_status": Rule("medium", "{what} is {status}", _NO_RECORD),
    "step_status/in_doubt": Rule("high", "{what} is in doubt", _NO_RECORD),
    "plan_incomplete": Rule(
        "note",
        "Part of the plan is not known",
        "Declare what these steps read and write, or lint with --runs.",
    ),
}
"""With those of the audit report. A name after a slash is a case of the rule before it."""
