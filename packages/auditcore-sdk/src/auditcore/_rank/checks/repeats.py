"""`repeated_write` and `loop`: the same thing done again."""

from collections.abc import Hashable, Iterable, Iterator, Mapping

from auditcore._model.effects import name_words
from auditcore._model.trace import Step, is_turn
from auditcore._rank.checks.check import Check
from auditcore._rank.checks.sight import Sight
from auditcore._rank.results import Finding, label_of
from auditcore._rank.tool_uses import OVERWRITES, REVERSES, ToolUse, identity_of

LOOP_LENGTH = 3


class RepeatedWrite(Check):
    """On, off and on again is no repeat, and neither is doing again what was reversed."""

    def __init__(self, sight: Sight) -> None:
        super().__init__(sight)
        self._in_force: dict[Hashable, ToolUse] = {}
        self._touched: dict[Hashable, ToolUse] = {}

    def take(self, step: Step, call: ToolUse | None) -> Iterable[Finding]:
        if not (call and call.took_effect):
            return ()
        found = []
        words = name_words(step.name or "")
        reverses = not REVERSES.isdisjoint(words)
        slot = call.identity if OVERWRITES.isdisjoint(words) else (step.name, call.subject)
        first = self._in_force.get(slot)
        if first and first.identity == call.identity:
            opposites = (self._touched.get((not reverses, mark)) for mark in (*first.subject, first.step.idx))
            if not any(other and other.step.idx > first.step.idx for other in opposites):
                evidence = f"{first.place} had already succeeded with the same arguments"
                found.append(
                    Finding("repeated_write", step.idx, step.name, evidence, None, (first.step.idx,))
                )
        self._in_force[slot] = call
        for mark in (*call.subject, *(edge.src_idx for edge in step.deps)):
            self._touched[reverses, mark] = call
        return found


class Loop(Check):
    """Progress is a word from the user, a new result or a new effect. With no calls, turns are compared.

    A loop comes to light in its third round. Its finding goes on counting until there is progress.
    """

    def __init__(self, sight: Sight) -> None:
        super().__init__(sight)
        self._known: set[Hashable] = set()
        self._rounds: dict[Hashable, list[Step]] = {}
        self._past: list[Finding] = []
        self._is_looping = self._has_calls = False

    def take(self, step: Step, call: ToolUse | None) -> Iterable[Finding]:
        if call and not self._has_calls:
            self._known, self._rounds, self._past = set(), {}, []
            self._is_looping, self._has_calls = False, True
        if step.kind == "message":
            self._progress()
        elif (call and call.answered and step.name) or (
            not self.sight.calls and is_turn(step) and step.result
        ):
            outcome = identity_of([step.name if call else step.agent, step.result, step.error], step)
            action = (call and call.identity, outcome)
            if (news := action if call and call.took_effect else outcome) not in self._known:
                self._known.add(news)
                self._progress()
            rounds = self._rounds.setdefault(action, [])
            rounds.append(step)
            if len(rounds) == LOOP_LENGTH and not self._is_looping:
                self._is_looping = True
                return _long(self._rounds)
        return ()

    def _progress(self) -> None:
        if self._is_looping:
            self._past += _long(self._rounds)
        self._rounds, self._is_looping = {}, False

    def standing(self, found: list[Finding]) -> Iterable[Finding]:
        return [*self._past, *_long(self._rounds)]


def _long(rounds: Mapping[Hashable, list[Step]]) -> Iterator[Finding]:
    """One finding for a stretch without progress, at the first repeat of what came round most."""
    steps = max(rounds.values(), key=len, default=[])
    if len(steps) >= LOOP_LENGTH:
        first, again, last = steps[0], steps[1], steps[-1]
        is_call = first.kind != "decision"
        did = (
            f"{label_of(first)} gave the same result for the same arguments"
            if is_call
            else f"{first.agent} said the same"
        )
        evidence = (
            f"{did} {len(steps)} times, from step {first.idx} to step {last.idx}, with nothing new between"
        )
        related = tuple(step.idx for step in steps if step is not again)
        yield Finding("loop", again.idx, again.name if is_call else None, evidence, None, related)
