"""What each kind of event holds. docs/format.md describes the members."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal, Self, dataclass_transform

from auditcore._log.events import Event, Kind
from auditcore._model.guarded import Decision, Evidence
from auditcore._model.trace import Effect
from auditcore._model.values import ERASED, decode

Encoded = Any
"""A user's value, encoded and redacted: see `Log.conceal`."""
Form = Literal["iterator", "async_iterator", "future", "awaitable"]
_ERASED_TEXT = str(ERASED)
_NONE: Mapping[str, Any] = MappingProxyType({})


@dataclass_transform(kw_only_default=True)
class Payload:
    """It stores exactly the members that it was given. Any other has its default, as all do once erased."""

    def __init__(self, **members: Any) -> None:
        self.__dict__ = members

    @classmethod
    def of(cls, stored: Event | dict[str, Any]) -> Self:
        payload = cls.__new__(cls)
        payload.__dict__ = stored if isinstance(stored, dict) else stored.content
        return payload

    @property
    def content(self) -> dict[str, Any]:
        return self.__dict__


class Labelled(Payload):
    conversation: str | None = None
    labels: Mapping[str, str] = _NONE


class Noted(Payload):
    notes: Sequence[str] = ()
    """Tags of what it adds to its conversation, by which rules look that up."""


class RunStarted(Labelled, Noted):
    name: str | None = None
    task: str | None = None
    framework: str | None = None
    input: Encoded = None
    continues: bool | None = None


class Context(Labelled):
    system: str | None = None
    dropped: int = 0
    fallback: Mapping[str, str] | None = None
    """The `rule` that refused a call, and the `model` that takes the run's turns from here on."""


class RunEnded(Payload):
    status: Literal["ok", "error", "paused", "incomplete"] = "ok"
    output: Encoded = None
    error: str | None = None


class StepTaken(Noted):
    kind: str
    name: str | None = None
    agent: str = "agent"
    status: str | None = None
    args: Encoded = None
    result: Encoded = None
    error: str | None = None
    attrs: Encoded = None
    started_at: float | None = None
    ended_at: float | None = None
    call_id: str | None = None
    effect: Effect | None = None
    reads: Sequence[str] = ()
    writes: Sequence[str] = ()
    parent: str | None = None
    turn: str | None = None
    after: Sequence[str] | None = None
    deps: Sequence[Sequence[Any]] = ()
    model: str | None = None
    tokens_in: int | None = None
    tokens_out: int | None = None
    tokens_cached: int | None = None
    cost_usd: float | None = None
    calls: Encoded = None
    seen_upto: int = 0


class ReadCall(Payload):
    """A call of a `reads` function, with enough to make it again."""

    resource: str = ""
    resource_tag: str = ""
    tool: str = ""
    origin: str = ""
    arguments: Encoded = None


class ReadMade(ReadCall):
    audience: str = ""
    value: Encoded = None
    digest: str | None = None
    carries: str | None = None
    """For the gate's own read after a write: the digest of the read whose place it takes."""


class StoredEvidence(ReadCall):
    name: str = ""
    is_check: bool = False
    changed: bool | None = None
    read_event: int | None = None
    seen: Encoded = None
    seen_digest: str | None = None
    seen_at: Encoded = None
    live: Encoded = None
    live_digest: str | None = None
    live_at: float | None = None


class WithEvidence(Payload):
    evidence: Sequence[dict[str, Any]] = ()

    @property
    def stored_evidence(self) -> list[StoredEvidence]:
        return list(map(StoredEvidence.of, self.evidence))

    @property
    def decoded_evidence(self) -> tuple[Evidence, ...]:
        names = Evidence.__dataclass_fields__
        return tuple(Evidence(**{n: decode(v) for n, v in e.items() if n in names}) for e in self.evidence)


class WriteCall(Labelled, WithEvidence):
    """A call of a write, and what the gate made of it."""

    tool: str = _ERASED_TEXT
    origin: str = ""
    rail: str | None = None
    arguments: Encoded = None
    classes: Sequence[str] = ()
    resource: str | None = None
    cost: Encoded = None
    arguments_tag: str | None = None
    request: str | None = None
    edited: Sequence[str] = ()
    """The names of the arguments that a reviewer changed."""
    edit_of: str | None = None
    """Then: the `arguments_tag` of the call that the agent made."""
    injected_tags: Mapping[str, str] = _NONE
    lists: Sequence[str] = ()
    decision: Decision | None = None
    verdict: str | None = None
    reason: str = _ERASED_TEXT
    shadow: bool = False
    policy: str | None = None
    policy_digest: str | None = None
    rules_file: str | None = None
    rules_digest: str | None = None
    rules_tool: str | None = None
    rules: Sequence[dict[str, Any]] = ()
    deps: Sequence[Sequence[Any]] = ()

    @property
    def objections(self) -> list[dict[str, Any]]:
        """What the rules said that it did not pass."""
        return [said for said in self.rules if said["status"] != "passed"]

    @property
    def rules_in_shadow(self) -> list[str]:
        """Those that would have stopped it, but for shadow mode."""
        unenforced = (said for said in self.objections if self.shadow or said.get("shadow"))
        return [said["rule"] for said in unenforced if said.get("outcome") != "warn"]

    @property
    def stopped_in_shadow(self) -> bool:
        return bool(self.rules_in_shadow) or (self.shadow and self.decision != "allowed")


class Intent(WriteCall):
    locks: Sequence[str] = ()
    holder: Sequence[Any] | None = None
    charges: Mapping[str, str] = _NONE


class ReviewAsked(Intent):
    """One that asks for an undo repeats its action's intent."""

    purpose: Literal["act", "undo"] = "act"
    basis: Mapping[str, Any] = _NONE
    turn: str | None = None
    needs: Sequence[Sequence[Any]] = ()
    """Pairs of a role, or None, and how many people."""
    schema: dict[str, Any] | None = None
    changes: Encoded = None
    """For one that asks about a call which was edited in an earlier review: the new values, by name."""
    edited_by: str | None = None
    expires_at: float | None = None


class Said(Payload):
    by: str | None = None
    detail: str | None = None


class ReviewAnswered(Said):
    role: str | None = None
    changes: Encoded = None
    """The approval is for the agent's call with these values, by name, and for no other."""
    expires_at: float | None = None


class Sequel(Said, WithEvidence):
    """What became of an action: an outcome, a correction of one, or a stage of its undo."""

    result: Encoded = None
    form: Form | None = None
    message: Encoded = None
    """The protocol's message that carried the result."""
    adopted: bool = False
    verdict: str | None = None
    record_id: str | None = None
    late: str | None = None
    """The kind that a `late_outcome` would have had."""

    @property
    def has_result(self) -> bool:
        return "result" in self.content


class PauseOrder(Said):
    scope: Literal["everything", "tool", "resource", "model"] = "everything"
    name: str | None = None
    tag: str = ""


class Tombstone(Payload):
    places: Sequence[int] = ()
    events: Sequence[int] = ()
    """Format 1 named positions in the log, and not places in the run."""
    by: str | None = None
    reason: str | None = None


class Repair(Payload):
    rebuilt: str | None = None


PAYLOADS: dict[Kind, type[Payload]] = {
    Kind.RUN_STARTED: RunStarted,
    Kind.RUN_ENDED: RunEnded,
    Kind.CONTEXT: Context,
    Kind.STEP: StepTaken,
    Kind.READ: ReadMade,
    Kind.VERDICT: WriteCall,
    Kind.INTENT: Intent,
    Kind.REVIEW: ReviewAsked,
    **dict.fromkeys((Kind.APPROVED, Kind.REJECTED, Kind.WITHDRAWN, Kind.SUPERSEDED), ReviewAnswered),
    **dict.fromkeys((Kind.COMMITTED, Kind.NO_EFFECT, Kind.ABSENT, Kind.IN_DOUBT, Kind.LATE_OUTCOME), Sequel),
    **dict.fromkeys((Kind.UNDO_STARTED, Kind.UNDONE, Kind.UNDO_FAILED), Sequel),
    **dict.fromkeys((Kind.RUN_PASSED, Kind.RUN_FAILED), Said),
    **dict.fromkeys((Kind.PAUSED, Kind.UNPAUSED), PauseOrder),
    Kind.TOMBSTONE: Tombstone,
    Kind.REPAIR: Repair,
}
"""A `record` holds a DecisionRecord."""
