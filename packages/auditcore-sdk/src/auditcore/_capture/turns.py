"""Which model turn asked for a tool call, also when the turn was in another process."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from auditcore._log.events import Kind
from auditcore._log.index import term
from auditcore._log.log import Log, Survey, Wanted
from auditcore._log.outbox import Entry
from auditcore._log.payloads import StepTaken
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
    began: Entry
    """A mark of how far the log had come. The model cannot have seen a read recorded later."""
    model: str | None


def _names(log: Log, conversation: str, request: ToolRequest) -> tuple[str, str]:
    """The exact name of a request and the loose one: providers reuse ids, and people edit arguments."""
    exact = log.tag("request", conversation, request.id, request.name, fingerprint(encode(request.args)))
    return exact, log.tag("request", conversation, request.id)


class TurnQuery:
    """For a turn that only the store knows. It is asked when the answer is needed, and off any event loop."""

    def __init__(self, log: Log, names: Iterable[str]) -> None:
        self._log = log
        self.wanted = [Wanted(term("key", name), 1) for name in names]

    def answer(self, survey: Survey) -> Turn | None:
        for event in (event for wanted in self.wanted for event in survey.events[wanted]):
            if event.kind == Kind.STEP and event.step:
                taken = StepTaken.of(self._log.vouch(event))
                return Turn(event.run, event.step, Entry(position=taken.seen_upto), taken.model)
        return None


class Turns:
    def __init__(self) -> None:
        self._by_name: dict[str, Turn] = {}

    def note(self, log: Log, conversation: str, turn: Turn, requests: Iterable[ToolRequest]) -> list[str]:
        """Returns names for the turn's envelope. There they outlast erasure, as default keys must."""
        names = {name: turn for asked in requests if asked.id for name in _names(log, conversation, asked)}
        self._by_name.update(names)
        return list(names)

    def find(self, log: Log, conversation: str, request: ToolRequest) -> Turn | TurnQuery:
        names = _names(log, conversation, request)
        return next(filter(None, map(self._by_name.get, names)), None) or TurnQuery(log, names)
