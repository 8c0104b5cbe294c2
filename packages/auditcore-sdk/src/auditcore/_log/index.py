"""What the indexes hold, as pure functions of events, so that they can be checked and rebuilt."""

import hashlib
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from auditcore._log.events import Event, Kind, is_chained
from auditcore._log.payloads import Context, Labelled, Noted, ReadMade, RunEnded, StepTaken, WriteCall


@lru_cache(maxsize=256)
def term(*parts: str) -> bytes:
    """An index entry's name. Hashing bounds its size; erasure deletes those that come from content."""
    text = "".join([f"{len(part)}:{part}" for part in parts])
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()


FIRST_OF_RUN = term("first")
DROPPED = term("dropped")
SHADOW = term("shadow")
_OF_KIND: dict[str, bytes] = {kind: term("kind", kind) for kind in Kind}
_BULK = frozenset({Kind.STEP, Kind.READ, Kind.RECORD, Kind.CONTEXT, Kind.RUN_STARTED, Kind.RUN_ENDED})
_CALLS = frozenset({Kind.VERDICT, Kind.INTENT, Kind.REVIEW})
_STATUS_AFTER: dict[str, str] = {
    Kind.NO_EFFECT: "error",
    Kind.ABSENT: "error",
    Kind.IN_DOUBT: "in_doubt",
    Kind.UNDONE: "undone",
    Kind.RUN_PASSED: "passed",
    Kind.RUN_FAILED: "failed",
}


def terms_of(event: Event) -> set[bytes]:
    return {*lasting_terms(event), *erasable_terms(event)}


def lasting_terms(event: Event) -> Iterator[bytes]:
    if event.row.run_seq == 1 and event.kind != Kind.PAUSED:
        yield FIRST_OF_RUN
    if event.kind in _BULK:
        for key in event.envelope.get("keys", ()):
            yield term("key", key)
        return
    yield _OF_KIND.get(event.kind) or term("kind", event.kind)
    yield from fenceable_terms(event)
    if status := _STATUS_AFTER.get(event.kind):
        yield term("status", status)


def fenceable_terms(event: Event) -> Iterator[bytes]:
    """Under each of these, events are stored one at a time, so their positions are in order of commit."""
    if event.kind in _BULK:
        return
    for key in event.envelope.get("keys", ()):
        yield term("key", key)
    for tag in event.envelope.get("limits", ()):
        yield term("limit", tag)
    # A verdict changes nothing about its action, and a much-repeated call would slow every look-up of it.
    if event.action and event.kind != Kind.VERDICT:
        yield term("action", event.action)
    if event.review:
        yield term("review", event.review)
    if resource := event.envelope.get("resource"):
        yield term("writes", resource)


def erasable_terms(event: Event) -> Iterator[bytes]:
    if event.kind in (Kind.CONTEXT, Kind.RUN_ENDED) and Context.of(event).dropped:
        yield DROPPED
    if event.erased or not (derive := _FROM_CONTENT.get(event.kind)):
        return
    for parts in derive(event):
        if all(isinstance(part, str) for part in parts):
            yield term(*parts)


_Parts = Iterator[tuple[Any, ...]]


def _of_start(event: Event) -> _Parts:
    start = Labelled.of(event)
    if start.conversation:
        yield "conversation", start.conversation
    yield from (("noted", tag) for tag in Noted.of(event).notes)
    for name, value in start.labels.items():
        yield "label", name, value


def _of_end(event: Event) -> _Parts:
    if (status := RunEnded.of(event).status) != "ok":
        yield "status", status


def _of_step(event: Event) -> _Parts:
    step = StepTaken.of(event)
    yield from (("noted", tag) for tag in step.notes)
    if step.kind == "tool_call":
        yield "tool", step.name or ""
    if step.status != "ok":
        yield "status", step.status
    for resource in (*step.reads, *step.writes):
        if not resource.startswith("state."):
            yield "resource", resource


def _of_read(event: Event) -> _Parts:
    read = ReadMade.of(event)
    yield "carried" if read.carries else "read", read.audience, read.resource_tag


def _of_call(event: Event) -> _Parts:
    call = WriteCall.of(event)
    yield from _of_start(event)
    yield "tool", call.tool
    yield "resource", call.resource
    if call.decision != "allowed":
        yield "status", call.decision
    if event.kind == Kind.REVIEW:
        yield "request", call.request
    yield from (("rule", said["rule"]) for said in call.objections)
    # An upgrade leaves the index of format 1 as it is.
    if call.stopped_in_shadow and not is_chained(event.envelope):
        yield ("shadow",)


def _of_record(event: Event) -> _Parts:
    if "error" in event.content:
        yield "status", "error"


_FROM_CONTENT = {
    Kind.RECORD.value: _of_record,
    Kind.RUN_STARTED.value: _of_start,
    Kind.CONTEXT.value: _of_start,
    Kind.RUN_ENDED.value: _of_end,
    Kind.STEP.value: _of_step,
    Kind.READ.value: _of_read,
    **{kind.value: _of_call for kind in _CALLS},
}

OPEN_RUN, OPEN_REVIEW, OPEN_ACTION = "run", "review", "action"
_SETTLING = frozenset({Kind.COMMITTED, Kind.NO_EFFECT, Kind.ABSENT, Kind.UNDONE, Kind.UNDO_FAILED})


def opened_by(event: Event) -> tuple[str, str, str] | None:
    """What stays unfinished until a later event: (id, its sort, the resource tag that it blocks)."""
    match event.kind:
        case Kind.RUN_STARTED:
            return event.run, OPEN_RUN, ""
        case Kind.REVIEW | Kind.ABSENT if event.review:  # A call that never began gives its approval back.
            return event.review, OPEN_REVIEW, ""
        case Kind.INTENT | Kind.IN_DOUBT | Kind.UNDO_STARTED if event.action:
            return event.action, OPEN_ACTION, event.envelope.get("resource", "")
    return None


def closed_by(event: Event) -> Iterator[str]:
    if event.kind == Kind.RUN_ENDED:
        yield event.run
    if event.action and event.kind in _SETTLING:
        yield event.action
    if event.review and event.kind not in (Kind.REVIEW, Kind.APPROVED, Kind.VERDICT):
        yield event.review
