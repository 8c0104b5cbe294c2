"""Reversing actions: each once, and only by its own `undo`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from auditcore._gate.call import recall, refusals
from auditcore._gate.call.effects import Effect, sequel, unchanged_since
from auditcore._gate.call.facts import Fact, to_store
from auditcore._gate.declare.signatures import takes
from auditcore._gate.recovery.resolve import locks_of, open_undo_review, person, recorded
from auditcore._gate.running.locking import Hold, locked
from auditcore._gate.running.runners import SYNC, Async, Runner, as_raised, finish
from auditcore._log.events import Draft, Kind
from auditcore._log.log import Log
from auditcore._log.opening import existing_log
from auditcore._log.payloads import ReviewAsked, Sequel
from auditcore._log.reading.actions import Attempt, review_from
from auditcore._model.errors import ActionInDoubt, InputError, ReviewRequired, describe
from auditcore._model.values import detached, find_withheld


def undo(action_id: str, *, by: str | None = None, reason: str | None = None) -> bool:
    """Undo one action, by calling the `undo` of its tool. Returns false if it had been undone already.

    If its `undo` raises, so does this, and it can be tried again. If it has none, a person is asked, and
    ReviewRequired is raised.
    """
    return finish(_undo(SYNC, action_id, person(by), reason))


async def aundo(action_id: str, *, by: str | None = None, reason: str | None = None) -> bool:
    """`undo`, on the running event loop."""
    return await _undo(Async(), action_id, person(by), reason)


async def _undo(runner: Runner, action_id: str, by: str, reason: str | None) -> bool:
    log = await runner.io(existing_log)

    async def undo_it(hold: Hold) -> bool:
        return await reverse(runner, log, hold, await runner.io(lambda: recorded(log, action_id)), by, reason)

    return await locked(runner, log, locks_of(await runner.io(lambda: recorded(log, action_id))), undo_it)


async def reverse(
    runner: Runner,
    log: Log,
    hold: Hold,
    attempt: Attempt,
    by: str,
    reason: str | None,
    facts: Sequence[Fact] = (),
) -> bool:
    if attempt.state == "undone":
        return False
    if attempt.state == "no_effect":
        raise InputError(f"action {attempt.id} had no effect, so there is nothing to undo")
    doubts = await runner.io(lambda: log.store.blocking(attempt.intent.envelope.get("resource", "")))
    enclosing = {around.acting_on for around in hold.around}
    if doubt := attempt.id if attempt.unsettled else next((d for d in doubts if d not in enclosing), None):
        subject = "The undo of action" if attempt.state == "undo_in_doubt" else "Action"
        raise ActionInDoubt(
            f"{subject} {doubt} is in doubt: settle it with `auditcore resolve` first.", doubt
        )
    call = recall.recall(attempt.intent)
    action = replace(call.action, arguments=detached(call.action.arguments))
    function = call.write.undo
    given = [action, recall.result_of(attempt, call.write)] if function and takes(function, 2) else [action]
    evidence = to_store(log, facts)
    withheld = find_withheld(given[1:])
    lacks = call.lacks or (withheld and f"its result is {withheld.reason} in the log")
    if function is None or lacks:
        why = f"{reason or 'it is to be undone'}, and {lacks if function else 'it has no undo'}"
        raise await _ask_a_person(runner, log, attempt, why, evidence)
    started = Sequel(by=log.scrub(by), detail=reason and log.scrub(reason), evidence=evidence)
    with recall.acting(action):
        await carry_out_undo(runner, log, hold, attempt, started, partial(function, *given))
    return True


async def carry_out_undo(
    runner: Runner,
    log: Log,
    hold: Hold,
    attempt: Attempt,
    started: Sequel,
    function: Callable[[], Any],
    keys: Callable[[], Sequence[str]] = tuple,
) -> None:
    """An undo is an effect too. It is announced first, so that a crash leaves it in doubt.

    `keys` gives further names for the action, once it is undone.
    """

    effect, review = Effect(log), await runner.io(lambda: open_undo_review(log, attempt))
    announcement = sequel(attempt.intent, Kind.UNDO_STARTED, started)
    began = False
    try:
        await runner.io(lambda: effect.announce([announcement], unchanged_since(attempt), hold))
        began = True
        result = await runner.call(function)
    except BaseException as error:
        if isinstance(error, Exception) or not began:
            failed = Sequel(detail=log.scrub(describe(as_raised(error))))
            await runner.tidy(lambda: effect.conclude(Kind.UNDO_FAILED, failed))
        raise
    undone = Sequel(by=started.by, result=log.conceal(result))
    await runner.tidy(lambda: effect.conclude(Kind.UNDONE, undone, review=review, keys=keys()))


async def _ask_a_person(
    runner: Runner, log: Log, attempt: Attempt, reason: str, evidence: list[dict[str, Any]]
) -> ReviewRequired:
    review_id = await runner.io(lambda: open_undo_review(log, attempt))
    if review_id is None:
        review_id, intent = os.urandom(8).hex(), attempt.intent
        asked = ReviewAsked.of(dict(intent.content))
        asked.purpose, asked.decision, asked.reason = "undo", "held", log.scrub(reason)
        asked.evidence, asked.request = evidence or asked.evidence, None
        draft = Draft(Kind.REVIEW, intent.run, asked.content, action=attempt.id, review=review_id)
        stored = await runner.io(lambda: log.append([draft], durable=True, fence=unchanged_since(attempt)))
        await refusals.notify(runner, log, review_from(stored))
    return ReviewRequired(
        f"Action {attempt.id} waits for a person (review {review_id}): {reason}.", review_id, attempt.id
    )
