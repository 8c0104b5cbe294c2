import tracemalloc

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from auditcore import DependencyEdge, Grade, InputError, Step, Trace
from auditcore._graph.layers import StepGraph
from auditcore._graph.reach import reach_counts, reachable


@st.composite
def graphs(draw, loops):
    nodes = draw(st.lists(st.integers(0, 200), unique=True, min_size=1, max_size=40))
    edges = draw(st.lists(st.tuples(st.sampled_from(nodes), st.sampled_from(nodes)), max_size=90))
    graph = nx.DiGraph()
    graph.add_nodes_from(nodes)
    graph.add_edges_from(edges if loops else [sorted(edge) for edge in edges if edge[0] != edge[1]])
    return graph


any_graph = graphs(loops=False) | graphs(loops=True)


@given(any_graph)
def test_reach_agrees_with_networkx(graph):
    expected = {node: len(nx.descendants(graph, node)) for node in graph}
    assert reach_counts(nx.to_dict_of_lists(graph)) == expected


@given(any_graph)
def test_a_node_reaches_itself_only_through_a_loop(graph):
    closure = nx.transitive_closure(graph, reflexive=False)
    for node in graph:
        assert reachable(nx.to_dict_of_lists(graph), [node]) == set(closure[node])


@given(any_graph)
def test_both_layers_agree_with_networkx(graph):
    steps = [
        Step(idx=node, exec_preds=list(graph.pred[node]), deps=[DependencyEdge(src) for src in graph[node]])
        for node in graph
    ]
    layers = StepGraph(steps)
    assert reach_counts(layers.handoffs) == {node: len(nx.descendants(graph, node)) for node in graph}
    assert layers.dependent_counts() == {node: len(nx.ancestors(graph, node)) for node in graph}
    for node in graph:
        assert layers.upstream(node) == nx.descendants(graph, node)
        assert layers.downstream(node) == nx.ancestors(graph, node)


def test_an_empty_graph():
    assert reach_counts({}) == {}
    assert StepGraph([]).coverage().rho == 0


@pytest.mark.parametrize("hub", ["first", "last"])
def test_memory_stays_linear_when_one_step_touches_all_of_a_chain(hub):
    def peak(size):
        chain = {node: [node + 1] for node in range(size)} | {size: []}
        if hub == "first":
            chain[0] = list(range(1, size))
        else:
            chain = {node: [*targets, size] if targets else [] for node, targets in chain.items()}
        tracemalloc.start()
        try:
            assert reach_counts(chain)[0] == size
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(16_000) < 12 * peak(2_000)


def test_two_steps_count_as_one_edge_at_its_best_grade():
    edges = [DependencyEdge(0, "inferred"), DependencyEdge(0, "matched"), DependencyEdge(1, "declared")]
    trace = Trace([Step(), Step(), Step(deps=[*edges, DependencyEdge(2, "observed")])])
    coverage = StepGraph(trace.steps).coverage()
    assert coverage.by_grade == {Grade.OBSERVED: 0, Grade.MATCHED: 1, Grade.DECLARED: 1, Grade.INFERRED: 0}
    assert (coverage.n_dep_edges, coverage.rho, coverage.observed_fraction) == (2, 2 / 3, 0.5)


def test_control_passes_to_the_next_step_unless_a_step_says_otherwise():
    trace = Trace([Step(), Step(), Step(exec_preds=[0]), Step(exec_preds=[1, 2]), Step(exec_preds=[])])
    assert StepGraph(trace.steps).handoffs == {0: [1, 2], 1: [3], 2: [3], 3: [], 4: []}


def test_a_repeated_or_missing_idx_is_named():
    with pytest.raises(InputError, match="two steps have idx 4"):
        StepGraph([Step(idx=4), Step(idx=4)])
    with pytest.raises(InputError, match="step 0 refers to step 9"):
        StepGraph([Step(idx=0, deps=[DependencyEdge(9)])]).coverage()
