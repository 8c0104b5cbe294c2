"""Which runs a reader wants."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Self

from auditcore._inputs.times import When, parse_time
from auditcore._model.errors import InputError, suggestion
from auditcore._model.trace import STATUSES, Trace
from auditcore._model.words import stored_status

RUN_STATUSES = ("ok", "error", "paused", "incomplete")
_OUTCOMES: dict[bool | None, str] = {True: "passed", False: "failed"}


@dataclass(frozen=True, kw_only=True)
class RunFilter:
    """A run must meet every condition that is set."""

    labels: Mapping[str, str] = field(default_factory=dict)
    conversation: str | None = None
    tool: str | None = None
    rule: str | None = None
    """A rule of the rule file that a call did not pass, when it was made."""
    resource: str | None = None
    status: str | None = None
    """The run's own status, `passed` or `failed`, or any step's status. `ok` is about the run alone."""
    since: float | None = None
    until: float | None = None
    """The run started at or after `since`, and before `until`."""
    limit: int | None = None
    last: int | None = None
    """`limit` keeps the first runs that match, and `last` the last. A log's runs come oldest first."""
    after: str | None = None
    """The id of the last run of the page before."""

    @classmethod
    def parse(cls, *, since: When | None, until: When | None, **conditions: Any) -> Self:
        """With times as people type them. A date as `until` includes its day."""
        start = None if since is None else parse_time(since)
        return cls(
            since=start, until=None if until is None else parse_time(until, end_of_day=True), **conditions
        )

    def __post_init__(self) -> None:
        if self.status is not None:
            status = stored_status(self.status.strip().lower()).replace("-", "_").replace(" ", "_")
            if status not in (known := {*RUN_STATUSES, *_OUTCOMES.values(), *STATUSES}):
                raise InputError(f"unknown status {self.status!r}; {suggestion(status, known)}")
            object.__setattr__(self, "status", status)
        for name, size in (("limit", self.limit), ("last", self.last)):
            if size is not None and size < 1:
                raise InputError(f"{name!r} must be at least 1, not {size}")
        if self.limit and self.last:
            raise InputError("give 'limit' or 'last', not both")
        if self.since is not None and self.until is not None and self.since > self.until:
            raise InputError("'since' is later than 'until', so no run can match")

    def page(self, candidates: Iterable[Trace]) -> list[Trace]:
        """The page of those that match, taking no more than it needs. With `last`, give them newest first."""
        found = list(islice(filter(self.matches, candidates), self.last or self.limit))
        return found[::-1] if self.last else found

    def matches(self, trace: Trace) -> bool:
        return (
            all(trace.labels.get(name) == value for name, value in self.labels.items())
            and self.conversation in (None, trace.conversation)
            and (self.tool is None or any(step.name == self.tool for step in trace.tool_calls))
            and (self.rule is None or self._broke_rule(trace))
            and (self.resource is None or self._touches(trace))
            and (
                self.status in (None, trace.status, _OUTCOMES.get(trace.passed))
                or self._has_step_status(trace)
            )
            and (self.since is None or (trace.started_at is not None and trace.started_at >= self.since))
            and (self.until is None or (trace.started_at is not None and trace.started_at < self.until))
        )

    def _broke_rule(self, trace: Trace) -> bool:
        verdicts = (said for step in trace.steps if step.guard for said in step.guard.rules)
        return any(said.rule == self.rule and said.status != "passed" for said in verdicts)

    def _touches(self, trace: Trace) -> bool:
        return any(
            self.resource in (*step.reads, *step.writes, step.guard and step.guard.resource)
            for step in trace.steps
        )

    def _has_step_status(self, trace: Trace) -> bool:
        return self.status != "ok" and any(step.status == self.status for step in trace.steps)
