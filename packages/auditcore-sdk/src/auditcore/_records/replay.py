"""Judging a decision again, on the state of now."""

import time
from collections.abc import Iterator, Mapping
from typing import Any

from auditcore._gate.call.policies import Answer, ask, conclude
from auditcore._gate.running.runners import SYNC, finish
from auditcore._model.guarded import Evidence
from auditcore._model.records import Action, DecisionRecord, DependencySnapshot, FixAction, Policy, Verdict
from auditcore._model.sameness import fingerprint
from auditcore._model.values import detached, encode, find_withheld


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
