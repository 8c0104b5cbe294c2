"""The one evaluator. It does no I/O, and asks about the past only through a `History`."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from auditcore._model.display import display
from auditcore._model.sameness import number_text
from auditcore._model.values import Withheld
from auditcore._rules.contributions import argument, parsed, precedent
from auditcore._rules.expressions.compiled import Expression, Scope
from auditcore._rules.outcomes import Judgement, Outcome, Reviewers, RuleResult
from auditcore._rules.questions import Approval, Bucket, Charge, History, Needs, Precedent, Proposal, Readers
from auditcore._rules.ruleset import After, AfterUser, Limit, Require, Rule, Rules, Sourced, Usual
from auditcore._rules.tokens import argument_values
from auditcore._rules.values import DECIMAL, Missing, Unknown, exact, leaves, plain, spelling, unknown

_SHOWN_CHARS = 60
_NOT_RECORDED = unknown("was not recorded")
_NOT_RELIED_ON = unknown("is not something that this tool relies on")
_ONE = Decimal(1)


class _Given(NamedTuple):
    scope: Scope
    history: History
    approvals: Sequence[Approval]
    state: Mapping[str, Any]
    readers: Readers


class Inquiry:
    """The judging of one call, in two stages: `needs` is known at once, and `judge` takes the answers.

    `judge` may be called again, and takes the call's `now` afresh. Its limits' buckets stay.
    """

    def __init__(self, rules: Rules, call: Proposal) -> None:
        self._rules, self._call, self._tool = rules, call, rules.tool(call.tool)
        self._roots = {
            "args": call.args,
            "labels": call.labels,
            "tool": call.tool,
            "model": call.model or _NOT_RECORDED,
        }
        self._precedents: dict[Rule, Precedent] = {}
        self._charges: dict[Rule, Charge] = {}
        self._values: dict[Rule, dict[str, str]] = {}
        self._unknown: dict[Rule, str] = {}
        scope = Scope(self._tool.limit_inputs, {**self._roots, "now": self._now})
        for rule in self._tool.rules:
            try:
                if isinstance(test := rule.test, After):
                    self._precedents[rule] = precedent(test, call.args)
                elif isinstance(test, Limit):
                    self._charges[rule] = self._charge(rule.name, test, scope)
                elif isinstance(test, Sourced):
                    self._values[rule] = _values_to_source(test, call.args)
            except Unknown as why:
                self._unknown[rule] = str(why)

    @property
    def _now(self) -> Any:
        return _NOT_RECORDED if self._call.now is None else self._call.now

    @property
    def needs(self) -> Needs:
        asked: dict[bool, list[Precedent]] = {False: [], True: []}
        for rule, question in self._precedents.items():
            asked[isinstance(rule.test, After) and rule.test.negated].append(question)
        return Needs(
            tuple(dict.fromkeys(asked[False])),
            tuple(dict.fromkeys(asked[True])),
            any(isinstance(rule.test, AfterUser) for rule in self._tool.rules),
            self._tool.seen,
            tuple({token: None for values in self._values.values() for token in values}),
            tuple(sorted(self._charges.values(), key=lambda charge: charge.bucket)),
        )

    def judge(
        self,
        state: Mapping[str, Any],
        history: History,
        approvals: Sequence[Approval] = (),
        readers: Readers | None = None,
    ) -> Judgement:
        """`state` has a value for each name that the call relies on, or `values.unknown(why)`.

        `approvals` are those given for this very call. They satisfy `review` tests. Other results whose
        outcome is `review` stay as they are, and the caller settles them with the same approvals.
        """
        tool = self._tool
        known = dict.fromkeys(filter(None, tool.all_state), _NOT_RELIED_ON)
        known.update({name: parsed(value) for name, value in state.items()})
        seen = {name: _or_unknown(history.results(name)) for name in tool.seen}
        scope = Scope(tool.inputs, {**self._roots, "now": self._now, "state": known, "seen": seen})
        given = _Given(scope, history, approvals, state, readers or {})
        results, state_read = [], set[str | None]()
        charges: list[Charge] = []
        for rule in tool.rules:
            if result := self._result(rule, given, charges):
                results.append(result)
                if not result.shadow and rule.otherwise != "warn":
                    state_read |= tool.state[rule]
        read = frozenset(name for name in state if name in state_read or None in state_read)
        return Judgement(self._rules.digest, tuple(results), read, tuple(charges))

    def _result(self, rule: Rule, given: _Given, charges: list[Charge]) -> RuleResult | None:
        doubt = failure = None
        try:
            if rule.when and not rule.when.holds(given.scope):
                return None
        except Unknown as why:
            doubt = str(why)
        try:
            failure = self._failure(rule, given, charges)
        except Unknown as why:
            failure = doubt = doubt or str(why)
        shadow = self._tool.shadow if rule.shadow is None else rule.shadow
        reviewers = rule.test if isinstance(rule.test, Reviewers) else None
        if failure is None:  # Then it does not matter whether the rule applies.
            return RuleResult(rule.name, "passed", None, "", "", shadow, reviewers)
        message = rule.message or rule.name
        if doubt is None:
            return RuleResult(rule.name, "failed", rule.otherwise, failure, message, shadow, reviewers)
        outcome: Outcome = "warn" if rule.otherwise == "warn" else "review"
        return RuleResult(rule.name, "unknown", outcome, doubt, message, shadow, reviewers)

    def _failure(self, rule: Rule, given: _Given, charges: list[Charge]) -> str | None:
        """Why the rule's test fails, or None if it passes. Raises Unknown."""
        if rule in self._unknown:
            raise Unknown(self._unknown[rule])
        scope, history, approvals, state, readers = given
        match rule.test:
            case Require(condition):
                return None if condition.holds(scope) else _not_true(condition, scope)
            case After() as test:
                return _out_of_order(test, self._precedents[rule], history)
            case AfterUser():
                return _unconfirmed(self._call.relies_on, history)
            case Limit() as test:
                charge = self._charges[rule]
                amount = _amount(test, scope) if charge.amount is None else charge.amount
                charges.append(charge._replace(amount=amount))
                return _over_limit(test, amount, history.total(charge.bucket, charge.seconds))
            case Sourced():
                return _unsourced(self._values[rule], history)
            case Usual() as test:
                from auditcore._rules.usual import unusual

                return unusual(test, self._rules, state, readers)
            case Reviewers() as wanted:
                return _unapproved(wanted, approvals)
        return f"{self._call.tool} is forbidden"

    def _charge(self, rule: str, limit: Limit, scope: Scope) -> Charge:
        call, within = self._call, limit.within
        if not isinstance(within, str):
            where, seconds = "", within
        elif within == "conversation" and call.conversation:
            where, seconds = f"conversation:{call.conversation}", None
        else:
            where, seconds = f"run:{call.run}", None
        bucket = Bucket(rule, _per(limit.per, scope) if limit.per else "", where)
        return Charge(
            bucket, None if limit.amount and limit.amount.reads_past else _amount(limit, scope), seconds
        )


def _or_unknown(results: Sequence[Any] | None) -> Any:
    return (
        unknown("is not known, because part of the conversation is missing") if results is None else results
    )


def _answer(answer: bool | None) -> bool:
    if answer is None:
        raise Unknown("part of the conversation is missing from the log")
    return answer


def _not_true(condition: Expression, scope: Scope) -> str:
    """The small values that it read say more than the expression does."""
    values = [(name, scope.values[name]) for name in condition.inputs if name in scope.values]
    shown = [f"{name} is {_shown(value)}" for name, value in values if not _is_nested(value)]
    return ", ".join(shown) or f"not true: {condition.source}"


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(isinstance(v, dict) for v in value))


def _shown(value: Any) -> str:
    text = display(value, _SHOWN_CHARS)
    return f'"{text}"' if isinstance(value, str) else text


def _out_of_order(test: After, question: Precedent, history: History) -> str | None:
    ask = history.may_have_run if test.negated else history.succeeded
    if _answer(ask(question)) != test.negated:
        return None
    same = " and ".join(f"{name} {_shown(value)}" for name, value in question.same)
    what = "has already run" if test.negated else "has not succeeded in an earlier turn"
    return f"{' or '.join(test.tools)} {what}" + (f" with {same}" if same else "")


def _unconfirmed(resources: Sequence[str], history: History) -> str | None:
    if _answer(history.user_spoke(resources)):
        return None
    return "the user has not spoken" + (" since the model saw what this call relies on" if resources else "")


def _amount(limit: Limit, scope: Scope) -> Decimal:
    if limit.amount is None:
        return _ONE
    value = limit.amount.value(scope)
    try:
        amount = exact(value)
    except Unknown as why:
        raise Unknown(f"{limit.amount.source} {why}") from None
    if amount < 0:
        raise Unknown(f"{limit.amount.source} is negative")
    return amount


def _per(per: Expression, scope: Scope) -> str:
    value = per.value(scope)
    if value is None or value == "":
        raise Unknown(f"{per.source} is empty")
    return spelling(value)


def _over_limit(limit: Limit, amount: Decimal, before: Decimal | None) -> str | None:
    if before is None and amount <= limit.most:
        raise Unknown("the total so far is not known, because the calls have no times or some are missing")
    if (total := DECIMAL.add(before or 0, amount)) <= limit.most:
        return None
    what = f"the sum of {limit.amount.source}" if limit.amount else "the number of calls"
    return f"{what} would be {number_text(total)}, over the limit of {number_text(limit.most)}"


def _values_to_source(test: Sourced, args: Any) -> dict[str, str]:
    """By token: how to name the value in a reason."""
    values: dict[str, str] = {}
    for name in test.arguments:
        try:
            for leaf in leaves(argument(args, name)):
                text = plain(leaf) if isinstance(leaf, Withheld) else leaf
                values |= {token: f'{name} "{v[:200]}"' for token, v in argument_values(name, text).items()}
        except Missing:
            continue
        except Unknown as why:
            raise Unknown(f"args.{name} {why}") from None
    return values


def _unsourced(values: Mapping[str, str], history: History) -> str | None:
    answers = {shown: history.vouched(token) for token, shown in values.items()}
    if lacking := [shown for shown, answer in answers.items() if answer is False]:
        return f"neither the user nor a trusted record gave {', '.join(lacking)}"
    for answer in answers.values():
        _answer(answer)
    return None


def _unapproved(wanted: Reviewers, approvals: Sequence[Approval]) -> str | None:
    sure = {
        given.by for given in approvals if not wanted.role or wanted.role.casefold() in (given.roles or ())
    }
    if len(sure) >= wanted.people:
        return None
    if len(sure | {given.by for given in approvals if given.roles is None}) >= wanted.people:
        raise Unknown("the roles of those who approved were not recorded")
    who = "a person" if wanted.people == 1 else f"{wanted.people} people"
    return f"it needs the approval of {who}" + (f" with the role {wanted.role}" if wanted.role else "")
