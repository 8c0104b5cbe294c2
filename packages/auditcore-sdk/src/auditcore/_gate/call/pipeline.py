"""One call through the gate: lock, rule, record the intent, run, record the outcome, unlock."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from auditcore._capture.call_site import CallSite
from auditcore._gate.call import recall, refusals
from auditcore._gate.call.decide import Decider
from auditcore._gate.call.edits import notice
from auditcore._gate.call.record import Recorder
from auditcore._gate.call.request import Approved, Request
from auditcore._gate.call.ruling import Ruling
from auditcore._gate.call.snapshots import carry_over, record_read
from auditcore._gate.declare.signatures import Bound
from auditcore._gate.declare.tools import Write
from auditcore._gate.running.answers import NotBegun, Unanswered, as_recorded
from auditcore._gate.running.deferred import Finished, to_its_end
from auditcore._gate.running.locking import Hold, locked
from auditcore._gate.running.runners import Runner, as_raised
from auditcore._log.events import Kind
from auditcore._log.log import Overtaken, new_id
from auditcore._log.payloads import Sequel
from auditcore._model.errors import ActionBlocked, AuditError, cause_of, describe, warn
from auditcore._model.guarded import Review
from auditcore._model.records import Action
from auditcore._model.settings import settings
from auditcore._model.values import detached, find_withheld

_RULINGS_BEFORE_GIVING_UP = 3


class GuardedWrite:
    def __init__(
        self, runner: Runner, write: Write, bound: Bound, site: CallSite, approved: Approved | None = None
    ) -> None:
        self._runner, self._write, self._bound, self._site = runner, write, bound, site
        self._approved = approved
        self._recorder = Recorder(write, site)
        self._request: Request | None = None
        self._judged: Request | None = None
        """The request, or the one that a reviewer has made of it."""
        self._began = self._effective = False

    @property
    def bound(self) -> Bound:
        """The arguments that the body was given."""
        return self._judged.bound if self._judged else self._bound

    async def run(self, body: Callable[[], Any]) -> Any:
        """Only a caller that gets the result of an effect has used up its ordinal. Any other may retry."""
        returned = False
        try:
            result = await (self._shadow(body) if self._in_shadow() else self._enforce(body))
            returned = True
            return result
        finally:
            if self._request and not (returned and self._effective):
                self._request.release()

    async def pending_review(self) -> Review | None:
        """Rule without acting. If the call would be held, its review is queued and returned."""
        if self._in_shadow():
            return None
        try:
            ruling, _ = await self._under_locks(None)
        except ActionBlocked:
            return None
        finally:
            if self._request:
                self._request.release()
        if ruling.decision != "held":
            return None
        await self._refuse(ruling)
        return ruling.review

    def _in_shadow(self) -> bool:
        if self._approved:  # Nobody else would run it, and in shadow mode it would run each time.
            return False
        if self._write.shadow is not None:
            return self._write.shadow
        with suppress(AuditError):  # Broken settings are reported by the gate, which then fails closed.
            return settings().shadow
        return False

    async def _prepare(self) -> Request:
        if self._site.needs_its_turn:
            await self._runner.io(self._site.find_its_turn)
        self._request = self._request or Request(self._write, self._bound, self._site, self._approved)
        return self._request

    def _requested(self) -> Request:
        request = self._judged or self._request
        assert request
        return request

    async def _enforce(self, body: Callable[[], Any]) -> Any:
        while True:
            ruling, result = await self._under_locks(body)
            if ruling.decision == "allowed":
                return result
            if ruling.decision == "duplicate":
                return await self._repeat(ruling)
            refusal = await self._refuse(ruling)
            if ruling.decision != "held" or not (
                ruling.review and self._site.pause and self._site.pause(ruling.review)
            ):
                raise refusal

    async def _shadow(self, body: Callable[[], Any]) -> Any:
        """Record the ruling that would have applied, and run the body whatever it is."""
        action_id = new_id()  # Fresh, so that the outside system does not deduplicate on our behalf.
        action = Action(
            self._write.name, detached(self._bound.arguments), id=action_id, labels=self._site.labels
        )
        decider = None
        try:
            request = await self._prepare()
            action, decider = request.action_with(action_id), Decider(self._runner, request, None)
            ruling = await decider.rule()
            await self._runner.io(partial(self._recorder.shadow, request, ruling, action_id))
        except Exception as error:
            self._recorder.unchecked(self._bound, describe(error), shadow=True)
            decider = None
        finished = await self._act(action, body)
        if decider:
            refusals.warn_of_rules(self._write, ruling)
            await self._carry_snapshot(decider, ruling, finished.value, None)
        return finished.as_expected()

    async def _under_locks(self, body: Callable[[], Any] | None) -> tuple[Ruling, Any]:
        """Rule, record the ruling, and act. If anything goes wrong before the body, it does not run."""
        try:
            request = await self._prepare()
            for _ in range(2 * _RULINGS_BEFORE_GIVING_UP):
                if request is not self._requested():
                    request.take_over_step()
                self._judged = request
                work = partial(self._rule_and_act, body and self._body_of(request, body))
                ruling, result = await locked(self._runner, request.log, request.locks, work)
                if ruling.instead is None:
                    return ruling, result
                request = ruling.instead
            raise Overtaken("its review kept changing")
        except Exception as error:
            if self._began:
                raise
            cause = cause_of(error)
            self._recorder.unchecked(self._bound, cause)
            raise ActionBlocked(
                f"{self._write.name} did not run: it could not be checked: {cause}"
            ) from error

    def _body_of(self, request: Request, as_called: Callable[[], Any]) -> Callable[[], Any]:
        write = self._write
        return write.signature.applied(write.function, request.bound) if request.is_edited else as_called

    async def _rule_and_act(self, body: Callable[[], Any] | None, hold: Hold) -> tuple[Ruling, Any]:
        request = self._requested()
        try:
            decider, ruling = await self._rule_and_record(request, hold, act=body is not None)
            if body is None or ruling.decision != "allowed":
                return ruling, None
            refusals.warn_of_rules(self._write, ruling)
            if request.is_edited:
                self._site.place.tell(notice(request.described()))
            finished = await self._act(request.action_with(ruling.action_id), body)
        except BaseException:
            if not self._began:  # The intent may be stored, or on its way.
                await self._conclude(Kind.ABSENT, "cancelled before it began")
            raise
        await self._carry_snapshot(decider, ruling, finished.value, hold)
        return ruling, finished.as_expected()

    async def _rule_and_record(self, request: Request, hold: Hold, *, act: bool) -> tuple[Decider, Ruling]:
        for _ in range(_RULINGS_BEFORE_GIVING_UP):
            decider = Decider(self._runner, request, hold)
            with suppress(Overtaken):
                ruling = await decider.rule()
                if not ruling.instead and (act or ruling.decision == "held"):
                    ruling = await self._runner.io(
                        partial(self._recorder.ruling, request, ruling, hold, decider.past)
                    )
                return decider, ruling
        raise Overtaken("other writers kept changing what it rests on")

    async def _carry_snapshot(self, decider: Decider, ruling: Ruling, result: Any, hold: Hold | None) -> None:
        request = self._requested()
        own = (fact for fact in ruling.facts if not fact.is_check and fact.tag == request.resource.tag)
        if (
            self._effective
            and (before := next(own, None))
            and (snapshot := decider.past.snapshots[before.tag])
        ):
            await carry_over(self._runner, self._site, snapshot, before, request.call, result, hold)

    async def _repeat(self, ruling: Ruling) -> Any:
        assert ruling.earlier
        if (request := self._requested()).is_edited:
            self._site.place.tell(notice(request.described()))
        elif ruling.earlier.call.edit_of == request.arguments_tag:
            self._site.place.tell(f"{notice(ruling.earlier.call)} It has run already, and was not run again.")
        elif ruling.told:
            self._site.place.tell(ruling.told)
        result = recall.result_of(ruling.earlier, self._write)
        form = Sequel.of(ruling.earlier.result_event or {}).form
        if withheld := find_withheld(result):
            if (instead := self._write.if_withheld) is None:
                raise refusals.result_withheld(self._write.name, ruling, withheld)
            action = self._requested().action_with(ruling.action_id)
            result, form = await self._runner.call(lambda: instead(action)), None
        self._effective = True
        self._site.step.report(result, status="duplicate")
        return Finished(result, form, message=recall.message_of(ruling.earlier)).as_expected()

    async def _refuse(self, ruling: Ruling) -> Exception:
        refusal, shown = refusals.refusal(self._site.journal.log, self._write.name, ruling, self._site.place)
        if (request := self._requested()).is_edited:
            refusal.args = (f"{notice(request.described())} {refusal}",)
        self._site.step.report(error=refusal)
        if ruling.rules.fallback:
            self._site.fall_back(ruling.rules.fallback)
        # Code that catches a refusal has not looked at the new values. A model that reads it has.
        for fact in shown if self._site.place.deciding_turn else ():
            record_read(self._site, fact)
        review, self._recorder.asked = self._recorder.asked, None
        if review:
            await refusals.notify(self._runner, self._site.journal.log, review)
        return refusal

    async def _act(self, action: Action, body: Callable[[], Any]) -> Finished:
        recall.running.add(action.id or "")
        try:
            try:
                with recall.acting(action):
                    self._began = True
                    finished = await to_its_end(self._runner, body)
            except BaseException as error:
                if self._began:
                    await self._failed(action, as_raised(error))
                raise
            await self._returned(finished)
            return finished
        finally:
            recall.running.discard(action.id or "")

    async def _failed(self, action: Action, error: BaseException) -> None:
        harmless = isinstance(error, Exception) and await self._had_no_effect(error)
        result, text = as_recorded(error)
        self._site.step.report(result, text, status="error" if harmless else "in_doubt")
        if not harmless and isinstance(error, Exception) and self._recorder.is_announced:
            error.add_note(f"auditcore: action {action.id} is in doubt; settle it with `auditcore resolve`.")
        kind = Kind.NO_EFFECT if harmless else Kind.IN_DOUBT
        await self._conclude(Kind.ABSENT if isinstance(error, NotBegun) else kind, text)

    async def _returned(self, finished: Finished) -> None:
        result = finished.value
        harmless = await self._had_no_effect(result)
        self._effective = harmless is False
        self._site.step.report(result, status="error" if harmless else "ok")
        kind = Kind.IN_DOUBT if harmless is None else Kind.NO_EFFECT if harmless else Kind.COMMITTED
        await self._conclude(kind, finished)

    async def _had_no_effect(self, outcome: Any) -> bool | None:
        """None when the user's rule fails. One written for results may choke on an exception."""
        if isinstance(outcome, NotBegun | Unanswered):
            return isinstance(outcome, NotBegun)
        rule = self._write.no_effect
        if isinstance(rule, tuple):
            return isinstance(outcome, rule)
        try:
            return bool(await self._runner.call(lambda: rule(outcome)))
        except Exception as error:
            if not isinstance(outcome, BaseException):
                warn(f"no_effect of {self._write.name} raised {describe(error)}, so the action is in doubt")
            return None

    async def _conclude(self, kind: Kind, finished: Finished | str) -> None:
        await self._runner.tidy(partial(self._recorder.outcome, kind, finished))
