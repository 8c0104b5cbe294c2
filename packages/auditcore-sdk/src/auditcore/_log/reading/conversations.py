"""What was said and done in a conversation before a call was held."""

from auditcore._inputs.filters import RunFilter
from auditcore._log.events import Event
from auditcore._log.log import Log
from auditcore._log.payloads import Labelled
from auditcore._log.reading.search import newest_first
from auditcore._log.reading.traces import read_trace
from auditcore._model.trace import Step


def steps_before(log: Log, asked: Event, limit: int) -> list[Step]:
    """Tenants may use the same conversation id, so a run of another tenant is left out."""
    trace, named = read_trace(log, asked.run), Labelled.of(asked)
    ids = trace.attrs["step_ids"]
    steps = trace.steps[: ids.index(asked.step) + 1] if asked.step in ids else trace.steps
    if named.conversation:
        for run in newest_first(log, RunFilter(conversation=named.conversation, after=asked.run)):
            if len(steps) >= limit:
                break
            earlier = read_trace(log, run)
            if earlier.labels.get("tenant") in (None, named.labels.get("tenant")):
                steps = earlier.steps + steps
    return steps[-limit:]
