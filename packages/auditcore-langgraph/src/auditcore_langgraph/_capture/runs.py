"""One call of an app, which is a run, or a part of the run around it."""

import threading
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any
from uuid import UUID

from langgraph.errors import GraphBubbleUp, ParentCommand
from langgraph.types import Command

from auditcore.adapter import OpenStep, Run
from auditcore_langgraph._capture.updates import merged, repeated
from auditcore_langgraph._context.flow import ROOT, AnyStep, Flow, has_reducer
from auditcore_langgraph._context.frames import Frame, frames, lingering
from auditcore_langgraph._context.options import Call
from auditcore_langgraph._context.rivals import SharedSite
from auditcore_langgraph._gate.middleware import Approval
from auditcore_langgraph._gate.reviews import pause, warn_of_lost_resume
from auditcore_langgraph._messages import Recorded, fields, final_output, is_history, plain, said_by_user


class RunFrame(Frame):
    scope: Run

    def __init__(self, parent: Frame | None, call: Call, name: str, given: Any) -> None:
        if parent:
            super().__init__(parent)
        self.run, self.graph, self.given = self, call.graph, given
        self.is_outermost = parent is None
        self.blocks_undeclared |= call.options.undeclared == "block"
        self.returns_refusals |= call.options.refusals == "return"
        self.pauses &= call.options.review == "pause"
        self.fallback = call.options.fallback or self.fallback
        if call.origin:
            self.shared_site = SharedSite(call.origin)
        self.agent = call.options.name or name
        self.mutex = threading.Lock()
        self.open: set[UUID] = set()
        self.turns: set[Any] = set()
        """The model turns that are under way."""
        self.outside_writers: dict[str, tuple[OpenStep, str]] = parent.run.outside_writers if parent else {}
        self.recorded: Recorded = parent.run.recorded if parent else Recorded()
        self.messages: list[AnyStep] = []
        self.given_by: dict[str, list[AnyStep]] = {}
        self.paused = False
        self._edited, self._afterwards = call.edited, call.afterwards
        self._approvals: list[Approval] = (
            parent.run._approvals if parent and isinstance(parent.run, RunFrame) else call.approvals
        )
        self._at_start: dict[str, list[Any]] | None = None
        self._open(parent, call)

    def _open(self, parent: Frame | None, call: Call) -> None:
        recorded, failure = None, None
        try:
            recorded = None if isinstance(self.given, Command) else plain(self.given, recent=True)
        except Exception as error:
            failure = error
        with parent.scope.active() if parent else nullcontext():
            self.scope = call.run = call.options.open_run(
                self.agent or "",
                call,
                conversation=call.thread,
                input=recorded,
                framework="langgraph",
                resume=None if parent else call.paused_run(),
                pause=pause,
            )
        with self.scope.observing():
            if not parent:
                self._record_user(call)
            if failure:
                raise failure

    def _record_user(self, call: Call) -> None:
        given = self.given.update if isinstance(self.given, Command) else None if call.resumes else self.given
        for key, text in said_by_user(given):
            self.messages.append(step := self.scope.message(text))
            self.given_by.setdefault(key or ROOT, []).append(step)
        for place, answer in call.answers.items():
            self.scope.begin("message", agent="user", attrs={"answers": place}).finish(plain(answer))

    def new_flow(self, graph: Frame) -> Flow | None:
        """For the outermost graph, whose state the user's messages wrote. None for any other."""
        return Flow(self.graph, self.given_by, self.messages) if graph is self and self.is_outermost else None

    def take_up(self, flow: Flow, task: str | None) -> None:
        """In a resumed run, give a graph the nodes that it ran before, inside the given task or in none."""
        if not (earlier := self.scope.earlier):
            return
        tasks: dict[int | None, str | None] = {None: None}
        for step in earlier.steps:
            is_node = step.kind == "node" and "superstep" in step.node_attrs
            tasks[step.idx] = step.node_attrs.get("task", "") if is_node else tasks.get(step.parent)
        nodes = [s for s in earlier.steps if "superstep" in s.node_attrs and tasks.get(s.parent) == task]
        edited = merged(self.given) if isinstance(self.given, Command) else {}
        flow.resume(nodes, edited=None if self._edited else edited)

    def note_state(self, graph: Frame, state: Mapping[str, Any]) -> None:
        """Remember the lists that earlier runs of the thread filled, so as not to store them again."""
        if graph is self and self._at_start is None:
            given = fields(self.given)
            self._at_start = {
                key: list(value)
                for key, value in state.items()
                if isinstance(value, list) and key not in given and has_reducer(self.graph, key)
            }

    def approval_of(self, name: str, arguments: Any, call_id: str | None) -> dict[str, Any] | None:
        """The attributes of a call that the middleware was told to let through. Each approval serves one."""
        with self.mutex:
            for approval in self._approvals:
                if approval.is_for(name, arguments, call_id):
                    self._approvals.remove(approval)
                    return approval.attrs
        return None

    def note_pause(self, graph: Frame) -> None:
        self.paused |= graph is self

    def end(self, output: Any) -> None:
        self._close_the_rest()
        result = None
        with self.scope.observing():
            result = None if self.paused else final_output(self._without_earlier_runs(output))
        self.scope.end(result, paused=self.paused)
        if self.flow is None and isinstance(self.given, Command) and self.given.resume is not None:
            warn = partial(warn_of_lost_resume, self.scope.conversation)
            warn() if self._afterwards is None else self._afterwards.append(warn)

    def fail(self, error: BaseException) -> None:
        self._close_the_rest()
        if isinstance(error, GeneratorExit | ParentCommand):
            self.scope.end(paused=self.paused)
        elif isinstance(error, GraphBubbleUp):
            self.scope.end(paused=True)
        else:
            self.scope.end(error=error)

    def _without_earlier_runs(self, output: Any) -> Any:
        if not (self._at_start and isinstance(output, dict)):
            return output
        cut = dict(output)
        for key, old in self._at_start.items():
            if not is_history(old) and (kept := repeated(cut.get(key), old, len(old))):
                cut[key] = cut[key][kept:]
        return cut

    def _close_the_rest(self) -> None:
        """LangChain reports no end for a stream that nobody finished, nor for some cancelled calls."""
        for run_id in list(self.open):
            if frame := frames.get(run_id):
                lingering[run_id] = frame
                frames.pop(run_id, None)
                if not frame.outlives_run:
                    with self.scope.observing():
                        frame.fail(TimeoutError("it had not finished when the run ended"))
                    frame.let_go()
        self.open.clear()
