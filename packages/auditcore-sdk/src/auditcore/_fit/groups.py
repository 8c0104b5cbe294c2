"""Runs that resemble each other, and so must not be on both sides of a cross-validation."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from networkx.utils import UnionFind

from auditcore._model.errors import InputError, suggestion
from auditcore._model.trace import Trace
from auditcore._model.values import canonical_json, encode

FEWEST_GROUPS = 5
"""What fewer groups showed is not learnt: it may be chance, and it may be somebody's data."""


def groups_of(traces: Sequence[Trace], by: str | None = None) -> list[int]:
    """Each run's group. Runs belong together if they share a conversation, a subject, or a task.

    `by` takes the task's place, since many customers may share one. A run that lacks it goes by its task.
    """
    values = [by and _value(trace, by) for trace in traces]
    if by and not any(values):
        labels = {name for trace in traces for name in trace.labels}
        names = labels.union(name for trace in traces for name, _ in _arguments(trace))
        advice = f"; {suggestion(by, names)}" if names else ""
        raise InputError(f"--group-by: no run has a label or an argument {by!r}{advice}")
    joined: UnionFind[Hashable] = UnionFind()
    of_task = {trace.task: value for trace, value in zip(traces, values, strict=True) if trace.task and value}
    for position, trace in enumerate(traces):
        value = values[position] or of_task.get(trace.task or "")
        ties = (value, None if value else trace.task, trace.conversation, trace.labels.get("subject"))
        joined.union(position, *(tie for tie in enumerate(ties) if tie[1]))
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(joined[position], len(numbers)) for position in range(len(traces))]


def folds_of(groups: Sequence[int], failed: Sequence[bool], count: int) -> list[int]:
    """Each run's fold. Whole groups are dealt so that the folds get like numbers of failed and other runs."""
    sizes = Counter(zip(groups, failed, strict=True))
    held = [[0, 0] for _ in range(count)]
    fold_of = {}
    for group, _ in Counter(groups).most_common():
        own = sizes[group, False], sizes[group, True]
        crowding = [(own[0] * other + own[1] * failures, other + failures) for other, failures in held]
        fold = fold_of[group] = crowding.index(min(crowding))
        held[fold] = [held[fold][0] + own[0], held[fold][1] + own[1]]
    return [fold_of[group] for group in groups]


def _value(trace: Trace, name: str) -> Hashable:
    found = trace.labels.get(name) or next((v for key, v in _arguments(trace) if key == name and v), None)
    return found if found is None or isinstance(found, str) else canonical_json(encode(found)).decode()


def _arguments(trace: Trace) -> Iterator[tuple[str, object]]:
    """Of the calls that worked, since a made-up id would tie strangers together."""
    for step in trace.tool_calls:
        if step.status == "ok" and isinstance(step.args, dict):
            yield from ((str(name), value) for name, value in step.args.items())
