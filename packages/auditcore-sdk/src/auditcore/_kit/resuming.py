"""Going on with a run whose id the framework has kept."""

from contextlib import suppress

from auditcore._log.opening import current_log
from auditcore._log.outbox import settle
from auditcore._log.reading.traces import read_trace
from auditcore._model.errors import AuditError
from auditcore._model.trace import Trace


def fetch_run(run_id: str) -> Trace | str:
    """What to give `open_run(resume=...)`, from a thread. If it cannot be read, the id: that reports why."""
    with suppress(AuditError):
        settle()
        return read_trace(current_log(), run_id)
    return run_id
