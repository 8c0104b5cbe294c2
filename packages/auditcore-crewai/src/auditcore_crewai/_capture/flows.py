"""Flows: each method is a node, and a pause for feedback leaves the run open for `resume`."""

from enum import Enum
from typing import Any

from crewai.events.types.flow_events import MethodExecutionFinishedEvent, MethodExecutionStartedEvent
from crewai.flow.async_feedback import HumanFeedbackPending
from crewai.flow.runtime import Flow

from auditcore import Step
from auditcore.adapter import OpenStep, Run, current, open_run
from auditcore_crewai._apps import app_name, options_of, plain
from auditcore_crewai._capture.frames import Frame, here, record_request
from auditcore_crewai._capture.kickoffs import Kickoff, is_recorded, never, restores, start
from auditcore_crewai._capture.order import triggers
from auditcore_crewai._capture.seams import Function, Seam, framed, lost, reinstall
from auditcore_crewai._capture.state import state_use

_SAVED = "auditcore"
"""Where, in a paused Flow's metadata, `resume` finds the run."""


class _FlowRun(Kickoff):
    def __init__(self, outer: Frame | None, flow: Flow[Any], run: Run, site: str | None) -> None:
        super().__init__(outer, flow, run, site)
        self.writers: dict[str, OpenStep | Step] = {}
        """The step that last changed each resource of the state."""
        self.running: set[_Method] = set()

    def cause_of(self, name: str) -> list[OpenStep | Step]:
        """The steps whose events started a method, in order. CrewAI itself names only the last of a join."""
        order = {event: place for place, event in enumerate(self.finished)}
        met = [group for group in triggers(self.app._definition.methods[name]) if order.keys() >= {*group}]
        latest = max(met, key=lambda group: max(order[event] for event in group), default=())
        return [self.finished[event] for event in sorted(latest, key=order.__getitem__)]


class _Method(Frame):
    scope: OpenStep

    def __init__(self, run: _FlowRun, name: str, given: tuple[Any, ...]) -> None:
        causes = run.cause_of(name)
        site = run.site_for(name)
        super().__init__(run, run.scope.begin("node", name, site=site, after=causes or None), site)
        self._run, self._name, self.place = run, name, name
        self._states: list[Any] = []
        kind: type = type(run.app)
        self._use = state_use(kind, name)
        self._alone = not run.running
        for other in run.running:
            other._alone = False
        run.running.add(self)
        if given and causes:
            self.scope.depends_on(causes[-1], "result")
        for key in self._use.reads:
            if writer := run.writers.get(f"state.{key}"):
                self.scope.depends_on(writer, f"state.{key}", "declared")

    def hear(self, source: Any, event: Any) -> None:
        if source is self._run.app and isinstance(
            event, MethodExecutionStartedEvent | MethodExecutionFinishedEvent
        ):
            self._states.append(event.state)

    def leave(self, result: Any, error: BaseException | None) -> None:
        run, step = self._run, self.scope
        run.running.discard(self)
        value = result[0] if result else None
        paused = isinstance(error, HumanFeedbackPending)
        if isinstance(error, HumanFeedbackPending):
            saved: dict[str, Any] = {
                "run": step.run_id,
                "conversation": step.conversation,
                "labels": dict(step.labels),
            }
            saved["block_undeclared"] = self.block_undeclared
            if self.rules:
                saved["rules"] = self.rules
            error.context.metadata = {**error.context.metadata, _SAVED: saved}
        if self._states and error:
            self._states.append(run.app._copy_and_serialize_state())
        changes = self._changes()
        writes = [f"state.{key}" for key in changes]
        step.finish(
            plain(value),
            error=None if paused else error,
            status="held" if paused else None,
            reads=[f"state.{key}" for key in self._use.reads],
            writes=writes,
            attrs={"state": changes} if changes else None,
        )
        run.writers.update(dict.fromkeys(writes, step))
        run.note(self._name, step)
        if value is not None and run.app._definition.methods[self._name].router:
            run.note(str(value.value if isinstance(value, Enum) else value), step)

    def _changes(self) -> dict[str, Any]:
        """What changed, of the keys that it can reach. If other methods ran too, of those that it sets."""
        if len(self._states) < 2:
            return {}
        before, after, use = self._states[0], self._states[-1], self._use
        own = {*use.writes, *use.grows}
        if self._alone:
            own.update(after if use.opaque else use.reads)
        return {
            key: _added(before.get(key), value)
            for key, value in after.items()
            if key in own
            and not (key in before and _same(before[key], value, otherwise=key not in use.writes))
        }


def _same(before: Any, after: Any, *, otherwise: bool = False) -> bool:
    try:
        return bool(before == after)
    except Exception:  # An array or a data frame has no one answer.
        return otherwise


def _added(before: Any, after: Any) -> Any:
    """Of a list that grew, such as a history, only what is new."""
    if (
        isinstance(before, list)
        and isinstance(after, list)
        and before
        and _same(after[: len(before)], before)
    ):
        return {"appended": after[len(before) :]}
    return after


def _kickoff(
    outer: Frame | None,
    flow: Flow[Any],
    inputs: Any = None,
    input_files: Any = None,
    from_checkpoint: Any = None,
    *_: Any,
    **__: Any,
) -> Frame | None:
    # CrewAI's agent loop and its memory are Flows too.
    if flow.is_crewai_internal or flow.stream or restores(from_checkpoint) or not is_recorded(outer, flow):
        return None
    inputs = inputs or {}
    if said := getattr(flow, "_pending_user_message", None):  # A turn of a conversational Flow.
        inputs = {**inputs, "message": said}
    run, site = start(flow, inputs, outer, inputs.get("id") or flow.flow_id)
    if asked := said or {key: value for key, value in inputs.items() if key != "id"}:
        record_request(run, asked, relayed=outer is not None)
    return _FlowRun(outer, flow, run, site)


def _resume(outer: Frame | None, flow: Flow[Any], feedback: str = "") -> Frame | None:
    if (pending := flow.pending_feedback) is None:
        return None
    # One pause that is resumed twice has one site. Two answers may also reach one write by different methods.
    site = f"{pending.flow_id}/{pending.requested_at.isoformat()}"
    # `from_pending` makes a new instance, which goes on with the run even if only the old one was marked.
    if saved := pending.metadata.get(_SAVED):
        reinstall()
        # Inside another run, it keeps the conversation that rival resumes have.
        conversation = saved["conversation"] or (current() and saved["run"])
        options = {"conversation": conversation, "labels": saved["labels"], "pause": never}
        options["rules"] = getattr(options_of(flow), "rules", None) or saved.get("rules")
        run = open_run(app_name(flow), resume=saved["run"], framework="crewai", shared_site=site, **options)
    elif not is_recorded(outer, flow):
        return None
    else:
        run, _ = start(flow, {}, outer, flow.flow_id)
    frame = _FlowRun(outer, flow, run, site)
    frame.block_undeclared |= bool(saved and saved.get("block_undeclared"))
    frame.rules = frame.rules or (saved or {}).get("rules")
    for step in run.earlier.steps if run.earlier else ():
        if step.kind == "node" and step.parent is None:
            frame.note(step.name, step)
            frame.writers.update(dict.fromkeys(step.writes, step))
    paused = frame.finished.get(pending.method_name)
    answered = run.begin("node", pending.method_name, after=[paused] if paused else None)
    answered.finish(plain(pending.method_output))
    for event in (pending.method_name, *(pending.emit or ())):
        frame.note(event, answered)
    return frame


def _method(
    outer: Frame | None, flow: Flow[Any], name: str, method: Any, /, *given: Any, **_: Any
) -> Frame | None:
    if isinstance(outer, _FlowRun) and outer.app is flow:
        return _Method(outer, str(name), given)
    if outer is None and options_of(flow):
        raise lost(app_name(flow))
    return None


def _recording_feedback(original: Function) -> Function:
    async def finalize(flow: Flow[Any], **keywords: Any) -> Any:
        if frame := here.get():
            with frame.scope.observing():
                frame.scope.begin("message", keywords["method_name"], agent="user").finish(
                    keywords["raw_feedback"]
                )
        return await original(flow, **keywords)

    return finalize


_FLOW = "crewai.flow.runtime:Flow"
SEAMS = [
    # The public class inherits these, until a tracer gives it its own, and leaves them there.
    *(
        seam
        for owner in (_FLOW, "crewai:Flow")
        for seam in (
            Seam(owner, "kickoff_async", "inputs input_files from_checkpoint", framed(_kickoff)),
            Seam(owner, "resume_async", "feedback", framed(_resume)),
            Seam(owner, "_execute_method", "method_name method", framed(_method)),
        )
    ),
    Seam(_FLOW, "_finalize_human_feedback", "method_name method_output raw_feedback", _recording_feedback),
    Seam(_FLOW, "_copy_and_serialize_state"),
]
