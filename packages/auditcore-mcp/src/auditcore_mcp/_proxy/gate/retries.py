"""Equal calls that overlap. A client that has stopped waiting may send a call again, and not say so."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from uuid import uuid4

from auditcore_mcp._proxy.wire.exchange import CALL_KEY, Exchange
from auditcore_mcp._proxy.wire.messages import Json


@dataclass(eq=False)
class Attempt:
    identity: str
    """Equal writes with one identity run once."""
    arguments: Json
    has_ended: asyncio.Event = field(default_factory=asyncio.Event)
    retries: asyncio.Event | None = None
    """The end of the call that it is taken to retry. That may come later than the gate would wait."""


class OpenCalls:
    def __init__(self, may_run_twice: Callable[[str], bool]) -> None:
        """`may_run_twice` says of a tool that it is a guarded write with no key."""
        self._may_run_twice = may_run_twice
        self._open: dict[tuple[str | None, str], list[Attempt]] = {}

    @contextmanager
    def attempt(self, exchange: Exchange, tool: str, arguments: Json) -> Iterator[Attempt]:
        attempt = Attempt(exchange.identity or uuid4().hex, arguments)
        if exchange.conversation is None or exchange.meta.get(CALL_KEY):
            yield attempt
            return
        others = self._open.setdefault((exchange.conversation, tool), [])
        earlier = next((other for other in others if other.arguments == arguments), attempt)
        if earlier.identity != attempt.identity and self._may_run_twice(tool):
            attempt = Attempt(earlier.identity, arguments, retries=earlier.has_ended)
        others.append(attempt)
        try:
            yield attempt
        finally:
            attempt.has_ended.set()
            others.remove(attempt)
            if not others:
                del self._open[exchange.conversation, tool]
