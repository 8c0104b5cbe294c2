"""`runs=` fills in what a plan does not say."""

import auditcore
from auditcore import DependencyEdge, Step, Trace, analyze_plan
from auditcore.adapter import PlanBuilder, PlanTool, declaration
from support.plans import by_name, reader, writer


def opaque(*names):
    plan = PlanBuilder("test")
    parts = [plan.step(name) for name in names]
    for part in parts:
        plan.unknown(part, "access", "its code is not declared")
    return plan, parts


def test_observed_writes_are_linted_and_unseen_nodes_stay_unknown():
    plan, parts = opaque("a", "b", "rare")
    plan.branch(plan.start, parts, together=True)
    built = plan.build()
    run = Trace([Step("node", name, writes=["state.total"], exec_preds=[]) for name in "ab"])
    report = analyze_plan(built, runs=[run])
    assert by_name(report) == [("parallel_write_conflict", "b", "state.total")]
    assert [report.node(unknown.node).name for unknown in report.unknowns] == ["rare"]
    assert (analyze_plan(built).status, len(built.unknowns)) == ("incomplete", 3)


def test_tools_that_code_called_are_linted_once_for_all_their_arguments():
    plan, (fetch, settle) = opaque("fetch", "settle")
    plan.edge(plan.start, fetch)
    plan.edge(fetch, settle)

    def run(team, invoice):
        steps = [
            Step("node", "fetch"),
            Step("tool_call", "get_budget", {"team": team}, parent=0, reads=[f"budget:{team}"]),
            Step("node", "settle"),
            Step("tool_call", "pay", {"invoice": invoice}, parent=2, writes=[f"invoice:{invoice}"]),
        ]
        return Trace(steps, id=team)

    report = analyze_plan(plan.build(), runs=[run("ops", 1), run("sales", 2)])
    assert by_name(report) == [
        ("write_with_no_prior_read", "pay", "invoice:{invoice}"),
        ("missing_revalidation_barrier", "pay", "budget:{team}"),
    ]
    assert "tool_call 'pay' in 2 runs, first in ops" in report.summary()


def test_a_tool_that_only_a_run_shows_joins_its_model_s_loop():
    plan = PlanBuilder("test")
    plan.edge(plan.start, plan.agent("helper"))
    run = Trace([Step("decision", agent="helper"), Step("tool_call", "send_mail", agent="helper", turn=0)])
    assert by_name(analyze_plan(plan.build(), runs=[run])) == [("unguarded_write", "send_mail")]


def test_declared_tools_gain_evidence_and_nothing_else():
    plan = PlanBuilder("test")
    tools = [
        reader("get_budget", "budget:{team}"),
        writer("pay", "invoice:{n}", relies_on=("budget:{team}",)),
    ]
    plan.edge(plan.start, plan.agent("payer", tools))
    edge = DependencyEdge(0, "observed", "budget:ops")
    steps = [
        Step("tool_call", "get_budget", reads=["budget:ops"]),
        Step("tool_call", "pay", reads=["budget:ops"], writes=["invoice:7"], deps=[edge]),
    ]
    report = analyze_plan(plan.build(), runs=[Trace(steps)])
    assert report.status == "clean"
    assert (report.preflight_coverage.observed, report.preflight_coverage.declared) == (1, 0)


def test_what_ran_outside_the_plan_is_reported():
    plan, (first, _) = opaque("first", "jumped_to")
    plan.edge(plan.start, first)
    built = plan.build()
    assert by_name(analyze_plan(built)) == [("unreachable_node", "jumped_to")]
    run = Trace([Step("node", "first"), Step("node", "jumped_to", exec_preds=[0]), Step("node", "new")])
    report = analyze_plan(built, runs=[run])
    assert [(step.kind, step.name) for step in report.unplanned] == [
        ("node", "new"),
        ("edge", "first -> jumped_to"),
    ]
    assert report.status == "incomplete"


def test_a_state_key_that_runs_always_got_from_a_step_is_needed_on_every_path():
    plan = PlanBuilder("test")
    with plan.subgraph("outer") as outer:
        plan.state("quote")
        fetch, use = plan.step("fetch"), plan.step("use")
        plan.branch(outer.start, [fetch, use])
        plan.edge(fetch, use)
    plan.edge(plan.start, outer)
    plan.edge(use, outer.end)
    built = plan.build()

    def inner(name, **fields):
        return Step("node", name, node_attrs={"path": f"outer/{name}"}, **fields)

    edge = DependencyEdge(0, "observed", "state.quote")
    usual = Trace([inner("fetch", writes=["state.quote"]), inner("use", reads=["state.quote"], deps=[edge])])
    assert by_name(analyze_plan(built, runs=[usual])) == [
        ("unsatisfiable_dependency", "outer/use", "state.outer/quote")
    ]
    without = Trace([inner("use", reads=["state.quote"])])
    assert analyze_plan(built, runs=[usual, without]).status == "clean"


def test_a_real_log_confirms_the_declarations_and_shows_a_tool_that_the_plan_lacks():
    @auditcore.reads("budget:{team}")
    def get_budget(team):
        return 100

    @auditcore.writes("invoice:{invoice}", relies_on={"budget": "budget:{team}"}, key="{invoice}")
    def pay(team, invoice):
        return "paid"

    @auditcore.writes("mail:{to}")
    def notify(to):
        return "sent"

    with auditcore.capture("payer"):
        get_budget("ops")
        pay("ops", "7")
        notify("ann")
    plan = PlanBuilder("test")
    tools = [PlanTool(tool.__name__, declaration(tool)) for tool in (get_budget, pay)]
    plan.edge(plan.start, plan.agent("payer", tools))
    report = analyze_plan(plan.build(), runs=".auditcore/log.db")
    assert (report.status, [step.name for step in report.unplanned]) == ("incomplete", ["notify"])
    assert [(edge.resource, edge.grade) for edge in report.dependencies if edge.resource] == [
        ("budget:{team}", "observed")
    ]
    assert report.plan.nodes[-1].source.file == __file__
