"""The places where the adapter enters the SDK. All pass other agents' runs through untouched.

Hooks cannot tell where a run ends, so a runner goes in front of the default one. Tools are listed anew for
each turn, so `get_all_tools` hands out the copies, also for agents that only a run reveals. Both are put
back at the start of a run, in case the program or another tracer has displaced them.
"""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from functools import partial, wraps
from typing import Any

import agents.run
from agents import (
    Agent,
    ModelResponse,
    RunContextWrapper,
    RunHooks,
    Runner,
    RunResult,
    RunResultStreaming,
    RunState,
    Tool,
)
from agents.lifecycle import RunHooksBase
from agents.run import AgentRunner
from agents.run_internal import run_loop, turn_resolution

from auditcore import Trace
from auditcore.adapter import patch
from auditcore_openai_agents import _sdk
from auditcore_openai_agents._capture import tools as _tools
from auditcore_openai_agents._capture.handoffs import under_rules
from auditcore_openai_agents._capture.pauses import consult_log
from auditcore_openai_agents._capture.watch import Stage, Watch, watching
from auditcore_openai_agents._options import options_of
from auditcore_openai_agents._versions import FRAMEWORK

_OURS = "_auditcore_covers"


def install() -> "WatchingRunner":
    _sdk.check()
    for name in ("run", "run_sync", "run_streamed"):
        if not hasattr(getattr(Runner, name), _OURS):
            setattr(Runner, name, classmethod(_installing_first(name)))
    patch(turn_resolution, "execute_handoffs", under_rules)
    runner = agents.run.get_default_agent_runner()
    if not isinstance(runner, WatchingRunner):
        agents.run.set_default_agent_runner(runner := WatchingRunner(runner))
    return runner


def install_fallback() -> None:
    """The SDK asks these for each turn's model and settings. A config's model overrides the agents' own."""
    names = ("get_model", "get_model_settings")
    FRAMEWORK.require(f"{run_loop.__name__}:{name}(agent run_config)" for name in names)
    for name in names:
        patch(run_loop, name, _falling_back)


def _falling_back(original: Callable[..., Any]) -> Callable[..., Any]:
    def for_the_turn(agent: Agent[Any], run_config: Any, *args: Any, **kwargs: Any) -> Any:
        if (watch := watching()) and watch.fallback and watch.run.has_fallen_back and watch.stage.runs_tools:
            watch.recorder.model, run_config = watch.fallback, _sdk.altered(run_config, model=watch.fallback)
        return original(agent, run_config, *args, **kwargs)

    return for_the_turn


def _installing_first(name: str) -> Any:
    entry, bound = inspect.getattr_static(Runner, name), getattr(Runner, name)

    def entry_of(kind: type, agent: object) -> Any:
        if options_of(agent) or watching():
            install()
        return entry.__get__(None, kind) if hasattr(entry, "__get__") else entry

    def synchronous(kind: type, starting_agent: Any, *args: Any, **kwargs: Any) -> Any:
        return entry_of(kind, starting_agent)(starting_agent, *args, **kwargs)

    async def asynchronous(kind: type, starting_agent: Any, *args: Any, **kwargs: Any) -> Any:
        return await entry_of(kind, starting_agent)(starting_agent, *args, **kwargs)

    wrapper = asynchronous if inspect.iscoroutinefunction(bound) else synchronous
    vars(wrapper)[_OURS] = True
    return wraps(getattr(bound, "__func__", bound))(wrapper)


def cover(agent: Agent[Any]) -> None:
    owner = next(kind for kind in type(agent).__mro__ if "get_all_tools" in vars(kind))
    patch(owner, "get_all_tools", _offering)


def _offering(listed: Any) -> Callable[..., Any]:
    async def get_all_tools(self: Agent[Any], run_context: RunContextWrapper[Any]) -> list[Tool]:
        if watch := watching():
            return _tools.offered(watch, self, await watch.stage.tools(self, run_context, listed))
        return await listed(self, run_context)  # type: ignore[no-any-return]

    return get_all_tools


class WatchingRunner(AgentRunner):
    def __init__(self, previous: AgentRunner) -> None:
        self._previous = previous

    def _watch(
        self,
        agent: Any,
        given: Any,
        settings: dict[str, Any],
        stage: Stage | None = None,
        earlier: Trace | str | None = None,
    ) -> Watch | None:
        if not _is_watched(agent, settings, stage):
            return None
        cover(agent)
        watch = Watch(agent, given, settings, stage, earlier)
        settings["hooks"] = _Relay(watch, settings.get("hooks") or RunHooks())
        watch.stage.arrange(watch, settings)
        return watch

    async def run(
        self, starting_agent: Any, input: Any, stage: Stage | None = None, **settings: Any
    ) -> RunResult:
        resumes = isinstance(input, RunState) and _is_watched(starting_agent, settings, stage)
        earlier = await asyncio.to_thread(consult_log, input) if resumes else None
        if (watch := self._watch(starting_agent, input, settings, stage, earlier)) is None:
            return await self._previous.run(starting_agent, input, **settings)
        try:
            with watch.active():
                result = await self._previous.run(starting_agent, input, **settings)
            watch.conclude(result)
        finally:
            await watch.stored()
        return result

    def run_sync(self, starting_agent: Any, input: Any, **settings: Any) -> RunResult:
        if (watch := self._watch(starting_agent, input, settings)) is None:
            return self._previous.run_sync(starting_agent, input, **settings)
        with watch.active():
            try:
                result = self._previous.run_sync(starting_agent, input, **settings)
            except Exception:
                watch.unwind_tools()
                raise
        watch.conclude(result)
        return result

    def run_streamed(self, starting_agent: Any, input: Any, **settings: Any) -> RunResultStreaming:
        if (watch := self._watch(starting_agent, input, settings)) is None:
            return self._previous.run_streamed(starting_agent, input, **settings)
        with watch.active():
            result = self._previous.run_streamed(starting_agent, input, **settings)
            assert result.run_loop_task
            result.run_loop_task.add_done_callback(partial(watch.conclude_stream, result))
        vars(result)["stream_events"] = partial(_stored_at_its_end, result.stream_events, watch)
        return result


def _is_watched(agent: Any, settings: dict[str, Any], stage: Stage | None) -> bool:
    """Not if its hooks are ours already, or are something that the SDK goes on to refuse."""
    hooks = settings.get("hooks") or RunHooks()
    fits = isinstance(hooks, RunHooksBase) and not isinstance(hooks, _Relay)
    return fits and bool(stage or options_of(agent) or watching())


async def _stored_at_its_end(stream_events: Callable[[], Any], watch: Watch) -> AsyncIterator[Any]:
    async with aclosing(stream_events()) as events:
        try:
            async for event in events:
                yield event
        except Exception:
            await watch.stored()
            raise
    await watch.stored()


class _Relay(RunHooks[Any]):
    """Records, and passes each event on to the caller's own hooks. The SDK calls some of these by keyword."""

    def __init__(self, watch: Watch, theirs: RunHooksBase[Any, Any]) -> None:
        self._watch, self._theirs = watch, theirs

    async def on_agent_start(self, context: Any, agent: Agent[Any]) -> None:
        cover(agent)
        self._watch.agent = agent
        await self._theirs.on_agent_start(context, agent)

    async def on_agent_end(self, context: Any, agent: Agent[Any], output: Any) -> None:
        self._watch.finished = True
        await self._theirs.on_agent_end(context, agent, output)

    async def on_llm_start(
        self, context: Any, agent: Agent[Any], system_prompt: str | None, input_items: list[Any]
    ) -> None:
        await self._theirs.on_llm_start(context, agent, system_prompt, input_items)
        self._watch.recorder.model_starts(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: Any, agent: Agent[Any], response: ModelResponse) -> None:
        watch = self._watch
        watch.recorder.model_ends(agent, response)
        for call in watch.recorder.calls.values():
            if boundary := watch.tools.get(call.request.name):
                boundary.expect(call)
        await self._theirs.on_llm_end(context, agent, response)

    async def on_handoff(self, context: Any, from_agent: Agent[Any], to_agent: Agent[Any]) -> None:
        self._watch.recorder.handoff(from_agent, to_agent)
        await self._theirs.on_handoff(context=context, from_agent=from_agent, to_agent=to_agent)

    async def on_tool_start(self, context: Any, agent: Agent[Any], tool: Tool) -> None:
        await self._theirs.on_tool_start(context, agent, _tools.original(tool))

    async def on_tool_end(self, context: Any, agent: Agent[Any], tool: Tool, result: object) -> None:
        await self._theirs.on_tool_end(context, agent, _tools.original(tool), result)
