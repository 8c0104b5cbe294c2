import pytest

from auditcore import Step, Trace
from auditcore._rules.recorded.check import check_trace, check_traces
from support.rules import call, one_rule, statuses

REFUSED = "Error: no"
TOOLS = {
    "get": {"reads": "order:{id}", "ignore": "at"},
    "pay": {
        "writes": "order:{id}",
        "relies_on": {"order": "order:{id}"},
        "no_effect": "type(result) == string && result.startsWith('Error')",
    },
}
OPEN, PAID = {"status": "open", "at": 1}, {"status": "paid", "at": 2}
PAY = call("pay", id=1)


def test_after_needs_a_success_in_an_earlier_turn_with_the_same_values():
    rules = one_rule(after={"tool": ["verify_*", "login"], "same": "id"})
    turns = [
        *(PAY, call("verify_id", REFUSED, id=1), call("verify_id", id=2), PAY),
        *([call("login", id=1.0), PAY], PAY, call("pay")),
    ]
    assert statuses(rules, *turns) == ["block", "block", "block", "ok", "unknown"]


def test_not_after_counts_the_same_turn_and_doubts_but_not_what_had_no_effect():
    test = {"not_after": {"tool": "pay", "same": "id"}}
    failed = call("pay", REFUSED, id=1)
    turns = failed, [PAY, PAY], call("pay", id=2)
    assert statuses(one_rule(TOOLS, **test), *turns) == ["ok", "ok", "block", "ok"]
    assert statuses(one_rule(**test), failed, PAY) == ["ok", "block"]


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        (["hi", call("get", OPEN, id=1)], "block"),
        (["hi", call("get", OPEN, id=1), "yes"], "ok"),
        (["hi", call("get", OPEN, id=1), "yes", call("get", {**OPEN, "at": 9}, id=1)], "ok"),
        (["hi", call("get", OPEN, id=1), "yes", call("get", PAID, id=1)], "block"),
        (["hi", call("get", OPEN, id=1), "yes", call("get", PAID, id=2)], "ok"),
        ([call("get", OPEN, id=1)], "block"),
    ],
)
def test_the_user_must_speak_after_the_last_new_value(turns, expected):
    assert statuses(one_rule(TOOLS, after="user"), *turns, PAY) == [expected]


@pytest.mark.parametrize(
    ("result", "expected"),
    [({**PAID, "receipt": 7}, "block"), ({"status": "ok"}, "unknown"), ("done", "unknown"), (REFUSED, "ok")],
)
def test_state_after_the_runs_own_write(result, expected):
    rules = one_rule(TOOLS, require="state.order.status == 'open'")
    read = call("get", OPEN, id=1)
    assert statuses(rules, read, call("pay", result, id=1), PAY, read, PAY) == ["ok", expected, "ok"]


def test_the_runs_own_write_makes_only_an_equal_call_stale():
    first, second = call("pay", PAID, id=1, part=1), call("pay", PAID, id=1, part=2)
    turns = call("get", OPEN, id=1), first, second, first
    assert statuses(one_rule(TOOLS, require="true"), *turns, rule="relies_on") == ["ok", "ok", "block"]


def test_a_dependency_that_was_never_read_is_one_violation():
    rules = one_rule(TOOLS, require="state.order.status == 'open'")
    turns = call("get", REFUSED, id=1), PAY, [call("get", OPEN, id=2), call("pay", id=2)], call("pay")
    assert statuses(rules, *turns, rule="relies_on") == ["block"] * 3
    assert statuses(rules, *turns) == ["unknown"] * 3


def test_a_change_that_no_enforced_rule_reads_makes_the_call_stale():
    turns = call("get", OPEN, id=1), call("pay", PAID, id=1), PAY
    reads = {"require": "state.order.status != 'void'"}
    assert statuses(one_rule(TOOLS, **reads), *turns, rule="relies_on") == ["ok", "ok"]
    assert statuses(one_rule(TOOLS, **reads, shadow=True), *turns, rule="relies_on") == ["ok", "block"]


def test_a_list_of_resources_gives_a_list():
    tools = {"get": {"reads": "item:{id}"}, "pay": {"relies_on": {"items": "item:{ids[*]}"}}}
    rules = one_rule(tools, require="sum(state.items.map(i, i.price)) <= 5")
    reads = [call("get", {"price": n}, id=n) for n in (2, 3, 4)]
    pays = [call("pay", ids=ids) for ids in ([2, 3], [2, 4], [2, 9])]
    assert statuses(rules, reads, *pays) == ["ok", "block", "unknown"]


def test_seen_has_the_latest_earlier_success_for_each_set_of_arguments():
    rules = one_rule(require="seen.get == args.expected")
    turns = [
        call("pay", expected=[]),
        [call("get", 1, id="a"), call("get", 2, id="b"), call("get", REFUSED, id="c")],
        [call("get", 3, id="a"), call("pay", expected=[1, 2])],
        call("pay", expected=[3, 2]),
        call("pay", expected=[1, 2]),
    ]
    assert statuses(rules, *turns) == ["ok", "ok", "ok", "block"]


def test_a_limit_adds_up_exactly_for_each_value_of_per():
    rules = one_rule(TOOLS, limit={"sum": "args.n", "max": 0.3, "per": "args.id", "within": "run"})
    turns = [call("pay", id=1, n=0.1), call("pay", REFUSED, id=1, n=0.2), call("pay", id=1.0, n=0.2)]
    turns += [call("pay", id=2, n=0.3), call("pay", id=1, n=0.01)]
    assert statuses(rules, *turns) == ["ok", "ok", "ok", "ok", "block"]
    odd = [{"id": 1, "n": -1}, {"id": 1, "n": "1"}, {"id": 1, "n": True}, {"id": 1}, {"n": 0}]
    assert statuses(rules, *(call("pay", **args) for args in odd)) == ["unknown"] * 5


def test_a_duration_needs_times():
    rules = one_rule(limit={"sum": "args.n", "max": 5, "within": "24h"})
    assert statuses(rules, call("pay", n=1), call("pay", n=6)) == ["unknown", "block"]


def paying(run, *times, status="ok", conversation=None):
    steps = [Step("tool_call", "pay", started_at=at, status=status) for at in times]
    return Trace(steps, id=run, conversation=conversation)


def broken(rules, *traces):
    return [(found.run, found.step) for found in check_traces(rules, traces).violations]


def test_overlapping_runs_share_a_moving_window():
    rules = one_rule(limit={"max": 2, "within": "1min"})
    assert broken(rules, paying("a", 1, 30, 91), paying("b", 10)) == [("a", 1)]


@pytest.mark.parametrize(
    ("status", "counts"),
    {"in_doubt": True, "error": True, "held": False, "duplicate": False, "undone": False}.items(),
)
def test_what_counts_towards_a_limit(status, counts):
    rules = one_rule(limit={"max": 1, "within": "conversation"})
    runs = paying("a", 1, status=status, conversation="c"), paying("x", 2), paying("b", 3, conversation="c")
    assert broken(rules, *runs) == ([("b", 0)] if counts else [])


def test_a_test_fails_on_the_unknown_but_not_on_a_warning():
    run = paying("a", 1)
    unsure = check_trace(one_rule(require="args.n > 0"), run)
    assert (unsure.fails, unsure.fails_a_test) == (False, True)
    assert not check_trace(one_rule(require="args.n > 0", shadow=True), run).fails_a_test
    rules = one_rule(after={"tool": "pay"})
    first, second = paying("a", None, conversation="c"), paying("b", None, conversation="c")
    assert check_trace(rules, second).fails and not check_trace(rules, second, [first]).fails


def test_what_a_model_tells_a_subagent_is_not_the_user_speaking():
    steps = [
        Step("tool_call", "task", result={"to": "A-2"}),
        Step("message", result="pay A-1", agent="user", parent=0),
        Step("tool_call", "pay", {"to": "A-1"}, parent=0),
        Step("tool_call", "pay", {"to": "A-2"}, parent=0),
    ]
    for test in ({"sourced": "to"}, {"after": "user"}):
        assert broken(one_rule(**test), Trace(steps, id="r")) == [("r", 2), ("r", 3)]
