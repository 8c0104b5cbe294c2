"""`@audited`: what a node touches beyond its state."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar, cast, overload

from auditcore_langgraph._capture.nodes import NodeFrame
from auditcore_langgraph._capture.watched_state import release
from auditcore_langgraph._context.frames import ambient

F = TypeVar("F", bound=Callable[..., Any])
Names = str | Sequence[str]
_ATTRIBUTE = "__auditcore_node__"


@dataclass(frozen=True)
class Access:
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    revalidates: tuple[str, ...] = ()
    scope: tuple[str, ...] | None = None


def access_of(function: object) -> Access | None:
    return getattr(function, _ATTRIBUTE, None)


@overload
def audited(function: F, /) -> F: ...
@overload
def audited(
    *, reads: Names = (), writes: Names = (), scope: Names | None = None, revalidates: Names = ()
) -> Callable[[F], F]: ...
def audited(
    function: F | None = None,
    /,
    *,
    reads: Names = (),
    writes: Names = (),
    scope: Names | None = None,
    revalidates: Names = (),
) -> F | Callable[[F], F]:
    """Declare the resources that a node reads, writes, can reach, and reads again before it acts.

    This informs the lints and the recorded edges. It gates nothing: for that, call a `writes` function.
    """
    access = Access(
        _several(reads), _several(writes), _several(revalidates), None if scope is None else _several(scope)
    )

    def decorate(node: F) -> F:
        def synchronous(*args: Any, **kwargs: Any) -> Any:
            with _running(access, args) as (given, watched):
                return release(watched, node(*given, **kwargs))

        async def asynchronous(*args: Any, **kwargs: Any) -> Any:
            with _running(access, args) as (given, watched):
                return release(watched, await node(*given, **kwargs))

        wrapper = wraps(node)(asynchronous if inspect.iscoroutinefunction(node) else synchronous)
        setattr(wrapper, _ATTRIBUTE, access)
        return cast(F, wrapper)

    return decorate(function) if function else decorate


def _several(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


@contextmanager
def _running(access: Access, args: tuple[Any, ...]) -> Iterator[tuple[Sequence[Any], Any]]:
    """Gives the arguments to call the node with, and its state if that is watched from here."""
    node = frame.node if (frame := ambient()) else None
    if not isinstance(node, NodeFrame):
        yield args, None
        return
    for resource in (*access.reads, *access.revalidates):
        node.touch("reads", resource, "declared")
    watched = node.watch(node.given) if node.reads is None and args and args[-1] is node.given else None
    try:
        yield args if watched is None else (*args[:-1], watched), watched
    finally:
        release(watched)
    for resource in access.writes:
        node.touch("writes", resource, "declared")
