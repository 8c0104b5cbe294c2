"""What the caller, the model and the reviewers are told when a write does not run."""

from typing import Any
from weakref import WeakSet

from auditcore._capture.places import Place
from auditcore._gate.call.facts import Fact
from auditcore._gate.call.ruling import Ruling
from auditcore._gate.declare.tools import Write
from auditcore._gate.running.runners import Runner
from auditcore._log.events import Event
from auditcore._log.log import Log
from auditcore._model.differences import differences
from auditcore._model.display import display
from auditcore._model.errors import ActionBlocked, ActionInDoubt, Refusal, ReviewRequired, describe, warn
from auditcore._model.guarded import Review
from auditcore._model.values import Withheld, decode

_LONGEST_CHANGE_SHOWN = 4200
_WAIT = "Do not ask for it again."
_ASK_AGAIN = "Once it is approved, call it again with the same arguments."
_warned: WeakSet[Write] = WeakSet()


class Paused(ActionBlocked):
    """It is approved, and can run once the pause is lifted."""


def refusal(log: Log, tool: str, ruling: Ruling, place: Place) -> tuple[Refusal, list[Fact]]:
    """The error, and the facts whose changes its message shows in full."""
    if ruling.decision == "held" and ruling.review:
        advice = _ASK_AGAIN if any(p.runs_when_asked_again for p in place.outwards()) else _WAIT
        message = (
            f"{tool} has not run: it waits for a person's decision (review {ruling.review.id}), "
            f"because {_for_the_model(ruling)}. {advice}"
        )
        return ReviewRequired(message, ruling.review.id, ruling.action_id), []
    message = f"{tool} did not run: {(ruling.told or ruling.reason).rstrip('.')}."
    if ruling.decision == "undone":
        return ActionBlocked(message, "undone", ruling.action_id), []
    if ruling.is_paused:
        return Paused(message, "blocked", ruling.action_id), []
    if ruling.earlier:
        return ActionInDoubt(message, ruling.earlier.id), []
    shown = []
    for fact in ruling.facts:
        if not fact.changed:
            continue
        told = _changes(fact.resource, fact.seen, fact.live)
        # The message is logged as prose, in which redaction would not find a secret by its name.
        redacted = _changes(fact.resource, *(decode(log.conceal(value)) for value in (fact.seen, fact.live)))
        if told == redacted and 0 < len(told) <= _LONGEST_CHANGE_SHOWN:
            message += told
            shown.append(fact)
        else:
            message += f" {fact.resource} has changed: call {fact.tool} again."
    return ActionBlocked(message, "blocked", ruling.action_id), shown


def _changes(resource: str, seen: Any, live: Any) -> str:
    return "".join(
        f" {path} was {display(old, 2000)} when it was read, and is now {display(new)}."
        for path, old, new in differences(resource, seen, live)[:_LONGEST_CHANGE_SHOWN]
    )


def _for_the_model(ruling: Ruling) -> str:
    """A failed check's error may quote what the model must not see."""
    hidden = any(fact.failure and fact.is_check for fact in ruling.facts)
    return "one of its checks could not be made" if hidden else (ruling.told or ruling.reason).rstrip(".")


def result_withheld(tool: str, ruling: Ruling, withheld: Withheld) -> Refusal:
    message = f"{tool} was already done, result withheld: it is {withheld.reason} in the log."
    return ActionBlocked(message, "duplicate", ruling.action_id)


def warn_of_rules(write: Write, ruling: Ruling) -> None:
    """With no value of the call's, so that Python shows each warning once."""
    for said in ruling.rules.verdicts:
        if said.outcome == "warn" and not said.shadow:
            how = "failed" if said.status == "failed" else "could not be judged"
            warn(f"{write.name} runs, although the rule {said.rule!r} {how}")


def warn_if_withheld(write: Write, outcome: Event) -> None:
    """At the first call, while it can still be mended. A repeat would be the first to find out."""
    stored = outcome.row.content or b""
    withheld = b'"$t":"lossy"' in stored or (write.key and b'"$t":"redacted"' in stored)
    if withheld and not write.if_withheld and write not in _warned:
        _warned.add(write)
        warn(
            f"the result of {write.name} cannot be stored whole, so a repeat in another process is refused. "
            "It must be plain data with no secret, within the max_value_bytes setting. "
            "A Python tool can instead say what a repeat returns, with writes(if_withheld=...)."
        )


async def notify(runner: Runner, log: Log, review: Review) -> None:
    """Tell the app of a new review. The review is in the queue whether or not this works."""
    if callback := log.identity.settings.on_review:
        try:
            await runner.call(lambda: callback(review))
        except Exception as error:
            warn(f"on_review failed for review {review.id}, which is still queued: {describe(error)}")
