"""Judging a decision again, on the state of now."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from auditcore._gate.runners import SYNC, Runner, finish
from auditcore._model.display import display
from auditcore._model.errors import ReplayUndecidable, describe
from auditcore._model.guarded import Evidence
from auditcore._model.records import Action, DecisionRecord, DependencySnapshot, FixAction, Verdict
from auditcore._model.sameness import fingerprint
from auditcore._model.values import Withheld, detached, encode, find_withheld

Policy = Callable[[Any, Action], Any]


class Answer(NamedTuple):
    ok: bool | None
    """None when the policy could not say."""
    reason: str


def replay(record: DecisionRecord, *, live_state: Mapping[str, Any], policy: Policy) -> Verdict:
    """Whether a recorded decision still holds. `policy(state, action)` returns `(ok, reason)`."""
    span = record.harness
    action = Action(span.action_type, span.arguments, span.cost)
    if span.action_type:
        live = finish(ask(SYNC, policy, live_state, action))
    else:
        live = Answer(None, "the record holds no action")
    then = finish(ask(SYNC, policy, record.data.snapshot.state, action)) if live.ok is False else None
    fix, reason = conclude(live, then)
    evidence = tuple(_side_by_side(record.data.snapshot, live_state))
    return Verdict(fix, fix is FixAction.ALLOW, reason, record.record_id, _subject=action, _evidence=evidence)


def _side_by_side(snapshot: DependencySnapshot, live_state: Mapping[str, Any]) -> Iterator[Evidence]:
    if not isinstance(snapshot.state, Mapping) or not isinstance(live_state, Mapping):
        return
    for key in {**snapshot.state, **live_state}:
        seen, live = snapshot.state.get(key), detached(live_state.get(key))
        comparable = key in snapshot.state and key in live_state and not find_withheld(seen)
        yield Evidence(
            name=str(key),
            resource=str(key),
            tool="",
            is_check=key not in snapshot.state,
            seen=seen,
            seen_at=snapshot.captured_at,
            live=live,
            live_at=time.time() if key in live_state else None,
            changed=fingerprint(encode(seen)) != fingerprint(encode(live)) if comparable else None,
        )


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
