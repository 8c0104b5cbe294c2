"""A run's events as a Trace."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from auditcore._log.events import Event, Kind, refuse_newer
from auditcore._log.index import FIRST_OF_RUN
from auditcore._log.log import Log
from auditcore._log.payloads import Context, Labelled, RunEnded, RunStarted, Said, StepTaken, WriteCall
from auditcore._log.reading.actions import guarded_call
from auditcore._model.errors import InputError, VerificationError
from auditcore._model.guarded import GuardedCall
from auditcore._model.pricing import fill_costs
from auditcore._model.records import record_from
from auditcore._model.settings import settings
from auditcore._model.trace import DependencyEdge, Grade, Step, Trace
from auditcore._model.values import ERASED, decode

UNREADABLE = (VerificationError, AttributeError, KeyError, TypeError)
"""What an event raises that is not in the stored format."""
_SAME_IN_A_STEP = (
    *("name", "agent", "status", "error", "call_id", "model", "effect", "reads", "writes"),
    *("tokens_in", "tokens_out", "tokens_cached", "cost_usd", "started_at", "ended_at"),
)
_STATUS_OF_STATE = {
    "no_effect": "error",
    "in_doubt": "in_doubt",
    "undo_in_doubt": "in_doubt",
    "undone": "undone",
}


def read_traces(log: Log) -> Iterator[Trace]:
    """Every run, oldest first."""
    for run in reversed([row.run for row in log.store.tagged(FIRST_OF_RUN)]):
        yield read_trace(log, run)


def find_run(log: Log, prefix: str) -> str:
    """The one run whose id is, or starts with, `prefix`."""
    wanted = prefix.strip().lower()
    found = log.store.runs_named(wanted, 2) if wanted.isalnum() else []
    if len(found) != 1:
        raise InputError(
            f"{log.store.name}: {'several runs start with' if found else 'there is no run'} {prefix!r}"
        )
    return found[0]


def read_trace(log: Log, run: str, events: Iterable[Event] | None = None) -> Trace:
    """One run, by its full id. Nothing is verified here: `verify` does that."""
    builder = _Builder(log, run)
    with builder.reading():
        for event in log.events(run=run) if events is None else events:
            builder.take(event)
        return fill_costs(builder.finish())


class _Builder:
    def __init__(self, log: Log, run: str) -> None:
        self._log = log
        self._trace = Trace(id=run, format="auditcore", attrs={"signed": True, "erased": 0})
        self._steps: dict[str, tuple[Step, StepTaken]] = {}
        """By step id: the step, and the content that names other steps by id."""
        self._calls: dict[str, Event] = {}
        self._segments: dict[str, int] = {}
        self._open = self._lost = 0
        self._limit = settings().max_steps
        self._seq = 0

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except UNREADABLE as error:
            where = f"{self._log.store.name}: run {self._trace.id} cannot be read at event {self._seq}"
            raise InputError(f"{where} ({error}); run `auditcore verify`") from error

    def take(self, event: Event) -> None:
        trace, self._seq = self._trace, event.seq
        if event.row.signature:
            refuse_newer(event.envelope.get("v"), f"{self._log.store.name}: event {event.seq}")
        elif trace.attrs["signed"]:
            trace.attrs["signed"], trace.format = False, "auditable"
            trace.notes.append(
                "Unsigned: auditable's hash chain has no key, so anyone could have written it."
            )
        trace.started_at = trace.started_at or event.at
        trace.attrs["erased"] += event.erased
        step_id = event.step or f"events.{event.seq}"
        self._segments.setdefault(step_id.partition(".")[0], len(self._segments))
        match event.kind:
            case Kind.RUN_STARTED:
                self._start(RunStarted.of(event))
            case Kind.RUN_ENDED:
                self._end(event)
            case Kind.CONTEXT:
                self._context(Context.of(event))
            case Kind.RUN_PASSED | Kind.RUN_FAILED:
                trace.passed = event.kind == Kind.RUN_PASSED
                trace.attrs["grade"] = None if event.erased else Said.of(event).content
            case Kind.STEP:
                self._steps[step_id] = step_from(event), StepTaken.of(event)
            case Kind.RECORD:
                self._steps[step_id] = _record_step(event), StepTaken.of({})
            case Kind.INTENT | Kind.VERDICT | Kind.REVIEW if event.step:
                self._calls[event.step] = event
                self._label(Labelled.of(event))
        if len(self._steps) > self._limit:
            raise InputError(f"run {trace.id} has more than {self._limit:,} steps (the max_steps setting)")

    def _start(self, start: RunStarted) -> None:
        trace = self._trace
        self._open += 1
        self._label(start)
        trace.name, trace.task = trace.name or start.name, trace.task or start.task
        if trace.input is None:
            trace.input = decode(start.input)
        trace.attrs.setdefault("framework", start.framework)
        trace.attrs.setdefault("continues", start.continues)

    def _label(self, labelled: Labelled) -> None:
        self._trace.conversation = self._trace.conversation or labelled.conversation
        self._trace.labels.update(labelled.labels)

    def _context(self, context: Context) -> None:
        trace = self._trace
        self._label(context)
        self._lost += context.dropped
        if switch := context.fallback:
            trace.attrs["fallback"] = dict(switch)
            trace.notes.append(
                f"The rule {switch['rule']!r} refused a call, so later turns went to {switch['model']}."
            )
        if context.system and context.system not in (trace.system or ""):
            trace.system = f"{trace.system}\n\n{context.system}" if trace.system else context.system

    def _end(self, event: Event) -> None:
        trace, end = self._trace, RunEnded.of(event)
        self._open -= 1
        self._lost += end.status == "incomplete"
        trace.ended_at, trace.status, trace.error = event.at, end.status, end.error
        if event.erased or end.output is not None:
            trace.final_output = ERASED if event.erased else decode(end.output)

    def finish(self) -> Trace:
        trace = self._trace
        for step_id, event in self._calls.items():
            call = guarded_call(self._log, event)
            # The process died inside the call, or the step was pruned and the action kept.
            if step_id not in self._steps or not self._steps[step_id][1].content:
                self._steps[step_id] = (
                    _step_for(call),
                    StepTaken(kind="tool_call", deps=WriteCall.of(event).deps),
                )
            _attach(self._steps[step_id][0], call)
        order = sorted(self._steps, key=self._position)
        places = {step_id: idx for idx, step_id in enumerate(order)}
        trace.steps = [_linked(*self._steps[step_id], places[step_id], places) for step_id in order]
        trace.attrs["step_ids"] = order
        if self._open > 0 or self._lost:
            trace.status = "incomplete"
            trace.notes.append(
                "Some steps could not be recorded." if self._lost else "The run has not ended."
            )
        if trace.attrs["erased"]:
            trace.notes.append(f"The content of {trace.attrs['erased']} events was erased.")
        return trace

    def _position(self, step_id: str) -> tuple[int, int]:
        segment, _, number = step_id.partition(".")
        return self._segments[segment], int(number)


def step_from(event: Event) -> Step:
    if event.erased:
        return Step("node", str(ERASED), ERASED, ERASED, node_attrs={"erased": True})
    taken = StepTaken.of(event)
    attrs = decode(taken.attrs or {})
    if taken.calls is not None:
        attrs["calls"] = decode(taken.calls)
    known = {name: value for name, value in taken.content.items() if name in _SAME_IN_A_STEP}
    arguments = {} if taken.args is None else decode(taken.args)
    return Step(taken.kind, args=arguments, result=decode(taken.result), node_attrs=attrs, **known)


def _record_step(event: Event) -> Step:
    if event.erased:
        return step_from(event)
    record = record_from(event.content, signed=True)
    return Step(
        "decision",
        str(record.action_type),
        record.harness.arguments,
        record.model.output,
        status="error" if record.error else "ok",
        error=record.error and str(record.error),
        model=str(record.model.model_id) or None,
        started_at=record.decided_at,
        node_attrs={"record_id": record.record_id, "record": decode(event.content)},
        record=record,
    )


def _step_for(call: GuardedCall) -> Step:
    written = [call.resource] if call.resource else []
    return Step(
        "tool_call",
        call.tool,
        call.arguments,
        call.result,
        effect="write",
        writes=written,
        started_at=call.at,
    )


def _attach(step: Step, call: GuardedCall) -> None:
    """The gate's events know better than the step did: an action may since have been settled or undone."""
    step.guard = call
    if call.erased:
        step.kind, step.effect = "tool_call", "write"
    if call.state is None and call.shadow:
        return
    if call.state is None:
        step.status = "blocked" if call.decision == "allowed" else call.decision
        return
    step.status = _STATUS_OF_STATE.get(call.state, "ok")
    if step.result is None:
        step.result = call.result


def _linked(step: Step, taken: StepTaken, idx: int, places: dict[str, int]) -> Step:
    step.idx = idx
    step.parent, step.turn = places.get(taken.parent or ""), places.get(taken.turn or "")
    step.deps = [
        DependencyEdge(places[source], Grade(grade), resource)
        for source, grade, resource in taken.deps
        if source in places
    ]
    if taken.after is not None:
        step.exec_preds = [places[source] for source in taken.after if source in places]
    return step


class Tail(_Builder):
    """A run while it is recorded. A step is stored when it ends, so one that is under way has a stand-in."""

    def __init__(self, log: Log, run: str) -> None:
        super().__init__(log, run)
        self.trace = self._trace
        self.step_ids: list[str] = []
        self.position = 0
        self._places: dict[str, int] = {}
        self._begun: dict[str, int] = {}
        """How many steps each process is known to have begun."""

    @property
    def has_ended(self) -> bool:
        return bool(self.position) and self._open <= 0 and self.trace.status != "paused"

    def read(self) -> Iterator[Step | str]:
        """What was stored since the last call: steps, and a prompt or "" for what else the run is told."""
        for event in self._log.events(run=self.trace.id, after=self.position):
            with self.reading():
                self.take(event)
                step = self._placed(event) if event.kind in (Kind.STEP, Kind.RECORD) else None
            self.position = event.seq
            if step:
                yield step
            elif event.kind in (Kind.RUN_STARTED, Kind.CONTEXT):
                yield Context.of(event).system or ""

    def _placed(self, event: Event) -> Step:
        step_id = event.step or f"events.{event.seq}"
        segment, _, number = step_id.partition(".")
        last = min(int(number), self._limit) if event.step else 0
        earlier = (f"{segment}.{n}" for n in range(self._begun.get(segment, 0), last))
        for begun in (*earlier, step_id):
            if begun not in self._places:
                self._places[begun] = idx = len(self.step_ids)
                self.step_ids.append(begun)
                self.trace.steps.append(Step("node", idx=idx, node_attrs={"open": True}))
        self._begun[segment] = max(self._begun.get(segment, 0), last)
        step, taken = self._steps[step_id]
        if call := self._calls.pop(step_id, None):
            _attach(step, guarded_call(self._log, call))
        idx = self._places[step_id]
        self.trace.steps[idx] = _linked(step, taken, idx, self._places)
        return step
