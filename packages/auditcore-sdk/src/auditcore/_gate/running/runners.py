"""The gate is written once, as coroutines over a Runner. A sync caller steps them without an event loop."""

import asyncio
import inspect
import os
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from typing import Any, Protocol, TypeVar

from auditcore._model.threads import done_within, in_thread, make_way, on_event_loop

T = TypeVar("T")
_TIDYING_SECONDS = 1.0
_STORE_THREADS = 32


class Runner(Protocol):
    async def io(self, work: Callable[[], T]) -> T:
        """Do our own blocking work, after any that a cancellation left running."""

    async def tidy(self, work: Callable[[], object]) -> None:
        """As `io`, for work that must follow a cancellation too. A cancelled caller waits only briefly."""

    async def wait(self, future: Future[None], seconds: float) -> None: ...

    async def sleep(self, seconds: float) -> None: ...

    async def call(self, function: Callable[[], Any]) -> Any:
        """Call a user's function, and await what it returns if that can be awaited."""

    async def call_within(self, seconds: float, function: Callable[[], Any]) -> Any:
        """As `call`, for a function with no effects: it is abandoned with TimeoutError if it hangs."""


class _Carried(Exception):
    """Python turns a StopIteration that leaves a coroutine into a RuntimeError, so it travels in this."""


def as_raised(error: BaseException) -> BaseException:
    """The exception as the user's function raised it."""
    return error.args[0] if isinstance(error, _Carried) else error


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that uses only `SYNC`, and so never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    except _Carried as carried:
        error = as_raised(carried)
    else:
        error = AssertionError("a synchronous gate call was suspended")
    raise error


def _wants_its_own_thread(error: BaseException | None) -> bool:
    """sqlite3, Django and greenlets refuse another thread's objects. They share no type, but all say so."""
    return isinstance(error, Exception) and "thread" in str(error).lower()


def _timed_out(seconds: float) -> TimeoutError:
    return TimeoutError(f"no answer within {seconds:g} s (the read_timeout setting)")


def _on_this_thread(seconds: float, function: Callable[[], T]) -> T:
    """It cannot be abandoned here, but an answer that comes too late is not used."""
    deadline, result = time.monotonic() + seconds, function()
    if time.monotonic() > deadline:
        raise _timed_out(seconds)
    return result


async def _awaited(awaitable: Awaitable[T]) -> T:
    return await awaitable


def _settled(function: Callable[[], Any]) -> Any:
    try:
        result = function()
    except StopIteration as error:
        raise _Carried(error) from error
    if not inspect.isawaitable(result) or asyncio.isfuture(result):
        return result
    return in_thread(lambda: asyncio.run(_awaited(result))).result()


class _Sync:
    async def io(self, work: Callable[[], T]) -> T:
        return work()

    async def tidy(self, work: Callable[[], object]) -> None:
        work()

    async def wait(self, future: Future[None], seconds: float) -> None:
        wait([future], seconds)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def call(self, function: Callable[[], Any]) -> Any:
        return _settled(function)

    async def call_within(self, seconds: float, function: Callable[[], Any]) -> Any:
        future = in_thread(lambda: _settled(function))
        try:
            error = future.exception(seconds)
        except TimeoutError:
            raise _timed_out(seconds) from None
        if _wants_its_own_thread(error):
            return _on_this_thread(seconds, lambda: _settled(function))
        return future.result()


SYNC: Runner = _Sync()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Not the loop's default pool: tools that wait there for a lock could starve the lock's holder."""
    return ThreadPoolExecutor(_STORE_THREADS, thread_name_prefix="auditcore-store")


class Async:
    """One for each call, since it keeps that call's work on the store in order."""

    def __init__(self) -> None:
        self._latest: list[Future[Any]] = []

    def _submit(self, work: Callable[[], T]) -> Future[T]:
        earlier = self._latest

        def in_turn() -> T:
            wait(earlier)
            return work()

        self._latest = [future := in_thread(in_turn, _pool(os.getpid()))]
        return future

    async def io(self, work: Callable[[], T]) -> T:
        result = await asyncio.wrap_future(self._submit(work))
        await make_way()
        return result

    async def tidy(self, work: Callable[[], object]) -> None:
        future = self._submit(work)
        if (
            task := on_event_loop() and asyncio.current_task()
        ):  # A coroutine that is being collected has none.
            await done_within(future, _TIDYING_SECONDS if task.cancelling() else None)

    async def wait(self, future: Future[None], seconds: float) -> None:
        await done_within(future, seconds)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def call(self, function: Callable[[], Any]) -> Any:
        result = function()
        return await result if inspect.isawaitable(result) else result

    async def call_within(self, seconds: float, function: Callable[[], Any]) -> Any:
        try:
            async with asyncio.timeout(seconds) as limit:
                if inspect.iscoroutinefunction(function):
                    return await function()
                try:
                    result = await asyncio.wrap_future(in_thread(function))
                except Exception as error:
                    if not _wants_its_own_thread(error):
                        raise
                    result = _on_this_thread(seconds, function)
                return await result if inspect.isawaitable(result) else result
        except TimeoutError:
            if limit.expired():
                raise _timed_out(seconds) from None
            raise
