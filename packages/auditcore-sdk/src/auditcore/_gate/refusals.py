"""What the caller, the model and the reviewers are told when a write does not run."""

from auditcore._gate.facts import Fact
from auditcore._gate.ruling import Ruling
from auditcore._gate.runners import Runner
from auditcore._log.log import Log
from auditcore._model.display import display
from auditcore._model.errors import ActionBlocked, ActionInDoubt, Refusal, ReviewRequired, describe, warn
from auditcore._model.guarded import Review
from auditcore._model.values import Withheld

_LONGEST_VALUE_SHOWN = 2000


def refusal(tool: str, ruling: Ruling) -> tuple[Refusal, list[Fact]]:
    """The error, and the facts whose new values its message shows in full."""
    if ruling.decision == "held" and ruling.review:
        message = (
            f"{tool} has not run: it waits for a person's decision (review {ruling.review.id}), "
            f"because {_for_the_model(ruling)}. Do not ask for it again."
        )
        return ReviewRequired(message, ruling.review.id, ruling.action_id), []
    message = f"{tool} did not run: {ruling.reason.rstrip('.')}."
    if ruling.decision == "undone":
        return ActionBlocked(message, "undone", ruling.action_id), []
    if ruling.earlier:
        return ActionInDoubt(message, ruling.earlier.id), []
    shown = []
    for fact in ruling.facts:
        if not (fact.changed and fact.seen and fact.live):
            continue
        old, new = display(fact.seen.value, _LONGEST_VALUE_SHOWN), display(fact.live.value)
        if len(new) > _LONGEST_VALUE_SHOWN:
            message += f" {fact.resource.name} has changed: call {fact.source.tool} again."
        else:
            message += f" {fact.resource.name} was {old} when it was read, and is now {new}."
            shown.append(fact)
    return ActionBlocked(message, "blocked", ruling.action_id), shown


def _for_the_model(ruling: Ruling) -> str:
    """A failed check's error may quote what the model must not see."""
    hidden = any(fact.failure and fact.seen is None for fact in ruling.facts)
    return "one of its checks could not be made" if hidden else ruling.reason.rstrip(".")


def result_withheld(tool: str, ruling: Ruling, withheld: Withheld) -> Refusal:
    message = f"{tool} was already done, result withheld: it is {withheld.reason} in the log."
    return ActionBlocked(message, "duplicate", ruling.action_id)


async def notify(runner: Runner, log: Log, review: Review) -> None:
    """Tell the app of a new review. The review is in the queue whether or not this works."""
    if callback := log.identity.settings.on_review:
        try:
            await runner.call(lambda: callback(review))
        except Exception as error:
            warn(f"on_review failed for review {review.id}, which is still queued: {describe(error)}")
