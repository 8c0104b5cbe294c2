"""Work in another thread, and waiting for it without stopping an event loop."""

import asyncio
import contextvars
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

T = TypeVar("T")
SLICE_SECONDS = 0.01
_slices: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, float] = weakref.WeakKeyDictionary()


def on_event_loop() -> bool:
    return asyncio._get_running_loop() is not None


def promise() -> Future[Any]:
    """A future that a waiter's cancellation does not cancel."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future


def in_thread(function: Callable[[], T], pool: Executor | None = None) -> Future[T]:
    """By default in a daemon thread: a pool's keeps the process alive for as long as the function hangs."""
    future, context = promise(), contextvars.copy_context()

    def work() -> None:
        try:
            future.set_result(context.run(function))
        except StopIteration as error:  # An event loop's future cannot hold one.
            future.set_exception(RuntimeError(repr(error)))
        except BaseException as error:
            future.set_exception(error)

    if pool:
        pool.submit(work)
    else:
        threading.Thread(target=work, daemon=True, name="auditcore").start()
    return future


async def done_within(future: Future[Any], seconds: float | None) -> None:
    """Wait for a `promise`, and go on without it if it takes longer."""
    waiting = asyncio.wrap_future(future)
    try:
        await asyncio.wait([waiting], timeout=seconds)
    finally:
        waiting.cancel()
    await make_way()


async def make_way() -> None:
    """A loop runs all its ready tasks before it looks at timers and sockets. A crowd of ours takes turns."""
    if loop := asyncio._get_running_loop():
        while (began := _slices.get(loop)) and time.monotonic() - began > SLICE_SECONDS:
            await asyncio.sleep(0)
        if not began:
            _slices[loop] = time.monotonic()
            loop.call_soon(_slices.pop, loop, None)
