"""`instrument`: a copy of a graph that opens a run for each call."""

import asyncio
import copy
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from functools import cache
from os import PathLike
from typing import Any, TypeVar, cast
from uuid import uuid4

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.types import Command, StateSnapshot

from auditcore import InputError
from auditcore.adapter import rule_file
from auditcore_langgraph import _private
from auditcore_langgraph._capture.handler import follower, starting
from auditcore_langgraph._capture.store import watched_store
from auditcore_langgraph._capture.updates import merged
from auditcore_langgraph._capture.watched_graph import watched
from auditcore_langgraph._context.frames import ambient
from auditcore_langgraph._context.options import (
    Call,
    Graph,
    Labels,
    Options,
    Refusals,
    ReviewMode,
    Undeclared,
)
from auditcore_langgraph._context.rivals import ORIGIN, origin_of
from auditcore_langgraph._fallback import fallback_for, is_agent
from auditcore_langgraph._gate.reviews import (
    own_approvals,
    require_same_calls,
    review_of,
    settle,
    settle_nested,
    waiting_in,
)
from auditcore_langgraph._ruling import prepare

App = TypeVar("App", bound=Graph)
_FORGET_LAST_ANSWER = [(_private.RESUME, None)], _private.NO_TASK
"""LangGraph keeps a plain resume value until the next plain one. A review is resumed by id, so the answer to
an earlier question of the node would be given again to a later one."""


def instrument(
    app: App,
    *,
    labels: Labels | None = None,
    undeclared: Undeclared = "allow",
    review: ReviewMode = "pause",
    name: str | None = None,
    refusals: Refusals = "raise",
    rules: str | PathLike[str] | None = None,
    fallback: BaseChatModel | str | None = None,
    on_finding: Callable[[Any, Any], object] | None = None,
) -> App:
    """A copy of a compiled graph, agent or entrypoint that records its runs and gives the gate its context.

    `labels` is a mapping, or a function of `(config)` or `(config, context)`. `undeclared="block"` refuses
    tools that have neither `reads` nor `writes`. With `review="queue"`, a held write does not interrupt the
    graph: the model is told that it waits. `name` is the run's, by default the graph's. With
    `refusals="return"`, a node that calls `tool.invoke(call["args"])` gets a refusal as the tool's result.
    `rules` is a rule file, which gates tools by name; by default, the `rules` setting. Once a rule with
    `else: fallback` refuses a call, the run's turns go to `fallback`. That needs `create_agent`.
    `on_finding(finding, run)` is called, in another thread, with each finding as it comes to light.
    """
    options = Options(
        labels,
        None,
        undeclared,
        review,
        name,
        None if rules is None else rule_file(rules),
        refusals,
        fallback=None if fallback is None else fallback_for(require_graph(app), fallback),
        on_finding=on_finding,
    )
    if isinstance(app, Instrumented):
        options = options.over(app._auditcore)
        if options == app._auditcore:
            return app
    instrumented = with_options(app, options)
    prepare(instrumented, options)
    if is_agent(instrumented):  # The agents inside any other graph may have fallbacks of their own.
        options.report_missing_fallback()
    return cast(App, instrumented)


def with_options(app: object, options: Options) -> "Instrumented":
    graph = require_graph(app)
    _private.check(graph)
    twin = watched(graph)
    if not isinstance(twin, Instrumented):
        twin.__class__ = _mixed(Instrumented, type(graph))
    instrumented = cast(Instrumented, twin)
    instrumented._auditcore = options
    if isinstance(builder := getattr(graph, "builder", None), StateGraph):
        vars(instrumented)["builder"] = _instrumenting(builder, options)
    return instrumented


def require_graph(app: object) -> Graph:
    if isinstance(app, Pregel):
        return app
    if isinstance(app, StateGraph):
        raise InputError("this StateGraph is not compiled: pass what its compile() returns")
    raise InputError(
        f"expected a compiled graph, an agent or an entrypoint, not a {type(app).__name__}. "
        "For any other runnable, put an AuditCallbackHandler in its callbacks."
    )


@cache
def _mixed(ours: type, base: type) -> type:
    return type(base.__name__, (ours, base), {"__module__": __name__})


class _Builder(StateGraph[Any, Any, Any, Any]):
    """`app.builder.compile(checkpointer=...)` is a common way to copy an app."""

    _auditcore: Options

    def compile(self, *args: Any, **kwargs: Any) -> Any:
        return with_options(super().compile(*args, **kwargs), self._auditcore)


def _instrumenting(builder: Any, options: Options) -> Any:
    twin = copy.copy(builder)
    if not isinstance(twin, _Builder):
        twin.__class__ = _mixed(_Builder, cast(type, type(builder)))
    twin._auditcore = options
    return twin


class Instrumented(Pregel[Any, Any, Any, Any]):
    """`invoke`, `batch` and the event streams all go through `stream` or `astream`."""

    _auditcore: Options

    def copy(self, update: dict[str, Any] | None = None) -> Any:
        twin = super().copy(update)
        twin._auditcore, twin.store = self._auditcore, watched_store(twin.store)
        return twin

    def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[Any]:
        call = self._call(config, kwargs)
        if _takes_up_thread(input, call):
            snapshot = self.get_state(call.config)
            input = _resume(input, call, snapshot)
            if _waits_for_review(snapshot):
                self._saver(call).put_writes(snapshot.config, *_FORGET_LAST_ANSWER)
        elif answers := _answers_from_outside(call):
            settle_nested(answers)
        starting.set(call)
        try:
            yield from super().stream(input, _followed(config, call), **kwargs)
        finally:
            _forget(call)

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        call = self._call(config, kwargs)
        if _takes_up_thread(input, call):
            snapshot = await self.aget_state(call.config)
            input = await asyncio.to_thread(_resume, input, call, snapshot)
            if _waits_for_review(snapshot):
                await self._saver(call).aput_writes(snapshot.config, *_FORGET_LAST_ANSWER)
        elif answers := _answers_from_outside(call):
            await asyncio.to_thread(settle_nested, answers)
        if call.resumes and not ambient():
            await asyncio.to_thread(call.paused_run)
        call.afterwards = []
        starting.set(call)
        try:
            stream: Any = super().astream(input, _followed(config, call), **kwargs)
            async with aclosing(stream):
                async for chunk in stream:
                    yield chunk
        finally:
            _forget(call)
            if call.run:
                await call.run.stored()
        for work in call.afterwards:
            await asyncio.to_thread(work)

    def _call(self, config: RunnableConfig | None, kwargs: dict[str, Any]) -> Call:
        whole = _private.ensure_config(self.config, config)
        resumes = bool(whole["configurable"].get(_private.RESUMING))
        call = Call(self._auditcore, whole, kwargs.get("context"), self, resumes)
        has_thread = (
            isinstance(self._saver(call), BaseCheckpointSaver) and "thread_id" in whole["configurable"]
        )
        is_subgraph = _private.SEND in whole["configurable"]
        call.origin = uuid4().hex if has_thread and not is_subgraph else None
        return call

    def _saver(self, call: Call) -> Any:
        """A server gives the checkpointer in the config."""
        return call.config["configurable"].get(_private.CHECKPOINTER, self.checkpointer)


def _takes_up_thread(input: Any, call: Call) -> bool:
    return call.origin is not None and (input is None or isinstance(input, Command))


def _answers_from_outside(call: Call) -> Any:
    """Those that a graph around this one was resumed with, unless that is instrumented and has read them."""
    return None if ambient() else call.config["configurable"].get(_private.RESUME_MAP)


def _forget(call: Call) -> None:
    """For a call that failed before its first callback."""
    if starting.get() is call:
        starting.set(None)


def _waits_for_review(snapshot: StateSnapshot) -> bool:
    return any(map(review_of, waiting_in(snapshot)))


def _resume(input: Any, call: Call, snapshot: StateSnapshot) -> Any:
    answers = isinstance(input, Command) and input.resume is not None
    call.edited = (snapshot.metadata or {}).get("source") == "update"
    travels = call.config["configurable"].get("checkpoint_id") and not call.edited
    call.resumes = answers or not travels
    if call.resumes and snapshot.tasks:
        call.origin = origin_of(snapshot) or call.origin
    if isinstance(input, Command):
        require_same_calls(merged(input), snapshot)
    if answers:
        input, call.answers = settle(input, waiting_in(snapshot))
        call.approvals = own_approvals(waiting_in(snapshot), call.answers)
    return input


def _followed(config: RunnableConfig | None, call: Call) -> RunnableConfig:
    callbacks = (config or {}).get("callbacks")
    if isinstance(callbacks, BaseCallbackManager):
        callbacks = callbacks.copy()
        callbacks.add_handler(follower())
    else:
        callbacks = [*(callbacks or ()), follower()]
    followed: RunnableConfig = {**(config or {}), "callbacks": callbacks}
    if call.origin:
        followed["metadata"] = {**(followed.get("metadata") or {}), ORIGIN: call.origin}
    return followed
