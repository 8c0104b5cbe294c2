"""The open run of each conversation."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from auditcore.adapter import Run, open_run
from auditcore_mcp._proxy.wire.exchange import Exchange

IDLE_SECONDS = 30 * 60


@dataclass
class _Open:
    run: Run
    calls: int = 0
    expiry: asyncio.TimerHandle | None = None


class Conversations:
    def __init__(self, rules: str | None, labels: Mapping[str, str]) -> None:
        self._rules, self._labels = rules, labels
        self._open: dict[str, _Open] = {}
        self._last_ended: Run | None = None

    @contextmanager
    def run_of(self, exchange: Exchange, server: str) -> Iterator[Run]:
        """A call with no conversation is a run of its own. One that a client names ends when it is idle."""
        name = exchange.conversation
        if name is None:
            run = self._begin(server, None)
            try:
                yield run
            finally:
                self._end(run)
            return
        exchange.is_first_call = name not in self._open
        entry = self._open.get(name) or self._open.setdefault(name, _Open(self._begin(server, name)))
        entry.calls += 1
        if entry.expiry:
            entry.expiry.cancel()
        try:
            yield entry.run
        finally:
            entry.calls -= 1
            if not entry.calls and name != exchange.connection:
                entry.expiry = asyncio.get_running_loop().call_later(IDLE_SECONDS, self.end, name)

    def end(self, name: str, error: str | None = None) -> None:
        if entry := self._open.pop(name, None):
            self._end(entry.run, error)

    async def close(self) -> None:
        for name in list(self._open):
            self.end(name)
        if self._last_ended:
            await self._last_ended.stored()

    def _begin(self, server: str, name: str | None) -> Run:
        return open_run(
            server, conversation=name, labels=self._labels, framework="mcp", nest=False, rules=self._rules
        )

    def _end(self, run: Run, error: str | None = None) -> None:
        run.end(error=error)
        self._last_ended = run
