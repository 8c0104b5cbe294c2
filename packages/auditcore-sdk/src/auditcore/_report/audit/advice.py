"""How grave each kind of trouble is, what to call it, and what to do about it."""

from typing import Literal

from auditcore._report.audit.story import Story

Severity = Literal["high", "medium", "low", "note"]
Advice = tuple[Severity, str, str]
"""A severity, and templates for a title and for the recommended action."""

BY_RULE: dict[str, Advice] = {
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
_BY_OUTCOME: dict[str, Advice] = {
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
_BY_VERDICT: dict[tuple[str | None, str], Advice] = {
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
        "{what} no longer holds: what it relied on has changed",
        "This report shows no undo. If it ran and still stands, reverse it, and decide again.",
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
        "{what} breaks the policy, and did so from the start",
        "This report shows no undo. If it ran and still stands, reverse it. Find out why it was chosen.",
    ),
}
_BY_REVIEW: dict[str, Advice] = {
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
_UNDECIDED: Advice = (
    "medium",
    "The policy could not decide on {what}",
    "Have a person decide, and fix what kept the policy from answering.",
)
_REFUSED: Advice = (
    "medium",
    "{what} was refused before any policy judged it",
    "It did not run. Remove the cause, and call it again if it is still wanted.",
)
_REVERSE: Advice = (
    "high",
    "{what} no longer holds, and a person must reverse it",
    "It has no undo. Reverse it by hand, then record that with `auditcore resolve {action}`.",
)
_VOUCHED: Advice = (
    "low",
    "A person approved {what}, on which the policy could not decide",
    "Fix what kept the policy from answering.",
)
_ERASED: Advice = (
    "low",
    "A call did not run, and the reason was erased",
    "Nothing more can be learnt from this log.",
)
_UNDONE: Advice = ("medium", "{what} was reversed", "Confirm that the reversal arrived.")


def advice_on(story: Story) -> tuple[str, Advice] | None:
    """With the name of its rule. None for an action that went as planned."""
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
        return "human_review", _VOUCHED if review else _UNDECIDED
    if outcome == "refused":
        return outcome, _ERASED if story.call and story.call.erased else _REFUSED
    return None
