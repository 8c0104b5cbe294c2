from datetime import date
from decimal import Decimal
from itertools import combinations, permutations
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from auditcore import Step, Trace, normalize_trace
from auditcore._regress.suite.expectations import failures
from auditcore._regress.suite.loading import load_suite
from auditcore._regress.suite.schema import Expect
from auditcore._regress.suite.tolerances import Tolerances
from support.behaviours import run_of


def check(keys, trace):
    Path("suite.yaml").write_text(f"tasks:\n  - {{id: t, {keys}}}\n")
    suite = load_suite("suite.yaml")
    (task,) = suite.file.tasks
    return failures(trace, task.expect, task.checks, suite.rules(task))


def calling(names):
    return run_of("t", *((name, {}) for name in names))


@pytest.mark.parametrize(
    ("expect", "passing", "failing"),
    [
        ("tools: [a, b]", ["ab", "axb"], ["ba", "a"]),
        ("tools: [a, b], mode: Strict", ["ab"], ["axb", "ba"]),
        ("tools: [], mode: strict", [""], ["a"]),
        ("tools: [a, b], mode: unordered", ["ab", "ba"], ["aba"]),
        ("forbid: ['[xy]']", ["ab"], ["ax", "y"]),
        ("calls: {a: 1, b: 0}", ["a", "xa"], ["", "aa", "ab"]),
        ("order: [a before b]", ["ab", "a", "", "abab"], ["b", "bab"]),
        ("max_tool_calls: 2, max_steps: 3, max_cost_usd: 0.01", ["ab"], ["abc"]),
        ("max_cost_usd: 0", [], ["a"]),
    ],
)
def test_expectations_on_tools(expect, passing, failing):
    for names in passing + failing:
        assert bool(check(f"expect: {{{expect}}}", calling(names))) == (names in failing), names


def test_a_call_in_the_same_turn_does_not_come_before():
    trace = Trace([Step("tool_call", "a", turn=0), Step("tool_call", "b", turn=0)])
    assert "one model turn asked for both" in check("expect: {order: a before b}", trace)[0]


@pytest.mark.parametrize(
    ("expected", "rules", "passing", "failing"),
    [
        ("{n: 1}", "", {"n": 1, "extra": 2}, {"m": 1}),
        ("[b, a, a]", "", ["a", "c", "b"], ["a"]),
        ("5", "", 5.0, "5"),
        ("49.99", "", Decimal("49.99"), 49.98),
        ("2024-01-02", "", "2024-01-02", "2024-01-03"),
        ("'2024-01-02'", "", date(2024, 1, 2), date(2024, 1, 3)),
        ("2024-01-02T10:00:00Z", "", "2024-01-02T10:00:00+00:00", "2024-01-02T11:00:00Z"),
        ("007", "", "007", "7"),
        ("1.10", "", "1.10", "1.1"),
        ("12:30", "", "12:30", 750),
        ("no", "", "no", True),
        ("no", "", False, "yes"),
        ("50", "tolerance: {t.v: 0.01}", 49.99, 49.98),
        ("[{n: 200}]", "tolerance: {n: 1%}", [{"n": 202}], [{"n": 203}]),
        ("{n: 1, meta: {at: 2}}", "ignore: [t.v.meta]", {"n": 1}, {"n": 2}),
    ],
)
def test_arguments(expected, rules, passing, failing):
    keys = f"expect: {{args: {{t: {{v: {expected}}}}}}}, {rules}"
    assert check(keys, run_of("t", ("t", {"v": passing}))) == []
    assert "no call to t had" in check(keys, run_of("t", ("t", {"v": failing})))[0]


def test_expected_calls_pair_optimally():
    for expected in permutations(["{a: 1}", "{a: 1, b: 2}"]):
        for calls in permutations([("t", {"a": 1, "b": 2}), ("t", {"a": 1, "b": 3})]):
            assert check(f"expect: {{args: {{t: [{', '.join(expected)}]}}}}", run_of("t", *calls)) == []


def test_two_identical_calls_need_two():
    call = ("t", {"a": 1})
    for keys in ("expect: {args: {t: [{a: 1}, {a: 1}]}}", "expect: {tools: [t, t]}"):
        assert check(keys, run_of("t", call, call)) == []
        (failure,) = check(keys, run_of("t", call))
        assert "missing a call to t" in failure


@pytest.mark.parametrize(
    ("kind", "passing", "failing"),
    [
        ("contains", "REFUNDED", "denied"),
        ("not_contains", "denied", "REFUNDED"),
        ("equals", "Refunded 5", "refunded 5"),
        ("regex", "Re.*5", "^re"),
    ],
)
def test_output_checks(kind, passing, failing):
    for value in (passing, failing):
        found = check(f"checks: [{{type: output_{kind}, value: '{value}'}}]", Trace([], " Refunded 5\n"))
        assert bool(found) == (value == failing)


def test_a_cost_budget_cannot_pass_on_an_unknown_cost():
    assert "the cost is unknown" in check("expect: {max_cost_usd: 5}", run_of("t", cost=None))[0]


def test_malformed_arguments_fail_without_an_expectation():
    call = {"id": "1", "function": {"name": "pay", "arguments": '{"amount": '}}
    trace = normalize_trace([{"role": "assistant", "tool_calls": [call]}])
    assert "the arguments of pay are not valid JSON" in check("input: 1", trace)[0]


names = st.lists(st.sampled_from("abc"), max_size=5)
small = st.lists(st.dictionaries(st.sampled_from("xy"), st.integers(0, 1)), max_size=4)


@given(names, names)
def test_subset_means_a_subsequence(expected, actual):
    possible = tuple(expected) in combinations(actual, len(expected))
    assert (not failures(calling(actual), Expect(tools=expected), [], Tolerances())) == possible


@given(small, small)
def test_pairing_agrees_with_trying_every_order(expected, actual):
    possible = any(
        all(wanted.items() <= args.items() for wanted, args in zip(expected, order, strict=True))
        for order in permutations(actual, len(expected))
    )
    trace = run_of("t", *(("t", args) for args in actual))
    assert (not failures(trace, Expect(args={"t": expected}), [], Tolerances())) == possible


@pytest.mark.parametrize(
    ("rule", "passing", "failing"),
    [
        (
            "verify before issue_*",
            [["verify", "issue_a", "issue_b"], ["other"]],
            [["issue_a"], ["issue_a", "verify"]],
        ),
        ("get_* before pay", [["get_b", "pay", "get_a"]], [["pay", "get_a"]]),
        ("verify before *", [["verify"], ["verify", "pay", "verify"]], [["pay", "verify"]]),
    ],
)
def test_order_takes_globs(rule, passing, failing):
    outcomes = [bool(check(f"expect: {{order: '{rule}'}}", calling(names))) for names in passing + failing]
    assert outcomes == [False] * len(passing) + [True] * len(failing)


def test_expectations_on_the_calls_that_succeeded():
    def attempts(*statuses):
        return Trace([Step("tool_call", "pay", {"n": f"0{n}"}, status=s) for n, s in enumerate(statuses)])

    keys = "expect: {calls: {pay: 2}, succeeded: {calls: {pay: 1}, args: {pay: {n: 01}}}}"
    assert check(keys, attempts("error", "ok")) == []
    assert check(keys, attempts("ok", "blocked")) == [
        'of the calls that succeeded: no call to pay had {"n": "01"}; saw [{"n": "00"}]'
    ]
    assert check("expect: {succeeded: {forbid: pay}}", attempts("blocked", "held")) == []


@pytest.mark.parametrize(
    ("number", "body", "failure"),
    [
        (n, *case)
        for n, case in enumerate(
            [
                ("return True", None),
                ("assert trace.tool_calls", None),
                ("return False", "it returned False"),
                ("return 'too slow'", "too slow"),
                ("assert not trace.tool_calls, 'it called'", "it called"),
                ("return 1 / 0", "it raised ZeroDivisionError: division by zero"),
                ("return []", "it returned []; return True, False or the reason for a failure"),
            ]
        )
    ],
)
@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_check_in_python(number, body, failure, kind, monkeypatch):
    module = f"own_check_{number}_{len(kind)}"
    Path(f"{module}.py").write_text(f"{kind} judge(trace):\n    {body}\n")
    monkeypatch.syspath_prepend(Path.cwd())
    assert check(f"checks: '{module}:judge'", calling("a")) == [f"{module}:judge: {failure}"] * bool(failure)
