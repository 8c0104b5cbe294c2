"""What a conversation last knew of a resource: its latest read, carried over its own writes since."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from auditcore._capture.call_site import CallSite
from auditcore._gate.call.facts import Fact, Resource, read_afresh
from auditcore._gate.declare.comparing import contradicts
from auditcore._gate.declare.tools import Tool
from auditcore._gate.running.locking import Hold
from auditcore._gate.running.originals import Originals
from auditcore._gate.running.runners import Runner
from auditcore._inputs.templates import ToolCall
from auditcore._log.events import Draft, Event, Kind
from auditcore._log.index import term
from auditcore._log.log import Log, Survey, Wanted
from auditcore._log.payloads import ReadMade
from auditcore._log.reading.actions import latest_attempt
from auditcore._model.errors import StoreError

_reads: Originals[Fact] = Originals()


@dataclass(frozen=True)
class Snapshot:
    audience: str
    read: Event
    carried: Event | None
    """The resource as it was after the audience's own latest write, if nothing else had changed it."""

    @property
    def latest(self) -> Event:
        return self.carried or self.read


def record_read(site: CallSite, fact: Fact, carries: Snapshot | None = None) -> None:
    """The fact's live value is what the site's audience now knows."""

    def draft(log: Log) -> Draft:
        audience = carries.audience if carries else log.tag("audience", site.audiences[0])
        made = ReadMade(audience=audience, **fact.as_call(log).content)
        made.value, made.digest = log.conceal(fact.live), fact.live_digest
        if carries:
            made.carries = ReadMade.of(carries.read).digest
        seen = replace(fact, seen=fact.live, seen_at=fact.live_at, seen_digest=fact.live_digest)
        _reads.keep((site.run, site.step.id, fact.tag), seen, (fact.given.arguments, fact.live))
        return Draft(Kind.READ, site.run, made.content, step=site.step.id)

    site.journal.add(draft, soon=True, is_input=True)


class SnapshotQuery:
    """The look-ups for one resource. They share a round trip with the gate's others."""

    def __init__(self, site: CallSite, resource: Resource) -> None:
        self._resource, self._asked = resource, {}
        for name in site.audiences:
            audience = site.journal.log.tag("audience", name)
            upto = site.place.seen_upto(resource.tag) if name == site.conversation_key else None
            read, carried = (term(sort, audience, resource.tag) for sort in ("read", "carried"))
            self._asked[audience] = Wanted(read, 1, upto), Wanted(carried, 1)
        self.wanted = [wanted for pair in self._asked.values() for wanted in pair]

    def answer(self, survey: Survey) -> Snapshot | None:
        """What whoever decided on the call had last been shown. None if it was never read."""
        for audience, pair in self._asked.items():
            read, carried = (self._first(survey.events[wanted], audience) for wanted in pair)
            if read:
                follows = (
                    carried
                    and carried.seq > read.seq
                    and ReadMade.of(carried).carries == ReadMade.of(read).digest
                )
                return Snapshot(audience, read, carried if follows else None)
        return None

    def _first(self, events: list[Event], audience: str) -> Event | None:
        """The index is not signed, so what it names is checked."""
        made = ReadMade.of(events[0] if events else {})
        return events[0] if (made.audience, made.resource_tag) == (audience, self._resource.tag) else None


def ran_since(log: Log, arguments_tag: str, read: Event) -> bool:
    """Whether an equal call has run since that read."""
    later = takewhile(lambda event: event.seq > read.seq, log.newest(term("key", arguments_tag)))
    attempts = (latest_attempt(log, event.action or "") for event in later)
    return any(attempt and attempt.state != "no_effect" for attempt in attempts)


def fact_from(log: Log, name: str, event: Event, beside: Tool) -> Fact:
    made = ReadMade.of(event)
    if not (fact := _reads.get((event.run, event.step, made.resource_tag))):
        log.vouch(event)
        fact = Fact.stored(made, beside)
        fact = replace(fact, seen=fact.rebuilt(made.value), seen_at=event.at, seen_digest=made.digest)
    return replace(fact, name=name, read_event=event.seq)


async def carry_over(
    runner: Runner,
    site: CallSite,
    snapshot: Snapshot,
    before: Fact,
    call: ToolCall,
    result: Any,
    hold: Hold | None,
) -> None:
    """A conversation knows of its own write. If it knew the resource just before, it knows it now."""
    log = site.journal.log
    if not before.read or not before.live_digest or before.live_digest != ReadMade.of(snapshot.latest).digest:
        return
    (after,) = await read_afresh(runner, log, [before], call)
    if after.live_digest in (None, before.live_digest) or contradicts(
        log, before.read, result, before.live, after.live
    ):
        return

    def record() -> None:
        with suppress(StoreError):
            if hold:
                hold.confirm()
            record_read(site, after, snapshot)

    await runner.io(record)
