"""One call through the gate: lock, rule, record the intent, run, record the outcome, unlock."""

import os
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from auditcore._capture.calls import CallSite
from auditcore._gate import acting, refusals
from auditcore._gate.doubts import sequel
from auditcore._gate.facts import record_read
from auditcore._gate.holding import Hold, holding
from auditcore._gate.request import Approved, Request, described
from auditcore._gate.ruling import Court, Ruling
from auditcore._gate.runners import Runner
from auditcore._gate.signatures import RECEIVERS, Bound
from auditcore._gate.tools import Write
from auditcore._log.actions import Attempt, review_from
from auditcore._log.events import Draft, Event, Kind
from auditcore._log.index import term
from auditcore._log.log import Fence, Log, Overtaken, new_id
from auditcore._model.errors import ActionBlocked, AuditError, describe, warn
from auditcore._model.guarded import Review
from auditcore._model.records import Action
from auditcore._model.settings import settings
from auditcore._model.values import detached, find_withheld

_RULINGS_BEFORE_GIVING_UP = 3
_OUTCOME_RETRY_SECONDS = (0.1, 0.5, 2.0)


class Passage:
    def __init__(
        self, runner: Runner, write: Write, bound: Bound, site: CallSite, approved: Approved | None = None
    ) -> None:
        self._runner, self._write, self._bound, self._site, self._approved = (
            runner,
            write,
            bound,
            site,
            approved,
        )
        self._intent: Event | None = None
        self._asked: Review | None = None

    async def run(self, body: Callable[[], Any]) -> Any:
        if self._in_shadow():
            return await self._shadow(body)
        while True:
            async with AsyncExitStack() as stack:
                request, ruling = await self._admit(stack, act=True)
                if ruling.decision == "allowed":
                    return await self._act(request, ruling, body)
                if ruling.decision == "duplicate":
                    return self._repeat(request, ruling)
            await self._notify()
            refusal = self._refuse(ruling)
            if ruling.decision != "held" or not ruling.review or not self._site.pause(ruling.review):
                raise refusal

    async def pending_review(self) -> Review | None:
        """Rule without acting. If the call would be held, its review is queued and returned."""
        if self._in_shadow():
            return None
        with suppress(ActionBlocked):
            async with AsyncExitStack() as stack:
                _, ruling = await self._admit(stack, act=False)
            await self._notify()
            if ruling.decision == "held":
                self._refuse(ruling)
                return ruling.review
        return None

    def _in_shadow(self) -> bool:
        if self._write.shadow is not None:
            return self._write.shadow
        with suppress(AuditError):  # Broken settings are reported by the gate, which then fails closed.
            return settings().shadow
        return False

    async def _admit(self, stack: AsyncExitStack, *, act: bool) -> tuple[Request, Ruling]:
        """Rule under the locks and record the ruling. Whatever goes wrong here, the write does not run."""
        try:
            request = stack.enter_context(Request(self._write, self._bound, self._site, self._approved))
            await self._runner.io(request.log.admit)
            hold = await stack.enter_async_context(holding(self._runner, request.log, request.locks))
            return request, await self._rule_and_record(request, hold, act=act)
        except Exception as error:
            cause = str(error) if isinstance(error, AuditError) else describe(error)
            self._note_unchecked(cause)
            raise ActionBlocked(
                f"{self._write.name} did not run, since it could not be checked: {cause}"
            ) from error
        except BaseException:
            if self._intent:  # Cancelled while the intent was being stored. The body has not started.
                await self._conclude(Kind.ABSENT, {"detail": "cancelled before it began"})
            raise

    async def _rule_and_record(self, request: Request, hold: Hold, *, act: bool) -> Ruling:
        for _ in range(_RULINGS_BEFORE_GIVING_UP):
            court = Court(self._runner, request, hold)
            with suppress(Overtaken):
                ruling = await court.rule()
                if not act and ruling.decision != "held":
                    return ruling
                return await self._runner.io(partial(self._record, request, ruling, hold, court.seq))
        raise Overtaken("other writers kept changing what it rests on")

    def _record(self, request: Request, ruling: Ruling, hold: Hold, seq: int) -> Ruling:
        """The fence makes the ruling and its record one step, even if a lock was lost in between."""
        draft = self._draft(request, ruling)
        drafts = [draft]
        if old := ruling.outdated:
            content = {"detail": request.log.scrub(ruling.reason)}
            drafts.insert(0, Draft(Kind.SUPERSEDED, old.run, content, action=old.action_id, review=old.id))
        if draft.kind == Kind.VERDICT and not ruling.outdated:
            self._site.journal.append(drafts, durable=ruling.decision == "duplicate")
            return ruling
        if draft.kind == Kind.INTENT and (hold.borrows or request.log.store.locks.outlives_loss):
            draft.content["holder"] = acting.this_process()
        watched = [
            *(term("key", key) for key in draft.keys),
            *(term("writes", tag) for tag in request.resource_tags),
            *(term("review", review.id) for review in (ruling.review, ruling.outdated) if review),
        ]
        hold.confirm()
        event = self._site.journal.append(drafts, durable=True, fence=Fence(watched, seq))[-1]
        if draft.kind == Kind.INTENT:
            self._intent, hold.acting_on = event, event.action
        self._remember(request, ruling, event)
        if draft.kind == Kind.REVIEW:
            self._asked = review_from([event])
            return replace(ruling, review=self._asked)
        return ruling

    def _remember(self, request: Request, ruling: Ruling, event: Event) -> None:
        receiver = {name: value for name, value in self._bound.injected.items() if name in RECEIVERS}
        call = acting.Recalled(self._write, request.action_with(event.action), list(ruling.facts), receiver)
        acting.calls.keep(event.hash, call)

    def _draft(self, request: Request, ruling: Ruling) -> Draft:
        log, site = request.log, self._site
        content = request.content()
        content.update(decision=ruling.decision, verdict=ruling.verdict, reason=log.scrub(ruling.reason))
        content.update(evidence=[fact.content(log) for fact in ruling.facts], deps=site.dependencies())
        if ruling.verdict:
            content["policy"], content["policy_digest"] = self._write.policy_identity
        review = ruling.review.id if ruling.review else None
        draft = Draft(Kind.VERDICT, site.run, content, site.step, ruling.action_id, review)
        if ruling.decision == "allowed":
            content["locks"] = request.locks
            keys = list(dict.fromkeys([request.key, *ruling.keys, request.call_key]))
            return replace(draft, kind=Kind.INTENT, keys=keys, resource=request.resource_tag)
        if ruling.decision == "held" and not review:
            ttl = self._write.review_ttl
            content.update(basis=ruling.basis, expires_at=ttl and time.time() + ttl)
            return replace(draft, kind=Kind.REVIEW, review=os.urandom(8).hex(), keys=request.keys)
        if ruling.decision in ("duplicate", "held") and request.call_key not in ruling.keys:
            # Dispatched again after that action is undone or rejected, this call must not look new.
            return replace(draft, keys=[request.call_key])
        return draft

    def _note_unchecked(self, cause: str, *, shadow: bool = False) -> None:
        site = self._site

        def draft(log: Log) -> Draft:
            content = described(self._write, self._bound.arguments, site)
            content.update(
                decision="blocked", reason=log.scrub(f"it could not be checked: {cause}"), shadow=shadow
            )
            return Draft(Kind.VERDICT, site.run, content, site.step)

        site.journal.add(draft)

    def _repeat(self, request: Request, ruling: Ruling) -> Any:
        assert ruling.earlier
        request.succeeded()
        result = acting.result_of(ruling.earlier, self._write)
        if withheld := find_withheld(result):
            raise refusals.result_withheld(self._write.name, ruling, withheld)
        self._site.report(result, status="duplicate")
        return result

    def _refuse(self, ruling: Ruling) -> Exception:
        refusal, shown = refusals.refusal(self._write.name, ruling)
        self._site.report(error=refusal)
        # Code that catches a refusal has not looked at the new values. A model that reads it has.
        for fact in shown if self._site.model_decides else ():
            assert fact.live
            record_read(self._site, fact.resource, fact.source, fact.live)
        return refusal

    async def _notify(self) -> None:
        review, self._asked = self._asked, None
        if review:
            await refusals.notify(self._runner, self._site.journal.log, review)

    async def _act(self, request: Request, ruling: Ruling, body: Callable[[], Any]) -> Any:
        action = request.action_with(ruling.action_id)
        acting.running.add(ruling.action_id or "")
        try:
            try:
                with acting.acting(action):
                    result = await self._runner.call(body)
            except BaseException as error:
                await self._failed(action.id, error)
                raise
            await self._returned(request, result)
            return result
        finally:
            acting.running.discard(ruling.action_id or "")

    async def _failed(self, action_id: str | None, error: BaseException) -> None:
        harmless = isinstance(error, Exception) and await self._had_no_effect(error)
        self._site.report(error=describe(error), status="error" if harmless else "in_doubt")
        if not harmless and isinstance(error, Exception) and self._intent:
            error.add_note(f"auditcore: action {action_id} is in doubt; settle it with `auditcore resolve`.")
        await self._conclude(Kind.NO_EFFECT if harmless else Kind.IN_DOUBT, {"detail": describe(error)})

    async def _returned(self, request: Request, result: Any) -> None:
        harmless = await self._had_no_effect(result)
        self._site.report(result, status="error" if harmless else "ok")
        if harmless is False:
            request.succeeded()
        kind = Kind.IN_DOUBT if harmless is None else Kind.NO_EFFECT if harmless else Kind.COMMITTED
        await self._conclude(kind, {"result": detached(result)})

    async def _had_no_effect(self, outcome: Any) -> bool | None:
        """None when the user's rule fails. One written for results may choke on an exception."""
        rule = self._write.no_effect
        if isinstance(rule, tuple):
            return isinstance(outcome, rule)
        try:
            return bool(await self._runner.call(lambda: rule(outcome)))
        except Exception as error:
            if not isinstance(outcome, BaseException):
                warn(f"no_effect of {self._write.name} raised {describe(error)}, so the action is in doubt")
            return None

    async def _conclude(self, kind: Kind, fields: dict[str, Any]) -> None:
        """The effect is past refusing. If its outcome cannot be stored, the log shows the action in doubt."""
        if (intent := self._intent) is None:
            return
        log = self._site.journal.log

        def store() -> None:
            content = {
                name: log.scrub(v) if name == "detail" else log.conceal(v) for name, v in fields.items()
            }
            (event,) = log.append([sequel(Attempt(intent, ()), kind, content)], durable=True)
            acting.results.keep(event.hash, (fields.get("result"),))

        pauses = [] if self._in_shadow() else list(_OUTCOME_RETRY_SECONDS)
        while True:
            try:
                await self._runner.io(store)
                return
            except Exception as error:
                if not pauses:
                    warn(f"action {intent.action} ran, but stays in doubt in the log: {describe(error)}")
                    return
            await self._runner.sleep(pauses.pop(0))

    async def _shadow(self, body: Callable[[], Any]) -> Any:
        """Record the ruling that would have applied, and run the body whatever it is."""
        try:
            request = Request(self._write, self._bound, self._site, self._approved)
        except Exception as error:
            self._note_unchecked(describe(error), shadow=True)
            with acting.acting(Action(self._write.name, detached(self._bound.arguments), id=new_id())):
                result = await self._runner.call(body)
            self._site.report(result)
            return result
        with request:
            # A fresh id, so that the outside system does not deduplicate on our behalf.
            acted = Ruling("allowed", "", new_id())
            try:
                ruling = await Court(self._runner, request, None).rule()
                await self._runner.io(partial(self._record_shadow, request, ruling, acted))
            except Exception as error:
                self._site.journal.lose(error)
            return await self._act(request, acted, body)

    def _record_shadow(self, request: Request, ruling: Ruling, acted: Ruling) -> None:
        """It uses up its keys, for the day that the gate is switched on. It blocks no resource."""
        draft = self._draft(
            request, replace(ruling, decision="allowed", action_id=acted.action_id, review=None)
        )
        draft.content.update(decision=ruling.decision, shadow=True, holder=acting.this_process())
        (self._intent,) = self._site.journal.append(
            [replace(draft, keys=request.keys, resource=None)], durable=True
        )
        self._remember(request, ruling, self._intent)
