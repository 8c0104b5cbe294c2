"""The arguments that a person sends with an approval, checked as far as this process can."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from auditcore._gate.call import recall
from auditcore._gate.call.edits import differing, require_still_redacted
from auditcore._gate.declare.arguments import Unfit, require_fit, schema_of, with_changes
from auditcore._gate.declare.identity import same
from auditcore._gate.declare.signatures import Bound
from auditcore._log.events import Event, Kind
from auditcore._log.log import Log
from auditcore._log.payloads import ReviewAnswered, ReviewAsked
from auditcore._log.reading.actions import verified_events
from auditcore._log.redaction import REDACTED_MARK
from auditcore._model.display import display, readable
from auditcore._model.errors import DecisionRefused, InputError, suggestion
from auditcore._model.guarded import Review
from auditcore._model.values import decode, find_withheld

_PLACEHOLDERS = (REDACTED_MARK, "[redacted]", "[lossy: ", "[erased]")


def changes_in(log: Log, asked: Event, review: Review, given: Mapping[str, Any] | None) -> dict[str, Any]:
    """How the call that this approval is for differs from the agent's.

    It follows from `given` and the review as it was opened, so never from an edit that came in since.
    """
    opened = decode(ReviewAsked.of(asked).changes or {})
    try:
        if given is not None and not (isinstance(given, Mapping) and all(type(n) is str for n in given)):
            raise Unfit({"arguments": "give the names of arguments with their new values"})
        if (shown := _changed_since(log, review, opened)).keys() - set(given or ()):
            raise DecisionRefused(
                f"the arguments of review {review.id} have been changed to {display(shown)}. "
                "To approve that, or other values, give them with arguments=, or --arguments",
                "edited",
                review,
            )
        return _checked(log, asked, review, {**opened, **given}) if given else dict(opened)
    except Unfit as unfit:
        message = f"the changes to review {review.id} were refused: {unfit}"
        raise DecisionRefused(message, "arguments", review, unfit.problems) from None


def _changed_since(log: Log, review: Review, opened: Mapping[str, Any]) -> dict[str, Any]:
    """Today's values of the arguments that anyone has changed. Someone may have read one since put back."""
    approvals = (event for event in verified_events(log, review.id) if event.kind == Kind.APPROVED)
    versions = [decode(ReviewAnswered.of(event).changes or {}) for event in approvals]
    now = review.edited_arguments or review.arguments
    return {
        name: value
        for name, value in (now.items() if isinstance(now, dict) else ())
        if not all(same(*_both(name, opened, version)) for version in versions)
    }


def _both(name: str, *changes: Mapping[str, Any]) -> list[list[Any]]:
    return [[found[name]] if name in found else [] for found in changes]


def _checked(log: Log, asked: Event, review: Review, given: Mapping[str, Any]) -> dict[str, Any]:
    if review.purpose == "undo" or not isinstance(original := review.arguments, dict):
        why = "it asks for an undo" if review.purpose == "undo" else "the log does not hold them"
        raise Unfit({"arguments": f"they cannot be changed, since {why}"})
    shown = [original, review.edited_arguments or {}]
    changes = differing({name: _as_meant(name, value, shown) for name, value in given.items()}, original)
    schema = review.schema or schema_of(None, original)
    known = {*original, *schema.get("properties", ())} - {"_null"}
    stored = decode(log.conceal({**original, **changes}))
    problems = {}
    for name, value in changes.items():
        if name not in known:
            problems[name] = f"{review.tool} has no such argument; {suggestion(name, known)}"
        elif any(mark in display(value) for mark in _PLACEHOLDERS) or find_withheld(value):
            problems[name] = "it holds a placeholder for a hidden value. Leave the whole argument as it is"
        elif withheld := find_withheld(stored.get(name) if isinstance(stored, dict) else stored):
            problems[name] = f"the new value would be {withheld.reason} in the log, so it could not be run"
        elif not _is_finite(value):
            problems[name] = "a number must be finite"
    if problems:
        raise Unfit(problems)
    require_fit(schema, changes)
    _try_on_the_tool(log, asked, changes)
    return changes


def _as_meant(name: str, value: Any, shown: list[dict[str, Any]]) -> Any:
    """A date, a Decimal or a redacted value comes back from a form as the text that it was shown as."""
    text = readable(value)
    return next((seen[name] for seen in shown if name in seen and same(readable(seen[name]), text)), value)


def _is_finite(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_finite, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, float | Decimal) or Decimal(value).is_finite()


def _try_on_the_tool(log: Log, asked: Event, changes: Mapping[str, Any]) -> None:
    try:
        call = recall.recall(asked)
    except InputError:  # Another process has it, and checks before the body runs.
        return
    if changes and not call.lacks:
        require_still_redacted(log, call.action.arguments, changes)
        with_changes(call.write, Bound(dict(call.action.arguments)), changes)
