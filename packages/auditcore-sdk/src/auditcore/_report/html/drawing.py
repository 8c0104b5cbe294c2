"""The geometry of a two-layer graph beside a list of rows.

Rows are joined as in a commit graph: dependencies run in lanes left of the marks, and control flow
through the marks and in lanes right of them. The edges that leave one row share a lane.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

ROW = 28
"""The height of a row, as in page.css."""
CONTROL = "control"
_ROWS_IN_SEGMENT = 12
_LANE = 11
_CLEARANCE = 22
_CORNER = 5
_MOST_LANES = {-1: 12, 1: 6}
_MARKS = {
    "message": "m-4.5 0a4.5 4.5 0 0 0 9 0a4.5 4.5 0 0 0 -9 0",
    "decision": "m0 -6.5l6.5 6.5 -6.5 6.5 -6.5 -6.5z",
    "tool_call": "m-4.5 -4.5h9v9h-9z",
    "write": "m-5 -5h10v10h-10z",
    "node": "m-3 -3h6a3 3 0 0 1 0 6h-6a3 3 0 0 1 0 -6",
    "fold": "m-6 -4h12m-12 4h12m-12 4h12",
}


class Edge(NamedTuple):
    """Between two rows, by position. `kind` is a grade, or CONTROL."""

    source: int
    target: int
    kind: str


class Line(NamedTuple):
    edge: Edge
    path: str
    head: str


@dataclass
class Segment:
    """A few rows with their own SVG, so that a printed page can break between two segments."""

    rows: range
    lines: list[Line]


@dataclass
class Drawing:
    width: int
    spine: int
    """Where the marks stand."""
    segments: list[Segment]
    undrawn: int
    """Edges that found no free lane."""


def middle(row: int) -> int:
    return row * ROW + ROW // 2


def mark(shape: str, x: int, y: int) -> str:
    return f"M{x} {y}{_MARKS.get(shape, _MARKS['node'])}"


def draw(rows: int, edges: Iterable[Edge], first: Collection[int]) -> Drawing:
    """Edges that touch a row in `first` get their lanes before the others."""
    bundles: dict[tuple[int, str], list[Edge]] = defaultdict(list)
    straight = []
    for edge in dict.fromkeys(edges):
        if edge.kind == CONTROL and edge.target == edge.source + 1:
            straight.append(edge)
        else:
            bundles[edge.source, edge.kind].append(edge)
    placed = list(_lanes(bundles.values(), first))
    lanes = [0, *(lane for _, lane in placed)]
    spine = _CLEARANCE - min(lanes) * _LANE
    lines = [*(_straight(edge, spine) for edge in straight)]
    lines += [_bent(edge, spine, lane) for bundle, lane in placed for edge in bundle]
    undrawn = sum(map(len, bundles.values())) + len(straight) - len(lines)
    return Drawing(spine + _CLEARANCE + max(lanes) * _LANE, spine, _segments(rows, lines), undrawn)


def _lanes(bundles: Iterable[list[Edge]], first: Collection[int]) -> Iterator[tuple[list[Edge], int]]:
    """Each bundle with its lane: negative on the left, and the shortest nearest to the marks."""
    spans = []
    for bundle in bundles:
        ends = [bundle[0].source, *(edge.target for edge in bundle)]
        spans.append((not any(end in first for end in ends), max(ends) - min(ends), min(ends), bundle))
    taken: dict[int, int] = defaultdict(int)
    for _, length, top, bundle in sorted(spans):
        side, rows = 1 if bundle[0].kind == CONTROL else -1, (2 << length) - 1 << top
        for lane in range(side, side * (_MOST_LANES[side] + 1), side):
            if not taken[lane] & rows:
                taken[lane] |= rows
                yield bundle, lane
                break


def _straight(edge: Edge, x: int) -> Line:
    end = middle(edge.target) - 7
    return Line(edge, f"M{x} {middle(edge.source)}V{end - 3}", f"M{x} {end}l-3 -5h6z")


def _bent(edge: Edge, spine: int, lane: int) -> Line:
    """It leaves a little below the middle of a row and arrives a little above, so a loop to itself shows."""
    side = 1 if lane > 0 else -1
    x, tip = spine + side * (_CLEARANCE - _LANE - 2) + lane * _LANE, spine + side * 7
    start, end = middle(edge.source) + 4, middle(edge.target) - 3
    across, down = side * _CORNER, max(-_CORNER, min(_CORNER, (end - start) // 2))
    path = (
        f"M{spine} {start}H{x - across}q{across} 0 {across} {down}"
        f"V{end - down}q0 {down} {-across} {down}H{tip + side * 4}"
    )
    return Line(edge, path, f"M{tip} {end}l{side * 6} -3.5v7z")


def _segments(rows: int, lines: list[Line]) -> list[Segment]:
    starts = range(0, rows, _ROWS_IN_SEGMENT)
    segments = [Segment(range(start, min(start + _ROWS_IN_SEGMENT, rows)), []) for start in starts]
    for line in lines:
        top, bottom = sorted((line.edge.source // _ROWS_IN_SEGMENT, line.edge.target // _ROWS_IN_SEGMENT))
        for segment in segments[top : bottom + 1]:
            segment.lines.append(line)
    return segments
