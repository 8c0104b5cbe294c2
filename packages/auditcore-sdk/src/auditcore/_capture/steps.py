"""A step's event, filled in by the adapter around a tool and by the gate inside it."""

import time
from collections.abc import Iterable, Mapping
from typing import Any

from auditcore._capture.journal import Journal
from auditcore._log.payloads import StepTaken
from auditcore._model.errors import Refusal, describe
from auditcore._model.trace import Effect


class StepRecord:
    """No method raises: a failure warns, and marks the run incomplete."""

    def __init__(self, journal: Journal, kind: str, name: str | None) -> None:
        self.id, self.number = journal.next_step()
        self.taken = StepTaken(kind=kind, name=name, started_at=time.time())
        self.claimed = False
        """A decorated function has taken it for its own."""
        self._journal = journal
        self._deps: dict[tuple[str, str, str | None], None] = {}

    def declare(self, effect: Effect, arguments: Mapping[str, Any]) -> None:
        self.claimed, self.taken.effect = True, effect
        with self._journal.observing():
            self.taken.args = self._journal.log.conceal(arguments)

    def report(
        self, result: Any = None, error: BaseException | str | None = None, status: str | None = None
    ) -> None:
        with self._journal.observing():
            log, taken = self._journal.log, self.taken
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

    def dependencies(self) -> list[list[str | None]]:
        scrub = self._journal.log.scrub
        return [[step, grade, resource and scrub(resource)] for step, grade, resource in self._deps]
