"""Finding the recent actions that no longer hold."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import takewhile
from typing import Any, Literal

from auditcore._gate.call import recall
from auditcore._gate.call.facts import read_afresh, redacted
from auditcore._gate.call.policies import on_live_state
from auditcore._gate.recovery.resolve import locks_of, recorded
from auditcore._gate.recovery.undo import reverse
from auditcore._gate.running.locking import Hold, locked
from auditcore._gate.running.runners import SYNC, Async, Runner, finish
from auditcore._inputs.times import parse_time
from auditcore._log.events import Kind
from auditcore._log.index import term
from auditcore._log.opening import existing_log
from auditcore._log.payloads import Intent
from auditcore._log.reading.actions import Attempt, latest_attempt
from auditcore._model.errors import AuditError, ReviewRequired, describe
from auditcore._model.guarded import Evidence


@dataclass(frozen=True)
class Swept:
    """An action that no longer holds, or that could not be checked."""

    action_id: str
    tool: str
    status: Literal["stale", "undone", "held", "failed", "waiting", "unchecked"]
    """`stale` without `apply`. `waiting`: an action that rests on it could not be undone first."""
    reason: str
    evidence: tuple[Evidence, ...] = ()


def sweep(
    *,
    since: str | datetime = "7d",
    apply: bool = False,
    by: str | None = None,
    injected: Mapping[str, Any] | None = None,
) -> list[Swept]:
    """Judge recent actions by their `still_holds` on live state, and list those that fail.

    With `apply` they are undone, newest first, which puts each before the actions that it rests on. Each is
    judged just before its undo, so one that an earlier undo has made good again is left alone; and those
    that held are judged again after it. `injected` gives the reads what a framework would have passed.
    """
    return finish(_Sweep(SYNC, apply, by, injected).run(parse_time(since)))


async def asweep(
    *,
    since: str | datetime = "7d",
    apply: bool = False,
    by: str | None = None,
    injected: Mapping[str, Any] | None = None,
) -> list[Swept]:
    """`sweep`, on the running event loop."""
    return await _Sweep(Async(), apply, by, injected).run(parse_time(since))


class _Sweep:
    def __init__(
        self, runner: Runner, apply: bool, by: str | None, injected: Mapping[str, Any] | None
    ) -> None:
        self._runner, self._apply, self._by, self._injected = runner, apply, by or "sweep", injected or {}
        self._still_needed: set[str] = set()
        """The resources that actions rest on which could not be checked or undone."""

    async def run(self, since: float) -> list[Swept]:
        self._log = await self._runner.io(existing_log)
        standing = await self._runner.io(lambda: self._recent(since))
        found: list[Swept] = []
        while True:
            judged = [(attempt, await self._one(attempt)) for attempt in standing]
            found += [swept for _, swept in judged if swept]
            standing = [attempt for attempt, swept in judged if not swept]
            if not any(swept and swept.status == "undone" for _, swept in judged):
                return found

    def _recent(self, since: float) -> list[Attempt]:
        intents = takewhile(lambda e: e.at >= since, self._log.newest(term("kind", Kind.INTENT), page=200))
        ids = dict.fromkeys(e.action for e in intents if not e.erased and not Intent.of(e).rail)
        attempts = (latest_attempt(self._log, action or "") for action in ids)
        return [attempt for attempt in attempts if attempt and attempt.in_effect]

    async def _one(self, attempt: Attempt) -> Swept | None:
        unchecked = Swept(attempt.id, attempt.call.tool, "unchecked", "")
        try:
            call = recall.recall(attempt.intent)
            if call.write.still_holds is None:
                return None
            judge = partial(self._judged, unchecked, call)
            swept = await locked(self._runner, self._log, locks_of(attempt), judge)
        except AuditError as error:
            swept = replace(unchecked, reason=str(error))
        if swept and swept.status != "undone":
            self._still_needed.update(entry.resource for entry in attempt.call.stored_evidence)
        return swept

    async def _judged(self, swept: Swept, call: recall.Recalled, hold: Hold) -> Swept | None:
        runner, log = self._runner, self._log
        attempt = await runner.io(lambda: recorded(log, swept.action_id))
        if not attempt.in_effect:
            return None
        if call.lacks:
            return replace(swept, reason=call.lacks)
        facts = await read_afresh(runner, log, call.facts, call.with_injected(self._injected))
        ok, reason = await on_live_state(runner, call.write.still_holds, call.action, facts, call.lists)
        if ok:
            return None
        evidence = redacted(log, facts)
        swept = replace(swept, reason=reason, evidence=evidence)
        if ok is None or not self._apply:
            return swept if ok is None else replace(swept, status="stale")
        if attempt.call.resource in self._still_needed:
            return replace(swept, status="waiting")
        try:
            await reverse(runner, log, hold, attempt, self._by, reason, facts)
        except ReviewRequired as held:
            return replace(swept, status="held", reason=str(held))
        except Exception as error:
            return replace(swept, status="failed", reason=f"{reason}; its undo failed: {describe(error)}")
        return replace(swept, status="undone")
