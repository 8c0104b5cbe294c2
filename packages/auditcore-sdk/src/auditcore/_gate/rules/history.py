"""A live call's past, from look-ups in the log that share the gate's round trip."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from auditcore._capture.call_site import CallSite
from auditcore._capture.notes import Notes
from auditcore._capture.turns import Turn
from auditcore._gate.rules.ledger import ledger
from auditcore._log.events import Event
from auditcore._log.index import term
from auditcore._log.log import Survey, Wanted
from auditcore._log.payloads import Noted, ReadMade, StepTaken
from auditcore._log.reading.traces import read_trace
from auditcore._model.values import decode
from auditcore._rules import contributions
from auditcore._rules.questions import Bucket, History, Needs, Precedent
from auditcore._rules.recorded.conversation import Conversation, Past, Totals
from auditcore._rules.recorded.replay import RunReplay
from auditcore._rules.ruleset import Limit, Rules


class LoggedHistory:
    """Survey `wanted` and give the answer to `read`. After that, no method touches the store."""

    def __init__(
        self,
        site: CallSite,
        rules: Rules,
        needs: Needs,
        relied: Mapping[str, str],
        notes: Notes,
        buckets: Mapping[Bucket, str],
    ) -> None:
        self._site, self._log, self._rules, self._needs = site, site.journal.log, rules, needs
        self._relied, self._notes, self._buckets = relied, notes, buckets
        turn = site.place.turn if isinstance(site.place.turn, Turn) else None
        self._turn, self._upto = turn, (turn.began.position or 0) if turn else None
        earlier = [*map(notes.succeeded, needs.succeeded), *map(notes.vouched, needs.vouched)]
        ever = [*map(notes.ran, needs.may_have_run), *([notes.spoke()] if needs.user_spoke else [])]
        self._noted = {
            **{tag: Wanted(term("noted", tag), 1, self._upto) for tag in earlier},
            **{tag: Wanted(term("noted", tag), 1) for tag in ever},
            **{tag: Wanted(term("noted", tag), None, self._upto) for tag in map(notes.result, needs.results)},
        }
        if self._noted:
            kept = notes.kept_from_the_start()
            self._noted[kept] = Wanted(term("noted", kept), 1)
        sums = {rule.name for rule in rules.rules if isinstance(rule.test, Limit) and rule.test.amount}
        self._ledgers = {
            **{
                notes.ran(asked): ledger(self._log, notes.ran(asked))
                for asked in (*needs.succeeded, *needs.may_have_run)
            },
            **{
                buckets[bucket]: ledger(self._log, buckets[bucket], seconds, sums=bucket.rule in sums)
                for bucket, _, seconds in needs.charges
            },
        }
        self.wanted = [*self._noted.values(), *(found.wanted for found in self._ledgers.values())]
        self._found: dict[str, list[Event]] = {}
        self._totals: dict[str, Decimal | None] = {}
        self._replayed: History | None = None
        self._given: set[str] = set()
        self._running: set[Precedent] = set()
        self._is_confirmed = False

    def read(self, survey: Survey) -> None:
        log, site, needs = self._log, self._site, self._needs
        self._totals = {tag: found.total(log, survey) for tag, found in self._ledgers.items()}
        self._found = {
            tag: [event for event in survey.events[wanted] if tag in Noted.of(log.vouch(event)).notes]
            for tag, wanted in self._noted.items()
        }
        if self._noted and not self._found[self._notes.kept_from_the_start()]:
            self._replayed = self._replay()
        if needs.vouched:
            self._given = contributions.said_tokens([*site.prompts(), *site.labels.values()])
        for call in site.open_calls() if needs.may_have_run else ():
            if call.taken.effect != "write" and not self._rules.tool(name := call.taken.name or "").gated:
                self._running.update(contributions.precedents(self._rules, name, call.arguments))
        if needs.user_spoke and (spoke := self._found[self._notes.spoke()]):
            self._is_confirmed = all(self._was_known_at(tag, spoke[0].seq) for tag in self._relied.values())

    def _was_known_at(self, resource: str, position: int) -> bool:
        """Whether the conversation had seen the resource's value by then."""
        audience = self._log.tag("audience", self._site.conversation_key)
        digests = set()
        for event in self._log.newest(term("read", audience, resource), upto=self._upto, page=8):
            digests.add(ReadMade.of(event).digest or event.hash)
            if event.seq < position or len(digests) > 1:
                return len(digests) == 1
        return not digests

    def _replay(self) -> History:
        """For a conversation that began under other rules, or none: all of it is read, as `check` would."""
        log, site = self._log, self._site
        site.journal.flush()
        named = log.find(term("conversation", log.scrub(site.conversation))) if site.conversation else []
        conversation, position, decided_at = Conversation(), 0, None
        for run in dict.fromkeys([*(event.run for event in named), site.run]):
            trace = read_trace(log, run)
            replay = RunReplay(self._rules, trace, conversation, Totals())
            for step, step_id in zip(trace.steps, trace.attrs["step_ids"], strict=True):
                replay.take(step, position := position + 1, None)
                if self._turn and (run, step_id) == (self._turn.run, self._turn.step):
                    decided_at = position
        return Past(conversation, Totals(), decided_at or position + 1, None)

    def succeeded(self, precedent: Precedent) -> bool | None:
        if self._replayed:
            return self._replayed.succeeded(precedent)
        steps = map(StepTaken.of, self._found[self._notes.succeeded(precedent)])
        return any(step.effect != "write" or self._totals[self._notes.ran(precedent)] for step in steps)

    def may_have_run(self, precedent: Precedent) -> bool | None:
        if self._totals[tag := self._notes.ran(precedent)] or precedent in self._running:
            return True
        return self._replayed.may_have_run(precedent) if self._replayed else bool(self._found[tag])

    def user_spoke(self, resources: Sequence[str]) -> bool | None:
        return self._replayed.user_spoke(resources) if self._replayed else self._is_confirmed

    def results(self, tool: str) -> Sequence[Any] | None:
        if self._replayed:
            return self._replayed.results(tool)
        steps = map(StepTaken.of, reversed(self._found[self._notes.result(tool)]))
        latest = {contributions.arguments_key(decode(step.args or {})): step for step in steps}
        return [contributions.parsed(decode(s.result), decode(s.attrs)) for s in latest.values()]

    def vouched(self, token: str) -> bool | None:
        if token in self._given:
            return True
        return (
            self._replayed.vouched(token) if self._replayed else bool(self._found[self._notes.vouched(token)])
        )

    def total(self, bucket: Bucket, seconds: float | None) -> Decimal | None:
        return self._totals[self._buckets[bucket]]
