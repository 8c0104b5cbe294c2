"""One call of a write, with the names that the log knows it by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from auditcore._capture.calls import CallSite
from auditcore._gate.facts import Fact, Source
from auditcore._gate.signatures import Bound
from auditcore._gate.templates import follow
from auditcore._gate.tools import Read, Write
from auditcore._log.events import Event
from auditcore._model.errors import InputError
from auditcore._model.records import Action
from auditcore._model.values import detached, fingerprint, is_lossy


@dataclass(frozen=True)
class Approved:
    """A queued call that is being run now, as its review recorded it."""

    asked: Event
    facts: Sequence[Fact]


class Request:
    """Every name is a keyed digest. Make it with `with`, which gives its ordinal back unless it succeeded."""

    def __init__(self, write: Write, bound: Bound, site: CallSite, approved: Approved | None = None) -> None:
        self.write, self.bound, self.site, self.approved = write, bound, site, approved
        log = self.log = site.journal.log
        arguments, labels = bound.arguments, site.labels
        self.action = Action(write.name, detached(arguments), self._cost(), labels=labels)
        self.resource = write.resource.render(arguments, labels)
        self.relied = {name: template.render(arguments, labels) for name, template in write.relies_on.items()}
        self.checks = [self._check(name, read) for name, read in write.checks.items()]
        site.touches(reads=self.relied.values(), writes=[self.resource])

        chosen = write.signature.chosen(arguments)
        self.comparable = not is_lossy(chosen)
        self.arguments_tag = log.tag("arguments", fingerprint(chosen))
        self.resource_tag = log.tag("resource", self.resource)
        others = (*self.relied.values(), *(check.resource for check in self.checks))
        self.resource_tags = {self.resource_tag, *(log.tag("resource", resource) for resource in others)}
        business = write.key and log.tag("key", write.name, write.key.render(arguments, labels, strict=True))
        same = (write.name, self.arguments_tag, self.resource_tag, business or "", labels.get("tenant", ""))
        self.request_tag = log.tag("request", site.conversation or "", *same)
        """Shared by equal calls in one conversation, whatever their site."""

        place = (site.conversation_key, site.site)
        self._ordinal: int | None = site.take_ordinal(self.request_tag)
        self.call_key = log.tag("call", *place, *same, str(self._ordinal))
        """The default key. It is the same when this very call is dispatched again."""
        self.key = business or self.call_key
        if approved:
            self.key, self.call_key = approved.asked.envelope["keys"][0], approved.asked.envelope["keys"][-1]

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys([self.key, self.call_key]))

    @property
    def locks(self) -> list[str]:
        return sorted({self.key, *self.resource_tags})

    def action_id(self, generation: int) -> str:
        return self.log.tag("action", self.key, self.arguments_tag, str(generation))

    def action_with(self, action_id: str | None) -> Action:
        return replace(self.action, arguments=detached(self.action.arguments), id=action_id)

    def succeeded(self) -> None:
        self._ordinal = None

    def __enter__(self) -> "Request":
        return self

    def __exit__(self, *_: object) -> None:
        if self._ordinal is not None:
            self.site.free_ordinal(self.request_tag, self._ordinal)

    def content(self) -> dict[str, Any]:
        log = self.log
        return {
            **described(self.write, self.action.arguments, self.site),
            "resource": log.scrub(self.resource),
            "cost": log.conceal(self.action.cost),
            "arguments_tag": self.arguments_tag,
            "request": self.request_tag,
        }

    def _cost(self) -> Any:
        if self.write.cost is None:
            return 0.0
        try:
            return follow(self.bound.arguments, self.write.cost.split("."))
        except (AttributeError, LookupError):
            raise InputError(f"its cost is {self.write.cost}, which this call does not have") from None

    def _check(self, name: str, read: Read) -> Fact:
        """A label wins over an argument of the same name: the model must not choose whose cap is checked."""
        known = {**self.bound.arguments, **self.site.labels}
        arguments = {parameter: known[parameter] for parameter in read.signature.names if parameter in known}
        filled = read.signature.with_defaults(arguments)
        if missing := [parameter for parameter in read.signature.names if parameter not in filled]:
            raise InputError(f"the check {name!r} needs {missing[0]!r}, which is no argument and no label")
        return Fact(name, read.resource.render(filled, self.site.labels), Source.of(read, Bound(filled)))


def described(write: Write, arguments: Mapping[str, Any], site: CallSite) -> dict[str, Any]:
    """What is known of a call even when it cannot be made into a Request."""
    log = site.journal.log
    return {
        "tool": write.name,
        "origin": write.origin,
        "arguments": log.conceal(arguments),
        "resource": None,
        "conversation": site.conversation and log.scrub(site.conversation),
        "labels": {name: log.scrub(value) for name, value in site.labels.items()},
    }
