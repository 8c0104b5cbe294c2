"""Which model turn asked for a tool call, also when the turn was in another process."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from auditcore._log.events import Kind
from auditcore._log.index import term
from auditcore._log.log import Log
from auditcore._model.sameness import fingerprint
from auditcore._model.values import encode


class ToolRequest(NamedTuple):
    """A call that a model asked for."""

    id: str
    name: str
    args: Any


class Turn(NamedTuple):
    run: str
    step: str
    seen_upto: int
    """The size of the log when the turn began. The model cannot have seen a read recorded later."""


def _names(log: Log, conversation: str, request: ToolRequest) -> tuple[str, str]:
    """The exact name of a request and the loose one: providers reuse ids, and people edit arguments."""
    exact = log.tag("request", conversation, request.id, request.name, fingerprint(encode(request.args)))
    return exact, log.tag("request", conversation, request.id)


class Turns:
    def __init__(self) -> None:
        self._by_name: dict[str, Turn] = {}

    def note(self, log: Log, conversation: str, turn: Turn, requests: Iterable[ToolRequest]) -> list[str]:
        """Returns names for the turn's envelope. There they outlast erasure, as default keys must."""
        names = {name: turn for asked in requests if asked.id for name in _names(log, conversation, asked)}
        self._by_name.update(names)
        return list(names)

    def find(self, log: Log, conversation: str, request: ToolRequest) -> Turn | None:
        names = _names(log, conversation, request)
        for name in names:
            if turn := self._by_name.get(name):
                return turn
        for name in names:
            for event in log.newest(term("key", name)):
                if event.kind == Kind.STEP and event.step:
                    return Turn(event.run, event.step, log.vouch(event).content.get("seen_upto", 0))
        return None
