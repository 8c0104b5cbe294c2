"""What a conversation last knew of a resource: its latest read, carried over its own writes since."""

from dataclasses import dataclass
from itertools import takewhile

from auditcore._capture.call_site import CallSite
from auditcore._gate.call.facts import Fact, Reading, Resource, Source
from auditcore._gate.declare.tools import Tool
from auditcore._gate.running.originals import Originals
from auditcore._log.events import Draft, Event, Kind
from auditcore._log.index import term
from auditcore._log.log import Log, Survey, Wanted
from auditcore._log.reading.actions import latest_attempt

_reads: Originals[tuple[Source, Reading]] = Originals()


@dataclass(frozen=True)
class Snapshot:
    audience: str
    read: Event
    carried: Event | None
    """The resource as it was after the audience's own latest write, if nothing else had changed it."""

    @property
    def latest(self) -> Event:
        return self.carried or self.read


def record_read(
    site: CallSite, resource: Resource, source: Source, reading: Reading, carries: Snapshot | None = None
) -> None:
    def draft(log: Log) -> Draft:
        content = {
            "audience": carries.audience if carries else log.tag("audience", site.audiences[0]),
            "resource": resource.name,
            "resource_tag": resource.tag,
            **source.content(log),
            "value": log.conceal(reading.value),
            "digest": reading.digest,
        }
        if carries:
            content["carries"] = carries.read.content["digest"]
        _reads.keep((site.run, site.step, resource.tag), (source, reading), (source.arguments, reading.value))
        return Draft(Kind.READ, site.run, content, step=site.step)

    site.journal.add(draft, soon=True, is_input=True)


class SnapshotQuery:
    """The look-ups for one resource. They share a round trip with the gate's others."""

    def __init__(self, site: CallSite, resource: Resource) -> None:
        self._resource, self._asked = resource, {}
        for name in site.audiences:
            audience = site.journal.log.tag("audience", name)
            upto = site.seen_upto(resource.tag) if name == site.conversation_key else None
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
                    and carried.content["carries"] == read.content["digest"]
                )
                return Snapshot(audience, read, carried if follows else None)
        return None

    def _first(self, events: list[Event], audience: str) -> Event | None:
        """The index is not signed, so what it names is checked."""
        wanted = audience, self._resource.tag
        return next(
            (e for e in events if (e.content.get("audience"), e.content.get("resource_tag")) == wanted), None
        )


def ran_since(log: Log, arguments_tag: str, read: Event) -> bool:
    """Whether an equal call has run since that read."""
    later = takewhile(lambda event: event.seq > read.seq, log.newest(term("key", arguments_tag)))
    attempts = (latest_attempt(log, event.action or "") for event in later)
    return any(attempt and attempt.state != "no_effect" for attempt in attempts)


def fact_from(log: Log, name: str, resource: Resource, event: Event, beside: Tool) -> Fact:
    if not (known := _reads.get((event.run, event.step, resource.tag))):
        content = log.vouch(event).content
        source = Source.stored(content, beside)
        known = source, Reading.stored(source, content["value"], content["digest"], event.at)
    return Fact(name, resource, *known, event.seq)
