"""The rows of an analysis."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from auditcore._model.findings import RUN_CHECKS, Severity
from auditcore._model.trace import Step, is_turn


def label_of(step: Step) -> str:
    """A call or a node is known by its name, and a turn by its speaker."""
    if step.kind != "message" and not is_turn(step):
        return step.name or str(step.node_attrs.get("tool") or step.kind)
    return f"{step.agent} {'message' if step.kind == 'message' else 'turn'}"


def steps_text(indexes: Sequence[int]) -> str:
    shown = [str(idx) for idx in indexes[:3]] + ([f"{len(indexes) - 3:,} more"] if len(indexes) > 3 else [])
    return f"steps {', '.join(shown[:-1])} and {shown[-1]}" if len(shown) > 1 else f"step {shown[0]}"


@dataclass(frozen=True, slots=True)
class RankedStep:
    idx: int
    kind: str
    agent: str
    score: float | None
    """The blast share: the part of the other steps that rests on this one. None in an unscored run."""
    label: str
    node_attrs: dict[str, Any]
    dependents: int | None
    """How many steps rest on this one, directly or not."""


def ranked_step(step: Step, dependents: int | None, n_steps: int) -> RankedStep:
    score = None if dependents is None else dependents / (n_steps - 1)
    return RankedStep(step.idx, step.kind, step.agent, score, label_of(step), step.node_attrs, dependents)


@dataclass(frozen=True, slots=True)
class Finding:
    rule: str
    step: int
    tool: str | None
    evidence: str
    """One sentence that says what was seen."""
    argument: str | None = None
    """The path of the argument at fault, such as `payments[0].id`."""
    related: tuple[int, ...] = ()
    """The other steps that the evidence names."""

    @property
    def severity(self) -> Severity:
        return RUN_CHECKS[self.rule].severity


@dataclass(frozen=True, slots=True)
class Suspect:
    idx: int
    label: str
    reasons: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Tally:
    rule: str
    tool: str | None
    findings: int
    runs: int
