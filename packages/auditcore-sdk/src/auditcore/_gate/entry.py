"""Where a call of a decorated function enters the gate."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

from auditcore._capture.call_site import CallSite
from auditcore._capture.claiming import call_site, names_of_call
from auditcore._capture.playback import playing
from auditcore._capture.scopes import current
from auditcore._gate.call.facts import Fact, Resource, gate_is_reading
from auditcore._gate.call.pipeline import GuardedWrite
from auditcore._gate.call.playback import played
from auditcore._gate.call.snapshots import record_read
from auditcore._gate.declare.ruled import in_force
from auditcore._gate.declare.signatures import Bound
from auditcore._gate.declare.tools import ATTRIBUTE, Read, Tool, Unmarked, Write, tool_of
from auditcore._gate.running.deferred import hides_a_coroutine
from auditcore._gate.running.runners import SYNC, Async, Runner, as_raised, finish
from auditcore._inputs.templates import ToolCall
from auditcore._model.guarded import Review
from auditcore._model.threads import make_way, on_event_loop
from auditcore._model.values import detached

F = TypeVar("F", bound=Callable[..., Any])
Body = Callable[[], Any]


def gated(function: F, marked: Tool) -> F:
    async def call(runner: Runner, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        body = partial(function, *args, **kwargs)
        scope = None if gate_is_reading.get() and not isinstance(marked, Write) else current()
        unjudged = scope is None and isinstance(marked, Read)
        tool = marked if unjudged else in_force(marked, scope, names_of_call(scope, marked.name, function))
        if not isinstance(tool, Read | Write):
            return await runner.call(body)
        bound = tool.signature.bind(args, kwargs)
        if recording := playing.get():
            return await played(runner, recording, tool, bound)
        if isinstance(tool, Write):
            return await _write(tool, runner, bound, body)
        return await (_read(tool, runner, bound, body) if scope else runner.call(body))

    hidden = hides_a_coroutine(function)

    def synchronous(*args: Any, **kwargs: Any) -> Any:
        if hidden and on_event_loop():
            return asynchronous(*args, **kwargs)
        return finish(call(SYNC, args, kwargs))

    async def asynchronous(*args: Any, **kwargs: Any) -> Any:
        await make_way()
        return await call(Async(), args, kwargs)

    wrapper = wraps(function)(asynchronous if inspect.iscoroutinefunction(function) else synchronous)
    setattr(wrapper, ATTRIBUTE, marked)
    return cast(F, wrapper)


def _has_no_decorator(tool: Read | Write) -> bool:
    return tool.ruled is not None and isinstance(tool.ruled.original, Unmarked)


def _mark(site: CallSite, **marks: bool) -> None:
    if true := {name: True for name, value in marks.items() if value}:
        site.step.taken.attrs = {**(site.step.taken.attrs or {}), **true}


async def _read(read: Read, runner: Runner, bound: Bound, body: Body) -> Any:
    with call_site(read.name, read.function, "read", bound.arguments) as site:
        _mark(site, untrusted=read.untrusted, by_rules=_has_no_decorator(read))
        given = Bound(detached(bound.arguments), bound.injected)
        try:
            guard = read.guard and GuardedWrite(runner, read.guard, bound, site)
            value = await (guard.run(body) if guard else runner.call(body))
        except Exception as error:
            site.step.report(error=as_raised(error))
            raise
        site.step.report(value)
        if guard and guard.bound is not bound:  # A reviewer has changed it.
            given = guard.bound
        with site.journal.observing():
            log = site.journal.log
            resource = Resource.of(
                log, read.resource.one(ToolCall(given.arguments, site.labels, given.injected))
            )
            site.step.touches(reads=[resource.name])
            site.place.note_read(resource.tag)
            record_read(site, Fact.of(read, resource, given).found(log, value))
    if runner is not SYNC:
        await site.journal.stored()
    return value


async def _write(write: Write, runner: Runner, bound: Bound, body: Body) -> Any:
    site = None
    try:
        with call_site(write.name, write.function, "write", bound.arguments) as site:
            _mark(site, by_rules=_has_no_decorator(write))
            return await GuardedWrite(runner, write, bound, site).run(body)
    finally:
        if site and site.alone and runner is not SYNC:
            await site.journal.stored()


async def pending_review(function: object, /, *args: Any, **kwargs: Any) -> Review | None:
    """For a framework that must know before a tool starts whether to pause: rule on a call, with no effect.

    If the write would be held, its review is queued and returned, and the open tool call is marked held.
    """
    if (marked := tool_of(function)) is None or playing.get():
        return None
    tool = in_force(marked, scope := current(), names_of_call(scope, marked.name, marked.function))
    if (write := tool.guard if isinstance(tool, Read) else tool) is None:
        return None
    bound = write.signature.bind(args, kwargs)
    with call_site(
        write.name, write.function, "read" if write.only_reads else "write", bound.arguments
    ) as site:
        review = await GuardedWrite(Async(), write, bound, site).pending_review()
        if review is None:
            site.step.claimed = False  # The body is yet to run.
        return review
