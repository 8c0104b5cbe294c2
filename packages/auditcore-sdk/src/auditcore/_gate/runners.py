"""The gate is written once, as coroutines over a Runner. A sync caller steps them without an event loop."""

import asyncio
import contextvars
import inspect
import os
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Runner(Protocol):
    async def io(self, work: Callable[[], T]) -> T:
        """Do our own blocking work. It has finished when this returns or raises, even by a cancellation."""

    async def sleep(self, seconds: float) -> None: ...

    async def call(self, function: Callable[[], Any]) -> Any:
        """Call a user's function, and await what it returns if that can be awaited."""

    async def call_within(self, seconds: float, function: Callable[[], Any]) -> Any:
        """As `call`, for a function with no effects: it is abandoned with TimeoutError if it hangs."""


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that uses only `SYNC`, and so never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    raise AssertionError("a synchronous gate call was suspended")


def _in_thread(function: Callable[[], T]) -> Future[T]:
    """A daemon thread, since a pool's would keep the process alive for as long as the function hangs."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(
        target=contextvars.copy_context().run, args=[work], daemon=True, name="auditcore"
    ).start()
    return future


def _wants_its_own_thread(error: BaseException | None) -> bool:
    """sqlite3, Django and greenlets refuse objects from another thread, and all say so."""
    return isinstance(error, Exception) and "thread" in str(error).lower()


def _timed_out(seconds: float) -> TimeoutError:
    return TimeoutError(f"no answer within {seconds:g} s (the read_timeout setting)")


async def _awaited(awaitable: Awaitable[T]) -> T:
    return await awaitable


def _settled(function: Callable[[], Any]) -> Any:
    result = function()
    if not inspect.isawaitable(result):
        return result
    return _in_thread(lambda: asyncio.run(_awaited(result))).result()


class _Sync:
    async def io(self, work: Callable[[], T]) -> T:
        return work()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def call(self, function: Callable[[], Any]) -> Any:
        return _settled(function)

    async def call_within(self, seconds: float, function: Callable[[], Any]) -> Any:
        future = _in_thread(lambda: _settled(function))
        try:
            error = future.exception(seconds)
        except TimeoutError:
            raise _timed_out(seconds) from None
        return _settled(function) if _wants_its_own_thread(error) else future.result()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Not the loop's default pool: tools that wait there for a lock could starve the lock's holder."""
    return ThreadPoolExecutor(8, thread_name_prefix="auditcore-store")


class _Async:
    async def io(self, work: Callable[[], T]) -> T:
        future = _pool(os.getpid()).submit(contextvars.copy_context().run, work)
        waiting = asyncio.wrap_future(future)
        try:
            return await asyncio.shield(waiting)
        except asyncio.CancelledError:
            waiting.add_done_callback(lambda done: done.cancelled() or done.exception())
            wait([future])
            raise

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
                    result = await asyncio.wrap_future(_in_thread(function))
                except Exception as error:
                    if not _wants_its_own_thread(error):
                        raise
                    result = function()
                return await result if inspect.isawaitable(result) else result
        except TimeoutError:
            if limit.expired():
                raise _timed_out(seconds) from None
            raise


SYNC: Runner = _Sync()
ASYNC: Runner = _Async()
