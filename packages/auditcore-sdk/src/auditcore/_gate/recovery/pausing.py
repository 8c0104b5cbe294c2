"""Holding writes in every worker, and letting them go again."""

from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import chain, islice

from auditcore._gate.call.facts import Resource
from auditcore._gate.recovery.resolve import person
from auditcore._inputs.templates import Name
from auditcore._log.events import Draft, Kind
from auditcore._log.index import term
from auditcore._log.log import Log
from auditcore._log.opening import existing_log
from auditcore._log.payloads import PauseOrder, WriteCall
from auditcore._log.reading import pauses
from auditcore._model.errors import AuditError, InputError, suggestion, warn

_CALLS = (Kind.INTENT, Kind.REVIEW, Kind.VERDICT)
_RECENT = 500


def pause(
    *,
    reason: str,
    tool: str | None = None,
    resource: str | None = None,
    model: str | None = None,
    by: str | None = None,
) -> None:
    """Hold every write for review; or those of a tool, those that write or rely on a resource, or a model's.

    It is in force in every worker before its next write. `tool` and `model` may be globs.
    """
    if not reason.strip():
        raise InputError("a pause needs a reason")
    log = existing_log()
    _record(log, Kind.PAUSED, _order(log, tool, resource, model), by, reason)
    if tool:
        with suppress(AuditError):  # The pause is in force, whatever happens here.
            _warn_if_unknown(log, tool.strip())


def _warn_if_unknown(log: Log, tool: str) -> None:
    if next(log.newest(term("tool", tool)), None):
        return
    recent = (islice(log.newest(term("kind", kind), page=_RECENT), _RECENT) for kind in _CALLS)
    calls = [WriteCall.of(event) for event in chain(*recent) if not event.erased]
    names = {name for call in calls for name in (call.tool, call.rules_tool) if name}
    if not any(fnmatchcase(name, tool) for name in names):
        advice = f"; {suggestion(tool, names)}" if names else ""
        warn(
            f"the pause is in force, but the store knows of no tool {tool!r}, so it may hold nothing{advice}"
        )


def unpause(
    *,
    tool: str | None = None,
    resource: str | None = None,
    model: str | None = None,
    by: str | None = None,
    reason: str | None = None,
) -> None:
    """Lift the pause that was given with the same name. The writes that it held stay in the review queue."""
    log = existing_log()
    order, in_force = _order(log, tool, resource, model), pauses.pauses(log)
    if order.tag not in {found.tag for found in in_force}:
        raise InputError(f"that is not paused; {'; '.join(map(str, in_force)) or 'nothing is'}")
    _record(log, Kind.UNPAUSED, order, by, reason)


def _order(log: Log, tool: str | None, resource: str | None, model: str | None) -> PauseOrder:
    given = [name.strip() for name in (tool, resource, model) if name is not None]
    if len(given) > 1 or not all(given):
        raise InputError("name one tool, resource or model; or none, for everything")
    if resource:
        name, tag = Resource.of(log, Name((("", given[0]),)))
        return PauseOrder(scope="resource", name=name, tag=tag)
    order = PauseOrder(
        scope="tool" if tool else "model" if model else "everything", name=next(iter(given), None)
    )
    order.tag = log.tag("pause", order.scope, *given)
    return order


def _record(log: Log, kind: Kind, order: PauseOrder, by: str | None, reason: str | None) -> None:
    order.by, order.detail = log.scrub(person(by)), reason and log.scrub(reason)
    log.append([Draft(kind, pauses.RUN, order.content, keys=[pauses.KEY])], durable=True)
