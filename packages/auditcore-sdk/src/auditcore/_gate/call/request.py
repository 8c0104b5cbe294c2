"""One call of a write, with the names that the log knows it by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from auditcore._capture.call_site import CallSite
from auditcore._gate.call.facts import Fact, Resource
from auditcore._gate.declare.identity import classes, essence
from auditcore._gate.declare.signatures import Bound
from auditcore._gate.declare.tools import Read, Write
from auditcore._inputs.templates import ToolCall, follow
from auditcore._log.events import Event
from auditcore._log.payloads import ReviewAsked, WriteCall
from auditcore._model.errors import InputError
from auditcore._model.records import Action
from auditcore._model.sameness import fingerprint, is_lossy
from auditcore._model.values import detached, encode

if TYPE_CHECKING:
    from auditcore._gate.rules.consultation import Consultation


@dataclass(frozen=True)
class Approved:
    """A queued call that is being run now, as its review recorded it."""

    asked: Event
    facts: Sequence[Fact]
    needs_approval: bool
    """It may not run as a new call would, even if nothing holds it today."""

    @property
    def basis(self) -> Mapping[str, Any]:
        return ReviewAsked.of(self.asked).basis


class Request:
    """Every name is a keyed digest. It holds an ordinal until `release`, or for good if it succeeds."""

    is_edited = False

    def __init__(self, write: Write, bound: Bound, site: CallSite, approved: Approved | None = None) -> None:
        self.write, self.bound, self.site, self.approved = write, bound, site, approved
        log = self.log = site.journal.log
        arguments, labels = bound.arguments, site.labels
        self.action = action_of(write, bound, labels)
        call = self.call = ToolCall(arguments, labels, bound.injected)
        self.resource = Resource.of(log, write.resource.one(call))
        named = write.relied_on(call)
        self.lists = [name for name, value in named.items() if isinstance(value, list)]
        self.relied = [
            (name, Resource.of(log, item))
            for name, value in named.items()
            for item in (value if isinstance(value, list) else [value])
        ]
        self.checks = [self._check(name, read) for name, read in write.checks.items()]
        relied = [resource for _, resource in self.relied]
        self._touch()
        self.relies_on_itself = self.resource in relied
        self.resource_tags = {
            self.resource.tag,
            *(other.tag for other in relied),
            *(c.tag for c in self.checks),
        }

        chosen, defaults = write.signature.split_defaults(arguments)
        tree = encode(essence(chosen))
        self.comparable = not is_lossy(tree)
        self.defaults_tag = log.tag("defaults", fingerprint(encode(defaults)))
        self._call = log.tag("arguments", write.name, fingerprint(tree))
        self.arguments_tag = log.tag("effect", self._call, self.resource.tag, labels.get("tenant", ""))
        """What a repeat under the same key must share: the arguments, the resource and the tenant."""
        self.injected_tags = {
            name: log.tag("injected", fingerprint(encode(value)))
            for name, value in write.signature.injected_fields(bound).items()
        }
        business = write.key and log.tag("key", write.name, str(write.key.one(call, strict=True)))
        asker = (
            [site.conversation] if site.conversation else [labels.get(n, "") for n in ("subject", "actor")]
        )
        self.request_tag = log.tag("request", self.arguments_tag, business or "", *asker)
        """Shared by equal calls in one conversation, whatever their site."""

        # No label is part of the default key: one that differs on a resume must not make the call new.
        place = (site.conversation_key, site.place.unit_of_work)
        ordinal = site.place.take_ordinal(self._call)
        self.call_key = log.tag("call", *place, self._call, str(ordinal))
        """The default key. It is the same when this very call is dispatched again."""
        self.key = business or self.call_key
        self._taken = ordinal, self.call_key
        shared = site.place.take_shared_ordinal(self._call, self.call_key)
        self.own_keys = [
            *([log.tag("shared", site.conversation_key, shared, self._call)] if shared else []),
            self.call_key,
        ]
        """Those that only this very call has, here or in a rival attempt at the same work."""
        if approved:
            keys, asked = approved.asked.envelope["keys"], WriteCall.of(approved.asked)
            self.key, self.call_key, self.own_keys = keys[0], keys[-1], keys[1:] or keys
            self.arguments_tag, self.request_tag = asked.arguments_tag or "", asked.request or ""
            if asked.resource != self.resource.name or self.difference_from(asked):
                raise InputError("its injected values are not those of the call that was approved")

    @cached_property
    def rules(self) -> "Consultation | None":
        if self.write.ruled is None:
            return None
        from auditcore._gate.rules.consultation import Consultation

        relied = {resource.name: resource.tag for _, resource in self.relied}
        return Consultation(self.site, self.write.ruled, self.action.arguments, relied)

    def _touch(self) -> None:
        written = [] if self.write.only_reads else [self.resource.name]
        self.site.step.touches(reads=[resource.name for _, resource in self.relied], writes=written)

    def take_over_step(self) -> None:
        """From another version of this call. The step shows the one that is judged."""
        step = self.site.step
        step.declare("read" if self.write.only_reads else "write", self.bound.arguments)
        step.taken.reads = step.taken.writes = []
        self._touch()

    def difference_from(self, earlier: WriteCall) -> str | None:
        """What shows that a call with this one's key and arguments was someone else's."""
        if self.write.is_rival_of(origin := earlier.origin):
            return f"by another tool of this name ({origin.partition('#')[0]}): give each its own name="
        recorded = earlier.injected_tags
        differing = [name for name, tag in self.injected_tags.items() if recorded.get(name, tag) != tag]
        return f"with another {differing[0]}" if differing else None

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys([self.key, *self.own_keys]))

    @cached_property
    def locks(self) -> list[str]:
        return sorted({self.key, *self.resource_tags, *(self.rules.locks if self.rules else ())})

    def action_id(self, generation: int) -> str:
        return self.log.tag("action", self.key, self.arguments_tag, str(generation))

    def action_with(self, action_id: str | None) -> Action:
        return replace(self.action, arguments=detached(self.action.arguments), id=action_id)

    def release(self) -> None:
        """The caller did not get a result, so its next equal call is a retry of this one."""
        self.site.place.free_ordinals(self._call, *self._taken)

    def described(self) -> WriteCall:
        call = described(self.write, self.action.arguments, self.site)
        call.classes, call.resource = list(classes(self.action.arguments)), self.resource.name
        call.cost, call.arguments_tag, call.request = (
            self.log.conceal(self.action.cost),
            self.arguments_tag,
            self.request_tag,
        )
        if ruled := self.write.ruled:
            call.rules_file, call.rules_digest, call.rules_tool = (
                ruled.rules.source,
                ruled.rules.digest,
                ruled.name,
            )
        if self.lists:
            call.lists = self.lists
        if self.injected_tags:
            call.injected_tags = self.injected_tags
        return call

    def _check(self, name: str, read: Read) -> Fact:
        """A label wins over an argument of the same name: the model must not choose whose cap is checked."""
        known = {**self.bound.arguments, **self.site.labels}
        arguments = {parameter: known[parameter] for parameter in read.signature.names if parameter in known}
        filled = {**read.signature.defaults, **arguments}
        if missing := [parameter for parameter in read.signature.names if parameter not in filled]:
            raise InputError(f"the check {name!r} needs {missing[0]!r}, which is no argument and no label")
        resource = Resource.of(self.log, read.resource.one(ToolCall(filled, self.site.labels)))
        return replace(Fact.of(read, resource, Bound(filled)), name=name, is_check=True)


def action_of(write: Write, bound: Bound, labels: Mapping[str, str]) -> Action:
    try:
        cost = follow(bound.arguments, write.cost.split(".")) if write.cost else 0.0
    except (AttributeError, LookupError):
        raise InputError(f"its cost is {write.cost}, which this call does not have") from None
    return Action(write.name, detached(bound.arguments), cost, labels=labels)


def described(write: Write, arguments: Mapping[str, Any], site: CallSite) -> WriteCall:
    """What is known of a call even when it cannot be made into a Request."""
    log = site.journal.log
    return WriteCall(
        tool=write.name,
        origin=write.origin,
        arguments=log.conceal(arguments),
        resource=None,
        conversation=site.conversation and log.scrub(site.conversation),
        labels=log.identity.redactor.labels(site.labels),
    )
