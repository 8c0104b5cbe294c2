"""What a worker process is sent."""

from collections.abc import Sequence

from auditcore._regress.suite.loading import Suite
from auditcore._regress.suite.schema import Judged, Task


# Plain classes, because Dask looks inside tuples and dataclasses for keys of its own.
class Needs:
    """What must be there before any repeat runs."""

    def __init__(self, agent: str, suite: Suite, tasks: Sequence[Task]) -> None:
        parts = [suite.file, *tasks, *(turn for task in tasks for turn in task.turns)]
        checks = {check.value for part in parts for check in part.checks if check.type == "python"}
        self.agent = agent
        self.rule_file = suite.rule_file
        self.functions = sorted(checks | {task.user for task in tasks if task.user})
        self.conversations = any(task.is_conversation for task in tasks)


class Job:
    """One repeat of a task."""

    def __init__(self, suite: Suite, task: Task) -> None:
        self.task = task
        self.shared = Judged.model_construct(expect=suite.file.expect, checks=suite.file.checks)
        self.tolerances = suite.rules(task)
