"""Deciding one request: seen before, in doubt, still justified, approved? Nothing here runs the write."""

from collections.abc import Sequence
from dataclasses import replace

from auditcore._gate.call.answers import Asked, own_review, review_for
from auditcore._gate.call.approval import answered, pause_of, reviewed
from auditcore._gate.call.facts import Fact, read_afresh
from auditcore._gate.call.lookup import look_up
from auditcore._gate.call.past import Past
from auditcore._gate.call.policies import judge, state_of
from auditcore._gate.call.request import Request
from auditcore._gate.call.ruling import OPAQUE, Ruling
from auditcore._gate.declare.tools import Read, defined
from auditcore._gate.rules.said import RulesSaid
from auditcore._gate.running.locking import Hold
from auditcore._gate.running.runners import Runner
from auditcore._log.reading.actions import Attempt
from auditcore._model.records import FixAction
from auditcore._model.values import Withheld

_RAN_FROM_THE_QUEUE = "This was approved and has run already, and was not run again."


class Decider:
    """Rules on one request. With no `hold` it only looks: for shadow mode, which takes no locks."""

    def __init__(self, runner: Runner, request: Request, hold: Hold | None) -> None:
        self._runner, self._request, self._hold, self._log = runner, request, hold, request.log
        self._rules = request.rules
        self.past: Past
        """What the ruling was made on."""

    async def rule(self) -> Ruling:
        retried = None
        for doubt in (doubts := await self._look()):
            why = (
                await look_up(self._runner, self._log, doubt) if self._hold else "shadow mode asks no lookup"
            )
            if why:
                return _in_doubt(doubt, why)
            if doubt.call.request == self._request.request_tag:
                retried = doubt
        if doubts and (doubts := await self._look(retried)):
            return _in_doubt(doubts[0], "it began just now")
        if repeat := self._repeat(self.past):
            return await self._closing(repeat)
        ruling = await self._afresh(self.past.free_id(), self.past.seen)
        if retried is None:
            return ruling
        taken_over = (key for key in retried.intent.envelope["keys"] if key != retried.call.request)
        return replace(ruling, keys=[*ruling.keys, *taken_over])

    async def _look(self, retried: Attempt | None = None) -> list[Attempt]:
        """Gives the doubts in its way. A repeat writes nothing, so another action's is not."""

        def look() -> Past:
            # A turn learns what it had seen only once it is stored, and the rules ask about that.
            self._request.site.journal.flush_inputs()
            return Past(self._request, self._hold, retried)

        past = self.past = await self._runner.io(look)
        if past.other_doubts and not past.own_doubts and self._repeat(past):
            return []
        return [*past.own_doubts, *past.other_doubts]

    def _repeat(self, past: Past) -> Ruling | None:
        for attempt in past.attempts.values():
            if attempt.state == "undone" and attempt.id in past.from_this_call:
                return Ruling(
                    "undone", "this call ran earlier and was then undone", attempt.id, earlier=attempt
                )
        done = [attempt for attempt in past.attempts.values() if attempt.in_effect]
        if done and not self._request.comparable:
            return Ruling("blocked", f"it may repeat action {done[0].id}, but {OPAQUE}")
        for attempt in done:
            if difference := self._request.difference_from(attempt.call):
                return Ruling("blocked", f"its key was already used, by action {attempt.id}, {difference}")
            asked_for = attempt.call.arguments_tag, attempt.call.edit_of
            if attempt.intent.erased or self._request.arguments_tag in asked_for:
                known = [self._request.call_key] if attempt.id in past.from_this_call else []
                told = _RAN_FROM_THE_QUEUE if attempt.id in past.unreported else None
                return Ruling(
                    "duplicate", "it was already done", attempt.id, earlier=attempt, keys=known, told=told
                )
        if done:
            return Ruling(
                "blocked", f"its key was already used, with other arguments, by action {done[0].id}"
            )
        return None

    async def _closing(self, repeat: Ruling) -> Ruling:
        """An approval for what is done already, or whose key is used, would wait in the queue for ever."""
        if not (self._request.approved or self._request.is_edited):
            return repeat
        asked = await self._runner.io(lambda: own_review(self._request, self.past.watch))
        return (
            replace(repeat, outdated=asked.review) if asked and asked.review.state == "approved" else repeat
        )

    def _review(self, action_id: str) -> Asked | None:
        if self._request.is_edited:
            return own_review(self._request, self.past.watch)
        return review_for(self._request, action_id, self.past.watch)

    async def _afresh(self, action_id: str, seen: list[Fact] | str) -> Ruling:
        """The order is a pause, the rules, a review. A person's edit or rejection comes before them all."""
        request, runner, past = self._request, self._runner, self.past
        asked = await runner.io(lambda: self._review(action_id)) if past.may_have_review else None
        if ruling := answered(request, asked, acts=self._hold is not None):
            return ruling
        review, paused = asked.review if asked else None, pause_of(request, past.pauses)
        if review and not request.is_edited:
            action_id = review.action_id
        if review and review.state == "approved" and paused:
            return Ruling("blocked", f"{paused}. Its approval stays", action_id, is_paused=True)
        if isinstance(seen, str):
            closed = review if request.is_edited else None
            return Ruling("blocked", self._never_read(seen), action_id, outdated=closed)
        facts = await read_afresh(runner, self._log, [*seen, *request.checks], request.call)
        ruling = replace(await self._judged(action_id, facts), outdated=review)
        if ruling.decision == "blocked" and not paused:
            return ruling
        if asked and not request.is_edited:
            ruling = replace(ruling, keys=asked.event.envelope.get("keys", ()))
        overruled = "a reviewer had changed an equal call" if past.edited else None
        return await reviewed(runner, request, ruling, asked, paused or overruled)

    async def _judged(self, action_id: str, facts: Sequence[Fact]) -> Ruling:
        """By the rules and by the policy. The stricter stands."""
        request, rules = self._request, RulesSaid()
        if self._rules:
            state = state_of(
                facts,
                request.lists,
                lambda f: Withheld("unknown", "could not be read") if f.failure else f.live,
            )
            readers = state_of(facts, request.lists, lambda f: f.tool)
            rules = self._rules.judge(state, readers, in_shadow=self._hold is None)
        policy = request.write.policy
        fixed = facts if policy else [fact for fact in facts if fact.name not in rules.state_read]
        verdict, reason = await judge(
            self._runner, policy, request.action_with(action_id), fixed, request.lists
        )
        limits = [*rules.charges, *self._rules.begins] if self._rules else []
        ruling = Ruling("allowed", reason, action_id, verdict, facts, rules=rules, limits=limits)
        if rules.blocks:
            return replace(
                ruling, decision="blocked", verdict=FixAction.BLOCK, reason=rules.reason, told=rules.told
            )
        if verdict in (FixAction.ROLLBACK, FixAction.BLOCK):
            return replace(ruling, decision="blocked")
        return (
            replace(ruling, reason="the rules allow it")
            if rules.verdicts and not (policy or fixed)
            else ruling
        )

    def _never_read(self, resource: str) -> str:
        if self._request.site.alone:
            return (
                f"it relies on {resource}, and no run is open in this thread: use `capture` or `instrument`"
            )
        ruled = self._request.write.ruled
        in_file = [(name, said.reads) for name, said in ruled.rules.declared.items()] if ruled else []
        reads = [*((read.name, read.resource) for read in defined(Read)), *in_file]
        fitting = [(len(t.fixed_text), name) for name, t in reads if t and t.could_give(resource)]
        readers = sorted({name for closeness, name in fitting if closeness == max(fitting)[0]})
        advice = f"Call {' or '.join(readers)}" if readers else "No function reads it. Read it"
        unread = f"it relies on {resource}, which had not been read when this was decided"
        return f"{unread}. {advice} first, then decide again"


def _in_doubt(attempt: Attempt, why: str) -> Ruling:
    tool = "an erased tool" if attempt.intent.erased else attempt.call.tool
    reason = (
        f"an earlier call of {tool} (action {attempt.id}) may or may not have taken effect, and {why}. "
        "Do not try again: a person must settle it first"
    )
    return Ruling("blocked", reason, earlier=attempt)
