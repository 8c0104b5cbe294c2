"""The values that a write rests on, and reading them afresh."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import singledispatch
from typing import Any, NamedTuple, TypeVar

from auditcore._gate.declare.signatures import RECEIVERS, Bound
from auditcore._gate.declare.tools import NOT_FOUND, Read, Tool, find_tool
from auditcore._gate.running.runners import Runner, as_raised
from auditcore._log.log import Log
from auditcore._model.display import json_or_text
from auditcore._model.errors import InputError, describe
from auditcore._model.sameness import fingerprint, is_lossy
from auditcore._model.templates import Name, ToolCall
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


def contradicts(log: Log, result: Any, before: Fact, after: Fact) -> bool:
    """Whether a write returned its record, and someone has changed that before it could be read again."""
    assert before.live and after.live and after.source.read
    said, was, found = (
        json_or_text(encode(_compared(v))) for v in (result, before.live.value, after.live.value)
    )
    if not (isinstance(said, dict) and isinstance(found, dict) and said.keys() == found.keys()):
        return False
    digests = [Reading.of(log, after.source.read, decode(tree)).digest for tree in (said, was, found)]
    return digests[0] not in digests[1:]


def state_of(facts: Sequence[Fact], lists: Collection[str], value: Callable[[Fact], Any]) -> dict[str, Any]:
    """A policy's `state`. A name in `lists` has a fact for each of its items, of which there may be none."""
    state: dict[str, Any] = {name: [] for name in lists}
    for fact in facts:
        if fact.name in lists:
            state[fact.name].append(value(fact))
        else:
            state[fact.name] = value(fact)
    return state


def concealed_as(log: Log, name: str, value: Any) -> Any:
    """Under its name, so that a fact called `password` is redacted like a field of that name."""
    tree = log.conceal({name: value})
    return tree.get(name, tree)


def _named(resource: Resource) -> dict[str, Any]:
    return {"resource": resource.name, "resource_tag": resource.tag}


async def read_afresh(runner: Runner, log: Log, facts: Sequence[Fact], call: ToolCall) -> list[Fact]:
    """Each fact with its live value, or with the reason that there is none. `call` is the write's."""
    token = gate_is_reading.set(True)
    try:
        return [await _afresh(runner, log, fact, call) for fact in facts]
    finally:
        gate_is_reading.reset(token)


async def _afresh(runner: Runner, log: Log, fact: Fact, write: ToolCall) -> Fact:
    source = fact.source
    try:
        if source.read is None:
            raise InputError(f"it is a function {NOT_FOUND}")
        if withheld := find_withheld(source.arguments):
            raise InputError(f"its arguments are {withheld.reason} in the log")
        bound = Bound(detached(source.arguments), {**_for(source.read, write.injected), **source.receiver})
        _require_same_resource(log, fact, source.read, bound, write.labels)
        call = source.read.signature.applied(source.read.function, bound)
        timeout = log.identity.settings.read_timeout
        value = await (runner.call(call) if source.read.same_thread else runner.call_within(timeout, call))
        return replace(fact, live=Reading.of(log, source.read, value), failure=None)
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else describe(as_raised(error))
        return replace(
            fact, live=None, failure=f"{source.tool} could not read {fact.resource.name} again: {cause}"
        )


def _require_same_resource(log: Log, fact: Fact, read: Read, bound: Bound, labels: Mapping[str, str]) -> None:
    """With the injected values of another call, it might read another customer's record."""
    if read.resource.function or read.resource.names - bound.arguments.keys():
        name = read.resource.one(ToolCall(bound.arguments, labels, read.signature.injected_from(bound)))
        if (now := Resource.of(log, name)).tag != fact.resource.tag:
            raise InputError(f"with these injected values it would read {now.name}")


def _for(read: Read, injected: Mapping[str, Any]) -> dict[str, Any]:
    """Another method's `self` serves only if it has this method too."""
    method = read.function.__name__
    return {
        name: value for name, value in injected.items() if name not in RECEIVERS or hasattr(value, method)
    }
