"""Results whose effects are yet to come. A write is not over until they have."""

import asyncio
import contextlib
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import islice
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from auditcore._gate.running.answers import Verbatim
from auditcore._gate.running.runners import SYNC, Runner
from auditcore._log.payloads import Form
from auditcore._model.errors import InputError
from auditcore._model.threads import promise

_MOST_ITEMS = 1_000_000
_RUNS_A_LOOP = frozenset({"run", "run_until_complete", "run_sync", "run_coroutine_threadsafe", "result"})


@dataclass(frozen=True)
class Finished:
    value: Any
    form: Form | None = None
    """What the body returned in the value's place, and so what its caller expects."""
    future: Any = None
    message: Any = None
    """What carried the value, if the body returned a `Verbatim`."""

    def as_expected(self) -> Any:
        if self.message is not None:
            return Verbatim(self.value, self.message)
        if self.future is not None:
            return self.future
        if self.form == "iterator":
            return (item for item in self.value)
        if self.form == "async_iterator":
            return _one_by_one(self.value)
        if self.form is None:
            return self.value
        future = promise()
        future.set_result(self.value)
        return future if self.form == "future" else _Ready(self.value)


@dataclass(frozen=True)
class _Ready:
    value: Any

    def __await__(self) -> Any:
        yield from ()
        return self.value


async def _one_by_one(items: list[Any]) -> AsyncIterator[Any]:
    for item in items:
        yield item


async def to_its_end(runner: Runner, body: Callable[[], Any]) -> Finished:
    """Call a write's body, and whatever it leaves to be done later."""
    result = await runner.call(body)
    if isinstance(result, Verbatim):
        return Finished(result.value, message=result.message)
    if isinstance(result, GeneratorType | map | filter | zip | enumerate) or _is_from("itertools", result):
        return Finished(
            await runner.call(lambda: _bounded(list(islice(result, _MOST_ITEMS + 1)))), "iterator"
        )
    if isinstance(result, AsyncGeneratorType):
        return Finished(await runner.call(lambda: _collected(result)), "async_iterator")
    if isinstance(result, Future):
        wait = result.result if runner is SYNC else lambda: asyncio.wrap_future(result)
        return Finished(await runner.call(wait), "future", result)
    if asyncio.isfuture(result) and runner is SYNC:
        if result.cancel():
            raise InputError("a sync write returned a task, which the gate cannot wait for: make it async")
        return Finished(result.result(), "awaitable", result)
    if inspect.isawaitable(result):
        future = result if asyncio.isfuture(result) else None
        return Finished((await to_its_end(runner, lambda: result)).value, "awaitable", future)
    if _is_from(contextlib.__name__, result) and hasattr(result, "gen"):
        raise InputError("a write returned a context manager, whose body would run after the gate had closed")
    return Finished(result)


def _is_from(module: str, value: object) -> bool:
    return type(value).__module__ == module


def _bounded(items: list[Any]) -> list[Any]:
    if len(items) > _MOST_ITEMS:
        raise InputError(f"a write returned an iterator of more than {_MOST_ITEMS:,} items")
    return items


async def _collected(source: AsyncIterator[Any]) -> list[Any]:
    items: list[Any] = []
    async for item in source:
        items.append(item)
        _bounded(items)
    return items


def hides_a_coroutine(function: Callable[..., Any]) -> bool:
    """Whether it is an async function behind plain decorators, none of which runs an event loop for it."""
    for layer in _layers(function):
        if inspect.iscoroutinefunction(layer):
            return True
        if not inspect.isfunction(layer) or _RUNS_A_LOOP.intersection(_names(layer.__code__)):
            return False
    return False


def _names(code: Any) -> Iterator[str]:
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _names(inner)


def _layers(function: Any) -> Iterator[Any]:
    while function:
        yield function
        function = getattr(function, "__wrapped__", None)
