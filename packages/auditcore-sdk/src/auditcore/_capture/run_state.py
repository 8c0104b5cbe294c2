"""What all the scopes of one run share."""

import threading

from auditcore._capture.journal import Journal
from auditcore._capture.steps import StepRecord
from auditcore._capture.turns import Turns
from auditcore._log.outbox import settle
from auditcore._log.reading.traces import read_trace
from auditcore._model.trace import Trace


class RunState:
    def __init__(self, run_id: str) -> None:
        self.id = run_id
        self.journal = Journal()
        self.turns = Turns()
        self.mutex = threading.Lock()
        self.prompts: set[str] = set()
        self.open_calls: dict[StepRecord, None] = {}
        self.resumed = self.has_fallen_back = False
        self.earlier: Trace | None = None

    def recorded_earlier(self) -> Trace | None:
        """For a resumed run, it reads the store once."""
        if self.resumed and self.earlier is None:
            with self.journal.observing():
                settle()
                self.earlier = read_trace(self.journal.log, self.id)
        return self.earlier
