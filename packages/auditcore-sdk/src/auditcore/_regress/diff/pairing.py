"""What a reader must know about how the two sides were paired."""

from collections.abc import Iterator, Sequence
from typing import Any

from auditcore._model.trace import Trace
from auditcore._regress.diff.features import TaskRuns
from auditcore._regress.diff.ordering import ByTool

_FEWEST_TASKS = 3
_LEAST_OVERLAP = 0.25
_SHORTEST_VALUE = 4


def header_of(traces: Sequence[Trace]) -> dict[str, Any]:
    header: dict[str, Any] = traces[0].attrs.get("results", {})
    return header


def warnings(baseline: Sequence[Trace], current: Sequence[Trace], tasks: Sequence[TaskRuns]) -> Iterator[str]:
    old, new = header_of(baseline), header_of(current)
    yield from _unrelated(tasks)
    changed = [
        f"the {name} changed from {old[key]} to {new[key]}"
        for key, name in (("suite", "suite"), ("suite_hash", "suite version"), ("split", "split"))
        if old.get(key) and new.get(key) and old[key] != new[key]
    ]
    # Only a results file knows the input. Elsewhere it is what a person, or a model, happened to say.
    if old and new and (edited := [task.task for task in tasks if _has_another_input(task)]):
        changed.append(f"the input changed in {len(edited)} of {len(tasks)} tasks, first in {edited[0]}")
    if changed:
        yield f"T{'; '.join(changed)[1:]}, so the tasks may not be the same."
    for name, traces in (("baseline", baseline), ("current side", current)):
        if not header_of(traces).get("complete", True):
            yield f"The {name} is an unfinished run; finish it with `auditcore run --resume`."
        if nameless := sum(not trace.task for trace in traces):
            yield f"Left out of the {name}, for naming no task: {nameless} of {len(traces)} runs."
    if all(task.sizes == (1, 1) for task in tasks):
        yield (
            "With one repeat a side, noise is unknown: every difference is a finding, except values shaped "
            "like UUIDs and timestamps. Use --repeats 3."
        )


def _has_another_input(task: TaskRuns) -> bool:
    old, new = task.traces[0].input, task.traces[-1].input
    return old is not None and new is not None and old != new


def _unrelated(tasks: Sequence[TaskRuns]) -> Iterator[str]:
    """Two runs of one task pass the same ids and names to their tools, however differently they go."""
    sides = [(_passed(task.runs[: task.split]), _passed(task.runs[task.split :])) for task in tasks]
    overlaps = [len(old & new) / min(len(old), len(new)) for old, new in sides if old and new]
    apart = sum(overlap < _LEAST_OVERLAP for overlap in overlaps)
    if apart >= _FEWEST_TASKS and 2 * apart > len(overlaps):
        yield (
            f"The sides may be different suites: they are paired by task id alone, and in {apart} of "
            f"{len(overlaps)} tasks their calls have next to no values in common."
        )


def _passed(runs: Sequence[ByTool | None]) -> set[str]:
    """The texts in these runs' arguments, and the tools that were given none."""
    found = set()
    for call in (call for run in runs if run for calls in run.values() for call in calls):
        texts = {leaf for _, leaf in call.leaves if isinstance(leaf, str) and len(leaf) >= _SHORTEST_VALUE}
        found |= texts or {call.tool}
    return found
