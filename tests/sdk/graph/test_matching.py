import copy
from decimal import Decimal
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

from auditcore import DependencyEdge, Step, Trace, Withheld, analyze_run, runs
from auditcore._graph.matching import add_matched_edges
from support.chats import call, chat, says, system, together, user


def edges(source):
    """(the step that rests, the step that it rests on)."""
    return {(step.idx, edge.src_idx) for step in analyze_run(source).trace.steps for edge in step.deps}


def passed_on(produced, used):
    return Trace([Step("tool_call", "get", {}, produced), Step("tool_call", "pay", {"x": used})])


def test_an_edge_holds_the_value_and_both_places():
    run = chat(
        user("Pay it."),
        call("get_user", {"cards": [{"id": "card_4421486"}]}),
        call("pay", payments=[{"card": "card_4421486"}]),
    )
    assert analyze_run(run).trace.steps[4].deps == [
        DependencyEdge(
            2,
            "matched",
            value="card_4421486",
            source_path="result.cards[0].id",
            target_path="args.payments[0].card",
        )
    ]


@pytest.mark.parametrize(
    ("produced", "used"),
    [
        ("Your order is #W2378156.", "W2378156"),
        ("my code is zfa04y", "ZFA04Y"),
        ({"code": "HXDUBJ"}, "HXDUBJ"),
        ({"card_4421486": {"brand": "visa"}}, "card_4421486"),
        ("The total is $2,083.20.", 2083.2),
        ({"total": Decimal("49.90")}, "49.9"),
        ({"budget": 4200.0}, 4200),
        (UUID(int=2**100 + 7), str(UUID(int=2**100 + 7))),
        ("write to mia.li@example.com, please", "mia.li@example.com"),
        ("It is mia_li_3668@example.com", "mia_li_3668"),
        ({"city": "Canberra"}, "Canberra"),
        ("She flew to Zürich today", "Zürich"),
        ("订单号是AB12345请处理", "AB12345"),
        ("{'note': 'see\\nAB12345'}", "AB12345"),
        (["/srv/data/input"], "/srv/data/input"),
        ("2024-05-20", "2024-05-20"),
        (Withheld("redacted", digest="abc"), Withheld("redacted", digest="abc")),
        (Withheld("redacted", "key [redacted key 12] opens AB12345", "abc"), "AB12345"),
    ],
)
def test_distinctive_values_match_however_they_are_spelt(produced, used):
    assert edges(passed_on(produced, used)) == {(1, 0)}


@pytest.mark.parametrize(
    "value",
    [
        "economy",
        "Pending",
        "SUCCESS",
        "no longer needed",
        "",
        3,
        250,
        1000,
        2024,
        0.5,
        "20th",
        "24-hour",
        True,
        None,
    ],
)
def test_common_words_and_small_numbers_make_no_edge(value):
    assert edges(passed_on({"field": value}, value)) == set()


def test_different_values_do_not_match():
    assert edges(passed_on("AB123456", "AB12345")) == set()
    assert edges(passed_on(Withheld("redacted", digest="a"), Withheld("redacted", digest="b"))) == set()
    assert edges(passed_on(Withheld("erased"), Withheld("erased"))) == set()


def test_a_word_that_the_run_uses_in_lower_case_is_no_name():
    ending = (call("get", {"cabin": "Economy"}), call("book", cabin="Economy"))
    assert edges(chat(user("Book it"), *ending)) == {(4, 2)}
    assert edges(chat(user("Book it in economy"), *ending)) == set()


def test_an_echo_is_no_source():
    echo = (call("get_order", {"id": "AB12345"}, id="AB12345"), call("cancel_order", id="AB12345"))
    assert edges(chat(user("Cancel AB12345"), *echo)) == {(2, 0), (4, 0)}
    assert edges(chat(user("Cancel it"), *echo)) == set()


def test_a_value_that_is_repeated_to_the_user_and_back_still_comes_from_the_read():
    run = chat(
        user("Hi"),
        call("get", "AB12345"),
        says("Is it AB12345?"),
        user("Yes, AB12345"),
        call("pay", x="AB12345"),
    )
    assert edges(run) == {(3, 2), (6, 2)}


def test_a_second_read_takes_over_unless_the_model_had_not_seen_it():
    read, write = ("get", {}, "AB12345"), ("pay", {"x": "AB12345"}, "ok")
    assert edges(chat(user("Go"), together(read), together(read), together(write))) == {(6, 4)}
    assert edges(chat(user("Go"), together(read), together(read, write))) == {(5, 2)}


def test_calls_of_one_turn_do_not_rest_on_each_other():
    assert edges(chat(user("Go"), together(("get", {}, "AB12345"), ("pay", {"x": "AB12345"}, "ok")))) == set()


@pytest.mark.parametrize(("start", "expected"), [(101, set()), (110, {(1, 0)})])
def test_steps_that_overlap_in_time_do_not_rest_on_each_other(start, expected):
    trace = passed_on("AB12345", "AB12345")
    trace.steps[0].started_at, trace.steps[0].ended_at, trace.steps[1].started_at = 100, 110, start
    assert edges(trace) == expected


def test_the_system_prompt_is_no_turn_s_claim():
    turns = (user("Hi"), says("Call 555-0142."), says("Again, 555-0142."))
    assert edges(chat(*turns)) == {(2, 1)}
    assert edges(chat(system("Our line is 555-0142."), *turns)) == set()


@pytest.mark.parametrize("kind", ["node", "tool_call"])
def test_a_value_comes_from_the_inner_step_and_not_from_the_one_around_it(kind):
    steps = [
        Step(kind, "outer", {}, "found AB12345"),
        Step("tool_call", "get", {}, "AB12345", parent=0),
        Step("tool_call", "pay", {"x": "AB12345"}),
    ]
    assert edges(Trace(steps)) == {(2, 1)}


def test_matching_adds_to_observed_edges_once_and_leaves_the_caller_s_steps_alone():
    trace = passed_on("AB12345", "AB12345")
    trace.steps[1].deps.append(DependencyEdge(0, "observed", "order"))
    before = copy.deepcopy(trace)
    matched = add_matched_edges(trace)
    assert [edge.grade for edge in matched.steps[1].deps] == ["observed", "matched"]
    assert add_matched_edges(matched) == matched
    assert trace == before


def test_a_value_that_contains_itself():
    circle = ["AB12345"]
    circle.append(circle)
    assert edges(passed_on(circle, circle)) == {(1, 0)}


values = st.recursive(
    st.none()
    | st.floats()
    | st.integers()
    | st.text(max_size=12)
    | st.binary(max_size=4)
    | st.just("AB12345"),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4) | st.integers(), inner, max_size=3)
    ),
    max_leaves=5,
)
steps = st.builds(
    Step,
    st.sampled_from(["message", "decision", "tool_call", "node"]),
    st.sampled_from(["get", "pay", None]),
    values,
    values,
    status=st.sampled_from(["ok", "error"]),
)


@given(st.lists(steps, min_size=1, max_size=6))
def test_any_steps_are_analysed_and_edges_point_back(steps):
    report = analyze_run(Trace(steps))
    assert all(edge.src_idx < step.idx for step in report.trace.steps for edge in step.deps)
    assert sorted(suspect.idx for suspect in report.suspects) == list(range(len(steps)))


def test_nearly_every_id_passed_to_a_write_in_real_runs_is_traced(shared):
    traced = untraced = 0
    for run in runs(shared / "traces/tau-bench/gpt-4o-airline.json"):
        for step in add_matched_edges(run).tool_calls:
            if step.name.startswith(("book_", "cancel_", "update_", "send_")):
                paths = {edge.target_path for edge in step.deps}
                ids = {f"args.{name}" for name in step.args if name.endswith("_id")}
                traced, untraced = traced + len(ids & paths), untraced + len(ids - paths)
    assert traced > 300
    assert untraced == 4
