import re

from hypothesis import given, settings
from hypothesis import strategies as st

from auditcore._report.html.drawing import CONTROL, Edge, draw

ROWS = 40
edges = st.builds(
    Edge,
    st.integers(0, ROWS - 1),
    st.integers(0, ROWS - 1),
    st.sampled_from([CONTROL, "observed", "matched"]),
)


@settings(max_examples=60)
@given(st.sets(edges, max_size=60))
def test_each_edge_is_drawn_or_counted_and_lanes_are_not_shared(given_edges):
    drawing = draw(ROWS, given_edges, ())
    lines = {line for segment in drawing.segments for line in segment.lines}
    assert len(lines) + drawing.undrawn == len(given_edges)
    occupant = {}
    for edge, path, _ in lines:
        if not (bend := re.search(r"H(-?\d+)q(-?\d+)", path)):
            continue
        x = int(bend[1]) + int(bend[2])
        assert 0 < x < drawing.width and (x > drawing.spine) == (edge.kind == CONTROL)
        for row in range(min(edge[:2]), max(edge[:2]) + 1):
            assert occupant.setdefault((x, row), (edge.source, edge.kind)) == (edge.source, edge.kind)
            assert any(
                row in part.rows and edge in [line.edge for line in part.lines] for part in drawing.segments
            )
