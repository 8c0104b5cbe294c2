"""The one trace model. Adapters and importers produce it; ranking, diffs and reports read only it."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import StrEnum
from typing import Any, Literal, TypeVar

from auditcore._model.errors import InputError, suggestion
from auditcore._model.guarded import GuardedCall
from auditcore._model.records import DecisionRecord

KINDS = ("message", "decision", "tool_call", "node")
STATUSES = ("ok", "error", "blocked", "held", "duplicate", "in_doubt", "undone")
Effect = Literal["read", "write"]
_Number = TypeVar("_Number", int, float)


class Grade(StrEnum):
    """How we know of a dependency, strongest first."""

    OBSERVED = "observed"
    """auditcore saw the step use it."""
    MATCHED = "matched"
    """A value of the earlier step turns up in this one."""
    DECLARED = "declared"
    """The code or the source says so."""
    INFERRED = "inferred"
    """It is assumed from the order of the steps."""


@dataclass(slots=True)
class DependencyEdge:
    """The step that holds this edge rests on step `src_idx`."""

    src_idx: int
    grade: Grade | str = Grade.DECLARED
    resource: str | None = None
    _: KW_ONLY
    value: str | None = None
    """For a matched edge: the value, which stands at `source_path` there and at `target_path` here."""
    source_path: str | None = None
    target_path: str | None = None

    def __post_init__(self) -> None:
        try:
            self.grade = Grade(self.grade)
        except ValueError:
            choices = [grade.value for grade in Grade]
            raise InputError(f"unknown grade {self.grade!r}; {suggestion(self.grade, choices)}") from None


@dataclass(slots=True)
class Step:
    """A user's message, a model turn, a tool call with its result, or a framework's node.

    The text of a message or a model turn is its `result`. What is not known is None, never zero.
    """

    kind: str = "message"
    """`message`, `decision` (a model turn), `tool_call` or `node`."""
    name: str | None = None
    """The name of the tool or the node."""
    args: Any = field(default_factory=dict)
    """A call's arguments."""
    result: Any = None
    """What a call returned, or the text of a message or a model turn."""
    tokens_in: int | None = None
    """Includes cached tokens."""
    tokens_out: int | None = None
    """The tokens that the model wrote."""
    cost_usd: float | None = None
    """What a model turn cost, as reported or as priced from its tokens."""
    _: KW_ONLY
    idx: int = -1
    """Left out, it becomes the step's position in its trace."""
    agent: str = "agent"
    """Who took the step."""
    status: str = "ok"
    """`ok`, `error`, `blocked` (refused), `held`, `duplicate` (a repeat), `in_doubt` or `undone`."""
    error: str | None = None
    """Why it failed or was refused."""
    deps: list[DependencyEdge] = field(default_factory=list)
    """The earlier steps that it rests on."""
    exec_preds: Sequence[int] | None = None
    """The steps that handed control to this one. None means the step before it."""
    node_attrs: dict[str, Any] = field(default_factory=dict)
    """Whatever else the source says of it."""
    parent: int | None = None
    """The step that this one ran inside."""
    turn: int | None = None
    """For a tool call: the model turn that asked for it."""
    call_id: str | None = None
    """The id that the model gave a tool call."""
    model: str | None = None
    """The name of the model that took a turn."""
    tokens_cached: int | None = None
    """The part of `tokens_in` that came from the provider's cache."""
    effect: Effect | None = None
    """What the tool's decorator says it is."""
    reads: Sequence[str] = ()
    """The resources that it read."""
    writes: Sequence[str] = ()
    """The resources that it changed."""
    started_at: float | None = None
    """In seconds since the epoch."""
    ended_at: float | None = None
    """In seconds since the epoch."""
    guard: GuardedCall | None = None
    """For a guarded write: what the gate decided, and what became of the action."""
    record: DecisionRecord | None = field(default=None, repr=False, compare=False)
    """For a step that `audit` recorded, as it is stored."""

    def __post_init__(self) -> None:
        if self.kind == "llm":
            self.kind = "decision"
        if self.kind not in KINDS:
            raise InputError(f"unknown step kind {self.kind!r}; {suggestion(self.kind, KINDS)}")
        if self.status not in STATUSES:
            raise InputError(f"unknown step status {self.status!r}; {suggestion(self.status, STATUSES)}")


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None


@dataclass(slots=True)
class Trace:
    """One run."""

    steps: list[Step] = field(default_factory=list)
    """Its messages, model turns, tool calls and nodes, in order."""
    final_output: Any = None
    """What the agent returned."""
    _: KW_ONLY
    id: str = ""
    """What `auditcore show --run` takes."""
    name: str | None = None
    """The name of the app or of the `capture`."""
    task: str | None = None
    """What the run attempted. Runs with the same task are repeats of each other."""
    passed: bool | None = None
    """Whether it did its task, if its source or `grade` says."""
    input: Any = None
    """What the agent was given."""
    system: str | None = None
    """The system prompts, which are not steps."""
    conversation: str | None = None
    """The thread or session that it belongs to."""
    labels: dict[str, str] = field(default_factory=dict)
    """The names and values that your code gave it."""
    status: Literal["ok", "error", "paused", "incomplete"] = "ok"
    """`paused` waits to be resumed. `incomplete` has not ended, or has lost steps."""
    error: str | None = None
    """The error that ended it."""
    format: str | None = None
    """Where it was read from, such as "auditcore" for our own signed logs, or "tau-bench"."""
    started_at: float | None = None
    """In seconds since the epoch."""
    ended_at: float | None = None
    """In seconds since the epoch."""
    reported_usage: Usage | None = None
    """Totals that the source gives for the whole run. They win over the sum of the steps."""
    notes: list[str] = field(default_factory=list)
    """What a reader should know about the recording, such as that steps are missing."""
    attrs: dict[str, Any] = field(default_factory=dict)
    """Whatever else the source says of it."""

    def __post_init__(self) -> None:
        self.steps = list(self.steps)
        for position, step in enumerate(self.steps):
            if step.idx < 0:
                step.idx = position

    @property
    def tool_calls(self) -> list[Step]:
        """The steps that are tool calls."""
        return [step for step in self.steps if step.kind == "tool_call"]

    @property
    def usage(self) -> Usage:
        """Each total is None unless every model turn gives its part."""
        reported = self.reported_usage or Usage()
        return Usage(
            self._total(reported.input_tokens, (step.tokens_in for step in self.steps)),
            self._total(reported.output_tokens, (step.tokens_out for step in self.steps)),
            self._total(reported.cost_usd, (step.cost_usd for step in self.steps)),
        )

    def _total(self, reported: _Number | None, parts: Iterable[_Number | None]) -> _Number | None:
        if reported is not None:
            return reported
        known = []
        for step, part in zip(self.steps, parts, strict=True):
            if part is not None:
                known.append(part)
            elif is_turn(step) and step.status == "ok":
                return None
        return sum(known) if known else None


def is_turn(step: Step) -> bool:
    """Whether a step is a model speaking. A decision record has arguments, and is more like a call."""
    return step.kind == "decision" and "record_id" not in step.node_attrs


def is_users_call(step: Step) -> bool:
    """Users have tools in tau2-bench. What a model asked for, or the gate saw, is always the agent's."""
    return step.kind == "tool_call" and step.agent == "user" and step.turn is None and step.guard is None


def agent_calls(trace: Trace) -> list[Step]:
    """The calls that the agent answers for."""
    return [step for step in trace.tool_calls if not is_users_call(step)]
