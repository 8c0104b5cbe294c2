"""What the rules say of one call."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from auditcore._rules.questions import Charge

Outcome = Literal["block", "review", "warn"]
Status = Literal["passed", "failed", "unknown"]
STRICTEST_FIRST: tuple[Outcome, ...] = ("block", "review", "warn")


class Reviewers(NamedTuple):
    role: str | None = None
    people: int = 1


class RuleResult(NamedTuple):
    """One rule that applied, or whose `when` is unknown."""

    rule: str
    status: Status
    outcome: Outcome | None = None
    """What it does when enforced. None if it passed. An unknown rule gives `review`, unless it only warns."""
    reason: str = ""
    """For people and the record. It may show values that the model has not seen, and that need redacting."""
    message: str = ""
    """For the model: the rule's `message`, or else its name."""
    shadow: bool = False
    reviewers: Reviewers | None = None
    """Who must approve, for a `review` test."""

    @property
    def effect(self) -> Outcome | None:
        """What it does here: in shadow mode, it only warns."""
        return "warn" if self.shadow and self.outcome else self.outcome


@dataclass(frozen=True, slots=True)
class Judgement:
    digest: str
    """Of the rule file. A verdict records it, with the names in `results`."""
    results: tuple[RuleResult, ...] = ()
    """In the order of the file."""
    state_read: frozenset[str] = frozenset()
    """The `state` names that enforced rules read. Those may drift; the others must be unchanged."""
    charges: tuple[Charge, ...] = ()
    """To be recorded if the call runs, whatever the outcome. Each has its amount."""

    @property
    def outcome(self) -> Outcome | None:
        """The strictest effect. An approval settles `review`, and nothing overrides `block`."""
        effects = {result.effect for result in self.results}
        return next((outcome for outcome in STRICTEST_FIRST if outcome in effects), None)

    @property
    def deciding(self) -> list[RuleResult]:
        """The results that gave `outcome`."""
        outcome = self.outcome
        return [result for result in self.results if outcome and result.effect == outcome]
