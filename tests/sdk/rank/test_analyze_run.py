import json

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from auditcore import (
    Adapter,
    DecisionRecord,
    DependencyEdge,
    InputError,
    Step,
    Trace,
    analyze_run,
    configure,
    own_record_v1,
    render_report,
)
from auditcore import tau_bench_prior_db_reads_v1 as prior_reads
from support.chats import call, chat, says, system, user

RUN = chat(
    system("Be kind."),
    user("I am mia_li_3668."),
    call("get_user", {"order": "AB12345"}, id="mia_li_3668"),
    call("get_weather", "sunny"),
    call("cancel_order", id="AB12345", card_id="card_7334"),
    says("Cancelled."),
)


class Edges:
    """An adapter whose source lists, for each step, the steps that it rests on."""

    name, version = "edges", "v2"

    def __init__(self, grade="observed"):
        self.grade = grade

    def to_steps(self, source):
        for idx, sources in enumerate(source):
            deps = [DependencyEdge(src_idx=src, grade=self.grade) for src in sources]
            yield Step(idx=idx, agent="a", kind="decision", deps=deps, node_attrs={"n": idx})


def test_blast_share_ranks_steps_and_ties_go_to_the_lowest_idx():
    report = analyze_run([[], [], [1], [2], [0]], adapter=Edges(), ground=False)
    assert [(row.idx, row.score) for row in report.ranked] == [(1, 0.5), (0, 0.25), (2, 0.25), (3, 0), (4, 0)]
    assert (report.state, report.scored, report.adapter, report.n_steps) == ("scored", True, "edges_v2", 5)
    assert (report.keystone.idx, report.keystone.node_attrs, report.per_session) == (1, {"n": 1}, 0.5)
    assert (report.coverage.n_dep_edges, report.coverage.rho, report.coverage.observed_fraction) == (
        3,
        0.3,
        1,
    )
    assert report.completeness == "complete"
    assert report.findings == []


@pytest.mark.parametrize(
    ("source", "grade", "state", "reason"),
    [
        ([], "observed", "no_score:single_decision", "fewer than two"),
        ([[]], "observed", "no_score:single_decision", "fewer than two"),
        ([[], []], "observed", "no_score:low_coverage", "no step could be shown"),
        ([[], [0], []], "declared", "no_score:low_coverage", "fewer than half"),
        ([[], [0], []], "inferred", "no_score:low_coverage", "fewer than half"),
        ([[], [0], [0, 1]], "observed", "no_score:low_coverage", "nearly every step"),
    ],
)
def test_a_withheld_score_is_none_with_a_reason(source, grade, state, reason):
    report = analyze_run(source, adapter=Edges(grade))
    assert (report.state, report.scored, report.keystone, report.per_session) == (state, False, None, None)
    assert [row.score for row in report.ranked] == [None] * len(source)
    assert reason in report.notes[0]
    assert reason in report.summary()
    assert reason in report.to_markdown()


def test_the_thresholds_are_half_the_edges_and_nine_tenths_of_the_pairs():
    half = [Step(), Step(deps=[DependencyEdge(0, "observed")]), Step(deps=[DependencyEdge(0, "declared")])]
    assert analyze_run(Trace(half)).scored
    nine_of_ten = [[], [], [0, 1], [0, 1, 2], [0, 1, 2, 3]]
    assert not analyze_run(nine_of_ten, adapter=Edges()).scored
    assert analyze_run([*nine_of_ten[:4], [0, 1, 2]], adapter=Edges()).scored


def test_the_default_rests_on_matched_values():
    assert analyze_run(RUN).summary().splitlines()[:-2] == [
        "Run run-1: 8 steps, 2 edges (2 matched), scored",
        "  keystone  step 0 (user message): 2 of the 7 other steps rest on it; "
        "directly step 2, through mia_li_3668",
        "  suspects  step 6 (cancel_order): has the finding unsourced_argument; is the first write",
        "            step 0 (user message): is the last message before cancel_order at step 6",
        "            step 2 (get_user): is relied on by step 6",
        "  findings  step 6 unsourced_argument (cancel_order, card_id): "
        "card_7334 appears in no earlier message or result",
    ]


def test_the_graph_has_both_layers():
    graph = analyze_run(RUN).graph
    assert isinstance(graph, nx.MultiDiGraph)
    edges = set(graph.edges(data="type"))
    assert {(6, 2, "depends_on"), (5, 6, "handoff_to"), ("agent:user", 0, "emits")} <= edges
    assert graph[6][2][0]["grade"] == "matched"


def test_markdown_takes_a_level_and_says_that_it_is_triage():
    report = analyze_run(RUN)
    page = render_report(report, level=3)
    assert page == report.to_markdown(level=3)
    headings = [line for line in page.splitlines() if line.startswith("#")]
    assert headings == ["### Run run-1", "#### Keystone", "#### Suspects", "#### Findings"]
    assert "| 6 | unsourced_argument | cancel_order | card_id |" in page
    assert "triage" in page
    with pytest.raises(TypeError, match="not a list"):
        render_report(RUN)


def test_users_text_stays_text():
    hostile = "pay<script>\x1b[2J|@all\n# x"
    steps = [
        Step(result="Go AB12345"),
        Step("tool_call", hostile, {hostile: "AB12345"}, hostile, status="error"),
    ]
    report = analyze_run(Trace([*steps, Step("decision", result="Done.")], id=hostile, notes=[hostile]))
    assert report.findings
    assert "\x1b" not in report.summary()
    assert not [mark for mark in ("<script", "\x1b", "@all", "\n# x", "J|") if mark in report.to_markdown()]


def test_an_unfinished_run_is_partial():
    assert analyze_run(Trace([Step()], status="incomplete")).completeness == "partial"


def test_a_source_with_several_runs_needs_one_picked(tmp_path):
    path = tmp_path / "runs.jsonl"
    path.write_text("\n".join(json.dumps({"id": name, "messages": RUN}) for name in "ab"))
    with pytest.raises(InputError, match=r"runs\.jsonl holds 2 runs; pass run=ID"):
        analyze_run(path)
    assert analyze_run(path, run="b").trace.id == "b"
    assert analyze_run(path, run="b", adapter=prior_reads).scored


def test_a_bad_adapter_is_named():
    with pytest.raises(InputError, match="needs a name, a version and to_steps"):
        analyze_run(RUN, adapter=object())
    wrong = Edges()
    wrong.to_steps = lambda source: source
    with pytest.raises(InputError, match="edges_v2 gave a dict, not a Step"):
        analyze_run(RUN, adapter=wrong)
    configure(max_steps=2)
    with pytest.raises(InputError, match="max_steps"):
        analyze_run([[], [], []], adapter=Edges())


class TestPriorReads:
    def test_each_write_rests_on_all_earlier_reads_by_assumption(self):
        report = analyze_run(RUN, adapter=prior_reads)
        assert report.adapter == "tau_bench_prior_db_reads_v1"
        assert [(row.idx, row.score) for row in report.ranked[:3]] == [(2, 1 / 7), (4, 1 / 7), (0, 0)]
        assert (report.keystone.kind, report.keystone.agent) == ("tool_call", "env")
        assert report.keystone.node_attrs == {"tool": "get_user", "is_write": False, "is_db_read": True}
        assert report.ranked[2].kind == "decision"
        assert report.trace.steps[6].deps == [DependencyEdge(2, "inferred"), DependencyEdge(4, "inferred")]
        assert (report.coverage.by_grade["inferred"], report.coverage.observed_fraction) == (2, 0)
        assert "assumption" in report.notes[0]
        assert report.findings == analyze_run(RUN).findings

    def test_a_result_is_a_step_and_takes_the_oldest_pending_name(self):
        asked = [{"function": {"name": name}} for name in ("get_a", "book_b", "get_unanswered")]
        messages = [{"role": "assistant", "tool_calls": asked}, {"role": "tool"}, {"role": "tool"}]
        assert [step.node_attrs.get("tool") for step in prior_reads.to_steps(messages)] == [
            None,
            "get_a",
            "book_b",
        ]

    @given(
        st.lists(st.sampled_from(["get_x", "other", "book_x", "send_x", "think", "calculate"]), max_size=25)
    )
    def test_its_scores_are_those_of_its_edges(self, tools):
        messages = [{"role": "tool", "name": tool} for tool in tools]
        report = analyze_run(messages, adapter=prior_reads)
        same = analyze_run([[e.src_idx for e in step.deps] for step in report.trace.steps], adapter=Edges())
        assert (report.state, report.coverage.rho) == (same.state, same.coverage.rho)
        assert [(row.idx, row.score) for row in report.ranked] == [
            (row.idx, row.score) for row in same.ranked
        ]

    def test_scores_117_of_the_200_airline_runs(self, shared):
        published = json.loads((shared / "traces/tau-bench/gpt-4o-airline.json").read_bytes())
        assert sum(analyze_run(run["traj"], adapter=prior_reads).scored for run in published) == 117


class TestOwnRecord:
    def test_records_are_a_declared_chain_that_is_never_scored(self):
        records = [DecisionRecord(name) for name in ("quote", "pay", "mail", "file")]
        report = analyze_run(records, adapter=own_record_v1)
        assert (report.adapter, report.state) == ("own_record_v1", "no_score:low_coverage")
        assert [row.label for row in report.ranked] == ["quote", "pay", "mail", "file"]
        assert [step.deps for step in report.trace.steps[:2]] == [[], [DependencyEdge(0, "declared")]]
        assert analyze_run(records[0], adapter=own_record_v1).state == "no_score:single_decision"

    def test_anything_else_is_refused(self):
        with pytest.raises(InputError, match="item 0 is a dict, not a DecisionRecord"):
            analyze_run(RUN, adapter=own_record_v1)


def test_the_named_adapters_follow_the_protocol():
    assert all(isinstance(adapter, Adapter) for adapter in (own_record_v1, prior_reads, Edges()))
