"""Matched edges: a distinctive value that one step produced and a later one used."""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import NamedTuple

from auditcore._graph.field_values import Value, Vocabulary
from auditcore._graph.snapshots import snapshot_edges
from auditcore._model.trace import DependencyEdge, Grade, Step, Trace, is_turn


class _Place(NamedTuple):
    step: Step
    path: str
    before: "_Place | None" = None
    """Where the value stood before the call was repeated."""


def add_matched_edges(trace: Trace) -> Trace:
    """A copy of the trace in which each step also rests on the steps whose values it used."""
    index = Matcher(trace)
    containers = {step.parent for step in trace.steps}
    edges = snapshot_edges(trace.steps)
    for step, starting in _starts_and_ends(trace.steps):
        # A node with steps inside it only passes their values along.
        if step.kind == "node" and step.idx in containers:
            continue
        if starting:
            edges.setdefault(step.idx, []).extend(index.start(step))
        else:
            index.finish(step)
    matched = copy(trace)
    matched.steps = [with_edges(step, edges.get(step.idx, ())) for step in trace.steps]
    return matched


def with_edges(step: Step, edges: Sequence[DependencyEdge]) -> Step:
    present = {(edge.src_idx, edge.target_path) for edge in step.deps if edge.grade == Grade.MATCHED}
    if fresh := [edge for edge in edges if (edge.src_idx, edge.target_path) not in present]:
        step = copy(step)
        step.deps = [*step.deps, *fresh]
    return step


def _starts_and_ends(steps: Sequence[Step]) -> Iterator[tuple[Step, bool]]:
    """Each step as it starts, and again as it ends, which is after the last step inside it."""
    last_inside = {step.idx: position for position, step in enumerate(steps)}
    for step in reversed(steps):
        if step.parent is not None and step.parent in last_inside:
            last_inside[step.parent] = max(last_inside[step.parent], last_inside[step.idx])
    ending: dict[int, list[Step]] = {}
    for position, step in enumerate(steps):
        yield step, True
        ending.setdefault(max(position, last_inside[step.idx]), []).append(step)
        for ended in reversed(ending.pop(position, ())):
            yield ended, False


def could_see(step: Step, earlier: Step) -> bool:
    """Whether `earlier` had given its result by the time that `step` was decided."""
    if step.turn is not None and step.turn == earlier.turn:
        return False
    if step.started_at is None or earlier.started_at is None or earlier.ended_at is None:
        return True
    # Clocks are coarse, so steps overlap only if this one began in the first nine tenths of the other.
    return step.started_at >= earlier.ended_at - (earlier.ended_at - earlier.started_at) / 10


class Matcher:
    """Where each value came from: its first appearance, or the latest repeat of the call that gave it."""

    def __init__(self, trace: Trace) -> None:
        self._vocabulary = Vocabulary(step.agent for step in trace.steps)
        self._given = {step.name.lower() for step in trace.steps if step.name}
        self._origins: dict[str, _Place] = {}
        self._passed: dict[int, set[str]] = {}
        self.tell(trace.system)

    def tell(self, prompt: str | None) -> None:
        self._given.update(key for key, _, _ in self._vocabulary.values(prompt, "system"))

    def meet(self, step: Step) -> None:
        """For a step that the trace did not have yet. Its speaker and its name are no values."""
        self._vocabulary.meet(step.agent)
        if step.name:
            self._given.add(step.name.lower())

    def start(self, step: Step) -> list[DependencyEdge]:
        """The edges of a step. A call uses its arguments, and a model turn what it says."""
        if step.kind == "message":
            return []
        speaks = is_turn(step)
        used = (
            self._vocabulary.values(step.result, "result")
            if speaks
            else self._vocabulary.values(step.args, "args")
        )
        edges: dict[tuple[int, str], DependencyEdge] = {}
        for key, value, path in sorted(used, key=_most_telling):
            origin = self._origins.get(key)
            if origin is None:
                if speaks and key not in self._given:
                    self._origins[key] = _Place(step, path)
            elif (seen := _seen_by(step, origin)) and (seen.step.idx, path) not in edges:
                edges[seen.step.idx, path] = DependencyEdge(
                    seen.step.idx, Grade.MATCHED, value=value, source_path=seen.path, target_path=path
                )
        if not speaks:
            self._passed[step.idx] = {key for key, _, _ in used}
        return sorted(edges.values(), key=lambda edge: edge.src_idx)

    def finish(self, step: Step) -> None:
        if is_turn(step):
            return
        echoes = self._passed.pop(step.idx, ())
        for key, _, path in self._vocabulary.values(step.result or step.error, "result"):
            if key not in echoes:
                origin = self._origins.get(key)
                if origin is None:
                    self._origins[key] = _Place(step, path)
                elif _repeats(step, origin.step):
                    self._origins[key] = _Place(step, path, _Place(origin.step, origin.path))


def _seen_by(step: Step, origin: _Place) -> _Place | None:
    for place in (origin, origin.before):
        if place and place.step is not step and could_see(step, place.step):
            return place
    return None


def _most_telling(value: Value) -> tuple[bool, int]:
    return value.key.isalpha(), -len(value.key)


def _repeats(step: Step, earlier: Step) -> bool:
    is_same_tool = step is not earlier and step.kind == "tool_call" and step.name == earlier.name
    return is_same_tool and step.args == earlier.args
