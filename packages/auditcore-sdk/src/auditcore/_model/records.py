"""Decision records: one action, with the data, the model and the harness behind it."""

import hashlib
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from enum import StrEnum
from typing import Any, Self

from auditcore._model.guarded import Evidence
from auditcore._model.values import canonical_json, decode, encode


def digest_of(tree: Any) -> str:
    return hashlib.sha256(canonical_json(tree)).hexdigest()


@dataclass
class Action:
    """Something that an agent does to the world."""

    type: str
    """The tool's name, or your own word for this kind of action."""
    arguments: dict[str, Any] = field(default_factory=dict)
    """The call's arguments, by name."""
    cost: Any = 0.0
    """What it spends, in your own unit. For a write, the argument that `cost=` names."""
    _: KW_ONLY
    id: str | None = field(default=None, compare=False)
    """Set by the gate: an idempotency key for the outside system."""
    labels: Mapping[str, str] = field(default_factory=dict, compare=False)
    """The run's labels."""


Policy = Callable[[Any, Action], Any]
"""A function `(state, action)` that returns `(ok, reason)`: whether the action may run on that state."""


@dataclass
class DependencySnapshot:
    """The state that a decision relied on, and when it was read (epoch seconds)."""

    state: dict[str, Any] = field(default_factory=dict)
    captured_at: float | None = None


@dataclass
class Report:
    """One auditor's finding on one stage: data, model or harness."""

    stage: str
    name: str = ""
    score: float = 0.0
    flag: str = "ok"
    reason: str = ""
    evidence: dict[str, Any] = field(default_factory=dict)

    def digest(self) -> str:
        """The SHA-256 of its content."""
        return digest_of(encode(self))


class _NoReport(Report):
    """What a stage holds until a report is attached: blank and false, and stored as null."""

    def __bool__(self) -> bool:
        return False


@dataclass(frozen=True)
class Risk:
    """The chance that a run failed, by a fitted file. It never drives the gate."""

    score: float | None
    reasons: tuple[str, ...]
    """What moved the score most, or why there is none."""


@dataclass
class CompoundReport:
    """Several auditors' reports side by side. It never drives the gate."""

    reports: list[Report] = field(default_factory=list)
    uncalibrated_score: float | None = None
    calibrated_score: float | None = field(default=None, kw_only=True)
    """The risk of the run in which the decision was made."""

    @classmethod
    def of(cls, reports: Iterable[Report | None], *, score: bool = True, risk: Risk | None = None) -> Self:
        """Put reports together. `score` keeps the highest of their scores, and `risk` adds the run's."""
        present = [report for report in reports if report]
        highest = max((report.score for report in present), default=None) if score else None
        compound = cls(present, highest)
        compound.calibrated_score = risk.score if risk else None
        return compound

    def by_stage(self) -> dict[str, Report]:
        """The reports, by the stage that each is about."""
        return {report.stage: report for report in self.reports}

    def digest(self) -> str:
        """The SHA-256 of its content."""
        return digest_of(_without_no_score(encode(self)))


def _without_no_score(compound: dict[str, Any]) -> dict[str, Any]:
    """With no calibrated score, a compound keeps the bytes and the digest that auditable gives it."""
    return {key: value for key, value in compound.items() if key != "calibrated_score" or value is not None}


@dataclass
class DataSpan:
    """The part of a `DecisionRecord` that says what the decision read."""

    inputs: dict[str, Any] = field(default_factory=dict)
    retrieved: list[Any] = field(default_factory=list)
    snapshot: DependencySnapshot = field(default_factory=DependencySnapshot)
    report: Report = field(default_factory=lambda: _NoReport("data"))


@dataclass
class ModelSpan:
    """The part of a `DecisionRecord` that says which model decided, and why."""

    model_id: str = ""
    decision_basis: str = ""
    output: Any = None
    report: Report = field(default_factory=lambda: _NoReport("model"))


@dataclass
class HarnessSpan:
    """The action taken. `action_type` is empty when there was none."""

    action_type: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)
    cost: Any = 0.0
    report: Report = field(default_factory=lambda: _NoReport("harness"))


@dataclass
class DecisionRecord:
    """What one `audit` block recorded: the data that it read, the model, and the action."""

    action_type: str
    data: DataSpan = field(default_factory=DataSpan)
    model: ModelSpan = field(default_factory=ModelSpan)
    harness: HarnessSpan = field(default_factory=HarnessSpan)
    compound: CompoundReport | None = None
    decided_at: float = field(default_factory=time.time)
    prev_digest: str | None = None
    record_id: str = ""
    _: KW_ONLY
    earlier_actions: list[Action] = field(default_factory=list)
    """Actions that a later `act` replaced."""
    error: str | None = None
    """The exception that ended the `audit` block."""
    signed: bool = field(default=False, compare=False)
    """Whether it stands in a log under a signature."""

    def __post_init__(self) -> None:
        self._conceal: Callable[[Any], Any] = encode

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_conceal": encode}

    def to_dict(self) -> dict[str, Any]:
        """The record as it is stored: JSON-ready, and redacted if it came from `audit`."""
        return {**self._body(), "record_id": self.record_id}

    def digest(self) -> str:
        """The SHA-256 of the record as it is stored, without its `record_id`."""
        return digest_of(self._body())

    def _body(self) -> dict[str, Any]:
        conceal, data, model, harness = self._conceal, self.data, self.model, self.harness

        def report(found: Report | None) -> Any:
            return {name: conceal(value) for name, value in vars(found).items()} if found else None

        body: dict[str, Any] = {
            "action_type": conceal(self.action_type),
            "data": {
                "inputs": conceal(data.inputs),
                "retrieved": conceal(data.retrieved),
                "snapshot": {
                    "state": conceal(data.snapshot.state),
                    "captured_at": encode(data.snapshot.captured_at),
                },
                "report": report(data.report),
            },
            "model": {
                "model_id": conceal(model.model_id),
                "decision_basis": conceal(model.decision_basis),
                "output": conceal(model.output),
                "report": report(model.report),
            },
            "harness": {
                "action_type": conceal(harness.action_type),
                "arguments": conceal(harness.arguments),
                "cost": encode(harness.cost),
                "report": report(harness.report),
            },
            "compound": self.compound
            and _without_no_score(
                {
                    "reports": [report(found) for found in self.compound.reports],
                    "uncalibrated_score": encode(self.compound.uncalibrated_score),
                    "calibrated_score": encode(self.compound.calibrated_score),
                }
            ),
            "decided_at": encode(self.decided_at),
            "prev_digest": self.prev_digest,
        }
        if self.earlier_actions:
            body["earlier_actions"] = [
                [conceal(act.type), conceal(act.arguments), encode(act.cost)] for act in self.earlier_actions
            ]
        if self.error is not None:
            body["error"] = conceal(self.error)
        return body


def seal(record: DecisionRecord, prev_digest: str | None) -> dict[str, Any]:
    """Link a record to the one before it, give it its id, and return its stored form."""
    record.prev_digest = prev_digest
    body = record._body()
    record.record_id = body["record_id"] = digest_of(body)
    return body


def record_from(stored: Mapping[str, Any], *, signed: bool) -> DecisionRecord:
    """The inverse of `to_dict`. Unsigned records are auditable's, whose values carry no type tags."""
    fields = decode(dict(stored)) if signed else stored

    def span(name: str) -> dict[str, Any]:
        report = fields[name].get("report")
        return {**fields[name], "report": Report(**report) if report else _NoReport(name)}

    data, compound = span("data"), fields.get("compound")
    return DecisionRecord(
        fields["action_type"],
        DataSpan(**{**data, "snapshot": DependencySnapshot(**data["snapshot"])}),
        ModelSpan(**span("model")),
        HarnessSpan(**span("harness")),
        compound
        and CompoundReport(
            [Report(**r) for r in compound["reports"]],
            compound["uncalibrated_score"],
            calibrated_score=compound.get("calibrated_score"),
        ),
        fields["decided_at"],
        fields["prev_digest"],
        fields["record_id"],
        earlier_actions=[Action(*act) for act in fields.get("earlier_actions", ())],
        error=fields.get("error"),
        signed=signed,
    )


class FixAction(StrEnum):
    """What a verdict asks for. `ROLLBACK`: only the snapshot passes the policy. `BLOCK`: that fails too."""

    ALLOW = "allow"
    ROLLBACK = "rollback"
    BLOCK = "block"
    HUMAN_REVIEW = "human_review"


@dataclass
class Verdict:
    """Whether a recorded decision still holds, and what to do about it."""

    action: FixAction
    """What to do: let it stand, refuse or undo it, or ask a person."""
    justified: bool
    """Whether the policy passed on live state."""
    reason: str
    """Why, for a person to read."""
    record_id: str = ""
    """The record that was judged."""
    _subject: Action | None = field(default=None, compare=False, repr=False, kw_only=True)
    _evidence: tuple[Evidence, ...] = field(default=(), compare=False, repr=False, kw_only=True)
