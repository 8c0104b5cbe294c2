from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal, localcontext
from enum import Enum
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from pydantic import BaseModel

from auditcore._inputs.documents import Document
from auditcore._model.values import Withheld
from auditcore._rules.evaluator import Inquiry
from auditcore._rules.file.loading import compile_rules
from auditcore._rules.outcomes import Reviewers
from auditcore._rules.questions import Approval, Bucket, Charge, Proposal
from auditcore._rules.values import unknown

NOON = datetime(2026, 3, 2, 12, tzinfo=UTC).timestamp()


def compiled(*rules, **file):
    named = [{"name": f"r{n}", "tools": "pay", **rule} for n, rule in enumerate(rules)]
    return compile_rules(Document({"rules": named, **file}, "the rules"))


def judge(rules, args=None, state=None, history=None, approvals=(), **call):
    return Inquiry(rules, Proposal("pay", args or {}, **call)).judge(state or {}, history, approvals)


def status(expression, args=None, state=None, **call):
    return judge(compiled({"require": expression}), args, state, **call).results[0].status


@pytest.mark.parametrize(
    "expression",
    [
        "args.n * 2 == 100 && args.n * 2.0 == 100 && 1.5 * args.n == 75.0",
        "args.n / 100 == 0.5 && 50 / 100 == 0.5 && args.n % 7 == 1 && -args.n < 0",
        "args.n + 0.5 > args.n && args.n - 1 == 49 && args.n in [50] && args.n in [50.0]",
        "string(args.n) == '50' && type(args.n) == int && range(51)[args.n] == 50",
        "size([1, 2]) * 1.5 == 3 && size([1]) == 1.0 && size(range(args.n)) == 50",
        "sum([args.n, 0.1, 0.2]) == 50.3 && sum([]) == 0",
        "100.10 - (args.n + 0.05) >= 50.05 && 0.1 + 0.2 == 0.3",
        "[1, 2].map(x, x * args.n) == [50, 100] && [1, 2].exists_one(x, x + 48 == args.n)",
        "{'k': args.n * 2}.k == 100 && args['n'] == 50 && cel.bind(m, args.n + 1, m == 51)",
    ],
)
def test_no_answer_depends_on_how_a_number_was_written(expression):
    spellings = (50, 50.0, Decimal("50.00"))
    assert [status(expression, {"n": n}) for n in spellings] == ["passed"] * 3
    assert [status(f"!({expression})", {"n": n}) for n in spellings] == ["failed"] * 3


CENTS = st.integers(-(10**11), 10**11).map(lambda cents: Decimal(cents) / 100)
ARITHMETIC = compiled({"require": "args.a + args.b - args.c == args.total"})


@hypothesis_settings(max_examples=60)
@given(CENTS, CENTS, CENTS, st.sampled_from([float, Decimal]))
def test_sums_of_money_are_exact(a, b, c, kind):
    args = {"a": kind(a), "b": float(b), "c": c, "total": kind(a + b - c)}
    assert judge(ARITHMETIC, args).outcome is None
    assert judge(ARITHMETIC, {**args, "total": a + b - c + Decimal("0.01")}).outcome == "block"


def test_the_programs_decimal_context_changes_nothing():
    with localcontext(prec=2):
        assert status("args.n + 1 == 1235 && sum([args.n, 1]) == 1235", {"n": Decimal(1234)}) == "passed"


class Colour(Enum):
    RED = "red"


@dataclass
class Line:
    price: Decimal


class Order(BaseModel):
    id: UUID
    colour: Colour
    placed: datetime
    lines: tuple[Line, ...]
    tags: set[str]


def test_expressions_see_objects_as_json_would_hold_them():
    placed = datetime(2026, 3, 1, 12, tzinfo=UTC)
    order = Order(id=UUID(int=1), colour="red", placed=placed, lines=[Line(Decimal("1.10"))], tags={"a"})
    expression = """state.o.id.endsWith('01') && state.o.colour == 'red' && 'a' in state.o.tags
        && sum(state.o.lines.map(l, l.price)) == 1.1 && now - timestamp(state.o.placed) == duration('24h')
        && now - duration('1h') < now && tool + '/' + model == 'pay/m' && labels.tier == 'gold'"""
    call = {"now": NOON, "model": "m", "labels": {"tier": "gold"}}
    assert status(expression, state={"o": order}, **call) == "passed"
    assert status("state.o.paid && state.n == 5", state={"o": '{"paid": true}', "n": "5"}) == "passed"


CYCLE = []
CYCLE.append(CYCLE)


@pytest.mark.parametrize(
    ("expression", "args", "reason"),
    [
        ("args.n > 1", {}, "args.n is missing"),
        ("args.n > 1", {"n": float("nan")}, "not a finite number"),
        ("args.n > 1", {"n": Decimal("sNaN")}, "not a finite number"),
        ("args.n > 1", {"n": 10**400}, "not a finite number"),
        ("args.n > 1", {"n": "5"}, "types do not fit"),
        ("args.n != 1", {"n": Withheld("redacted")}, "redacted in the log"),
        ("args.n != 1", {"n": object()}, "args.n is"),
        ("!('x' in args.n)", {"n": ["a", Withheld("redacted")]}, "redacted"),
        ("has(args.n.x)", {"n": Withheld("erased")}, "erased"),
        ("args.n", {"n": 1}, "neither true nor false"),
        ("1 / args.n > 0", {"n": 0}, "no finite result"),
        ("args.n.endsWith('.com')", {"n": "a.com\0.evil"}, "NUL"),
        ("args.n == 'a'", {"n": "a\ud800"}, "broken Unicode"),
        ("size(args.n) > 0", {"n": CYCLE}, "nested too deeply"),
        ("args.n.all(i, i >= 0)", {"n": list(range(20_000))}, "budget"),
        ("size(range(args.n)) > 0", {"n": 10**12}, "up to 10,000"),
        ("model != 'small'", {}, "model was not recorded"),
        ("now.getHours() < 18", {}, "now was not recorded"),
        ("has(state.order)", {}, "not something that this tool relies on"),
    ],
)
def test_what_cannot_be_judged_is_held_and_says_why(expression, args, reason):
    [result] = judge(compiled({"require": expression}), args).results
    assert (result.status, result.outcome) == ("unknown", "review")
    assert reason in result.reason


def test_an_unknown_value_spoils_only_what_depends_on_it():
    state = {"order": {"paid": True, "card": Withheld("redacted")}, "stock": unknown("timed out")}
    assert status("state.order.paid || state.stock > 0", state=state) == "passed"
    assert status("state.stock > 0 && !state.order.paid", state=state) == "failed"
    assert status("!has(args.cc) && [{'a': 1}].all(args, args.a == 1)") == "passed"


def test_an_unknown_when_matters_only_if_the_test_fails():
    rules = compiled({"when": "args.n > 1", "require": "true"}, {"when": "args.n > 1", "forbid": True})
    assert [result.status for result in judge(rules).results] == ["passed", "unknown"]
    assert judge(rules, {"n": 0}).results == ()


def test_the_strictest_outcome_stands_and_the_model_gets_the_message():
    warn, review = {"forbid": True, "else": "warn"}, {"review": True}
    assert judge(compiled(warn)).outcome == "warn"
    assert judge(compiled(warn, review)).outcome == "review"
    rules = compiled(warn, review, {"forbid": True}, {"require": "false", "message": "Ask first."})
    judgement = judge(rules, approvals=[Approval("ann")])
    assert (judgement.outcome, judgement.digest) == ("block", rules.digest)
    assert [result.message for result in judgement.deciding] == ["r2", "Ask first."]


@pytest.mark.parametrize(
    ("rule", "file"),
    [
        ({"else": "warn"}, {}),
        ({"shadow": True}, {}),
        ({}, {"shadow": True}),
        ({}, {"tools": {"pay": {"shadow": True}}}),
    ],
)
def test_a_warning_or_a_shadow_never_holds_a_call_or_excuses_drift(rule, file):
    rules = compiled({"require": "state.order.paid", **rule}, **file)
    for order, outcome in (({"paid": True}, None), ({"paid": False}, "warn"), (unknown("is down"), "warn")):
        judgement = judge(rules, state={"order": order})
        assert (judgement.outcome, judgement.state_read) == (outcome, frozenset())


def test_drift_is_harmless_only_where_a_rule_that_applies_reads_it():
    rules = compiled({"require": "state.a > 0"}, {"when": "args.big", "require": "state['b'] > 0"})
    state = {"a": 1, "b": 1, "c": 1}
    assert judge(rules, {"big": False}, state).state_read == {"a"}
    assert judge(rules, {"big": True}, state).state_read == {"a", "b"}


def test_a_review_takes_different_people_with_the_role():
    rules = compiled({"review": {"role": "finance", "people": 2}})
    ann, bo = (Approval(name, frozenset({"finance"})) for name in ("ann", "bo"))
    given = ([], [ann, ann], [ann, Approval("cy", frozenset())], [ann, Approval("cy")], [ann, bo])
    results = [judge(rules, approvals=approvals).results[0] for approvals in given]
    assert [result.status for result in results] == ["failed", "failed", "failed", "unknown", "passed"]
    assert results[0].reviewers == Reviewers("finance", 2)


class Fetched:
    """A history that has only the answers that `needs` asked for."""

    def __init__(self, needs, answer):
        self.succeeded = dict.fromkeys(needs.succeeded, answer).__getitem__
        self.may_have_run = dict.fromkeys(needs.may_have_run, answer).__getitem__
        self.vouched = dict.fromkeys(needs.vouched, answer).__getitem__
        self.results = dict.fromkeys(needs.results, None if answer is None else [1] * answer).__getitem__
        totals = {(c.bucket, c.seconds): None if answer is None else Decimal(1) for c in needs.charges}
        self.total = lambda bucket, seconds: totals[bucket, seconds]
        if needs.user_spoke:
            self.user_spoke = lambda _: answer


EVERY_QUESTION = compiled(
    {"after": {"tool": "verify", "same": "to"}},
    {"not_after": {"tool": "close"}},
    {"after": "user"},
    {"require": "size(seen.get_user) > 0"},
    {"sourced": "to"},
    {"limit": {"sum": "args.n * 2", "max": 10, "per": "labels.who", "within": "1h"}},
    {"when": "state.total > 0", "limit": {"sum": "state.total", "max": 3, "within": "conversation"}},
)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (True, "passed failed passed passed passed passed failed"),
        (False, "failed passed failed failed failed passed failed"),
        (None, " ".join(["unknown"] * 7)),
    ],
)
def test_every_question_is_known_from_the_call_alone(answer, expected):
    call = Proposal("pay", {"to": "A-1", "n": 0.35}, labels={"who": "ann"}, conversation="c")
    inquiry = Inquiry(EVERY_QUESTION, call)
    assert inquiry.needs.charges == (
        Charge(Bucket("r5", "ann", ""), Decimal("0.7"), 3600),
        Charge(Bucket("r6", "", "conversation:c"), None, None),
    )
    judgement = inquiry.judge({"total": 3}, Fetched(inquiry.needs, answer))
    assert [result.status for result in judgement.results] == expected.split()
    assert [charge.amount for charge in judgement.charges] == [Decimal("0.7"), 3]


def test_threads_may_share_the_rules():
    rules = compiled({"require": "args.n * 2 % 4 == 0 && range(50).all(i, i + args.n >= 0)"})
    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(lambda n: judge(rules, {"n": n}).outcome, range(200)))
    assert outcomes == [None, "block"] * 100
