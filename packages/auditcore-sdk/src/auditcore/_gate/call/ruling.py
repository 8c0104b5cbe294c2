"""What the gate makes of one request."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from auditcore._gate.call.facts import Fact
from auditcore._gate.call.request import Request
from auditcore._gate.rules.said import RulesSaid
from auditcore._log.reading.actions import Attempt
from auditcore._model.guarded import Decision, Review
from auditcore._model.records import FixAction

OPAQUE = "one of its arguments cannot be compared: pass plain data or a model, or name it in injected="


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
    instead: Request | None = None
    """The call to rule on in this one's place, under its own locks. This ruling is then not recorded."""
    is_paused: bool = False
