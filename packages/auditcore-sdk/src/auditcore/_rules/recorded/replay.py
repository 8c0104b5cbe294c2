"""One recorded run, step by step: judge each call on its past, and then add the step to that past."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from auditcore._inputs.templates import Name, Template, ToolCall
from auditcore._model.effects import delegate_of
from auditcore._model.errors import InputError
from auditcore._model.trace import Step, Trace, is_users_call
from auditcore._model.values import Withheld, find_withheld
from auditcore._rules import contributions
from auditcore._rules.contributions import parsed
from auditcore._rules.evaluator import Inquiry
from auditcore._rules.outcomes import Judgement, RuleResult
from auditcore._rules.questions import Approval, Proposal
from auditcore._rules.recorded.conversation import Conversation, Past, Totals
from auditcore._rules.ruleset import RELIES_ON, Rules, ToolRules
from auditcore._rules.values import Unknown, unknown

_NOT_RUN = ("blocked", "held", "duplicate")
_EFFECT_OF_STATE = {"no_effect": False, "undone": False, "in_doubt": None, "undo_in_doubt": None}


@dataclass(frozen=True)
class JudgedCall:
    step: Step
    args: Any
    results: Sequence[RuleResult]
    """With one named `relies_on` first, if the file says what the tool relies on."""
    ran: bool
    approved: bool


@dataclass
class _Dependencies:
    state: dict[str, Any] = field(default_factory=dict)
    readers: dict[str, str | list[str]] = field(default_factory=dict)
    resources: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    drift: list[tuple[str, str, bool | None]] = field(default_factory=list)
    """(state name, resource, whether it has changed since the model saw it)."""


class RunReplay:
    """Give `take` each step in order, with a position that grows across all the runs of the conversation."""

    def __init__(self, rules: Rules, trace: Trace, conversation: Conversation, totals: Totals) -> None:
        self._rules, self._trace, self._conversation, self._totals = rules, trace, conversation, totals
        self._positions: dict[int, int] = {}
        self._open: list[tuple[int, Step, bool | None]] = []
        """Calls whose inner steps are still to come: (the last of them, the call, its effect)."""
        self._last_inside: dict[int, int] = {}
        self._in_a_call: set[int] = set()
        calls = {step.idx for step in trace.tool_calls}
        for step in trace.steps:
            if step.parent in calls or step.parent in self._in_a_call:
                self._in_a_call.add(step.idx)
        for step in reversed(trace.steps):
            if step.parent is not None:
                self._last_inside.setdefault(step.parent, self._last_inside.get(step.idx, step.idx))

    def take(self, step: Step, position: int, now: float | None) -> JudgedCall | None:
        if not self._positions:
            self._begin(position - 1)
        self._positions[step.idx] = position
        judged = None
        if step.node_attrs.get("erased") or (step.guard and step.guard.erased):
            self._conversation.steps_lost = True
        elif step.kind == "tool_call" and step.name and not is_users_call(step):
            judged = self._call(step, step.name, position, now)
        elif self._is_users(step):
            if not step.node_attrs.get("standing"):
                self._conversation.spoke_at = position
            self._said(step.result, position)
        for entry in [entry for entry in self._open if entry[0] <= step.idx]:
            self._open.remove(entry)
            self._finish(entry[1], entry[2], position)
        return judged

    def _is_users(self, step: Step) -> bool:
        """What a sub-agent is told inside a tool call was written by a model."""
        relayed = step.idx in self._in_a_call or step.node_attrs.get("relayed")
        return step.kind == "message" and step.agent in ("user", "agent") and not relayed

    def _begin(self, position: int) -> None:
        trace = self._trace
        spoken = any(map(self._is_users, trace.steps))
        for said in (trace.system, list(trace.labels.values()), None if spoken else trace.input):
            self._said(said, position)

    def _said(self, said: Any, position: int) -> None:
        self._conversation.text_lost |= isinstance(said, Withheld)
        if self._rules.uses_sources:
            self._conversation.vouch(contributions.said_tokens(said), position)

    def _call(self, step: Step, name: str, position: int, now: float | None) -> JudgedCall | None:
        tool, args = self._rules.tool(name), _arguments(step)
        effect = self._effect(step, name)
        repeat = step.status == "duplicate" or (step.guard and step.guard.decision in ("duplicate", "undone"))
        ran = step.status not in _NOT_RUN
        judged = None
        if tool.gated and not repeat:
            approvals = _approvals(step)
            judgement, results = self._judge(step, name, tool, args, position, now, approvals)
            judged = JudgedCall(step, args, results, ran, bool(approvals))
            for bucket, amount, _ in judgement.charges if effect is not False else ():
                self._totals.charge(bucket, amount or Decimal(), now)
        if effect is not False:
            self._conversation.may_have_run.update(contributions.precedents(self._rules, name, args))
        self._open.append((self._last_inside.get(step.idx, step.idx), step, effect))
        return judged

    def _effect(self, step: Step, name: str) -> bool | None:
        """As things stand today: an action may have been settled or undone since."""
        if step.status in _NOT_RUN or step.status == "undone":
            return False
        if step.guard and step.guard.state in _EFFECT_OF_STATE:
            return _EFFECT_OF_STATE[step.guard.state]
        if step.status == "in_doubt" or step.node_attrs.get("no_result"):
            return None
        failed = step.status == "error" or (step.effect == "read" and step.node_attrs.get("failed"))
        error = (step.error or "it failed") if failed else None
        result = parsed(contributions.answer(step.result, error), step.node_attrs)
        return contributions.had_effect(self._rules, name, result, error)

    def _judge(
        self,
        step: Step,
        name: str,
        tool: ToolRules,
        args: Any,
        position: int,
        now: float | None,
        approvals: Sequence[Approval],
    ) -> tuple[Judgement, Sequence[RuleResult]]:
        trace = self._trace
        decided_at = position if step.turn is None else self._positions.get(step.turn, position)
        past = Past(self._conversation, self._totals, decided_at, now)
        found = self._dependencies(step, tool, args, past)
        turn = trace.steps[step.turn] if step.turn is not None and step.turn < len(trace.steps) else step
        call = Proposal(
            name,
            args,
            labels=trace.labels,
            model=turn.model,
            now=now,
            run=trace.id,
            conversation=trace.conversation,
            relies_on=found.resources,
        )
        judgement = Inquiry(self._rules, call).judge(found.state, past, approvals, found.readers)
        if not tool.options.relies_on:
            return judgement, judgement.results
        # A policy in Python decides for itself which drift is harmless.
        harmless = found.state.keys() if step.guard and step.guard.policy else judgement.state_read
        return judgement, [_reliance(found, frozenset(harmless), tool.shadow), *judgement.results]

    def _dependencies(self, step: Step, tool: ToolRules, args: Any, past: Past) -> _Dependencies:
        """What the gate read again at the time is the latest recorded value. Without it, the run tells."""
        found = _Dependencies()
        relied = tool.options.relies_on or {}
        evidence, lists = (step.guard.evidence, step.guard.lists) if step.guard else ((), ())
        live = {fact.resource: fact for fact in evidence if fact.live_at is not None}
        for name in dict.fromkeys([*(fact.name for fact in evidence), *lists]):
            if name in relied:
                continue
            facts = [fact for fact in evidence if fact.name == name]
            is_list = name in lists or len(facts) > 1
            values = [fact.live if fact.resource in live else unknown("could not be read") for fact in facts]
            found.state[name] = values if is_list else values[0]
            found.readers[name] = [fact.tool for fact in facts] if is_list else facts[0].tool
            found.resources += [fact.resource for fact in facts if not fact.is_check]
        for name, template in relied.items():
            try:
                resources = self._resources(template, args)
            except (Unknown, InputError) as why:
                found.state[name] = unknown("names no resource")
                (found.doubts if isinstance(why, Unknown) else found.unread).append(str(why))
                continue
            values = []
            for resource in resources:
                if recorded := live.get(resource):
                    found.drift.append((name, resource, recorded.changed))
                    values.append(parsed(recorded.live))
                else:
                    values.append(_latest(name, resource, past, found, _identity(step, args)))
            found.resources += resources
            found.state[name] = values if template.gives_list else values[0]
            tools = [live[r].tool if r in live else past.conversation.reader.get(r, "") for r in resources]
            found.readers[name] = tools if template.gives_list else tools[0]
        return found

    def _resources(self, template: Template, args: Any) -> list[str]:
        given = args if isinstance(args, dict) else dict.fromkeys(template.names, args)
        if withheld := find_withheld([given.get(name) for name in template.names]):
            raise Unknown(f"the arguments that {template.text!r} needs are {withheld.reason} in the log")
        names: Name | list[Name] = template.fill(ToolCall(given, self._trace.labels))
        return [str(name) for name in (names if isinstance(names, list) else [names])]

    def _touched(self, template: Template | None, recorded: Sequence[str], args: Any) -> Sequence[str]:
        try:
            return self._resources(template, args) if template else recorded
        except (Unknown, InputError):
            return recorded

    def _finish(self, step: Step, effect: bool | None, position: int) -> None:
        """What the call's end adds to the conversation."""
        rules, conversation, name, args = self._rules, self._conversation, step.name or "", _arguments(step)
        options = rules.tool(name).options
        if step.guard and step.status == "blocked" and step.turn is not None:
            for fact in step.guard.evidence:  # A refusal shows the model what has changed.
                if fact.changed and not fact.is_check:
                    conversation.read(fact.resource, parsed(fact.live), position)
        if effect is False and step.status != "duplicate":
            return
        result = parsed(step.result, step.node_attrs)
        if effect is not False:
            written = self._touched(options.writes, step.writes, args)
            relied = [template.text for template in (options.relies_on or {}).values()]
            for resource, value in _shares(options.writes, written, result if effect else None):
                relies = options.writes and options.writes.text in relied
                conversation.write(resource, value, _identity(step, args) if relies else None)
        if effect is None:
            return
        read = () if step.effect == "write" else step.reads  # A write's are those that it relied on.
        for resource, value in _shares(options.reads, self._touched(options.reads, read, args), result):
            conversation.read(resource, value, position, options.ignore)
            conversation.reader[resource] = name
        for precedent in contributions.precedents(rules, name, args):
            conversation.succeeded.setdefault(precedent, position)
        if name in rules.seen:
            calls = conversation.results[name].setdefault(contributions.arguments_key(args), [])
            calls.append((position, result))
        if not (delegate_of(step) or step.node_attrs.get("untrusted")):
            conversation.text_lost |= isinstance(result, Withheld) and not options.untrusted
            conversation.vouch(contributions.result_tokens(rules, name, args, result), position)


def _arguments(step: Step) -> Any:
    """The gate's record has the defaults too."""
    args = step.guard.arguments if step.guard else step.args
    unreadable = args is None or step.node_attrs.get("no_call") or (type(args) is dict and "_raw" in args)
    return unknown("cannot be read from the recording") if unreadable else args


def _approvals(step: Step) -> list[Approval]:
    review = step.guard.review if step.guard else None
    if review is None or step.status == "held" or review.state not in ("approved", "executed"):
        return []
    named = [Approval(given.by, frozenset(filter(None, [given.role]))) for given in review.approvers]
    return named or [Approval(review.decided_by or "someone")]


def _shares(template: Template | None, resources: Sequence[str], result: Any) -> Iterator[tuple[str, Any]]:
    """A call on a list of resources gives their values as a list of the same length."""
    if len(resources) == 1 and not (template and template.gives_list):
        yield resources[0], result
    elif isinstance(result, list) and len(result) == len(resources):
        yield from zip(resources, result, strict=True)
    else:
        yield from ((resource, unknown("was read together with others")) for resource in resources)


def _identity(step: Step, args: Any) -> str:
    return f"{step.name} {contributions.arguments_key(args)}"


def _latest(name: str, resource: str, past: Past, found: _Dependencies, call: str) -> Any:
    if (seen := past.snapshot(resource)) is None:
        if past.conversation.steps_lost:
            found.doubts.append(f"part of the conversation is missing, where {resource} may have been read")
        else:
            found.unread.append(f"{resource} had not been read when this was decided")
        return unknown("had not been read")
    value = past.conversation.latest[resource]
    own = past.conversation.carried.get(resource)
    knows = own and call not in own and seen is past.conversation.readings[resource][-1]
    if value is not seen.value and not knows:
        found.drift.append((name, resource, None if isinstance(value, Withheld) else seen.differs(value)))
    return value


def _reliance(found: _Dependencies, harmless: frozenset[str], shadow: bool) -> RuleResult:
    drift = [(resource, changed) for name, resource, changed in found.drift if name not in harmless]
    if failures := found.unread or [f"{resource} changed after it was read" for resource, c in drift if c]:
        return RuleResult(RELIES_ON, "failed", "block", "; ".join(failures), shadow=shadow)
    unsure = [f"{resource} may have changed after it was read" for resource, c in drift if c is None]
    if doubts := found.doubts + unsure:
        return RuleResult(RELIES_ON, "unknown", "review", "; ".join(doubts), shadow=shadow)
    return RuleResult(RELIES_ON, "passed", shadow=shadow)
