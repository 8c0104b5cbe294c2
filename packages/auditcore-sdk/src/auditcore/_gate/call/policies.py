"""A write's policy, on what was seen and on what is true now."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from auditcore._gate.call.facts import Fact
from auditcore._gate.running.runners import Runner
from auditcore._model.display import display
from auditcore._model.errors import ReplayUndecidable, describe
from auditcore._model.records import Action, FixAction, Policy
from auditcore._model.values import Withheld, detached, find_withheld


class Answer(NamedTuple):
    ok: bool | None
    """None when the policy could not say."""
    reason: str


async def judge(
    runner: Runner, policy: Policy | None, action: Action, facts: Sequence[Fact], lists: Collection[str]
) -> tuple[FixAction, str]:
    live = await on_live_state(runner, policy, action, facts, lists)
    if live.ok is not False:
        return conclude(live, None)
    # Where nothing changed the live value serves, since the log's copy of the snapshot may be a stand-in.
    seen = state_of(
        facts, lists, lambda fact: fact.live if fact.is_check or fact.changed is False else fact.seen
    )
    then = await ask(runner, policy, seen, action) if policy else Answer(True, "")
    if then.ok is None:
        # Live state has refused, so a snapshot that cannot be judged must not open the way to a review.
        then = Answer(any(fact.changed for fact in facts), "")
    return conclude(live, then)


async def on_live_state(
    runner: Runner, policy: Policy | None, action: Action, facts: Sequence[Fact], lists: Collection[str]
) -> Answer:
    if policy is None and (moved := [fact.resource for fact in facts if fact.changed]):
        return Answer(False, f"{', '.join(moved)} changed after it was read")
    if failures := [fact.failure for fact in facts if fact.failure]:
        return Answer(None, "; ".join(failures))
    if policy:
        return await ask(runner, policy, state_of(facts, lists, lambda fact: fact.live), action)
    if unknown := [fact.resource for fact in facts if fact.changed is None]:
        return Answer(
            None, f"the value of {', '.join(unknown)} cannot be compared: return plain data, or set a policy"
        )
    return Answer(True, "what it relied on has not changed" if facts else "it relies on nothing")


def state_of(facts: Sequence[Fact], lists: Collection[str], value: Callable[[Fact], Any]) -> dict[str, Any]:
    """A name in `lists` has a fact for each of its items, of which there may be none."""
    items = {name: [value(fact) for fact in facts if fact.name == name] for name in lists}
    return {**{fact.name: value(fact) for fact in facts}, **items}


async def why_review(runner: Runner, rule: bool | Callable[[Action], Any], action: Action) -> str | None:
    try:
        wanted = await runner.call(lambda: rule(action)) if callable(rule) else rule
        return f"{action.type} needs a person's approval" if wanted else None
    except Exception as error:
        return f"its review rule raised {describe(error)}"


def conclude(live: Answer, then: Answer | None) -> tuple[FixAction, str]:
    """`then` is the answer on the snapshot, which is only asked when the live state fails."""
    if live.ok:
        return FixAction.ALLOW, live.reason
    if then is None:
        return FixAction.HUMAN_REVIEW, live.reason
    if then.ok is None:
        return FixAction.HUMAN_REVIEW, f"{live.reason}; and on the snapshot, {then.reason}"
    return FixAction.ROLLBACK if then.ok else FixAction.BLOCK, live.reason


async def ask(runner: Runner, policy: Policy, state: Mapping[str, Any] | Withheld, action: Action) -> Answer:
    """Ask a policy, on copies. Only a plain yes is a yes."""
    if withheld := find_withheld([state, action.arguments]):
        return Answer(None, f"a value that the policy would judge is {withheld.reason} in the log")
    copies = detached(state), replace(action, arguments=detached(action.arguments))
    try:
        answer = await runner.call(lambda: policy(*copies))
        ok, reason = answer if isinstance(answer, tuple | list) and len(answer) == 2 else (answer, "")
        if answer is None or (ok and ok != 1):
            return Answer(None, f"the policy returned {display(answer, 200)}, not (True or False, a reason)")
        return Answer(bool(ok), str(reason or ("the policy allows it" if ok else "the policy refuses it")))
    except ReplayUndecidable as error:
        return Answer(None, str(error) or "the policy could not decide")
    except Exception as error:
        return Answer(None, f"the policy raised {describe(error)}")
