"""The recording's side of a playback, in CrewAI's terms."""

import json
from contextvars import ContextVar
from typing import Any

from crewai import Agent, Crew
from crewai.flow.runtime import Flow
from crewai.hooks.dispatch import HookAborted
from crewai.tools.tool_failure import ToolFailure
from pydantic import BaseModel

from auditcore import AuditError, InputError, Step
from auditcore.adapter import REDACTED_MARK, Recording

player: ContextVar["Player | None"] = ContextVar("auditcore_crewai_player", default=None)

_REACHES_OUT = (
    "memory",
    "knowledge_sources",
    "knowledge",
    "mcps",
    "apps",
    "a2a",
    "human_input",
    "checkpoint",
)
"""Fields with which a crew, an agent or a task makes a request, or has an effect, outside any step."""


class Stopped(HookAborted):
    """The one kind of exception after which CrewAI does not start the task again."""


class Player:
    def __init__(self, recording: Recording) -> None:
        self._recording, self._steps = recording, recording.trace.steps
        self._feedback = [step for step in self._steps if step.kind == "message" and step.name]
        self.unusable: InputError | None = None
        self._retries: dict[int, tuple[Agent, int]] = {}

    def admit(self, app: Any) -> None:
        """Note what cannot be played back in an app, an agent or a task."""
        for part in (app, *app.agents, *app.tasks) if isinstance(app, Crew) else (app,):
            # A Flow always has a memory, which is idle unless its code asks it.
            for name in ("checkpoint",) if isinstance(part, Flow) else _REACHES_OUT:
                if getattr(part, name, None):
                    self.refuse(
                        f"playback cannot answer for {type(part).__name__}.{name}, which reaches outside "
                        f"the run: build the app without `{name}` to play it back"
                    )
            if isinstance(part, Agent):  # Its retries are counted over its whole life.
                self._retries.setdefault(id(part), (part, part._times_executed))
                part._times_executed = 0

    def refuse(self, why: str) -> None:
        self.unusable = self.unusable or InputError(why)

    def stop_if_unusable(self) -> None:
        if self.unusable:
            raise Stopped(str(self.unusable))

    def restore(self) -> None:
        for agent, retries in self._retries.values():
            agent._times_executed = retries

    def answer(self, place: str | None) -> Step:
        try:
            return self._recording.answer(lambda step: self._place_of(step) == place)
        except AuditError as error:
            raise Stopped(str(error)) from error

    def _place_of(self, step: Step) -> str | None:
        return None if step.parent is None else self._steps[step.parent].name

    def as_answer(self, step: Step, response_model: type[BaseModel] | None) -> Any:
        if step.error:
            raise self._recording.error(step)
        if calls := step.node_attrs.get("calls"):
            return [
                {"id": c["id"], "type": "function", "function": {"name": c["name"], "arguments": _text(c)}}
                for c in calls
            ]
        if response_model and isinstance(step.result, dict):
            return response_model.model_validate(step.result, by_name=True)
        return step.result

    def hosted_by(self, turn: Step) -> list[dict[str, Any]]:
        hosted = (s for s in self._steps if s.turn == turn.idx and s.node_attrs.get("hosted"))
        return [{"name": s.name, "arguments": s.args, "output": s.result, "error": s.error} for s in hosted]

    def result(self, name: str, given: dict[str, Any]) -> Any:
        step = self._recording.call(name, given)
        if step.error and step.result is not None:
            return ToolFailure(message=step.result)
        if step.error:
            raise self._recording.error(step)
        return step.result

    def feedback(self, method: str) -> str:
        if (step := next((step for step in self._feedback if step.name == method), None)) is None:
            reason = f"today's code asks for feedback on {method}, which the recording does not have"
            raise Stopped(str(self._recording.depart(None, reason)))
        self._feedback.remove(step)
        return str(self._recording.need(step.result, f"the feedback at step {step.idx}"))

    def compare_request(self, task: str, description: str) -> None:
        """The recorded answers are to the recorded description."""
        nodes = [step for step in self._steps if step.kind == "node" and step.name == task]
        before = [self._steps[idx] for node in nodes for idx in node.exec_preds or ()]
        asked = [step.result for step in before if step.kind == "message"]
        if asked and not any(text == description or REDACTED_MARK in str(text) for text in asked):
            self._recording.depart(
                nodes[0], f"the description of the task {task!r} differs from the recorded"
            )

    def compare_failure(self, tool: str) -> None:
        """Today's agent could not make a call. That departs, unless the recorded one could not either."""
        calls = [step for step in self._steps if step.kind == "tool_call" and step.name == tool]
        if calls and all(step.node_attrs.get("executed", True) for step in calls):
            self._recording.depart(calls[0], f"today's agent has no tool {tool}")


def _text(call: dict[str, Any]) -> str:
    given = call["args"]
    return str(given["_raw"]) if "_raw" in given else json.dumps(given)
