"""The plain result of a diff."""

from dataclasses import dataclass, field
from typing import Any, Literal

from auditcore._model.trace import Trace
from auditcore._regress.choices import FailOn

Category = Literal["regression", "cost_regression", "behavior_change", "improvement"]
CATEGORIES: tuple[Category, ...] = ("regression", "cost_regression", "behavior_change", "improvement")
"""Most serious first."""
Basis = Literal[
    "prohibition", "pooled", "repeats", "fresh_repeats", "steady", "far_beyond_noise", "single_repeat"
]
Metric = Literal["pass_rate", "crash_rate", "cost_usd", "tokens", "seconds", "calls"]


@dataclass(frozen=True)
class Estimate:
    """A figure and its 95% interval. A single run of a single task has none."""

    value: float
    low: float | None
    high: float | None


@dataclass(frozen=True, kw_only=True)
class Score:
    """One row of the scoreboard: a mean for one run, on each side."""

    metric: Metric
    tool: str | None
    """For `calls`: the tool, which is not known to be a read."""
    tasks: int
    """The tasks for which both sides have the figure."""
    before: Estimate
    after: Estimate
    change: Estimate


@dataclass(frozen=True, kw_only=True)
class Change:
    """How one task differs, as a sentence and as data."""

    task: str
    text: str
    before: Any = None
    after: Any = None
    position: int | None = None
    """Among the run's tool calls, from 0."""
    occurrence: int | None = None
    """Among the calls of that tool, from 0."""


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One difference, in every task that shows it."""

    category: Category
    kind: str
    """rule, forbid, order, pass_rate, cost, tokens, steps, flakiness, added, removed, replaced, reordered,
    argument, status, user_turn or told."""
    tool: str | None
    argument: str | None
    effect: bool
    """Whether it changes a call to a tool that is not known to be a read."""
    title: str
    changes: tuple[Change, ...]
    basis: Basis | None = None
    """What established it. None for an unconfirmed difference."""
    p_value: float | None = None
    repeats_needed: int | None = None
    """For an unconfirmed difference: the repeats a side that would settle it. None if that is very many."""

    @property
    def tasks(self) -> list[str]:
        return [change.task for change in self.changes]

    def fails(self, fail_on: FailOn) -> bool:
        if self.basis is None or self.category == "improvement" or fail_on == FailOn.NONE:
            return False
        if self.category != "behavior_change" or fail_on == FailOn.CHANGES:
            return True
        return self.effect and fail_on == FailOn.EFFECTS


@dataclass(frozen=True, kw_only=True)
class Side:
    """One task's runs on one side."""

    traces: list[Trace]
    pass_rate: float | None
    mean_cost_usd: float | None
    mean_steps: float | None
    flaky: bool | None
    """Whether its repeats disagree in outcome or in calls. None with one repeat."""


@dataclass(frozen=True, kw_only=True)
class TaskDiff:
    task: str
    baseline: Side
    current: Side
    findings: list[tuple[Finding, Change]] = field(default_factory=list)
    unconfirmed: list[tuple[Finding, Change]] = field(default_factory=list)

    @property
    def categories(self) -> list[Category]:
        found = {finding.category for finding, _ in self.findings}
        return [category for category in CATEGORIES if category in found]


@dataclass(frozen=True, kw_only=True)
class Ignored:
    tool: str
    argument: str
    reason: str
    tasks: list[str]


@dataclass(frozen=True, kw_only=True)
class Diff:
    suite: str | None
    suite_hash: str | None
    split: str | None
    baseline_version: str | None
    tasks: list[TaskDiff]
    """The tasks that both sides have."""
    scoreboard: list[Score]
    not_compared: list[str]
    findings: list[Finding]
    """What is established, most serious first."""
    unconfirmed: list[Finding]
    """Differences that noise could explain."""
    not_reproduced: list[Finding]
    """Differences that the fresh repeats of `run --confirm` did not show again."""
    ignored: list[Ignored]
    tasks_added: list[str]
    tasks_removed: list[str]
    warnings: list[str]
    varying_tasks: int
    """The tasks in which any two runs differ. Each is a chance of a false alarm."""
    noise_known: bool

    def fails(self, fail_on: FailOn) -> bool:
        return any(finding.fails(fail_on) for finding in self.findings)

    def count(self, category: Category) -> int:
        """The tasks with an established finding of this category."""
        return len({task for f in self.findings if f.category == category for task in f.tasks})
