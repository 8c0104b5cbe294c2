"""One `Runner.run` under `instrument`, from its first message to its end or its pause."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from typing import Any
from weakref import WeakSet

from agents import Agent, RunContextWrapper, RunResultStreaming, RunState, Tool
from agents.result import RunResultBase

from auditcore import Trace
from auditcore.adapter import current, report_unmatched
from auditcore_openai_agents import _items, _sdk
from auditcore_openai_agents._capture import pauses as _pauses
from auditcore_openai_agents._capture.recorder import Call, Recorder
from auditcore_openai_agents._options import Options, options_of

ListTools = Callable[[Agent[Any], RunContextWrapper[Any]], Awaitable[list[Tool]]]

_UNWIND_SECONDS = 5


class Stage:
    """Where a run's models and tools come from. Playback has another."""

    runs_tools = True

    def arrange(self, watch: "Watch", settings: dict[str, Any]) -> None:
        """Change the keyword arguments of `Runner.run`."""

    async def tools(
        self, agent: Agent[Any], context: RunContextWrapper[Any], listed: ListTools
    ) -> list[Tool]:
        return await listed(agent, context)


_watching: ContextVar["Watch | None"] = ContextVar("auditcore_watch", default=None)
delegating: ContextVar[Call | None] = ContextVar("auditcore_delegating", default=None)
"""The call of an `as_tool` agent that is about to start its run."""


def watching() -> "Watch | None":
    watch = _watching.get()
    return None if watch is None or watch.run.ended else watch


class Watch:
    def __init__(
        self,
        agent: Agent[Any],
        given: Any,
        settings: dict[str, Any],
        stage: Stage | None,
        earlier: Trace | str | None,
    ) -> None:
        """`earlier` is what `consult_log` gave, if a thread has asked it already."""
        self._parent = parent = watching()
        self._caller = delegating.get() if parent else None
        self._state = given if isinstance(given, RunState) else None
        own = options_of(agent)
        options = own or Options()
        self.stage: Stage = stage or (parent.stage if parent else Stage())
        self.blocks_undeclared: bool = options.undeclared == "block" or bool(
            parent and parent.blocks_undeclared
        )
        # Code that runs an agent by itself, and never instrumented it, does not expect it to pause.
        inherited = parent is None or (parent.pauses and bool(self._caller or own))
        self.pauses: bool = options.review == "pause" and inherited
        self.fallback: Any = options.fallback or (parent.fallback if parent else None)
        self.offered: set[str] = parent.offered if parent else set()
        """The names of all tools that any turn has had."""
        self.agent = self._first = agent
        self._options = options
        self.tools: dict[str, Any] = {}
        """The function tools of the latest turn, by name."""
        self.reviews: dict[str, str] = {}
        """The reviews that this run and those inside it wait for."""
        self.finished = False
        self.tool_tasks: WeakSet[asyncio.Task[Any]] = WeakSet()
        self._open(options, given, settings, earlier)

    def _open(
        self, options: Options, given: Any, settings: dict[str, Any], earlier: Trace | str | None
    ) -> None:
        state, outer = self._state, current()
        saved = self._resumed = _pauses.saved_in(state) if state else None
        context = settings.get("context")
        if state and context is None:
            context = _sdk.context_of(state)
        if state and saved:
            earlier = earlier or _pauses.consult_log(state)
            self.run = replace(options, conversation=saved.conversation).open_run(
                self.agent.name,
                context,
                resume=earlier,
                shared_site=None if self._parent else saved.pause,
                nest=bool(self._parent or (outer and outer.run_id == saved.run)),
            )
        else:
            self.run = options.open_run(
                self.agent.name,
                context,
                input=_new_input(given),
                conversation=None if self._parent else _conversation(settings),
            )
        self.recorder = Recorder(self.run, _items.field(settings.get("run_config"), "model"))
        if state and saved:
            _pauses.take_up(state, saved, self.recorder)
            self.reviews.update(saved.reviews)
        if not self._parent:
            self.recorder.messages(state.pending_input if state else given)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Around the start of the run: its tasks inherit the context. An exception ends it."""
        watch_token, call_token = _watching.set(self), delegating.set(None)
        try:
            with self.run.active():
                yield
        except BaseException as error:
            self.fail(error)
            raise
        finally:
            delegating.reset(call_token)
            _watching.reset(watch_token)

    async def stored(self) -> None:
        """Another process may resume the run as soon as its caller has the result."""
        if not self._parent:
            await self.run.stored()

    def unwind_tools(self) -> None:
        """`run_sync` stops its loop while cancelled tools are unwinding. A write among them holds locks."""
        if left := [task for task in self.tool_tasks if not task.done()]:
            left[0].get_loop().run_until_complete(asyncio.wait(left, timeout=_UNWIND_SECONDS))

    def fail(self, error: BaseException | str) -> None:
        if details := getattr(error, "run_data", None):
            self.recorder.settle(item.raw_item for item in details.new_items)
        self.recorder.abort(error)
        self.run.end(error=error)

    def conclude(self, result: RunResultBase) -> None:
        self.recorder.settle(item.raw_item for item in result.new_items)
        paused = bool(getattr(result, "interruptions", None))
        if paused:
            self.recorder.pause()
            if self._caller and self._parent:
                self._caller.held = True
                self._parent.reviews.update(self.reviews)
                self._parent.recorder.moved |= self.recorder.moved
        if not self.finished:
            with self.run.observing():
                pause = _pauses.next_pause(self._resumed, moved=self.recorder.moved)
                for holder in filter(None, (result, self._state)):
                    _pauses.save_in(holder, self.recorder, self.reviews, pause)
        if paused or self.finished or result.final_output is not None:
            self.run.end(result.final_output, paused=paused)
            if not (paused or self._parent) and self._options.has_rules and self.stage.runs_tools:
                self._report_unmatched()
        else:
            self.fail(_why_it_stopped(result))

    def _report_unmatched(self) -> None:
        agents = _sdk.agents_from(self._first)
        if any(agent.mcp_servers for agent in agents):
            report_unmatched([*self.offered, *_sdk.tool_names(agents)], self._options.rules, so_far=True)

    def conclude_stream(self, result: RunResultStreaming, task: "asyncio.Task[Any]") -> None:
        if task.cancelled():
            self.fail(_why_it_stopped(result))
        elif error := task.exception():
            self.fail(error)
        else:
            self.conclude(result)


def _new_input(given: Any) -> Any:
    if isinstance(given, list):
        return _items.new_messages(given)
    return given if isinstance(given, str) else None


def _conversation(settings: dict[str, Any]) -> object:
    with suppress(Exception):  # A session on OpenAI's servers has no id before its first use.
        if (session := settings.get("session")) is not None:
            return session.session_id
    return settings.get("conversation_id") or _items.field(settings.get("run_config"), "group_id")


def _why_it_stopped(result: Any) -> str:
    """A stream raises these to its reader, and there may be none."""
    if any(checked.output.tripwire_triggered for checked in result.input_guardrail_results):
        return "an input guardrail tripped"
    limit = getattr(result, "max_turns", None)
    if limit is not None and getattr(result, "current_turn", 0) > limit:
        return f"MaxTurnsExceeded: Max turns ({limit}) exceeded"
    return "the run was stopped before its final output"
