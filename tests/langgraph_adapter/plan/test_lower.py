"""Plans from real graphs: for each lint, an app that fails it and the same app with the proposed fix."""

import operator
from typing import Annotated, Literal, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, RetryPolicy, Send, interrupt

import auditcore
from auditcore_langgraph import audited, instrument, lower
from support.bank import Bank, payment, read_budget
from support.graphs import State, agent, build, user
from support.langchain_models import ScriptedModel
from support.scripts import Script, asks, call, says

MODEL = ScriptedModel(Script())
UNCHECKED = {"relies_on": None, "policy": None}


def payer(*functions, **settings):
    return create_agent(MODEL, [tool(function) for function in functions], **settings)


def write_with_no_prior_read(fixed):
    book = audited(writes="ledger", reads=(), revalidates="ledger" if fixed else ())(lambda _: None)
    return build(book=book)


def flippable_dependency_annotation(fixed):
    bank = Bank(**({} if fixed else UNCHECKED))
    get_budget, pay = bank.functions
    return build(
        look=lambda _: {"a": get_budget("ops")},
        decide=lambda state: {"b": MODEL.invoke(state["a"])},
        act=lambda state: {"c": pay("ops", "INV-1", state["b"])},
    )


def scope_vs_snapshot(fixed):
    return build(
        look=audited(reads="orders", scope=["orders"] if fixed else ["orders", "payroll"])(lambda _: None)
    )


def missing_revalidation_barrier(fixed):
    return payer(*Bank(**({} if fixed else {"relies_on": None})).functions)


def unguarded_write(fixed):
    return payer(Bank(**UNCHECKED, review=fixed).pay)


def keyed(fixed):
    return Bank(**UNCHECKED, key="{invoice}" if fixed else None).pay


def repeatable_effect(fixed):
    pay = keyed(fixed)

    def act(_):
        pay("ops", "INV-1", 1)
        return {"a": interrupt("and now?")}

    return build(act=act)


def repeatable_effect__retry(fixed):
    pay = keyed(fixed)
    return build(act=(lambda _: {"a": pay("ops", "INV-1", 1)}, {"retry_policy": RetryPolicy()}))


def repeatable_effect__loop(fixed):
    pay = keyed(fixed)
    builder = build(act=lambda _: {"a": pay("ops", "INV-1", 1)})
    return builder.add_conditional_edges("act", lambda state: state["a"], ["act", END])


def parallel_write_conflict(fixed):
    second = (lambda _: {"b": 2}) if fixed else (lambda _: {"a": 2})
    return build(edges="START>one START>two", one=lambda _: {"a": 1}, two=second)


def parallel_write_conflict__send(fixed):
    class Merged(TypedDict):
        a: Annotated[list, operator.add]

    builder = build(Merged if fixed else State, edges="", work=lambda item: {"a": [item]})
    return builder.add_conditional_edges(START, lambda _: [Send("work", n) for n in range(3)], ["work"])


def unsatisfiable_dependency(fixed):
    bank = Bank()
    return payer(*(bank.functions if fixed else [bank.pay]))


def unsatisfiable_dependency__state(fixed):
    class Given(TypedDict):
        c: int

    builder = StateGraph(State, input_schema=Given)
    builder.add_node("fill", lambda _: {"a": 1}).add_node("use", lambda state: {"b": state["a"]})
    builder.add_conditional_edges(START, lambda state: state["c"], ["fill"] if fixed else ["fill", "use"])
    return builder.add_edge("fill", "use")


def untrusted_input_reaches_write(fixed):
    @auditcore.reads("inbox", untrusted=True, volatile=False)
    def read_mail() -> str:
        """Read the mail."""

    return payer(read_mail, *Bank(**({} if fixed else {"policy": None})).functions)


def approval_without_recheck(fixed):
    bank = Bank(**({} if fixed else UNCHECKED))
    return payer(*bank.functions, middleware=[HumanInTheLoopMiddleware({"pay": True})])


def approval_without_recheck__static(fixed):
    get_budget, pay = Bank(**({} if fixed else UNCHECKED)).functions
    builder = build(look=lambda _: {"a": get_budget("ops")}, act=lambda s: {"b": pay("ops", "INV-1", s["a"])})
    return builder.compile(InMemorySaver(), interrupt_before=["act"])


def unreachable_node(fixed):
    return build(edges="START>one one>two" if fixed else "START>one", one=lambda _: None, two=lambda _: None)


APPS = [
    write_with_no_prior_read,
    flippable_dependency_annotation,
    scope_vs_snapshot,
    missing_revalidation_barrier,
    unguarded_write,
    repeatable_effect,
    repeatable_effect__retry,
    repeatable_effect__loop,
    parallel_write_conflict,
    parallel_write_conflict__send,
    unsatisfiable_dependency,
    unsatisfiable_dependency__state,
    untrusted_input_reaches_write,
    approval_without_recheck,
    approval_without_recheck__static,
    unreachable_node,
]


def lints(app, **options):
    return [finding.lint for finding in auditcore.analyze_plan(app, **options).findings]


@pytest.mark.parametrize("make", APPS)
def test_each_lint_fires_and_its_fix_clears_it(make):
    lint = make.__name__.partition("__")[0]

    assert lint in lints(make(False))
    assert lint not in lints(make(True))


def shape(app):
    """Each node's predecessors, with "+" between those that it waits for together."""
    plan = lower(app)
    return {
        node.name: ("+" if node.join == "all" else "|").join(
            sorted(plan.nodes[i].name for i in node.control_preds)
        )
        for node in plan.nodes[1:]
    }


def nothing(_):
    return None


@pytest.mark.parametrize("fan_in", ["left+right>last", "left>last right>last"])
def test_a_join_is_a_join_however_it_is_written(fan_in):
    app = build(edges=f"START>left START>right {fan_in}", left=nothing, right=nothing, last=nothing)

    assert shape(app) == {
        "left": "start",
        "right": "start",
        "last": "last (join)",
        "last (join)": "left+right",
    }


def test_the_arms_of_a_branch_are_alternatives_and_do_not_conflict():
    builder = build(edges="one>last two>last", one=lambda _: {"a": 1}, two=lambda _: {"a": 2}, last=nothing)
    builder.add_conditional_edges(START, lambda state: state["c"], {1: "one", 2: "two"})

    assert (shape(builder)["last"], auditcore.analyze_plan(builder).status) == ("one|two", "clean")


def test_an_unmapped_router_is_unknown_and_loses_nothing_behind_it():
    builder = build(edges="START>one two>three", one=nothing, two=nothing, three=nothing)
    report = auditcore.analyze_plan(builder.add_conditional_edges("one", lambda state: state["c"]))

    assert ([unknown.what for unknown in report.unknowns], list(report.findings)) == (["targets"], [])
    assert (report.status != "clean", shape(builder)["three"]) == (True, "two")


def test_gotos_count_whether_declared_or_only_written():
    def declared(state) -> Command[Literal["written"]]:
        return Command(goto=state["c"])

    def written(_):
        return Command(goto="computed", update={"a": 1})

    builder = build(
        edges="START>declared",
        declared=declared,
        written=written,
        computed=lambda s: Command(goto=s["c"]),
        last=nothing,
    )

    assert shape(builder) == {
        "declared": "start",
        "written": "declared",
        "computed": "written",
        "last": "computed",
    }
    plan = lower(builder)
    assert [(plan.nodes[unknown.node].name, unknown.what) for unknown in plan.unknowns] == [
        ("computed", "targets")
    ]


def test_a_handoff_tool_leads_to_its_target_in_the_parent_graph():
    def hand_off() -> Command:
        """Hand off."""
        return Command(goto="other", graph=Command.PARENT)

    assert (
        shape(build(MessagesState, edges="START>first", first=payer(hand_off), other=nothing))["other"]
        == "first (end)"
    )


def test_a_node_that_calls_something_undeclared_is_not_called_clean():
    def post(_):
        return {"a": operator.add(1, 2)}

    (unknown,) = auditcore.analyze_plan(build(post=post)).unknowns

    assert (unknown.what, unknown.reason) == ("access", "it calls operator.add")
    assert auditcore.analyze_plan(build(post=audited(post))).status == "clean"


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_tool_loop_built_from_nodes_is_linted_like_an_agent(by_hand):
    def loop(bank):
        tools = {function.__name__: tool(function) for function in bank.functions}
        model = MODEL.bind_tools(tools.values())

        def run_tools(state):
            return {"messages": [tools[c["name"]].invoke(c) for c in state["messages"][-1].tool_calls]}

        builder = build(
            MessagesState,
            edges="START>think tools>think",
            think=lambda state: {"messages": [model.invoke(state["messages"])]},
            tools=run_tools if by_hand else ToolNode(list(tools.values())),
        )
        return builder.add_conditional_edges("think", tools_condition)

    assert auditcore.analyze_plan(loop(Bank())).status == "clean"
    assert "unguarded_write" in lints(loop(Bank(**UNCHECKED)))


def test_a_finding_names_the_users_file():
    finding, *_ = auditcore.analyze_plan(unguarded_write(False)).findings

    assert (finding.name, finding.source.file.endswith("bank.py")) == ("pay", True)


def test_nested_graphs_agents_and_tasks_are_named_as_their_runs_name_them():
    bank = Bank()
    script = Script(
        asks(call("delegate")), asks(read_budget()), asks(payment()), says("Paid."), says("Done.")
    )
    helper = create_agent(ScriptedModel(script), [tool(function) for function in bank.functions])

    def delegate() -> str:
        """Have it paid."""
        return helper.invoke(user("Pay"))["messages"][-1].text

    closure = build(leaf=nothing).compile()
    app = instrument(
        build(MessagesState, boss=agent(script, [delegate]), after=lambda _: closure.invoke({})).compile()
    )
    app.invoke(user("Go"))

    report = auditcore.analyze_plan(app, runs=auditcore.runs())

    assert {"boss/model", "boss/tools/delegate/model", "pay", "after/leaf"} <= set(shape(app))
    assert (list(report.findings), list(report.unplanned)) == ([], [])


def test_an_entrypoint_is_read_from_its_source_and_a_finished_task_does_not_repeat():
    pay = keyed(False)

    @task
    def settle():
        return pay("ops", "INV-1", 1)

    @entrypoint()
    def careful(_):
        settle().result()
        interrupt("done?")

    @entrypoint()
    def careless(_):
        pay("ops", "INV-1", 1)
        interrupt("done?")

    assert ("repeatable_effect" in lints(careless), "repeatable_effect" in lints(careful)) == (True, False)
    assert shape(careful)["pay"] == "careful/settle"


def test_recorded_runs_fill_in_what_the_source_does_not_show():
    def writing(key):
        return lambda _: dict.fromkeys([key], 1)

    app = build(edges="START>one START>two", one=writing("a"), two=writing("a")).compile()
    with pytest.raises(Exception, match="one value per step"):
        instrument(app).invoke({})

    assert (lints(app), lints(app, runs=auditcore.runs())) == ([], ["parallel_write_conflict"])


def test_the_command_lints_a_module(cli, tmp_path):
    (tmp_path / "lost_app.py").write_text(
        "from langgraph.graph import START, StateGraph\n\n"
        "def one(state): return None\n"
        "def lost(state): return None\n"
        "graph = StateGraph(dict).add_node(one).add_node(lost).add_edge(START, 'one').compile()\n"
    )

    done = cli("lint", "lost_app:graph")

    assert (done.code, "lost_app.py:4" in done.out, "unreachable_node" in done.out) == (1, True, True)
