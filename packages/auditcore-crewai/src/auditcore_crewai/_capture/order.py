"""What follows what in a crew or a Flow. Capture and `lower` both go by this."""

from collections.abc import Callable, Sequence
from itertools import product, takewhile
from typing import Any

from crewai import Task
from crewai.utilities.constants import NOT_SPECIFIED


def _earlier(tasks: Sequence[Task], task: Task) -> list[Task]:
    earlier = list(takewhile(lambda other: other is not task, tasks))
    return earlier if len(earlier) < len(tasks) else []


def predecessors(
    tasks: Sequence[Task], task: Task, ran: Callable[[Task], bool] = lambda _: True
) -> list[Task]:
    """An asynchronous task follows the last synchronous one. A synchronous one waits for those between."""
    waiting: list[Task] = []
    for other in filter(ran, reversed(_earlier(tasks, task))):
        if not other.async_execution:
            return waiting or [other]
        if not task.async_execution:
            waiting.insert(0, other)
    return waiting


def context_of(tasks: Sequence[Task], task: Task) -> list[Task]:
    """The tasks whose output it can be shown. By default that is all earlier ones, and not none."""
    if task.context is NOT_SPECIFIED:
        return predecessors(tasks, task) if task.async_execution else _earlier(tasks, task)
    return task.context if isinstance(task.context, list) else []


def triggers(method: Any) -> list[tuple[str, ...]]:
    """The events that start a Flow's method: any one of these groups, once all in it have happened."""
    conditions = [c for c in (method.listen, method.start) if c and c is not True]
    return [group for condition in conditions for group in _groups(condition)]


def _groups(condition: Any) -> list[tuple[str, ...]]:
    if isinstance(condition, str):
        return [(condition,)]
    if "and" in condition:
        choices = product(*map(_groups, condition["and"]))
        return [tuple(dict.fromkeys(name for group in choice for name in group)) for choice in choices]
    return [group for branch in condition["or"] for group in _groups(branch)]
