"""What the log knows about a guarded write: its evidence, verdict, review, outcome and undo."""

from dataclasses import dataclass, field
from typing import Any, Literal

Decision = Literal["allowed", "blocked", "held", "duplicate", "undone"]
ReviewState = Literal["pending", "approved", "executed", "rejected", "expired", "withdrawn", "superseded"]
ActionState = Literal["committed", "no_effect", "in_doubt", "undone", "undo_failed", "undo_in_doubt"]


@dataclass(frozen=True)
class Outcome:
    """What a `lookup` found out. It returns None when the outside system cannot say."""

    happened: bool
    """Whether the action took effect."""
    result: Any = None
    """If it did: what a repeat of the call returns."""


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """One fact that a write rests on: what the agent saw, and what the gate found."""

    name: str
    resource: str
    tool: str
    is_check: bool = False
    """A check is read by the gate alone, so nothing was `seen`."""
    seen: Any = None
    seen_at: float | None = None
    live: Any = None
    live_at: float | None = None
    """None when the gate did not, or could not, read it again."""
    changed: bool | None = None
    read_event: int | None = None
    """The place in the log of the read that gave `seen`. It may belong to an earlier run."""


@dataclass(frozen=True, kw_only=True)
class RuleVerdict:
    """What one rule of the rule file said of a call."""

    rule: str
    status: Literal["passed", "failed", "unknown"]
    outcome: Literal["block", "review", "warn"] | None = None
    """What it does when it is enforced. None if it passed."""
    reason: str = ""
    shadow: bool = False


@dataclass(frozen=True, kw_only=True)
class Approver:
    by: str
    role: str | None = None


@dataclass(frozen=True, kw_only=True)
class Need:
    """So many different people with this role must approve. A role of None is anybody."""

    role: str | None
    people: int
    missing: int


@dataclass(frozen=True, kw_only=True)
class Review:
    """A request for a person's decision on one action."""

    id: str
    """What `approve`, `reject` and `execute` take."""
    action_id: str
    """The action that waits for the decision."""
    state: ReviewState
    """Where it stands, such as `pending`, `approved`, `rejected` or `executed`."""
    purpose: Literal["act", "undo"]
    """`undo`: the action no longer holds and has no `undo`, so a person must undo it."""
    tool: str
    """The name of the tool whose call was held."""
    arguments: Any
    """The arguments that the agent gave."""
    reason: str
    """Why the call was held."""
    evidence: tuple[Evidence, ...]
    """The values that the call relies on, as the agent saw them and as the gate found them."""
    run: str
    """The id of the run that made the call."""
    conversation: str | None
    """That run's conversation."""
    labels: dict[str, str]
    """That run's labels."""
    asked_at: float
    """In seconds since the epoch, like the other times."""
    expires_at: float | None = None
    """When it expires, if the tool has a `review_ttl`."""
    decided_by: str | None = None
    """The name that was given with the decision."""
    decided_at: float | None = None
    """When it was decided."""
    decided_with_key: str | None = None
    """The id of the key that signed the decision."""
    note: str | None = None
    """The reason that the reviewer gave."""
    approvers: tuple[Approver, ...] = ()
    """Where a rule asks for a role or for several people: those who have approved so far."""
    awaits: str | None = None
    """Who has yet to, in words."""
    needs: tuple[Need, ...] = ()
    """The roles and numbers of people that the rules ask for."""
    rules: tuple[str, ...] = ()
    """The names of the rules that held it."""
    edited_arguments: dict[str, Any] | None = None
    """If a reviewer has changed any: all the arguments as they would run. `arguments` stay the agent's."""
    edited_by: str | None = None
    """Who changed them last, also if that was back to the agent's."""
    schema: dict[str, Any] | None = None
    """The JSON Schema that changed arguments must fit."""


@dataclass(frozen=True, kw_only=True)
class Development:
    """An outcome, a correction of it, or a stage of an undo."""

    kind: str
    at: float
    by: str | None = None
    detail: str | None = None
    verdict: str | None = None
    """For an undo that an ActionGate began: the `FixAction` value behind it."""
    record_id: str | None = None
    """The decision record that this verdict judged."""
    evidence: tuple[Evidence, ...] = ()
    """What was true when an undo was decided on."""


@dataclass(frozen=True, kw_only=True)
class GuardedCall:
    """The story of one call that went through the gate."""

    action_id: str | None
    tool: str
    arguments: Any
    resource: str | None
    at: float
    decision: Decision
    """What the gate decided. In shadow mode the write ran all the same."""
    verdict: str | None
    """A `FixAction` value. None when no policy was reached, as for a duplicate."""
    reason: str
    shadow: bool = False
    cost: Any = None
    policy: str | None = None
    policy_digest: str | None = None
    evidence: tuple[Evidence, ...] = ()
    review: Review | None = None
    reversal: Review | None = None
    """The latest request that a person reverse it."""
    state: ActionState | None = None
    """Where the action stands today. None when this call did not run the body."""
    result: Any = None
    developments: tuple[Development, ...] = field(default=())
    erased: bool = False
    rules: tuple[RuleVerdict, ...] = ()
    rules_digest: str | None = None
    lists: tuple[str, ...] = ()
    """The names in `evidence` that stand for a list, with a fact for each item. It may have none."""
