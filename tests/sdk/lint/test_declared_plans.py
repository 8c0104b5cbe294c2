import json
from dataclasses import replace

import pytest

from auditcore import InputError, Plan, analyze_plan, analyze_run, configure, declared_plan_v1, render_report
from auditcore._model.plan import PlanNode
from support.plans import by_idx, lint, node, volatile

BARRIER = ["missing_revalidation_barrier"]
QUOTE = node(0, reads=[volatile("price")])


def order(idx, after=None, **keys):
    return node(idx, after=after, reads=[volatile("price", producer=0)], writes="order", key="k", **keys)


def recheck(idx, after=None):
    return node(idx, after=after, reads=[volatile("price", revalidates=True)])


def test_the_three_step_plan(shared):
    report = analyze_plan(shared / "cases" / "three-step-plan.json")
    assert by_idx(report) == [
        ("write_with_no_prior_read", 2, "order"),
        ("flippable_dependency_annotation", 1, "price"),
        ("scope_vs_snapshot", 0, "ledger"),
        ("scope_vs_snapshot", 0, "vendor_db"),
        ("missing_revalidation_barrier", 1, "price"),
        ("missing_revalidation_barrier", 2, "price"),
    ]
    assert {finding.severity for finding in report.findings} == {"warning"}
    assert [finding.source.line for finding in report.findings] == [7, 5, 3, 3, 5, 7]
    assert (report.adapter, report.n_steps) == ("declared_plan_v1", 3)
    assert (report.keystone_idx, report.keystone_followers) == (0, 2)
    assert report.execution_reach_by_idx == {0: 2, 1: 1, 2: 0}
    coverage = report.preflight_coverage
    assert (coverage.n_dep_edges, coverage.observed, coverage.declared, coverage.inferred) == (2, 0, 2, 0)
    assert coverage.rho == pytest.approx(2 / 3)
    assert not coverage.would_score
    assert coverage.no_score_reason.startswith("no_score:low_coverage")
    assert (report.state_b_risk, report.state_b_withheld) == (None, True)
    touches = report.resource_touch_completeness
    assert (touches.n_reads, touches.reads_with_id, touches.n_writes, touches.edges_with_id) == (3, 3, 1, 2)
    assert [(gap.kind, gap.node_idx, gap.src_idx) for gap in touches.gaps] == [("edge", 1, 0), ("edge", 2, 0)]
    assert render_report(report, level=2).startswith("## Plan lint")


def test_a_reread_on_one_of_two_branches_shows_the_other():
    report = lint(QUOTE, recheck(1, [0]), node(2, after=[0]), order(3, [1, 2]))
    assert by_idx(report) == [("missing_revalidation_barrier", 3, "price")]
    assert report.findings[0].path == (0, 2, 3)
    assert report.barrier_inventory.by_resource == {"price": [1]}


def test_a_reread_on_every_path_is_clean():
    assert lint(QUOTE, recheck(1, [0]), recheck(2, [0]), order(3, [1, 2])).status == "clean"


def test_one_reread_is_enough_where_all_branches_run():
    assert lint(QUOTE, recheck(1, [0]), node(2, after=[0]), order(3, [1, 2], join="all")).status == "clean"


@pytest.mark.parametrize("back", [[], [3]], ids=["once", "in a loop"])
def test_a_reread_beside_the_read_does_not_follow_it(back):
    pay = node(3, after=[1, 2], join="all", reads=[volatile("price", producer=1)], writes="order")
    quote = node(1, after=[0], reads=[volatile("price")])
    report = lint(node(0, after=back), quote, recheck(2, [0]), pay, only=BARRIER)
    assert by_idx(report) == [("missing_revalidation_barrier", 3, "price")]


def test_a_pinned_value_does_not_go_stale():
    pinned = node(1, "decision", reads=[volatile("price", producer=0, pinned=True)])
    assert (
        lint(QUOTE, pinned, node(2, reads=[{"id": "order", "producer": 1}], writes="order")).status == "clean"
    )


def test_a_decision_is_spared_only_if_every_write_reads_again():
    decide = node(1, "decision", reads=[volatile("price", producer=0)])
    guarded = order(2, [1], relies_on="price")
    assert lint(QUOTE, decide, guarded).status == "clean"
    for others in ([], [guarded, node(3, after=[1], writes="log", key="k")]):
        assert by_idx(lint(QUOTE, decide, *others)) == [
            ("flippable_dependency_annotation", 1, "price"),
            ("missing_revalidation_barrier", 1, "price"),
        ]


def test_the_surplus_is_reported_beside_a_read_outside_the_scope():
    assert by_idx(lint(node(0, reads=["a", "b"], scope=["a", "c"]))) == [("scope_vs_snapshot", 0, "c")]


def test_loops_and_self_loops():
    report = lint(
        node(0, after=[1]), node(1, reads="x", writes="x"), node(2, after=[1, 2], reads="y", writes="y")
    )
    assert by_idx(report) == [("repeatable_effect", 1, "x"), ("repeatable_effect", 2, "y")]
    assert [finding.path for finding in report.findings] == [(1, 0, 1), (2, 2)]
    assert report.execution_reach_by_idx == {0: 2, 1: 2, 2: 0}
    assert lint(node(0, "decision", after=[1]), node(1, reads="x", writes="x")).status == "clean"


@pytest.mark.parametrize(
    ("fork", "join", "conflicts"),
    [("one", "any", 0), ("all", "any", 1), ("one", "all", 1), ("all", "all", 1)],
)
def test_branches_run_together_after_a_fork_or_before_a_join(fork, join, conflicts):
    branches = [node(idx, after=[0], writes="state.total") for idx in (1, 2, 3)]
    nodes = [node(0, fork=fork), *branches, node(4, after=[1, 2, 3], join=join, writes="state.total")]
    assert by_idx(lint(*nodes)) == [("parallel_write_conflict", 2, "state.total")] * conflicts
    assert analyze_plan({"nodes": nodes, "reducers": "state.total"}).status == "clean"


def test_a_producer_on_one_branch():
    nodes = [node(0), node(1, after=[0]), node(2, after=[0])]
    one, other = {"id": "x", "producer": 1}, {"id": "x", "producer": 2}
    report = lint(*nodes, node(3, after=[1, 2], reads=one))
    assert by_idx(report) == [("unsatisfiable_dependency", 3, "x")]
    assert report.findings[0].path == (0, 2, 3)
    assert lint(*nodes, node(3, after=[1, 2], reads=one, join="all")).status == "clean"
    assert lint(*nodes, node(3, after=[1, 2], reads=[one, other])).status == "clean"


def test_a_write_that_a_model_calls():
    assert by_idx(lint(node(0, "decision"), node(1, writes="x", key="k", called_by=0))) == [
        ("unguarded_write", 1, "x")
    ]
    assert lint(node(0, "decision"), node(1, writes="x", key="k", called_by=0, policy=True)).status == "clean"


def test_an_unknown_router_or_an_empty_plan_is_not_clean():
    assert lint(node(0, fork="unknown"), node(1)).status == "incomplete"
    assert (lint().status, lint().keystone_idx) == ("empty", None)
    assert "The plan is empty" in lint().summary()
    assert lint(node(0), node(1, after=[])).keystone_idx is None


def test_a_long_path_keeps_its_ends():
    (finding,) = lint(QUOTE, *map(node, range(1, 3000)), order(3000)).findings
    assert finding.path == (*range(12), None, *range(2989, 3001))


@pytest.mark.parametrize(
    ("read", "relied_on", "matches"),
    [
        ("budget:{team}", "budget:{name}", True),
        ("budget:ops", "budget:{labels.team}", True),
        ("{tenant}:budget:ops", "acme:budget:{team}", True),
        ("budget:ops", "budget:sales", False),
        ("budget:{team}", "budget:{team}:cap", False),
        ("budget:[a-z]*{n}", "budget:x1", False),
    ],
)
def test_templates(read, relied_on, matches):
    report = lint(node(0, reads=read), node(1, writes="invoice", relies_on=relied_on))
    assert by_idx(report) == ([] if matches else [("unsatisfiable_dependency", 1, relied_on)])


HEAD = "nodes:\n  - {idx: 0, agent: a, kind: decision}\n  - idx: 1\n    agent: a\n    kind: tool_call\n"


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("    write: order", "line 6: nodes[1].write: unknown key 'write'; did you mean 'writes'?"),
        ("    reads:\n      - {id: x, volatle: true}", "line 7: nodes[1].reads[0].volatle: unknown key"),
        ("    reads: {id: x, volatle: true}", "did you mean 'volatile'?"),
        ("    reads: [{id: x, volatile: maybe}]", "nodes[1].reads[0].volatile: expected true or false"),
        ("    join: al", "line 6: nodes[1].join: unknown value 'al'; did you mean 'all'?"),
        (
            "    control_preds: [0, 7]",
            "line 6: nodes[1].control_preds[1]: no node has idx 7; the nearest is 1",
        ),
        ("    reads: [{id: x, producer: 7}]", "line 6: nodes[1].reads[0].producer: no node has idx 7"),
        ("    reads: [{id: x, producer: 1}]", "a producer is listed before the node that reads from it"),
        ("    called_by: 9", "nodes[1].called_by: no node has idx 9"),
        ("  - {idx: 0, agent: b, kind: decision}", "line 6: nodes[2].idx: idx 0 is also that of nodes[0]"),
        ("  - {idx: 2, kind: decision}", "line 6: nodes[2]: the key 'agent' is missing"),
        ("    ignore: {unguarded_writes: fine}", "did you mean 'unguarded_write'?"),
        ("    ignore: {unguarded_write: ' '}", "must not be blank"),
    ],
)
def test_a_fault_names_its_place(cli, tmp_path, rest, message):
    (tmp_path / "plan.yaml").write_text(HEAD + rest)
    result = cli("lint", "plan.yaml")
    assert (result.code, result.out) == (2, "")
    assert result.err.startswith("auditcore: plan.yaml: ")
    assert message in result.err


@pytest.mark.parametrize(("typed", "resource"), [("order", "order"), ("[007]", "007"), ("1.10", "1.10")])
def test_a_lone_resource_as_people_save_it(cli, tmp_path, typed, resource):
    text = f"{HEAD}    writes: {typed}\n    x-owner: ops\n    description: pays\n"
    (tmp_path / "plan.YML").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    findings = cli("lint", "plan.YML", "--format", "json").json["findings"]
    assert [(finding["resource"], finding["line"]) for finding in findings] == [(resource, 3)]


def test_limits():
    configure(max_steps=2)
    with pytest.raises(InputError, match="max_steps"):
        lint(*map(node, range(3)))


def test_nodes_times_distinct_reads_has_a_limit(monkeypatch):
    monkeypatch.setattr("auditcore._lint.resources._MAX_TABLE_BITS", 100)

    def chain(size):
        return lint(*(node(idx, reads=[volatile(f"r{idx}")], writes=f"r{idx}") for idx in range(size)))

    assert chain(10).n_steps == 10
    with pytest.raises(InputError, match=r"too large to lint: 11 nodes times .* limit of 100"):
        chain(11)


def test_a_plan_object_is_checked_too():
    with pytest.raises(InputError, match="node 'b' refers to idx 7"):
        analyze_plan(Plan(nodes=[PlanNode(idx=0, name="b", control_preds=(7,))]))
    with pytest.raises(InputError, match="two nodes have idx 0"):
        analyze_plan(Plan(nodes=[PlanNode(idx=0, name="a"), PlanNode(idx=0, name="b")]))


def test_a_dict_is_left_as_it_was():
    plan = {"plan_id": 7, "framework": "any", "nodes": [QUOTE, order(1)]}
    before = json.dumps(plan)
    assert analyze_plan(plan).plan.name == "7"
    assert json.dumps(plan) == before


def test_adapters():
    plan = {"nodes": [QUOTE, order(1)]}

    class Renamed:
        name, version = "renamed", "v2"

        def to_steps(self, source):
            return [replace(step, name=f"step {step.idx}") for step in declared_plan_v1.to_steps(source)]

    report = analyze_plan(plan, adapter=Renamed())
    assert (report.adapter, report.findings[-1].name) == ("renamed_v2", "step 1")
    assert by_idx(report) == by_idx(analyze_plan(plan)) == [("missing_revalidation_barrier", 1, "price")]
    assert analyze_run(plan, adapter=declared_plan_v1).state == "no_score:low_coverage"
