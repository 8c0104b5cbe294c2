"""The evidence that a write rests on, and reading it afresh."""

import time
from collections.abc import Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from auditcore._gate.declare.comparing import digest
from auditcore._gate.declare.registry import NOT_FOUND, find_tool
from auditcore._gate.declare.signatures import RECEIVERS, Bound
from auditcore._gate.declare.tools import Read, Tool
from auditcore._gate.running.runners import Runner, as_raised
from auditcore._inputs.templates import Name, ToolCall
from auditcore._log.log import Log
from auditcore._log.payloads import ReadCall, StoredEvidence, WithEvidence
from auditcore._model.errors import InputError, describe
from auditcore._model.guarded import Evidence
from auditcore._model.values import decode, detached, encode, find_withheld

gate_is_reading: ContextVar[bool] = ContextVar("auditcore_gate_is_reading", default=False)
"""The gate's own reads are evidence: not steps, and not seen by the model."""


class Resource(NamedTuple):
    name: str
    """With any secret in it redacted."""
    tag: str
    """A keyed digest of the real name. Locks and snapshots go by it."""

    @classmethod
    def of(cls, log: Log, name: Name) -> "Resource":
        mask = log.identity.redactor.mask
        shown = "".join(mask(field, text) if field else text for field, text in name.pieces)
        return cls(log.scrub(shown), log.tag("resource", str(name)))


@dataclass(frozen=True, kw_only=True)
class Fact(Evidence):
    """Evidence while the gate has it: with the call of the `reads` function that can give it again."""

    tag: str = ""
    read: Read | None = None
    origin: str = ""
    given: Bound = field(default_factory=lambda: Bound({}))
    seen_digest: str | None = None
    live_digest: str | None = None
    failure: str | None = None

    @classmethod
    def of(cls, read: Read, resource: Resource, bound: Bound) -> "Fact":
        given = Bound(detached(bound.arguments), bound.receiver)
        return cls(
            name="",
            resource=resource.name,
            tag=resource.tag,
            tool=read.name,
            read=read,
            origin=read.origin,
            given=given,
        )

    @classmethod
    def stored(cls, call: ReadCall, beside: Tool | None) -> "Fact":
        read, arguments = (
            find_tool(
                Read,
                call.tool,
                call.origin,
                beside=beside,
                rules=beside.ruled.rules if beside and beside.ruled else None,
            ),
            decode(call.arguments),
        )
        if read and not find_withheld(arguments):
            arguments = read.signature.rebuilt(arguments)
        given = Bound(arguments)
        return cls(
            name="",
            resource=call.resource,
            tag=call.resource_tag,
            tool=call.tool,
            read=read,
            origin=call.origin,
            given=given,
        )

    def found(self, log: Log, live: Any) -> "Fact":
        """With the value that its read has just given."""
        assert self.read
        now, live = digest(log, self.read, live), detached(live)
        changed = now != self.seen_digest if now and self.seen_digest else _differs(self.seen, live)
        return replace(
            self,
            live=live,
            live_at=time.time(),
            live_digest=now,
            changed=None if self.is_check else changed,
            failure=None,
        )

    def rebuilt(self, stored: Any) -> Any:
        """A value from the log, with the classes that the read's annotation names."""
        value = decode(stored)
        return self.read.signature.rebuilt_result(value) if self.read and not find_withheld(value) else value

    def as_call(self, log: Log) -> ReadCall:
        arguments = log.conceal(self.given.arguments)
        return ReadCall(
            resource=self.resource,
            resource_tag=self.tag,
            tool=self.tool,
            origin=self.origin,
            arguments=arguments,
        )


def recalled(entry: StoredEvidence, beside: Tool) -> Fact:
    fact = replace(
        Fact.stored(entry, beside), name=entry.name, is_check=entry.is_check, read_event=entry.read_event
    )
    return replace(fact, seen=fact.rebuilt(entry.seen), seen_at=entry.seen_at, seen_digest=entry.seen_digest)


def to_store(log: Log, evidence: Iterable[Evidence]) -> list[dict[str, Any]]:
    return [_to_store(log, fact).content for fact in evidence]


def _to_store(log: Log, fact: Evidence) -> StoredEvidence:
    def concealed(value: Any) -> Any:
        """Under its name, so that a fact called `password` is redacted like a field of that name."""
        tree = log.conceal({fact.name: value})
        return tree.get(fact.name, tree)

    if not isinstance(fact, Fact):
        entry = StoredEvidence.of(dict(vars(fact)))
        entry.name = entry.resource = log.scrub(fact.name)
        entry.seen, entry.seen_at, entry.live = (
            concealed(fact.seen),
            encode(fact.seen_at),
            concealed(fact.live),
        )
        return entry
    entry = StoredEvidence(name=fact.name, **fact.as_call(log).content)
    entry.is_check, entry.changed, entry.read_event = fact.is_check, fact.changed, fact.read_event
    if not fact.is_check:
        entry.seen, entry.seen_digest, entry.seen_at = concealed(fact.seen), fact.seen_digest, fact.seen_at
    if fact.live_at is not None:
        entry.live, entry.live_digest, entry.live_at = concealed(fact.live), fact.live_digest, fact.live_at
    return entry


def redacted(log: Log, evidence: Iterable[Evidence]) -> tuple[Evidence, ...]:
    """As it would come back from the log."""
    return WithEvidence(evidence=to_store(log, evidence)).decoded_evidence


async def read_afresh(runner: Runner, log: Log, facts: Sequence[Fact], write: ToolCall) -> list[Fact]:
    """Each fact with its live value, or with the reason that there is none."""
    outer = gate_is_reading.get()
    try:
        gate_is_reading.set(True)  # In the `try`, since a signal's handler may raise just after it.
        return [await _afresh(runner, log, fact, write) for fact in facts]
    finally:
        gate_is_reading.set(outer)


async def _afresh(runner: Runner, log: Log, fact: Fact, write: ToolCall) -> Fact:
    try:
        if (read := fact.read) is None:
            raise InputError(f"it is a function {NOT_FOUND}")
        if withheld := find_withheld(fact.given.arguments):
            raise InputError(f"its arguments are {withheld.reason} in the log")
        bound = Bound(detached(fact.given.arguments), {**_for(read, write.injected), **fact.given.injected})
        if read.resource.function or read.resource.names - bound.arguments.keys():
            name = read.resource.one(
                ToolCall(bound.arguments, write.labels, read.signature.injected_from(bound))
            )
            if (other := Resource.of(log, name)).tag != fact.tag:
                raise InputError(f"with these injected values it would read {other.name}")
        call, timeout = read.signature.applied(read.function, bound), log.identity.settings.read_timeout
        live = await (runner.call(call) if read.same_thread else runner.call_within(timeout, call))
        return fact.found(log, live)
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else describe(as_raised(error))
        failure = f"{fact.tool} could not read {fact.resource} again: {cause}"
        return replace(fact, live=None, live_at=None, live_digest=None, changed=None, failure=failure)


def _differs(seen: Any, live: Any) -> bool | None:
    """Objects that are not equal may only lack a way to tell."""
    try:
        return False if seen == live else None
    except Exception:
        return None


def _for(read: Read, injected: Mapping[str, Any]) -> dict[str, Any]:
    """Another method's `self` serves only if it has this method too."""
    method = read.function.__name__
    return {
        name: value for name, value in injected.items() if name not in RECEIVERS or hasattr(value, method)
    }
