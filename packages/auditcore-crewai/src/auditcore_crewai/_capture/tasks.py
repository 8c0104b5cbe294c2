"""An agent's work on a task, a coworker's request or a message. Each attempt at it is a node."""

from collections.abc import Iterable, Mapping
from typing import Any

from crewai import Agent, Crew, Task
from crewai.execution import get_execution_uuid
from crewai.utilities.agent_utils import is_inside_event_loop

from auditcore import Step
from auditcore.adapter import OpenStep, Scope
from auditcore_crewai._apps import app_name, options_of, plain, role, task_name
from auditcore_crewai._capture.frames import Frame, record_request
from auditcore_crewai._capture.kickoffs import Kickoff, is_recorded, restores, start
from auditcore_crewai._capture.order import context_of, predecessors
from auditcore_crewai._capture.player import player
from auditcore_crewai._capture.seams import Seam, framed, lost
from auditcore_crewai._private import LOOP


class Work(Frame):
    """CrewAI starts work over after an error or a failed guardrail. Every attempt has the same site, so a
    write that an earlier attempt made has the same default key, and is not made again."""

    scope: OpenStep
    turns: list[tuple[Any, OpenStep]]
    """This attempt's model turns, each with its answer."""

    def __init__(
        self,
        outer: Frame,
        name: str,
        agent: Any,
        task: Task | None,
        site: str | None,
        *,
        within: Scope | None = None,
        after: list[OpenStep | Step] | None = None,
        context: Iterable[tuple[OpenStep | Step, str]] = (),
    ) -> None:
        self._name, self.task, self._role = name, task, role(agent)
        self._within, self._context = within or outer.innermost(), list(context)
        self._attempts = 0
        self.failure: BaseException | None = None
        self.turns = []
        super().__init__(outer, self._begin(site, after), site)
        self.place = name

    def _begin(self, site: str | None, after: list[OpenStep | Step] | None) -> OpenStep:
        attrs = {"attempt": self._attempts} if self._attempts else None
        step = self._within.begin("node", self._name, agent=self._role, site=site, after=after, attrs=attrs)
        for source, resource in self._context:
            step.depends_on(source, resource)
        return step

    def attempt(self) -> None:
        self._attempts += 1
        if self._attempts > 1:
            failed, error = self.scope, self.failure or "a guardrail refused the result"
            self.scope, self.failure, self.turns = self._begin(self.site, [failed]), None, []
            self._seen.clear()
            failed.rewind()
            failed.finish(error=error)

    def turn_for(self, call: Any) -> OpenStep | None:
        """The turn that asked for a native call or a ReAct action. A plan can have several at once."""
        text = getattr(call, "text", None)
        for answer, step in self.turns[::-1]:
            if isinstance(answer, list):
                if any(asked is call for asked in answer):
                    return step
            elif isinstance(answer, str) and isinstance(text, str) and text in answer:
                return step
        return self.turns[-1][1] if self.turns else None

    def leave(self, result: Any, error: BaseException | None) -> None:
        self.scope.finish(plain(result), error=error)
        if isinstance(self.outer, Kickoff):
            self.outer.note(id(self.task), self.scope)


class _Request(Work):
    """An agent's own kickoff, which is a run if nothing else is."""

    ends: Kickoff | None = None

    def leave(self, result: Any, error: BaseException | None) -> None:
        super().leave(result, error)
        if self.ends:
            self.ends.leave(result, error)


class _Attempt(Frame):
    def __init__(self, work: Work) -> None:
        work.attempt()
        super().__init__(work, work.scope)
        self._work = work

    def site_for(self, name: str) -> str | None:
        return self._work.site_for(name)

    def leave(self, result: Any, error: BaseException | None) -> None:
        self._work.failure = error


def work_around(frame: Frame | None) -> Work | None:
    """The work whose own loop is running: not that of a tool call's caller."""
    frame = frame.outer if isinstance(frame, _Attempt) else frame
    return frame if isinstance(frame, Work) else None


def _task(outer: Frame | None, task: Task, agent: Any, context: str | None, tools: Any) -> Frame | None:
    if (agent := agent or task.agent) is None:
        return None
    if outer is None:
        if options_of(crew := agent.crew) and get_execution_uuid():
            raise lost(app_name(crew))
        return None
    name, within = task_name(task), outer.innermost()
    if playing := player.get():
        playing.admit(task)
        playing.admit(agent)
        playing.compare_request(name, task.description)
    before: list[OpenStep | Step] = []
    shown = []
    if isinstance(outer, Kickoff) and isinstance(outer.app, Crew):
        tasks, finished = outer.app.tasks, outer.finished
        before = [finished[id(t)] for t in predecessors(tasks, task, lambda t: id(t) in finished)]
        shown = [
            (finished[id(source)], f"task:{task_name(source)}")
            for source in context_of(tasks, task)
            if context and id(source) in finished and source.output and source.output.raw in context
        ]
    if isinstance(outer, Kickoff) and isinstance(outer.app, Crew) and outer.outer is None:
        marks, outer.has_asked = {"standing": True} if outer.has_asked else None, True
    else:
        marks = {"relayed": True}
    asked = within.begin("message", agent="user", after=before, attrs=marks)
    asked.finish(task.description)
    site = outer.site_for(task.key)
    return Work(outer, name, agent, task, site, within=within, after=[*before, asked], context=shown)


def _coworker(outer: Frame | None, agent: Agent, task: Task, *_: Any, **__: Any) -> Frame | None:
    """Delegation hands a task straight to an agent."""
    if outer is None or ((work := work_around(outer)) and work.task is task):
        return None
    if playing := player.get():
        playing.admit(agent)
    return Work(outer, role(agent), agent, task, outer.site_for(role(agent)))


def _agent(
    outer: Frame | None,
    agent: Agent,
    messages: Any,
    response_format: Any = None,
    input_files: Any = None,
    from_checkpoint: Any = None,
    *_: Any,
    **__: Any,
) -> Frame | None:
    if restores(from_checkpoint) or not is_recorded(outer, agent):
        return None
    request, kickoff, relayed = _request_in(messages), None, outer is not None
    if outer is None or options_of(agent):
        thread = agent.as_flow().flow_id if getattr(agent, "conversational", False) else None
        outer = kickoff = Kickoff(outer, agent, *start(agent, {"messages": request}, outer, thread))
    elif playing := player.get():
        playing.admit(agent)
    within = kickoff.scope if kickoff else outer.innermost()
    record_request(within, request, relayed=relayed)
    work = _Request(outer, role(agent), agent, None, outer.site_for(role(agent)), within=within)
    work.ends = kickoff
    return work


def _request_in(messages: Any) -> Any:
    """The latest message from the user. Earlier ones belong to earlier runs."""
    if not isinstance(messages, list):
        return messages
    asked = [m.get("content") for m in messages if isinstance(m, Mapping) and m.get("role") == "user"]
    return asked[-1] if asked else ""


def _attempt(outer: Frame | None, executor: Any, inputs: Any) -> Frame | None:
    if not isinstance(outer, Work):
        return None
    outer.offered.update(tool.name for tool in executor.tools or ())
    return _Attempt(outer)


def _outside_a_loop(enter: Any) -> Any:
    """Inside an event loop, the synchronous method only returns its asynchronous twin's coroutine."""
    return lambda *args, **kwargs: None if is_inside_event_loop() else enter(*args, **kwargs)


_EXECUTOR = f"{LOOP}:AgentExecutor"
_KICKOFF = "messages response_format input_files from_checkpoint"
SEAMS = [
    Seam("crewai:Task", "_execute_core", "agent context tools", framed(_task)),
    Seam("crewai:Task", "_aexecute_core", "agent context tools", framed(_task)),
    Seam("crewai:Agent", "execute_task", "task", framed(_coworker)),
    Seam("crewai:Agent", "aexecute_task", "task", framed(_coworker)),
    Seam("crewai:Agent", "kickoff", _KICKOFF, framed(_outside_a_loop(_agent))),
    Seam("crewai:Agent", "kickoff_async", _KICKOFF, framed(_agent)),
    Seam(_EXECUTOR, "invoke", "inputs", framed(_outside_a_loop(_attempt))),
    Seam(_EXECUTOR, "invoke_async", "inputs", framed(_attempt)),
]
