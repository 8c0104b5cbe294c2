"""Results files, ours and tracediff's. Each repeat of each task is one run.

What only a results file knows is in `Trace.attrs`: `results` (the file's header, shared by its runs),
`rules` (what to ignore or tolerate in this task), `prohibitions`, `failures`, `violations`, `step_count`,
`seconds` and `fresh`. `abridged` says that prompts and long results were not kept.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from auditcore._ingest.documents import check_steps
from auditcore._inputs.documents import Document
from auditcore._model.errors import InputError
from auditcore._model.trace import DependencyEdge, Effect, Grade, Step, Trace, Usage

FORMAT_KEY = "auditcore_results"
FORMAT = 1
PERCENTAGE = r"^[0-9]{1,9}(\.[0-9]+)? ?%$"
_Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Count = Annotated[int, Field(ge=0, lt=2**63)]


class Violation(BaseModel):
    """A rule of the rule file that a call broke or, if `unknown`, that could not be judged on it."""

    rule: str
    tool: str
    step: int
    reason: str
    unknown: bool = False

    @property
    def title(self) -> str:
        verb = "cannot be judged by" if self.unknown else "breaks"
        return f'{self.tool} {verb} the rule "{self.rule}"'

    def __str__(self) -> str:
        return f"{self.title}: {self.reason}"


class _Edge(BaseModel):
    idx: int
    grade: Grade
    resource: str | None = None


class _Step(BaseModel):
    kind: Literal["message", "decision", "tool_call", "node"] = "tool_call"
    idx: int = -1
    name: str | None = None
    args: Any = None
    result: Any = None
    agent: str = "agent"
    status: str = "ok"
    error: str | None = None
    turn: int | None = None
    effect: Effect | None = None
    delegate: str | None = None
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    depends_on: tuple[_Edge, ...] = ()


class _Metrics(BaseModel):
    steps: _Count | None = None
    tokens_in: _Count | None = None
    tokens_out: _Count | None = None
    cost_usd: _Amount | None = None
    seconds: _Amount | None = None


class _Repeat(BaseModel):
    passed: bool
    failures: list[str] = []
    violations: list[Violation] = []
    labels: dict[str, str] = {}
    tool_calls: list[_Step]
    other_steps: list[_Step] = []
    metrics: _Metrics = _Metrics()
    output: Any = None
    error: bool | str | None = None


class _Rules(BaseModel):
    ignore: list[str] = []
    tolerance: dict[str, _Amount | Annotated[str, Field(pattern=PERCENTAGE)]] = {}


class _Task(BaseModel):
    input: Any = None
    rules: _Rules = _Rules()
    prohibitions: list[dict[str, Any]] = []
    repeats: list[_Repeat]
    fresh_repeats: list[_Repeat] = []


class _Results(BaseModel):
    auditcore_version: str | None = None
    tracediff_version: str | None = None
    suite: str | None = None
    suite_hash: str | None = None
    split: str | None = None
    complete: bool = True
    rules_digest: str | None = None
    reads: list[str] = []
    writes: list[str] = []
    tasks: dict[str, _Task]


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and (FORMAT_KEY in document or "tracediff_version" in document)


def read(document: Any) -> list[Trace]:
    ours = FORMAT_KEY in document
    if ours and document[FORMAT_KEY] != FORMAT:
        found = document[FORMAT_KEY]
        raise InputError(f"results format {found!r}: this auditcore reads format {FORMAT}; upgrade it")
    results = Document(document, "").validate(_Results)
    header = results.model_dump(exclude={"tasks"})
    traces = []
    for name, task in results.tasks.items():
        rules = task.rules.model_dump()
        for number, repeat in enumerate([*task.repeats, *task.fresh_repeats], 1):
            trace = _trace(repeat, ours)
            trace.id, trace.task, trace.input = f"{name}#{number}", name, task.input
            trace.attrs |= {"results": header, "rules": rules, "fresh": number > len(task.repeats)}
            trace.attrs["prohibitions"] = task.prohibitions
            traces.append(trace)
    return traces


def _trace(repeat: _Repeat, ours: bool) -> Trace:
    stored = [*repeat.tool_calls, *repeat.other_steps]
    check_steps(len(stored))
    if len({step.idx for step in stored} - {-1}) == len(stored):
        stored.sort(key=lambda step: step.idx)
        steps = [_step(step) for step in stored]
    else:
        steps = [_step(step.model_copy(update={"idx": -1, "depends_on": ()})) for step in repeat.tool_calls]
    metrics = repeat.metrics
    if ours:
        usage = Usage(metrics.tokens_in, metrics.tokens_out, metrics.cost_usd)
    else:
        for step in steps:
            step.node_attrs["no_result"] = True
        # tracediff writes 0 for what it was not told.
        usage = Usage(metrics.tokens_in or None, metrics.tokens_out or None, metrics.cost_usd or None)
    return Trace(
        steps,
        repeat.output,
        passed=repeat.passed,
        labels=repeat.labels,
        status="error" if repeat.error else "ok",
        error=(repeat.failures or ["the agent raised"])[0] if repeat.error else None,
        format="results" if ours else "tracediff",
        reported_usage=usage,
        attrs={
            "failures": repeat.failures,
            "violations": repeat.violations,
            "step_count": metrics.steps,
            "seconds": metrics.seconds,
            "abridged": True,
        },
    )


def _step(step: _Step) -> Step:
    return Step(
        step.kind,
        step.name,
        {} if step.args is None else step.args,
        step.result,
        idx=step.idx,
        agent=step.agent,
        status=step.status,
        error=step.error,
        turn=step.turn,
        effect=step.effect,
        node_attrs={"delegate": step.delegate} if step.delegate else {},
        reads=step.reads,
        writes=step.writes,
        deps=[DependencyEdge(edge.idx, edge.grade, edge.resource) for edge in step.depends_on],
    )
