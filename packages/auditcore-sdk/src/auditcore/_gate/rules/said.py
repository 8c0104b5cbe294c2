"""What the rules said of a call, in the gate's terms. A program with no rules imports only this."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

from auditcore._model.guarded import RuleVerdict


@dataclass(frozen=True, kw_only=True)
class RulesSaid:
    verdicts: Sequence[RuleVerdict] = ()
    blocks: bool = False
    fallback: str | None = None
    """The first rule with `else: fallback` among those that block it."""
    reason: str = ""
    """Why they block or hold it, for people."""
    told: str = ""
    """The same, for the model."""
    holding: Mapping[str, bool] = field(default_factory=dict)
    """The rules that hold it, and for each whether an approval is of the values that were shown."""
    needs: Sequence[Sequence[Any]] = ()
    state_read: Set[str] = frozenset()
    """The `state` names that enforced rules judge, and which may therefore drift."""
    charges: Mapping[str, str] = field(default_factory=dict)
