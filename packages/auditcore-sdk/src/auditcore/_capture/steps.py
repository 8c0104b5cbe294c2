"""A step's event, filled in by the adapter around a tool and by the gate inside it."""

import re
import time
from collections.abc import Iterable, Mapping
from inspect import unwrap
from typing import TYPE_CHECKING, Any

from auditcore._capture.journal import Journal
from auditcore._log.payloads import StepTaken
from auditcore._model.errors import Refusal, describe
from auditcore._model.trace import Effect

if TYPE_CHECKING:
    from auditcore._capture.notes import Notes


class StepRecord:
    """No method raises: a failure warns, and marks the run incomplete."""

    def __init__(self, journal: Journal, kind: str, name: str | None, body: object) -> None:
        self.id, self.number = journal.next_step()
        self.taken = StepTaken(kind=kind, name=name, started_at=time.time())
        self.claimed = False
        """A decorated function has taken it for its own."""
        self.arguments: Any = None
        self.result: Any = None
        """Both as they were given, for the rules."""
        self._journal, self._body = journal, body
        self._deps: dict[tuple[str, str, str | None], None] = {}

    def is_for(self, name: str, function: Any) -> bool:
        """Whether this is that function's own call. A tool that only wraps it says so by having its name."""
        if self.claimed or self.taken.kind != "tool_call":
            return False
        if function and callable(self._body) and unwrap(self._body) is unwrap(function):
            return True
        return _letters(self.taken.name or "") == _letters(name)

    def declare(self, effect: Effect, arguments: Mapping[str, Any]) -> None:
        self.claimed, self.taken.effect, self.arguments = True, effect, arguments
        with self._journal.observing():
            self.taken.args = self._journal.log.conceal(arguments)

    def report(
        self, result: Any = None, error: BaseException | str | None = None, status: str | None = None
    ) -> None:
        with self._journal.observing():
            log, taken, self.result = self._journal.log, self.taken, result
            text = describe(error) if isinstance(error, BaseException) else error
            taken.result, taken.error = log.conceal(result), text and log.scrub(text)
            taken.status = status or (
                error.status if isinstance(error, Refusal) else "ok" if error is None else "error"
            )

    def touches(self, *, reads: Iterable[str] = (), writes: Iterable[str] = ()) -> None:
        with self._journal.observing():
            scrub, taken = self._journal.log.scrub, self.taken
            if reads:
                taken.reads = list(dict.fromkeys([*taken.reads, *map(scrub, reads)]))
            if writes:
                taken.writes = list(dict.fromkeys([*taken.writes, *map(scrub, writes)]))

    def rests_on(self, step: str, resource: str | None, grade: str = "observed") -> None:
        self._deps[step, grade, resource] = None

    def notes(self, notes: "Notes", *, is_users: bool) -> list[str]:
        """What the finished step adds to its conversation. The gate's own events tell that a write began."""
        taken, name = self.taken, self.taken.name or ""
        if taken.kind == "message":
            marks = taken.attrs or {}
            if not is_users or marks.get("relayed"):
                return []
            return notes.of_message(self.result, standing=bool(marks.get("standing")))
        if taken.kind != "tool_call" or (
            taken.error and taken.status in ("blocked", "held", "undone", "duplicate")
        ):
            return []
        effect: bool | None
        if taken.effect == "write":
            began, effect = [], taken.status in ("ok", "duplicate") or None
        else:
            succeeded = taken.status in ("ok", "duplicate") and "failed" not in (taken.attrs or ())
            effect = notes.had_effect(name, self.result, None if succeeded else taken.error or "it failed")
            began = [] if effect is False else notes.of_start(name, self.arguments)
        trusted = not {"handoff", "delegate", "untrusted"} & set(taken.attrs or ())
        return began + (
            notes.of_success(name, self.arguments, self.result, trusted=trusted) if effect else []
        )

    def dependencies(self) -> list[list[str | None]]:
        scrub = self._journal.log.scrub
        return [[step, grade, resource and scrub(resource)] for step, grade, resource in self._deps]


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()
