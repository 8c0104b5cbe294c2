"""Plans as adapters build them."""

from dataclasses import replace

import pytest

from auditcore import analyze_plan, configure
from auditcore.adapter import PlanBuilder, PlanTool
from support.plans import by_name, path, reader, writer

BUDGET = reader("get_budget", "budget:{team}")
EMAIL = reader("read_email", "email:{id}", untrusted=True, volatile=False)


def pay(**options):
    return writer("pay", "invoice:{invoice}", **options)


GUARDED = pay(relies_on=("budget:{name}",), has_policy=True, key="{invoice}")


@pytest.fixture
def plan():
    return PlanBuilder("test")


def chain(plan, *parts):
    for source, target in zip([plan.start, *parts], parts, strict=False):
        plan.edge(source, target)
    return analyze_plan(plan.build())


def test_a_guarded_agent_is_clean(plan):
    report = chain(plan, plan.agent("payer", [BUDGET, GUARDED]))
    assert report.status == "clean"
    assert report.node(report.keystone_idx).name == "payer"
    assert report.preflight_coverage.declared == 1


def test_a_tool_loop_reports_once_for_each_write(plan):
    reads = [reader(f"get_{n}", f"thing{n}:{{id}}") for n in range(8)]
    report = chain(plan, plan.agent("payer", [*reads, pay(key="k"), writer("ship", "parcel", key="k")]))
    assert [(finding.lint, finding.name, len(finding.resources)) for finding in report.findings] == [
        ("missing_revalidation_barrier", "pay", 8),
        ("missing_revalidation_barrier", "ship", 8),
        ("unguarded_write", "pay", 1),
        ("unguarded_write", "ship", 1),
    ]
    assert path(report, report.findings[0]) == ["get_0", "payer", "pay"]
    assert 'relies_on={"thing0": "thing0:{id}", "thing1"' in report.findings[0].fix


def test_a_shared_tool_is_reported_once(plan):
    tasks = [plan.agent(f"task{n}", [pay(key="k")], agent="payer") for n in range(3)]
    assert by_name(chain(plan, *tasks)) == [("unguarded_write", "pay", "invoice:{invoice}")]


def test_a_write_that_says_what_it_relies_on_answers_only_for_unclaimed_reads_that_it_names(plan):
    stock = [reader("get_stock", "stock"), writer("reserve", "stock", relies_on=("stock",))]
    tools = [
        BUDGET,
        GUARDED,
        *stock,
        reader("get_rate", "rate"),
        reader("get_invoice", "invoice:{number}"),
        reader("get_terms", "terms", volatile=False),
    ]
    tools = [
        replace(tool, takes=lambda invoice, name: None) if tool is GUARDED else replace(tool, takes={})
        for tool in tools
    ]
    assert by_name(chain(plan, plan.agent("buyer", tools))) == [
        ("missing_revalidation_barrier", "pay", "invoice:{number}")
    ]


@pytest.mark.parametrize("fixed", [False, True])
def test_a_model_that_decides_on_an_earlier_step_s_read(plan, fixed):
    write = plan.step("settle", calls=[GUARDED if fixed else pay(key="k")])
    report = chain(plan, plan.step("fetch", calls=[BUDGET]), plan.agent("a"), plan.agent("b"), write)
    expected = [
        ("flippable_dependency_annotation", "b", "budget:{team}"),
        ("missing_revalidation_barrier", "pay", "budget:{team}"),
    ]
    assert by_name(report) == ([] if fixed else expected)


def test_a_scope_may_hold_the_write_s_own_resource(plan):
    write = pay(relies_on=("budget:{team}",), scope=("invoice:{n}", "budget:{team}", "payroll"))
    assert by_name(chain(plan, plan.agent("payer", [BUDGET, write]))) == [
        ("scope_vs_snapshot", "pay", "payroll")
    ]


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (lambda plan, tool: plan.step("n", calls=[tool, "interrupt"]), "before an interrupt"),
        (lambda plan, tool: plan.step("n", calls=[tool], retried=True), "under a retry policy"),
    ],
)
def test_an_effect_that_the_framework_runs_again(step, cause):
    def findings(tool):
        plan = PlanBuilder("test")
        return [f.detail for f in chain(plan, step(plan, tool)).findings if f.lint == "repeatable_effect"]

    (detail,) = findings(pay())
    assert cause in detail
    assert findings(pay(key="{invoice}")) == []


def test_an_effect_after_the_interrupt_runs_once(plan):
    calls = [reader("get", "invoice:{n}", volatile=False), "interrupt", pay()]
    assert chain(plan, plan.step("n", calls=calls)).status == "clean"


def test_a_hand_built_tool_loop_is_decided_by_its_model(plan):
    model, tools = plan.step("call_model"), plan.tool_node("tools", [pay()])
    plan.branch(model, [tools, plan.step("done")])
    plan.edge(tools, model)
    report = chain(plan, model)
    assert [finding.lint for finding in report.findings] == ["write_with_no_prior_read", "unguarded_write"]
    assert path(report, report.findings[1]) == ["call_model", "tools", "pay"]


@pytest.mark.parametrize("reducer", [False, True])
@pytest.mark.parametrize("together", [False, True])
def test_parallel_writes_to_a_state_key(plan, together, reducer):
    plan.state("total", reducer=reducer)
    fork = plan.step("fork")
    plan.branch(fork, [plan.step(name, writes=["state.total"]) for name in "ab"], together=together)
    expected = [("parallel_write_conflict", "b", "state.total")]
    assert by_name(chain(plan, fork)) == (expected if together and not reducer else [])


def test_an_edge_runs_beside_a_branch_whose_targets_exclude_each_other(plan):
    fork = plan.step("fork")
    plan.edge(fork, plan.step("always", writes=["state.x"]))
    plan.branch(fork, [plan.step("a", writes=["state.x", "state.y"]), plan.step("b", writes=["state.y"])])
    assert by_name(chain(plan, fork)) == [("parallel_write_conflict", "a", "state.x")]


def test_copies_conflict_on_what_they_share(plan):
    plan.state("total")
    with plan.subgraph("worker") as worker:
        plan.state("draft")
        work = plan.step("work", writes=["state.draft", "state.total"], calls=[pay(key="k")])
        plan.edge(worker.start, work)
        plan.edge(work, worker.end)
    plan.branch(plan.start, [worker], copies=True)
    assert by_name(chain(plan)) == [("parallel_write_conflict", "worker/work", "state.total")]


def test_a_dependency_that_no_tool_reads(plan):
    assert by_name(chain(plan, plan.agent("payer", [GUARDED]))) == [
        ("unsatisfiable_dependency", "pay", "budget:{name}")
    ]


def test_unseen_tools_may_satisfy_a_dependency(plan):
    payer = plan.agent("payer", [GUARDED])
    plan.unknown(payer, "calls", "an MCP server lists its tools only when it runs")
    assert chain(plan, payer).status == "incomplete"


def test_code_needs_its_dependencies_on_every_path(plan):
    plan.state("team", given=True)
    plan.state("quote")
    fetch, skip = plan.step("fetch", calls=[BUDGET], writes=["state.quote"]), plan.step("skip")
    settle = plan.step("settle", calls=[GUARDED], needs=["state.team", "state.quote"])
    plan.branch(plan.start, [fetch, skip])
    plan.edge(fetch, settle)
    plan.edge(skip, settle)
    report = chain(plan)
    assert by_name(report) == [
        ("unsatisfiable_dependency", "settle", "state.quote"),
        ("unsatisfiable_dependency", "pay", "budget:{name}"),
    ]
    assert path(report, report.findings[0]) == ["start", "skip", "settle"]


@pytest.mark.parametrize(
    ("options", "fires"),
    [
        ({}, True),
        ({"has_policy": True}, False),
        ({"review": "sometimes"}, False),
        ({"approval": True}, False),
    ],
)
@pytest.mark.parametrize("connect", [PlanBuilder.handoff, PlanBuilder.delegate])
def test_untrusted_input_crosses_agents(plan, connect, options, fires):
    triage = plan.agent("triage", [EMAIL])
    connect(plan, triage, plan.agent("payer", [BUDGET, pay(relies_on=("budget:{team}",), **options)]))
    report = chain(plan, triage)
    assert by_name(report) == [("untrusted_input_reaches_write", "pay", "email:{id}")] * fires
    assert [path(report, f) for f in report.findings] == [["read_email", "triage", "payer", "pay"]] * fires


@pytest.mark.parametrize("shown", [False, True])
def test_context_limits_what_a_task_is_shown(plan, shown):
    inbox = plan.agent("inbox", [EMAIL])
    payer = plan.agent("settle", [BUDGET, pay(relies_on=("budget:{t}",))], context=[inbox] * shown)
    assert len(chain(plan, inbox, payer).findings) == shown


def test_an_approval_stops_untrusted_input_and_ages_a_read(plan):
    fetch, settle = plan.step("fetch", calls=[EMAIL, BUDGET]), plan.step("settle", calls=[pay(key="k")])
    report = chain(plan, fetch, plan.approval("sign"), settle)
    assert by_name(report) == [
        ("missing_revalidation_barrier", "pay", "budget:{team}"),
        ("approval_without_recheck", "pay", "budget:{team}"),
    ]
    assert path(report, report.findings[1]) == ["get_budget", "sign", "settle", "pay"]


@pytest.mark.parametrize("guard", [{}, {"relies_on": ("budget:{t}",)}, {"checks": ("budget:{t}",)}])
def test_a_reviewed_write_must_read_again(plan, guard):
    report = chain(plan, plan.agent("payer", [BUDGET, pay(review="always", key="k", **guard)]))
    assert ("approval_without_recheck" in [finding.lint for finding in report.findings]) == (not guard)


def test_one_finding_for_a_region_that_is_cut_off(plan):
    behind, head = plan.agent("payer", [pay()]), plan.step("orphan")
    plan.edge(head, behind)
    report = chain(plan, plan.step("only"))
    assert by_name(report) == [("unreachable_node", "orphan")]
    assert report.findings[0].detail == "no path leads to 'orphan', nor to 2 more behind it"


def test_what_lies_behind_an_unknown_router_is_linted(plan):
    route, behind, head = plan.step("route"), plan.agent("payer", [pay(key="k")]), plan.step("head")
    plan.edge(head, behind)
    plan.unknown_branch(route, [route, behind, head], "its router has no path map")
    report = chain(plan, route)
    assert by_name(report) == [("unguarded_write", "pay", "invoice:{invoice}")]
    assert "'route': its router has no path map" in report.summary()


def test_undeclared_tools_go_by_settings_and_verbs_and_stay_unknown():
    configure(writes="zap*")
    plan = PlanBuilder("test")
    report = chain(plan, plan.agent("a", map(PlanTool, ["get_order", "send_mail", "zap", "frobnicate"])))
    assert by_name(report) == [("unguarded_write", "send_mail"), ("unguarded_write", "zap")]
    assert "declare 'zap' with @writes(" in report.findings[1].fix
    assert len(report.unknowns) == 4
    touches = report.resource_touch_completeness
    assert (touches.n_reads, touches.reads_with_id, touches.n_writes, touches.writes_with_id) == (1, 0, 2, 0)
