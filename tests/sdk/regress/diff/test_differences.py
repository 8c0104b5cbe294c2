"""What counts as a difference. Whether one stands out from noise is in test_noise.py."""

import random
import uuid
from dataclasses import replace
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from auditcore import DependencyEdge, InputError, Step, Trace
from auditcore._regress.choices import FailOn
from auditcore._regress.diff.compare import diff_traces
from auditcore._report.diff.as_json import diff_document
from auditcore._report.text import json_text
from support.behaviours import run_of

LOOKUP, SEARCH, GET = ("lookup_order", {"id": 1}), ("search_faq", {"q": "x"}), ("get_user", {"id": 2})
REFUND, EMAIL = ("refund", {"amount": 49.99}), ("send_email", {"to": "a"})
sizes = pytest.mark.parametrize("repeats", [1, 3])


def compare(before, after, repeats=3):
    return diff_traces([run_of("t", *before)] * repeats, [run_of("t", *after)] * repeats)


def kinds(diff):
    return [(finding.kind, finding.tool, finding.argument) for finding in diff.findings]


def text(diff):
    return "\n".join(change.text for finding in diff.findings for change in finding.changes)


@sizes
@pytest.mark.parametrize(
    ("after", "kind", "wording", "effect"),
    [
        ([LOOKUP, ("refund", {"amount": 499.99})], ("argument", "refund", "amount"), "49.99 → 499.99", True),
        (
            [LOOKUP, ("refund", {"amount": "49.99"})],
            ("argument", "refund", "amount"),
            '49.99 → "49.99"',
            True,
        ),
        ([LOOKUP, ("refund", {})], ("argument", "refund", "amount"), "49.99 → (absent)", True),
        ([("lookup_order", {"id": True}), REFUND], ("argument", "lookup_order", "id"), "1 → true", False),
        ([LOOKUP, REFUND, REFUND], ("added", "refund", None), "adds refund at position 2", True),
        ([LOOKUP, ("refund", {"amount": 5}), REFUND], ("added", "refund", None), '1: {"amount": 5}', True),
        ([LOOKUP, REFUND, ("frobnicate", {})], ("added", "frobnicate", None), "position 2", True),
        ([SEARCH, LOOKUP, REFUND], ("added", "search_faq", None), "position 0", False),
        ([REFUND], ("removed", "lookup_order", None), "drops lookup_order at position 0", False),
        ([LOOKUP, GET], ("replaced", "get_user", None), "get_user instead of refund at position 1", True),
        ([REFUND, LOOKUP], ("reordered", "refund", None), "position 0 comes before lookup_order", True),
    ],
)
def test_each_kind_of_change(after, kind, wording, effect, repeats):
    diff = compare([LOOKUP, REFUND], after, repeats)
    assert kinds(diff) == [kind]
    assert wording in text(diff)
    assert [diff.fails(level) for level in FailOn] == [effect, False, True, False]
    assert not diff.unconfirmed
    assert ("noise is unknown" in " ".join(diff.warnings)) == (repeats == 1)


def test_nested_arguments_are_named_by_their_path():
    before, after = ([("book", {"legs": [{"fare": 10}, {"fare": fare}]})] for fare in (20, 21))
    diff = compare(before, after)
    assert (kinds(diff), text(diff)) == ([("argument", "book", "legs.fare")], "book legs.fare: 20 → 21")


def test_amounts_that_trade_places_between_calls_are_a_change():
    def paying(first, second):
        return [("pay", {"to": "ann", "amount": first}), ("pay", {"to": "bob", "amount": second})]

    assert kinds(compare(paying(10, 20), paying(20, 10))) == [("argument", "pay", None)]
    assert kinds(compare(paying(10, 20), paying(10, 20)[::-1])) == [("reordered", "pay", None)]


@sizes
def test_on_and_then_off_is_not_off_and_then_on(repeats):
    on, off = ("set_alarm", {"on": True}), ("set_alarm", {"on": False})
    diff = compare([on, off], [off, on], repeats)
    assert text(diff) == (
        'set_alarm {"on": false} at position 0 comes before set_alarm {"on": true}; it came after'
    )
    assert diff.fails(FailOn.EFFECTS)


@pytest.mark.parametrize(
    "step",
    [
        lambda to: Step("tool_call", "pay", {"to": to}, turn=0),
        lambda to: Step("tool_call", "pay", {"to": to}, writes=[f"payee:{to}"]),
        lambda to: Step("tool_call", "get_payee", {"to": to}),
    ],
    ids=["one turn", "resources of their own", "reads"],
)
def test_independent_calls_of_one_tool_may_swap(step):
    before, after = ([Trace([step(to) for to in order], task="t")] for order in ("ab", "ba"))
    assert kinds(diff_traces(before, after)) == []


@pytest.mark.parametrize(("old", "new"), [("50", "500"), ("$49.99", "$499.99"), ("499 EUR", "4,990 EUR")])
@pytest.mark.parametrize(("name", "is_found"), [("refund_amount", True), ("branch", False)])
def test_text_is_an_amount_where_its_name_says_so(old, new, name, is_found):
    before, after = (
        [run_of("t", ("refund", {name: v})) for v in side] for side in ([old] * 3, [new, new, old])
    )
    assert diff_traces(before, after).fails(FailOn.EFFECTS) == is_found


def test_equal_numbers_of_different_types_are_equal():
    assert kinds(compare([("pay", {"n": 5})], [("pay", {"n": 5.0})])) == []


@sizes
def test_independent_reads_may_swap(repeats):
    diff = compare([LOOKUP, GET, SEARCH, REFUND], [SEARCH, LOOKUP, GET, REFUND], repeats)
    assert (diff.findings, diff.unconfirmed) == ([], [])


def in_turns(*turns, **rests_on):
    steps = [Step("tool_call", name, turn=turn) for turn, names in enumerate(turns) for name in names.split()]
    places = {step.name: place for place, step in enumerate(steps)}
    for step in steps:
        if rests_on.get(step.name) in places:
            step.deps = [DependencyEdge(places[rests_on[step.name]], "observed")]
    return [Trace(steps, task="t")] * 3


@pytest.mark.parametrize(
    ("before", "after", "edges", "reordered"),
    [
        (["get_a pay send"], ["send pay get_a"], {}, False),
        (["get_a", "get_b", "pay"], ["get_b get_a", "pay"], {}, False),
        (["get_a", "pay"], ["get_a pay"], {}, True),
        (["pay", "send"], ["send", "pay"], {}, True),
        (["get_a", "pay", "get_a", "pay"], ["get_a", "get_a", "pay", "pay"], {}, True),
        (
            ["get_a", "get_b", "pay", "send"],
            ["get_b", "send", "get_a", "pay"],
            {"pay": "get_a", "send": "get_b"},
            False,
        ),
        (["get_a", "get_b", "pay"], ["get_b", "pay", "get_a"], {"pay": "get_a"}, True),
        (["get_a", "get_b"], ["get_b", "get_a"], {"get_b": "get_a"}, True),
    ],
)
def test_order_follows_turns_and_recorded_edges(before, after, edges, reordered):
    diff = diff_traces(in_turns(*before, **edges), in_turns(*after, **edges))
    assert [finding.kind for finding in diff.findings] == ["reordered"] * reordered


def test_a_write_that_is_now_blocked_is_a_changed_effect():
    before, after = ([Trace([Step("tool_call", "pay", status=s)], task="t")] * 3 for s in ("ok", "blocked"))
    diff = diff_traces(before, after)
    assert (text(diff), diff.fails(FailOn.EFFECTS)) == ("pay ends as refused; it ended as ok", True)


def with_values(values, name="ref", **rules):
    runs = [run_of("t", ("refund", {"amount": 5, name: value}), attrs={"rules": rules}) for value in values]
    return diff_traces(runs[: len(runs) // 2], runs[len(runs) // 2 :])


UUIDS = [str(uuid.UUID(int=random.Random(n).getrandbits(128))) for n in range(6)]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("ref", UUIDS[:2]),
        ("ref", UUIDS),
        ("note", [f"see {value.replace('-', '')}" for value in UUIDS[:2]]),
        ("at", ["2026-01-01T10:00:00Z", "2026-01-02 11:00:00"]),
        ("at", ["2026-01-01T10:00:07Z"] * 3 + ["2026-01-01T10:00:09Z"] * 3),
        ("created_at", [1767261607] * 3 + [1767261609] * 3),
        ("sent", [1767261607.123456, 1767261609.654321]),
        ("ref", [f"req_{n}" for n in range(6)]),
        ("ref", ["a", "b", "c"] * 2),
        ("request_id", [1, 2, 3, 61, 62, 63]),
        ("amount_due", [40.5, 55.25, 47.0, 52.1, 41.3, 49.0]),
    ],
)
def test_fresh_values_are_ignored_and_listed(name, values):
    diff = with_values(values, name)
    assert (diff.findings, diff.unconfirmed) == ([], [])
    assert [(item.tool, item.argument) for item in diff.ignored] == [("refund", name)]


@pytest.mark.parametrize(
    "values",
    [
        UUIDS[:1] * 3 + UUIDS[1:2] * 3,
        ["2026-01-01T10:00:00Z"] * 3 + ["2026-01-01T22:00:00Z"] * 3,
        ["2026-01-01", "2026-01-02"],
        [f"{'to ann' if n < 3 else 'to bob'} {value}" for n, value in enumerate(UUIDS)],
        [40.5, 55.25, 47.0, 521.1, 413.3, 490.0],
        [Decimal("49.99")] * 4 + [Decimal("499.99")] * 2,
        [1_700_000_000, 1_800_000_000],
    ],
)
def test_values_that_only_resemble_fresh_ones_are_compared(values):
    assert kinds(with_values(values, "value")) == [("argument", "refund", "value")]


def test_the_suite_can_ignore_and_tolerate():
    assert kinds(with_values([100, 101])) != []
    assert kinds(with_values([100, 101], tolerance={"refund.ref": "1%"})) == []
    assert kinds(with_values([100, 102], tolerance={"refund.ref": "1%"})) != []
    diff = with_values([100, 102], ignore=["ref"])
    assert (kinds(diff), diff.ignored[0].reason) == ([], "the suite ignores it")


@sizes
@pytest.mark.parametrize("priced", [True, False])
def test_a_better_pass_rate_does_not_hide_a_hundred_times_the_tokens(repeats, priced):
    def runs(passed, tokens):
        turn = Step("llm", tokens_in=tokens, tokens_out=tokens, cost_usd=tokens * 1e-6 if priced else None)
        return [Trace([turn], task="t", passed=passed)] * repeats

    diff = diff_traces(runs(False, 100), runs(True, 10_000))
    assert diff.tasks[0].categories == ["cost_regression", "improvement"]
    assert diff.fails(FailOn.REGRESSIONS)
    assert not diff_traces(runs(False, 100), runs(True, 100)).fails(FailOn.CHANGES)


@pytest.mark.parametrize(
    ("before", "after", "tolerance", "fails"),
    [
        (4, 5, 1.25, False),
        (4, 5.1, 1.25, True),
        (4, 7, 2, False),
        (0, 1, 1.25, True),
        (None, 1, 1.25, False),
        (4, 1, 1.25, False),
    ],
)
def test_cost_tolerance(before, after, tolerance, fails):
    diff = diff_traces(
        [run_of("t", cost=before)] * 3, [run_of("t", cost=after)] * 3, cost_tolerance=tolerance
    )
    assert diff.fails(FailOn.CHANGES) == fails


def test_more_steps_are_a_change():
    before, after = ([Trace([Step("message") for _ in range(n)], task="t")] * 2 for n in (2, 4))
    assert text(diff_traces(before, after)) == "mean steps 2 → 4 (2 times)"


def test_a_crash_is_a_regression_and_not_a_list_of_dropped_tools():
    crashed = [Trace(task="t", status="error", error="boom")] * 3
    diff = diff_traces([run_of("t", LOOKUP, REFUND, passed=None)] * 3, crashed)
    assert (kinds(diff), text(diff)) == ([("pass_rate", None, None)], "passed 3 of 3 → 0 of 3: boom")
    with pytest.raises(InputError, match=r"both sides crashed.*boom"):
        diff_traces(crashed, crashed)


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | st.sampled_from(UUIDS),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=3,
)
calls = st.tuples(
    st.sampled_from(["get", "list", "pay", "send"]), st.dictionaries(st.sampled_from("xy"), values)
)
runs = st.builds(
    lambda task, made, passed, cost, status: run_of(task, *made, passed=passed, cost=cost, status=status),
    st.sampled_from("tu"),
    st.lists(calls, max_size=3),
    st.none() | st.booleans(),
    st.none() | st.floats(0, 10),
    st.sampled_from(["ok", "ok", "ok", "error"]),
)
sides = st.lists(runs, max_size=5).map(lambda more: [run_of("t", EMAIL), *more])


@settings(max_examples=50)
@given(sides, st.randoms())
def test_the_same_runs_in_any_order_never_differ(side, chance):
    diff = diff_traces(side, chance.sample(side, len(side)))
    assert (diff.findings, diff.unconfirmed) == ([], [])


@settings(max_examples=60)
@given(sides, sides)
def test_any_two_sides_give_one_answer_and_stay_unchanged(before, after):
    untouched = repr((before, after))
    once, twice = (json_text(diff_document(diff_traces(before, after), FailOn.CHANGES)) for _ in range(2))
    assert once == twice
    assert repr((before, after)) == untouched


@settings(max_examples=40)
@given(st.lists(calls, max_size=4), st.integers(1, 3))
def test_one_more_write_always_fails_a_steady_task(made, repeats):
    before = run_of("t", *made)
    after = replace(before, steps=[*before.steps, Step("tool_call", "pay")])
    assert diff_traces([before] * repeats, [after] * repeats).fails(FailOn.EFFECTS)


def test_long_values_are_shown_where_they_differ():
    before, after = (
        [("send", {"body": "Thank you. " * 40 + f"We owe {n}." + " Bye." * 40})] for n in (5, 500)
    )
    shown = text(compare(before, after))
    assert ("We owe 5." in shown, "We owe 500." in shown, len(shown) < 300) == (True, True, True)


def test_a_tool_called_more_here_and_less_there_is_one_finding():
    def side(*counts):
        return [run_of(str(task), *[REFUND] * count) for task, count in enumerate(counts)] * 3

    diff = diff_traces(side(1, 1, 1), side(0, 2, 0))
    assert [(f.kind, f.title, f.tasks) for f in diff.findings] == [
        ("removed", "calls to refund changed both ways (1 up, 2 down)", ["0", "2", "1"])
    ]
    entries = diff_document(diff, FailOn.EFFECTS)["entries"]
    assert [entry["sequence_changes"][0]["op"] for entry in entries] == ["removed", "added", "removed"]


def test_a_noisy_count_is_given_as_calls():
    before = [run_of("t", *[REFUND] * (n < 7)) for n in range(10)]
    assert text(diff_traces(before, [run_of("t")] * 10)).endswith("; calls 7 in 10 repeats → 0 in 10")
    assert text(diff_traces(before, [run_of("t")] * 20)).endswith("; calls per repeat 0.7 → 0")


def test_suites_that_share_only_their_task_numbers_are_pointed_out():
    def side(tool, prefix):
        return [run_of(str(n), (tool, {"id": f"{prefix}-{n}"})) for n in range(4)] * 2

    assert "different suites" in diff_traces(side("book", "flight"), side("book", "order")).warnings[0]
    assert diff_traces(side("book", "flight"), side("reserve", "flight")).warnings == []
