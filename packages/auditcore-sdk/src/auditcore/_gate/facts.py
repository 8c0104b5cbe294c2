"""The values that a write rests on: recording a read, finding it again, and reading it afresh."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import singledispatch
from typing import Any, NamedTuple, TypeVar

from auditcore._capture.calls import CallSite
from auditcore._gate.originals import Originals
from auditcore._gate.runners import Runner
from auditcore._gate.signatures import RECEIVERS, Bound
from auditcore._gate.tools import NOT_FOUND, Read, Tool, find_tool
from auditcore._log.events import Draft, Event, Kind
from auditcore._log.index import term
from auditcore._log.log import Log
from auditcore._model.errors import InputError, describe
from auditcore._model.sameness import fingerprint, is_lossy
from auditcore._model.templates import Name
from auditcore._model.values import TAG, decode, detached, encode, find_withheld

gate_is_reading: ContextVar[bool] = ContextVar("auditcore_gate_is_reading", default=False)
"""The gate's own reads are evidence: not steps, and not seen by the model."""


_Kind = TypeVar("_Kind")


@singledispatch
def _compared(value: Any) -> Any:
    return [_compared(item) for item in value] if type(value) is list else value


def compare_by(kind: type[_Kind], content: Callable[[_Kind], Any]) -> None:
    """Compare reads' results of this class by `content(result)`, without ids that each call makes anew."""
    _compared.register(kind, content)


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


@dataclass(frozen=True)
class Source:
    """A call of a `reads` function, which can be made again."""

    tool: str
    origin: str
    arguments: Any
    read: Read | None = None
    receiver: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, read: Read, bound: Bound) -> "Source":
        receiver = {name: bound.injected[name] for name in RECEIVERS if name in bound.injected}
        return cls(read.name, read.origin, detached(bound.arguments), read, receiver)

    @classmethod
    def stored(cls, content: Mapping[str, Any], beside: Tool | None) -> "Source":
        read = find_tool(Read, content["tool"], content["origin"], beside=beside)
        arguments = decode(content["arguments"])
        if read and not find_withheld(arguments):
            arguments = read.signature.rebuilt(arguments)
        return cls(content["tool"], content["origin"], arguments, read)

    def content(self, log: Log) -> dict[str, Any]:
        return {"tool": self.tool, "origin": self.origin, "arguments": log.conceal(self.arguments)}


@dataclass(frozen=True)
class Reading:
    value: Any
    digest: str | None
    """Equal for equal values, in every process. None for a value that cannot be compared."""
    at: float

    @classmethod
    def of(cls, log: Log, read: Read, value: Any) -> "Reading":
        tree = encode(_compared(value))
        for path in read.ignore:
            tree = _without(tree, path.replace("[", ".").replace("]", "").strip(".").split("."))
        return cls(
            detached(value), None if is_lossy(tree) else log.tag("value", fingerprint(tree)), time.time()
        )

    @classmethod
    def stored(cls, source: Source, value: Any, digest: str | None, at: float) -> "Reading":
        decoded = decode(value)
        whole = source.read and not find_withheld(decoded)
        return cls(
            source.read.signature.rebuilt_result(decoded) if whole and source.read else decoded, digest, at
        )


def _without(tree: Any, path: list[str]) -> Any:
    """`*` stands for any key, and a path goes through a list to each of its items."""
    if isinstance(tree, list):
        rest = path[1:] if path[0] == "*" and len(path) > 1 else path
        return [_without(item, rest) for item in tree]
    if not isinstance(tree, dict):
        return tree
    if TAG in tree:
        return {**tree, "v": _without(tree["v"], path)} if tree[TAG] == "tuple" else tree
    if len(path) == 1:
        return {key: item for key, item in tree.items() if path[0] not in (key, "*")}
    return {key: _without(item, path[1:]) if path[0] in (key, "*") else item for key, item in tree.items()}


@dataclass(frozen=True)
class Fact:
    """One entry of a policy's `state`. A check has nothing `seen`."""

    name: str
    resource: Resource
    source: Source
    seen: Reading | None = None
    read_event: int | None = None
    live: Reading | None = None
    failure: str | None = None

    @property
    def changed(self) -> bool | None:
        if not self.seen or not self.live:
            return None
        if self.seen.digest and self.live.digest:
            return self.seen.digest != self.live.digest
        try:
            return False if self.seen.value == self.live.value else None
        except Exception:
            return None

    def content(self, log: Log) -> dict[str, Any]:
        entry = {"name": self.name, **_named(self.resource), **self.source.content(log)}
        entry.update(is_check=self.seen is None, changed=self.changed, read_event=self.read_event)
        for side, reading in (("seen", self.seen), ("live", self.live)):
            if reading:
                entry[side] = concealed_as(log, self.name, reading.value)
                entry[f"{side}_digest"], entry[f"{side}_at"] = reading.digest, reading.at
        return entry

    @classmethod
    def stored(cls, entry: Mapping[str, Any], beside: Tool | None) -> "Fact":
        source = Source.stored(entry, beside)
        seen = None
        if not entry["is_check"]:
            seen = Reading.stored(source, entry["seen"], entry["seen_digest"], entry["seen_at"])
        return cls(
            entry["name"],
            Resource(entry["resource"], entry["resource_tag"]),
            source,
            seen,
            entry["read_event"],
        )


def concealed_as(log: Log, name: str, value: Any) -> Any:
    """Under its name, so that a fact called `password` is redacted like a field of that name."""
    tree = log.conceal({name: value})
    return tree.get(name, tree)


_reads: Originals[tuple[Source, Reading]] = Originals()


def _named(resource: Resource) -> dict[str, Any]:
    return {"resource": resource.name, "resource_tag": resource.tag}


def record_read(site: CallSite, resource: Resource, source: Source, reading: Reading) -> None:
    def draft(log: Log) -> Draft:
        content = {
            "audience": log.tag("audience", site.audiences[0]),
            **_named(resource),
            **source.content(log),
            "value": log.conceal(reading.value),
            "digest": reading.digest,
        }
        _reads.keep((site.run, site.step, resource.tag), (source, reading))
        return Draft(Kind.READ, site.run, content, step=site.step)

    site.journal.add(draft, soon=True)


def snapshot(site: CallSite, name: str, resource: Resource, beside: Tool) -> Fact | None:
    """What whoever decided on this call had last been shown of `resource`. None if it was never read."""
    log = site.journal.log
    for audience in site.audiences:
        wanted = log.tag("audience", audience), resource.tag
        upto = site.seen_upto(resource.tag) if audience == site.conversation_key else None
        for event in log.newest(term("read", *wanted), upto=upto):
            if (event.content.get("audience"), event.content.get("resource_tag")) == wanted:
                site.rests_on(event.run, event.step or "", resource.name)
                known = _reads.get((event.run, event.step, resource.tag))
                return Fact(name, resource, *known or _stored_read(log.vouch(event), beside), event.seq)
    return None


def _stored_read(event: Event, beside: Tool) -> tuple[Source, Reading]:
    source = Source.stored(event.content, beside)
    return source, Reading.stored(source, event.content["value"], event.content["digest"], event.at)


async def read_afresh(
    runner: Runner, log: Log, facts: Sequence[Fact], injected: Mapping[str, Any]
) -> list[Fact]:
    """Each fact with its live value, or with the reason that there is none."""
    token = gate_is_reading.set(True)
    try:
        return [await _afresh(runner, log, fact, injected) for fact in facts]
    finally:
        gate_is_reading.reset(token)


async def _afresh(runner: Runner, log: Log, fact: Fact, injected: Mapping[str, Any]) -> Fact:
    source = fact.source
    try:
        if source.read is None:
            raise InputError(f"it is a function {NOT_FOUND}")
        if withheld := find_withheld(source.arguments):
            raise InputError(f"its arguments are {withheld.reason} in the log")
        bound = Bound(detached(source.arguments), {**_for(source.read, injected), **source.receiver})
        call = source.read.signature.applied(source.read.function, bound)
        timeout = log.identity.settings.read_timeout
        value = await (runner.call(call) if source.read.same_thread else runner.call_within(timeout, call))
        return replace(fact, live=Reading.of(log, source.read, value), failure=None)
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else describe(error)
        return replace(
            fact, live=None, failure=f"{source.tool} could not read {fact.resource.name} again: {cause}"
        )


def _for(read: Read, injected: Mapping[str, Any]) -> dict[str, Any]:
    """Another method's `self` serves only if it has this method too."""
    method = read.function.__name__
    return {
        name: value for name, value in injected.items() if name not in RECEIVERS or hasattr(value, method)
    }
