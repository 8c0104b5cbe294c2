"""`repeated_write` and `loop`: the same thing done again."""

from collections.abc import Hashable, Iterator, Mapping

from auditcore._model.effects import name_words
from auditcore._model.trace import Step, Trace, is_turn
from auditcore._rank.results import Finding, label_of
from auditcore._rank.tool_uses import OVERWRITES, REVERSES, ToolUse, identity_of

LOOP_LENGTH = 3


def repeated_write(trace: Trace, calls: Mapping[int, ToolUse]) -> Iterator[Finding]:
    """On, off and on again is no repeat, and neither is doing again what was reversed."""
    standing: dict[Hashable, ToolUse] = {}
    touched: dict[Hashable, ToolUse] = {}
    for call in calls.values():
        if not call.took_effect:
            continue
        words = name_words(call.step.name or "")
        reverses = not REVERSES.isdisjoint(words)
        slot = call.identity if OVERWRITES.isdisjoint(words) else (call.step.name, call.subject)
        first = standing.get(slot)
        if first and first.identity == call.identity:
            opposites = (touched.get((not reverses, mark)) for mark in (*first.subject, first.step.idx))
            if not any(other and other.step.idx > first.step.idx for other in opposites):
                evidence = f"{first.place} had already succeeded with the same arguments"
                yield Finding(
                    "repeated_write", call.step.idx, call.step.name, evidence, None, (first.step.idx,)
                )
        standing[slot] = call
        for mark in (*call.subject, *(edge.src_idx for edge in call.step.deps)):
            touched[reverses, mark] = call


def loop(trace: Trace, calls: Mapping[int, ToolUse]) -> Iterator[Finding]:
    """Progress is a word from the user, a new result or a new effect. With no calls, turns are compared."""
    known: set[Hashable] = set()
    rounds: dict[Hashable, list[Step]] = {}
    for step in trace.steps:
        call = calls.get(step.idx)
        if step.kind == "message":
            yield from _long(rounds)
            rounds = {}
        elif (call and call.answered and step.name) or (not calls and is_turn(step) and step.result):
            outcome = identity_of([step.name if call else step.agent, step.result, step.error], step)
            action = (call and call.identity, outcome)
            if (news := action if call and call.took_effect else outcome) not in known:
                known.add(news)
                yield from _long(rounds)
                rounds = {}
            rounds.setdefault(action, []).append(step)
    yield from _long(rounds)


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
