"""Running an approved action from the queue, after its conversation has moved on."""

from collections.abc import Mapping
from typing import Any

from auditcore._capture.claiming import call_site
from auditcore._capture.run import added_to
from auditcore._capture.scopes import rules_in
from auditcore._gate.call import recall
from auditcore._gate.call.pipeline import GuardedWrite
from auditcore._gate.call.request import Approved
from auditcore._gate.declare.ruled import under
from auditcore._gate.declare.signatures import Bound
from auditcore._gate.declare.tools import NEEDS, Read, Write
from auditcore._gate.recovery.reviews import find_review
from auditcore._gate.running.runners import SYNC, Async, Runner, finish
from auditcore._log.opening import existing_log
from auditcore._log.payloads import WriteCall
from auditcore._model.errors import ActionBlocked, InputError, ReviewRequired
from auditcore._model.values import detached

_IN_ITS_RUN = (
    "The approval stays: it is used when the paused run is resumed, or the model makes the call again."
)


def execute(review_id: str, *, injected: Mapping[str, Any] | None = None) -> Any:
    """Run an approved action through the gate, from any process that defines its tool, and return its result.

    Its policy is checked again. A second call returns the stored result. `injected` gives, by name, the
    arguments that a framework would have passed.
    """
    return finish(execute_in(SYNC, review_id, injected or {}))


async def aexecute(review_id: str, *, injected: Mapping[str, Any] | None = None) -> Any:
    """`execute`, on the running event loop."""
    return await execute_in(Async(), review_id, injected or {})


def _as_ruled_today(write: Write, name: str, file: str | None) -> Write:
    try:
        tool = under(write.ruled.original if write.ruled else write, rules_in(file), [name])
    except InputError as error:
        raise ActionBlocked(f"{name} did not run: it could not be checked: {error}") from error
    return (tool.guard if isinstance(tool, Read) else tool) or write


async def execute_in(
    runner: Runner, review_id: str, injected: Mapping[str, Any], *, needs_approval: bool = False
) -> Any:
    log = await runner.io(existing_log)
    asked, review = await runner.io(lambda: find_review(log, review_id))
    if review.purpose == "undo":
        raise InputError(f"review {review.id} asks a person to undo an action; then use `resolve --undone`")
    if review.state == "pending":
        raise ReviewRequired(f"review {review.id} has not been approved", review.id, review.action_id)
    if review.state not in ("approved", "executed"):
        raise ActionBlocked(f"{review.tool} did not run: review {review.id} is {review.state}.")
    try:
        call = await runner.io(lambda: recall.recall(asked))
    except InputError as error:
        raise InputError(f"{error}. {_IN_ITS_RUN}" if review.state == "approved" else str(error)) from None
    if call.lacks:
        message = f"{review.tool} is still held, since {call.lacks}: only the process that asked can run it."
        raise ReviewRequired(message, review.id, review.action_id)
    recorded = WriteCall.of(asked)
    name, rules = (
        recorded.rules_tool or call.write.name,
        await runner.io(lambda: recall.rules_file_of(recorded)),
    )
    write, bound = (
        _as_ruled_today(call.write, name, rules),
        Bound(detached(call.action.arguments), {**call.receiver, **injected}),
    )
    try:
        if lacking := set(getattr(write.function, NEEDS, ())) - injected.keys():
            raise InputError(
                f"it needs the injected argument {min(lacking)!r}, which this call does not have"
            )
        body = write.signature.applied(write.function, bound)
    except InputError as error:
        raise InputError(
            f"{review.tool} cannot be executed: {error}; pass it in injected=. {_IN_ITS_RUN}"
        ) from None

    site = None
    try:
        with (
            added_to(review.run, review.conversation, call.action.labels, name, rules),
            call_site(
                write.name, write.function, "read" if write.only_reads else "write", bound.arguments
            ) as site,
        ):
            facts = [fact for fact in call.facts if not fact.is_check]
            needs_approval |= review.state == "approved" or review.edited_arguments is not None
            approved = Approved(asked, facts, needs_approval)
            return await GuardedWrite(runner, write, bound, site, approved).run(body)
    finally:
        if site and runner is not SYNC:
            await site.journal.stored()
