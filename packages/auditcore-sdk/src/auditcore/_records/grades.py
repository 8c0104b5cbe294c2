"""Saying afterwards how a run turned out."""

from auditcore._gate.recovery.resolve import person
from auditcore._log.events import Draft, Kind
from auditcore._log.opening import existing_log
from auditcore._log.outbox import outbox_of
from auditcore._log.payloads import Said
from auditcore._log.reading.traces import find_run
from auditcore._model.errors import InputError


def grade(run: str, *, passed: bool, by: str | None = None, reason: str | None = None) -> str:
    """Record whether a run in the configured store did its job, which sets `Trace.passed`.

    The latest grade counts. `run` is its id, or the start of that. Returns the whole id.
    """
    if passed not in (True, False):
        raise InputError(f"passed must be True or False, not {passed!r}")
    log = existing_log()
    outbox_of(log).flush()
    run = find_run(log, run)
    if reason and any(event.erased for event in log.events(run=run)):
        raise InputError(f"run {run} was erased, so no later erasure would find a reason: give none")
    said = Said(by=log.scrub(person(by)), detail=reason and log.scrub(reason))
    log.append([Draft(Kind.RUN_PASSED if passed else Kind.RUN_FAILED, run, said.content)], durable=True)
    return run
