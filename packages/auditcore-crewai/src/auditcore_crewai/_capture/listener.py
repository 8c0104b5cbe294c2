"""`AuditListener`: recording from CrewAI's event bus, with nothing wrapped."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from crewai.events import BaseEventListener, crewai_event_bus
from crewai.events.types import agent_events, crew_events, flow_events, llm_events, task_events
from crewai.events.types import tool_usage_events as tool_events
from crewai.execution import get_execution_uuid
from crewai.utilities.string_utils import sanitize_tool_name

from auditcore.adapter import OpenStep, Run, Scope, open_run
from auditcore_crewai._apps import app_name, plain, role, task_name
from auditcore_crewai._capture.answers import arguments, requests, system_prompt, tokens
from auditcore_crewai._capture.frames import here

_STARTS = (
    crew_events.CrewKickoffStartedEvent,
    flow_events.FlowStartedEvent,
    agent_events.LiteAgentExecutionStartedEvent,
)
_ENDS = (
    crew_events.CrewKickoffCompletedEvent,
    crew_events.CrewKickoffFailedEvent,
    flow_events.FlowFinishedEvent,
    flow_events.FlowFailedEvent,
    flow_events.FlowPausedEvent,
    agent_events.LiteAgentExecutionCompletedEvent,
    agent_events.LiteAgentExecutionErrorEvent,
)
_BLOCKED = "Tool execution blocked by hook"


@dataclass
class _Heard:
    """One run. Events are paired by what they are about: CrewAI's own pairing breaks after a model error."""

    app: Any
    run: Run
    open: dict[object, OpenStep] = field(default_factory=dict)
    turns: dict[object, OpenStep] = field(default_factory=dict)

    def task_started(self, task: Any, event: Any) -> None:
        self.run.message(task.description)
        self.open[str(task.id)] = self.run.begin("node", task_name(task), agent=role(task.agent))

    def task_ended(self, task: Any, event: Any) -> None:
        self._finish(str(task.id), _outcome(event), event)

    def method_started(self, flow: Any, event: Any) -> None:
        self.open[id(flow), event.method_name] = self.run.begin("node", event.method_name)

    def method_ended(self, flow: Any, event: Any) -> None:
        self._finish((id(flow), event.method_name), _outcome(event), event)

    def model_started(self, _: Any, event: Any) -> None:
        self.run.system(system_prompt(event.messages))
        self.open[event.call_id] = self.turns[event.task_id] = self._around(event).begin(
            "decision", agent=event.agent_role
        )

    def model_ended(self, _: Any, event: Any) -> None:
        answer = getattr(event, "response", None)
        calls, usage = requests(answer), tokens([getattr(event, "usage", None)])
        self._finish(event.call_id, None if calls else answer, event, model=event.model, calls=calls, **usage)

    def tool_ended(self, _: Any, event: Any) -> None:
        name, given = sanitize_tool_name(event.tool_name), arguments(event.tool_args)
        turn = self.turns.get(event.task_id)
        step = self._around(event).begin("tool_call", name, given, agent=event.agent_role, turn=turn)
        output, failure = getattr(event, "output", None), getattr(event, "failure", None)
        if str(output).startswith(_BLOCKED):
            step.finish(error=output, status="blocked")
        else:
            error = failure.message if failure else getattr(event, "error", None)
            cached = getattr(event, "from_cache", False)
            step.finish(output, error=error, status="duplicate" if cached else None)

    def _around(self, event: Any) -> Scope:
        return self.open.get(event.task_id) or self.run

    def _finish(self, key: object, result: Any, event: Any, **fields: Any) -> None:
        if step := self.open.pop(key, None):
            step.finish(result, error=getattr(event, "error", None), **fields)


_STEPS: dict[Any, Callable[[_Heard, Any, Any], None]] = {
    task_events.TaskStartedEvent: _Heard.task_started,
    task_events.TaskCompletedEvent: _Heard.task_ended,
    task_events.TaskFailedEvent: _Heard.task_ended,
    flow_events.MethodExecutionStartedEvent: _Heard.method_started,
    flow_events.MethodExecutionFinishedEvent: _Heard.method_ended,
    flow_events.MethodExecutionFailedEvent: _Heard.method_ended,
    llm_events.LLMCallStartedEvent: _Heard.model_started,
    llm_events.LLMCallCompletedEvent: _Heard.model_ended,
    llm_events.LLMCallFailedEvent: _Heard.model_ended,
    tool_events.ToolUsageFinishedEvent: _Heard.tool_ended,
    tool_events.ToolUsageErrorEvent: _Heard.tool_ended,
}
_EVENTS: list[Any] = [*_STARTS, *_ENDS, *_STEPS]


class AuditListener(BaseEventListener):
    """Records every kickoff in this process that is not instrumented, until `close`.

    It hears of a step after the fact, so it gives the gate no context. A new listener replaces the last.
    """

    _latest: ClassVar["AuditListener | None"] = None

    def __init__(self) -> None:
        if AuditListener._latest:
            AuditListener._latest.close()
        AuditListener._latest = self
        self._runs: dict[str | None, _Heard] = {}
        super().__init__()

    def setup_listeners(self, crewai_event_bus: Any) -> None:
        for kind in _EVENTS:
            crewai_event_bus.on(kind)(self._deliver)

    def flush(self) -> None:
        """Wait until all that has happened is in the log. A kickoff can return before that."""
        crewai_event_bus.flush()

    def close(self) -> None:
        """Stop recording."""
        self.flush()
        for kind in _EVENTS:
            crewai_event_bus.off(kind, self._deliver)

    async def _deliver(self, source: Any, event: Any) -> None:
        """Async, since the bus runs those on one loop, in order; it gives the others to a pool of threads."""
        is_internal = getattr(source, "is_crewai_internal", False)  # The agent loop is a Flow too.
        if here.get() or (is_internal and isinstance(event, flow_events.FlowEvent)):
            return
        execution = get_execution_uuid()
        if (heard := self._runs.get(execution)) is None:
            if isinstance(event, _STARTS):
                inputs = getattr(event, "inputs", None)
                run = open_run(app_name(source), input=inputs, framework="crewai", nest=False)
                self._runs[execution] = _Heard(source, run)
            return
        with heard.run.observing():
            if record := _STEPS.get(type(event)):
                record(heard, source, event)
            elif isinstance(event, _ENDS) and source is heard.app:
                del self._runs[execution]
                paused = isinstance(event, flow_events.FlowPausedEvent)
                heard.run.end(_outcome(event), error=getattr(event, "error", None), paused=paused)


def _outcome(event: Any) -> Any:
    return plain(getattr(event, "output", getattr(event, "result", None)))
