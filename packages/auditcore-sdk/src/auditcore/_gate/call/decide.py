"""Deciding one request: seen before, in doubt, still justified, approved? Nothing here runs the write."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from auditcore._gate.call.facts import Fact, read_afresh
from auditcore._gate.call.lookup import look_up
from auditcore._gate.call.past import Past
from auditcore._gate.call.policies import judge, state_of, why_review
from auditcore._gate.call.request import Request
from auditcore._gate.declare.tools import Read, defined
from auditcore._gate.rules.said import RulesSaid
from auditcore._gate.running.locking import Hold
from auditcore._gate.running.runners import Runner
from auditcore._log.events import Event
from auditcore._log.payloads import ReviewAsked
from auditcore._log.reading.actions import Attempt
from auditcore._model.guarded import Decision, Review
from auditcore._model.records import FixAction
from auditcore._model.values import Withheld

_OPAQUE = "one of its arguments cannot be compared: pass plain data or a model, or name it in injected="


@dataclass(frozen=True)
class Ruling:
    decision: Decision
    reason: str
    action_id: str | None = None
    verdict: FixAction | None = None
    facts: Sequence[Fact] = ()
    earlier: Attempt | None = None
    """The action that this call repeats, or whose doubt blocks it."""
    review: Review | None = None
    """The review that it waits on, was rejected in, or is approved by. None when one is to be asked for."""
    outdated: Review | None = None
    """An open review that this ruling replaces."""
    basis: dict[str, Any] = field(default_factory=dict)
    """What a reviewer is shown. An approval does not stretch to another."""
    keys: Sequence[str] = ()
    """The keys of an earlier call that this one takes over."""
    rules: RulesSaid = field(default_factory=RulesSaid)
    told: str | None = None
    """The reason as the model gets it, where that differs."""
    limits: Sequence[str] = ()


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
            return repeat
        ruling = await self._afresh(self.past.free_id(), self.past.seen)
        return replace(ruling, keys=[*ruling.keys, *retried.intent.envelope["keys"]]) if retried else ruling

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
            return Ruling("blocked", f"it may repeat action {done[0].id}, but {_OPAQUE}")
        for attempt in done:
            if difference := self._request.difference_from(attempt.call):
                return Ruling("blocked", f"its key was already used, by action {attempt.id}, {difference}")
            if attempt.intent.erased or attempt.call.arguments_tag == self._request.arguments_tag:
                known = [self._request.call_key] if attempt.id in past.from_this_call else []
                return Ruling("duplicate", "it was already done", attempt.id, earlier=attempt, keys=known)
        if done:
            return Ruling(
                "blocked", f"its key was already used, with other arguments, by action {done[0].id}"
            )
        return None

    async def _afresh(self, action_id: str, seen: list[Fact] | str) -> Ruling:
        request, runner = self._request, self._runner
        asked = await runner.io(lambda: self.past.review_of(action_id)) if self.past.may_have_review else None
        if asked and (difference := request.difference_from(ReviewAsked.of(asked[0]))):
            return Ruling("blocked", f"its key was already put up for review {difference}")
        if asked and asked[1].state in ("rejected", "withdrawn"):
            review = asked[1]
            reason = f"its review was {review.state}" + (f": {review.note}" if review.note else "")
            return Ruling("blocked", reason, review.action_id, review=review)
        if asked:
            action_id = asked[1].action_id
        outdated = asked and asked[1]
        if isinstance(seen, str):
            return Ruling("blocked", self._never_read(seen), action_id)
        facts = await read_afresh(runner, self._log, [*seen, *request.checks], request.call)
        ruling = replace(await self._judged(action_id, facts), outdated=outdated)
        if ruling.decision == "blocked":
            return ruling
        if asked:
            ruling = replace(ruling, keys=asked[0].envelope.get("keys", ()))
        return await self._reviewed(ruling, asked)

    async def _judged(self, action_id: str, facts: Sequence[Fact]) -> Ruling:
        """By the rules and by the policy. The stricter stands."""
        request, rules = self._request, RulesSaid()
        if self._rules:
            state = state_of(
                facts,
                request.lists,
                lambda f: Withheld("unknown", "could not be read") if f.failure else f.live,
            )
            rules = self._rules.judge(state, in_shadow=self._hold is None)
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

    def _paused(self) -> str | None:
        request, turn = self._request, self._request.site.place.deciding_turn
        tools = {request.write.name, request.site.step.taken.name or ""}
        model = (turn.model or "") if turn else None
        found = (pause for pause in self.past.pauses if pause.covers(tools, request.resource_tags, model))
        return None if request.write.only_reads else next(map(str, found), None)

    async def _reviewed(self, ruling: Ruling, asked: tuple[Event, Review] | None) -> Ruling:
        doubt, paused, rules = ruling.verdict is FixAction.HUMAN_REVIEW, self._paused(), ruling.rules
        action = self._request.action_with(ruling.action_id)
        own = ruling.reason if doubt else await why_review(self._runner, self._request.write.review, action)
        wanted, told = ("; ".join(filter(None, (paused, said, own))) for said in (rules.reason, rules.told))
        basis = self._basis(ruling.facts, doubt, rules)
        current = asked if asked and basis.items() <= ReviewAsked.of(asked[0]).basis.items() else None
        if current and current[1].state == "approved":
            if paused:
                return replace(
                    ruling, decision="blocked", reason=f"{paused}. Its approval stays", outdated=None
                )
            return replace(ruling, review=current[1], outdated=None)
        if not wanted:
            return ruling
        if not self._request.comparable:
            return replace(ruling, decision="blocked", reason=f"it needs approval, but {_OPAQUE}")
        if current:
            return replace(
                ruling, decision="held", reason=wanted, told=told, review=current[1], outdated=None
            )
        again = "; what it rests on has changed since it was first put up for review" if asked else ""
        return replace(ruling, decision="held", reason=wanted + again, told=told + again, basis=basis)

    def _basis(self, facts: Sequence[Fact], doubt: bool, rules: RulesSaid) -> dict[str, Any]:
        """A policy that passes vouches for new values. Without one, the person vouched for those shown."""
        write, basis = self._request.write, dict[str, Any]()
        if not self._request.approved:  # A queued call runs with the very values that were shown.
            basis["defaults"] = self._request.defaults_tag
        if write.policy is None:
            basis["seen"] = [fact.seen_digest for fact in facts]
        if doubt:
            basis["doubt"] = [*write.policy_identity, *(fact.live_digest for fact in facts)]
        for name, of_values in rules.holding.items():
            basis[f"rule {name}"] = [fact.live_digest for fact in facts if of_values]
        if rules.needs:
            basis["needs"] = rules.needs
        return basis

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
