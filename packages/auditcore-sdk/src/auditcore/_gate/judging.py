"""A write's policy, on what was seen and on what is true now."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from auditcore._gate.facts import Fact, state_of
from auditcore._gate.replay import Answer, Policy, ask, conclude
from auditcore._gate.runners import Runner
from auditcore._model.errors import describe
from auditcore._model.records import Action, FixAction


@dataclass(frozen=True)
class Judgement:
    verdict: FixAction
    reason: str


async def judge(
    runner: Runner, policy: Policy | None, action: Action, facts: Sequence[Fact], lists: Collection[str]
) -> Judgement:
    live = await on_live_state(runner, policy, action, facts, lists)
    if live.ok is not False:
        return Judgement(*conclude(live, None))
    then = await ask(runner, policy, state_of(facts, lists, _as_seen), action) if policy else Answer(True, "")
    if then.ok is None:
        # Live state has refused, so a snapshot that cannot be judged must not open the way to a review.
        then = Answer(any(fact.changed for fact in facts), "")
    return Judgement(*conclude(live, then))


async def on_live_state(
    runner: Runner, policy: Policy | None, action: Action, facts: Sequence[Fact], lists: Collection[str]
) -> Answer:
    if policy is None and (moved := [fact.resource.name for fact in facts if fact.changed]):
        return Answer(False, f"{', '.join(moved)} changed after it was read")
    if failures := [fact.failure for fact in facts if fact.failure]:
        return Answer(None, "; ".join(failures))
    if policy:
        return await ask(runner, policy, state_of(facts, lists, lambda f: f.live and f.live.value), action)
    if unknown := [fact.resource.name for fact in facts if fact.changed is None]:
        return Answer(
            None, f"the value of {', '.join(unknown)} cannot be compared: return plain data, or set a policy"
        )
    return Answer(True, "what it relied on has not changed" if facts else "it relies on nothing")


def _as_seen(fact: Fact) -> Any:
    """Where nothing changed the live value serves, since the log's copy of the snapshot may be a stand-in."""
    reading = fact.seen if fact.seen and fact.changed is not False else fact.live
    return reading and reading.value


async def why_review(runner: Runner, rule: bool | Callable[[Action], Any], action: Action) -> str | None:
    try:
        wanted = await runner.call(lambda: rule(action)) if callable(rule) else rule
        return f"{action.type} needs a person's approval" if wanted else None
    except Exception as error:
        return f"its review rule raised {describe(error)}"
