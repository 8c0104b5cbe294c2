"""Reversing actions: one by name, or all that no longer hold."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import takewhile
from typing import Any, Literal

from auditcore._gate import acting, refusals
from auditcore._gate.doubts import locks_of, open_undo_review, person, recorded, sequel, unchanged_since
from auditcore._gate.facts import Fact, read_afresh
from auditcore._gate.holding import Hold, holding
from auditcore._gate.judging import on_live_state
from auditcore._gate.runners import ASYNC, SYNC, Runner, finish
from auditcore._gate.signatures import takes
from auditcore._log.actions import Attempt, evidence_in, latest_attempt, review_from
from auditcore._log.events import Draft, Kind
from auditcore._log.index import term
from auditcore._log.log import Log
from auditcore._log.opening import existing_log
from auditcore._model.errors import ActionInDoubt, AuditError, InputError, ReviewRequired, describe
from auditcore._model.guarded import Evidence
from auditcore._model.times import parse_time
from auditcore._model.values import detached, find_withheld


def undo(action_id: str, *, by: str | None = None, reason: str | None = None) -> bool:
    """Reverse one action with its `undo`. Returns false if it had been undone already.

    If its `undo` raises, so does this, and it can be tried again. If it has none, a person is asked, and
    ReviewRequired is raised.
    """
    return finish(_undo(SYNC, action_id, person(by), reason))


async def aundo(action_id: str, *, by: str | None = None, reason: str | None = None) -> bool:
    """`undo`, on the running event loop."""
    return await _undo(ASYNC, action_id, person(by), reason)


async def _undo(runner: Runner, action_id: str, by: str, reason: str | None) -> bool:
    log = existing_log()
    async with holding(runner, log, locks_of(await runner.io(lambda: recorded(log, action_id)))) as hold:
        attempt = await runner.io(lambda: recorded(log, action_id))
        return await _reverse(runner, log, hold, attempt, by, reason)


async def _reverse(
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
        raise ActionInDoubt(f"Action {doubt} is in doubt: settle it with `auditcore resolve` first.", doubt)
    call = acting.recall(attempt.intent)
    action = replace(call.action, arguments=detached(call.action.arguments))
    reverse = call.write.undo
    given = [action, acting.result_of(attempt, call.write)] if reverse and takes(reverse, 2) else [action]
    evidence = [fact.content(log) for fact in facts]
    withheld = find_withheld([action.arguments, *given[1:]])
    if reverse is None or withheld:
        why = (
            f"a value that its undo needs is {withheld.reason}" if reverse and withheld else "it has no undo"
        )
        raise await _ask_a_person(
            runner, log, attempt, f"{reason or 'it is to be undone'}, and {why}", evidence
        )
    started = {"by": log.scrub(by), "detail": reason and log.scrub(reason), "evidence": evidence}
    with acting.acting(action):
        await carry_out_undo(runner, log, hold, attempt, started, partial(reverse, *given))
    return True


async def carry_out_undo(
    runner: Runner,
    log: Log,
    hold: Hold,
    attempt: Attempt,
    started: dict[str, Any],
    reverse: Callable[[], Any],
) -> None:
    """An undo is an effect too. It is announced first, so that a crash leaves it in doubt."""

    def announce() -> str | None:
        hold.confirm()
        log.append(
            [sequel(attempt, Kind.UNDO_STARTED, started)], durable=True, fence=unchanged_since(attempt)
        )
        return open_undo_review(log, attempt)

    review, hold.acting_on = await runner.io(announce), attempt.id
    try:
        result = await runner.call(reverse)
    except Exception as error:
        failed = sequel(attempt, Kind.UNDO_FAILED, {"detail": log.scrub(describe(error))})
        await runner.io(lambda: log.append([failed], durable=True))
        raise
    undone = sequel(attempt, Kind.UNDONE, {"by": started["by"], "result": log.conceal(result)}, review)
    await runner.io(lambda: log.append([undone], durable=True))


async def _ask_a_person(
    runner: Runner, log: Log, attempt: Attempt, reason: str, evidence: list[dict[str, Any]]
) -> ReviewRequired:
    review_id = await runner.io(lambda: open_undo_review(log, attempt))
    if review_id is None:
        review_id, intent = os.urandom(8).hex(), attempt.intent
        content = {**intent.content, "purpose": "undo", "decision": "held", "reason": log.scrub(reason)}
        content.update(evidence=evidence or intent.content["evidence"], request=None)
        draft = Draft(Kind.REVIEW, intent.run, content, action=attempt.id, review=review_id)
        await refusals.notify(
            runner, log, review_from(await runner.io(lambda: log.append([draft], durable=True)))
        )
    return ReviewRequired(
        f"Action {attempt.id} waits for a person (review {review_id}): {reason}.", review_id, attempt.id
    )


@dataclass(frozen=True)
class Swept:
    """An action that no longer holds, or that could not be checked."""

    action_id: str
    tool: str
    status: Literal["stale", "undone", "held", "failed", "waiting", "unchecked"]
    """`stale` without `apply`. `waiting`: an action that rests on it could not be undone first."""
    reason: str
    evidence: tuple[Evidence, ...] = ()


def sweep(*, since: str | datetime = "7d", apply: bool = False, by: str | None = None) -> list[Swept]:
    """Judge recent actions by their `still_holds` on live state, and list those that fail.

    With `apply` they are undone, newest first, which puts each before the actions that it rests on. Each is
    judged just before its undo, so one that an earlier undo has made good again is left alone.
    """
    return finish(_Sweep(SYNC, apply, by).run(parse_time(since)))


async def asweep(*, since: str | datetime = "7d", apply: bool = False, by: str | None = None) -> list[Swept]:
    """`sweep`, on the running event loop."""
    return await _Sweep(ASYNC, apply, by).run(parse_time(since))


class _Sweep:
    def __init__(self, runner: Runner, apply: bool, by: str | None) -> None:
        self._runner, self._apply, self._by = runner, apply, by or "sweep"
        self._log = existing_log()
        self._still_needed: set[str] = set()
        """The resources that stale actions rest on which could not be undone."""

    async def run(self, since: float) -> list[Swept]:
        found = [await self._one(attempt) for attempt in await self._runner.io(lambda: self._recent(since))]
        return [swept for swept in found if swept]

    def _recent(self, since: float) -> list[Attempt]:
        intents = takewhile(lambda e: e.at >= since, self._log.newest(term("kind", Kind.INTENT), page=200))
        ids = dict.fromkeys(
            e.action for e in intents if e.action and not e.erased and "rail" not in e.content
        )
        return [found for action in ids if (found := latest_attempt(self._log, action)) and found.in_effect]

    async def _one(self, attempt: Attempt) -> Swept | None:
        swept = Swept(attempt.id, attempt.intent.content["tool"], "unchecked", "")
        try:
            call = acting.recall(attempt.intent)
            if call.write.still_holds is None:
                return None
            async with holding(self._runner, self._log, locks_of(attempt)) as hold:
                return await self._judged(swept, call, hold)
        except AuditError as error:
            return replace(swept, reason=str(error))

    async def _judged(self, swept: Swept, call: acting.Recalled, hold: Hold) -> Swept | None:
        runner, log = self._runner, self._log
        attempt = await runner.io(lambda: recorded(log, swept.action_id))
        if not attempt.in_effect:
            return None
        facts = await read_afresh(runner, log, call.facts, call.receiver)
        ok, reason = await on_live_state(runner, call.write.still_holds, call.action, facts)
        if ok:
            return None
        evidence = evidence_in({"evidence": [fact.content(log) for fact in facts]})
        swept = replace(
            swept, status="unchecked" if ok is None else "stale", reason=reason, evidence=evidence
        )
        if ok is None or not self._apply:
            return swept
        try:
            if attempt.intent.content["resource"] in self._still_needed:
                swept = replace(swept, status="waiting")
            else:
                await _reverse(runner, log, hold, attempt, self._by, reason, facts)
                return replace(swept, status="undone")
        except ReviewRequired as held:
            swept = replace(swept, status="held", reason=str(held))
        except Exception as error:
            swept = replace(swept, status="failed", reason=f"{reason}; its undo failed: {describe(error)}")
        self._still_needed.update(entry.resource for entry in evidence)
        return swept
