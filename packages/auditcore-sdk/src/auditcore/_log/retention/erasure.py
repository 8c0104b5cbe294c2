"""Which runs an erasure reaches: one subject's, or all that are older than a date."""

import re
import time
from dataclasses import dataclass
from math import inf

from auditcore._inputs.filters import RunFilter
from auditcore._log.events import Kind
from auditcore._log.log import Log
from auditcore._log.payloads import Labelled
from auditcore._log.reading.search import find
from auditcore._log.retention.tombstones import (
    CHAT,
    LABELLED,
    NEVER_ERASED,
    Eraser,
    Erasure,
    Kept,
    Order,
    label_values,
)
from auditcore._model.errors import InputError


def erase(
    log: Log, subject: str, order: Order, *, tenant: str | None = None, shared: bool = False
) -> Erasure:
    """Erase the runs labelled with this subject. Unless `shared`, those that name others too stay."""
    if not subject.strip():
        raise InputError("--subject is empty")
    if re.search(rf"(?<!\w){re.escape(subject)}(?!\w)", f"{order.by} {order.reason or ''}", re.IGNORECASE):
        raise InputError("--reason and --by are never erased, so they must not name the subject")
    runs = _runs_of(log, log.scrub(subject), tenant and log.scrub(tenant))
    others = [] if shared else [run for run in runs if len(run.subjects) > 1]
    eraser = Eraser(log, order, inf)
    unfinished: set[str] = set()
    for run in runs:
        # An unlabelled run is found through the labelled ones of its conversation, so they outlast it.
        if run in others or eraser.take(run.id, keep_label=bool(run.conversations & unfinished)):
            continue
        if not run.subjects:
            unfinished |= run.conversations
    result = eraser.finish()
    why = "it names other subjects too; --include-shared erases it for all of them"
    result.kept += [Kept("run", run.id, run.id, why) for run in others]
    return result


def prune(log: Log, before: float, order: Order) -> Erasure:
    """Erase the chat of each run that was over by `before`, and each action that was."""
    if before > time.time():
        raise InputError("--before is in the future")
    if order.actions_before is not None and order.actions_before > before:
        raise InputError("--actions-before keeps actions for longer, so it must be earlier than --before")
    eraser = Eraser(log, order, before)
    actions = [kind for kind in Kind if kind not in (*CHAT, *NEVER_ERASED)]
    due = log.store.runs_with_content(CHAT, int(before * 1e6), actions, int(eraser.actions_before * 1e6))
    for run in dict.fromkeys(due):
        eraser.take(run)
    return eraser.finish()


@dataclass(frozen=True)
class _Named:
    """Whom a run names."""

    id: str
    subjects: set[str]
    tenants: set[str]
    conversations: set[str]

    @classmethod
    def read(cls, log: Log, run: str) -> "_Named":
        events = [event for event in log.events(run=run) if event.kind in LABELLED]
        conversations = {Labelled.of(event).conversation or "" for event in events} - {""}
        return cls(run, label_values(events, "subject"), label_values(events, "tenant"), conversations)


def _runs_of(log: Log, subject: str, tenant: str | None) -> list[_Named]:
    """Its own runs come last: until they are erased, they lead to the unlabelled ones."""

    def under(where: RunFilter) -> list[_Named]:
        return [_Named.read(log, run) for run in find(log, None, where)]

    labels = {"subject": subject, **({"tenant": tenant} if tenant else {})}
    own = [run for run in under(RunFilter(labels=labels)) if subject in run.subjects]
    tenants = {name for run in own if len(run.subjects) == 1 for name in run.tenants}
    if not tenant and len(tenants) > 1:
        raise InputError(
            f"that subject id is used in several tenants ({', '.join(sorted(tenants))}), where it may be "
            "several people: choose one with --tenant"
        )
    unlabelled = {}
    for conversation in sorted({name for run in own for name in run.conversations}):
        turns = [run for run in under(RunFilter(conversation=conversation)) if run.tenants <= tenants]
        if all(
            run.subjects <= {subject} for run in turns
        ):  # Such as the turns before the customer signed in.
            unlabelled.update({run.id: run for run in turns if not run.subjects})
    return [*unlabelled.values(), *own]
