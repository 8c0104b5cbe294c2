"""The path that shows each finding. Findings that start at the same place share one search."""

from collections import defaultdict
from collections.abc import Container, Iterable
from typing import NamedTuple

from auditcore._lint.flow import Edges

Path = tuple[int | None, ...]
"""Node by node. In a long path, None stands for the middle."""
ENDS = 12
"""A path keeps this many nodes at each end."""


class Leg(NamedTuple):
    """A shortest way from one of `starts` to `end` that passes none of `avoid`."""

    starts: tuple[int, ...]
    end: int
    avoid: frozenset[int] = frozenset()


def find_paths(successors: Edges, routes: list[tuple[Leg, ...]]) -> list[Path]:
    """Each route's legs, end to end. It is empty where control has no such way."""
    wanted: dict[tuple[tuple[int, ...], frozenset[int]], set[int]] = defaultdict(set)
    for route in routes:
        for leg in route:
            wanted[leg.starts, leg.avoid].add(leg.end)
    found = {search: _search(successors, *search, ends) for search, ends in wanted.items()}
    paths = []
    for route in routes:
        legs = [found[leg.starts, leg.avoid].get(leg.end, ()) for leg in route]
        path: Path = ()
        for part in legs if all(legs) else ():
            path += part[1:] if path[-1:] == part[:1] and len(path) + len(part) > 2 else part
        paths.append(path)
    return paths


def _search(
    successors: Edges, starts: Iterable[int], avoid: Container[int], ends: set[int]
) -> dict[int, Path]:
    """Breadth first. Each path is cut to its two ends as it grows, so its cost does not grow with it."""
    queue: list[tuple[int, Path]] = [(start, (start,)) for start in starts]
    seen = set(starts)
    found = {}
    for idx, path in queue:
        if idx in ends:
            found[idx] = path
            if len(found) == len(ends):
                break
        if idx in avoid and len(path) > 1:
            continue
        if len(path) > 2 * ENDS:
            path = (*path[:ENDS], None, *path[ENDS + 2 :])
        for target in successors[idx]:
            if target not in seen:
                seen.add(target)
                queue.append((target, (*path, target)))
    return found
