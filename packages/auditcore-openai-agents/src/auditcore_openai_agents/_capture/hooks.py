"""`AuditHooks`: recording through the SDK's public hooks alone."""

import weakref
from typing import Any

from agents import (
    Agent,
    FunctionTool,
    ModelResponse,
    RunContextWrapper,
    RunHooks,
    Tool,
    default_tool_error_function,
    get_current_span,
)

from auditcore.adapter import OpenStep, Run, add_locator, current
from auditcore_openai_agents._capture.recorder import Recorder
from auditcore_openai_agents._capture.watch import watching
from auditcore_openai_agents._gate.guard import body_of
from auditcore_openai_agents._options import Conversation, Labels, Options

_steps_by_span: weakref.WeakValueDictionary[int, OpenStep] = weakref.WeakValueDictionary()


def _step_of_this_tool() -> OpenStep | None:
    """A hook runs in a task of its own. What it shares with the body is a span, also with tracing off."""
    return _steps_by_span.get(id(get_current_span())) if _steps_by_span else None


class _Recorder(Recorder):
    own_run: Run | None = None
    started = False


class AuditHooks(RunHooks[Any]):
    """Pass as `hooks=`. It records into the open `auditcore.capture`, or else into a run of its own.

    One instance serves any number of runs. Under `instrument` it does nothing.
    """

    def __init__(
        self, name: str | None = None, *, labels: Labels = None, conversation: Conversation = None
    ) -> None:
        self._options = Options(labels, conversation, name=name)
        self._recorders: dict[int, _Recorder] = {}
        add_locator(_step_of_this_tool)

    def _recorder(self, context: RunContextWrapper[Any], agent: Agent[Any]) -> _Recorder | None:
        """Each hook gets another wrapper. Their `usage` is one object for the whole run."""
        if watching():
            return None
        key = id(context.usage)
        if key not in self._recorders:
            weakref.finalize(context.usage, self._recorders.pop, key, None)
        elif not self._recorders[key].scope.ended:
            return self._recorders[key]
        if scope := current():
            recorder = _Recorder(scope)
        else:
            run = self._options.open_run(agent.name, context)
            recorder = _Recorder(run)
            recorder.own_run = run
        self._recorders[key] = recorder
        return recorder

    async def on_llm_start(
        self, context: Any, agent: Agent[Any], system_prompt: str | None, input_items: list[Any]
    ) -> None:
        if recorder := self._recorder(context, agent):
            if not recorder.started:
                recorder.started = True
                recorder.messages(input_items)
            recorder.model_starts(context, agent, system_prompt, input_items)
            recorder.scope.flush()  # If the model fails, no other hook fires.

    async def on_llm_end(self, context: Any, agent: Agent[Any], response: ModelResponse) -> None:
        if recorder := self._recorder(context, agent):
            recorder.model_ends(agent, response)

    async def on_tool_start(self, context: Any, agent: Agent[Any], tool: Tool) -> None:
        if isinstance(tool, FunctionTool) and (recorder := self._recorder(context, agent)):
            with recorder.scope.observing():
                call = recorder.call(context.tool_call, agent.name)
                _steps_by_span[id(get_current_span())] = recorder.begin(call, body_of(tool))

    async def on_tool_end(self, context: Any, agent: Agent[Any], tool: Tool, result: object) -> None:
        if isinstance(tool, FunctionTool) and (recorder := self._recorder(context, agent)):
            with recorder.scope.observing():
                _steps_by_span.pop(id(get_current_span()), None)
                call, generic = (
                    recorder.call(context.tool_call, agent.name),
                    default_tool_error_function(context, Exception()),
                )
                if isinstance(result, str) and result == generic:
                    recorder.finish(call, error=generic)
                else:
                    recorder.finish(call, result)
            recorder.scope.flush()  # Nor does one if this was the last of `max_turns`.

    async def on_handoff(self, context: Any, from_agent: Agent[Any], to_agent: Agent[Any]) -> None:
        if recorder := self._recorder(context, from_agent):
            recorder.handoff(from_agent, to_agent)

    async def on_agent_end(self, context: Any, agent: Agent[Any], output: Any) -> None:
        recorder = self._recorder(context, agent)
        if recorder and recorder.own_run and not any(call.step for call in recorder.calls.values()):
            recorder.own_run.end(output)
            await recorder.own_run.stored()
