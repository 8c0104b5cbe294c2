"""Runs a suite's tasks, and keeps the results file up to date as repeats finish."""

import os
import queue
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Protocol

from auditcore._ingest import results as stored
from auditcore._inputs.documents import load_document
from auditcore._model.display import readable
from auditcore._model.errors import InputError
from auditcore._model.trace import Trace
from auditcore._regress.choices import RunFailOn, Split
from auditcore._regress.diff.compare import diff_traces, load_side
from auditcore._regress.run.cluster import DaskPool
from auditcore._regress.run.confirm import plan_confirmation
from auditcore._regress.run.jobs import Job, Needs
from auditcore._regress.run.pool import LocalPool
from auditcore._regress.run.results import Record, results_record, task_record, write_results
from auditcore._regress.suite.loading import Suite
from auditcore._regress.suite.reveals import charge
from auditcore._regress.suite.schema import Prohibitions, Task

_SAVING_SHARE = 0.1
"""At most this share of the time goes into rewriting the results file."""


class Progress(Protocol):
    def note(self, text: str) -> None: ...
    def stage(self, title: str, total: int) -> None: ...
    def advance(self) -> None: ...


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    agent: str
    split: Split
    tasks: list[str]
    tags: list[str]
    repeats: int
    out: Path
    jobs: int
    timeout: float | None
    dask: str | None
    resume: bool
    allow_overrun: bool
    confirm: str | None
    confirm_budget: int


class SuiteRun:
    def __init__(self, suite: Suite, options: RunRequest, progress: Progress) -> None:
        self._suite, self._options, self._progress = suite, options, progress
        self._tasks = suite.tasks_to_run(options.split, options.tasks, options.tags)
        self._repeats: dict[str, list[Record]] = {task.id: [] for task in self._tasks}
        self._fresh: dict[str, list[Record]] = {task.id: [] for task in self._tasks}
        self._identity = {
            "suite": suite.name,
            "suite_hash": suite.version,
            "rules_digest": suite.rule_file.digest if suite.rule_file else None,
            "split": options.split.value,
            "repeats": options.repeats,
            "agent": options.agent,
            "selection": {"tasks": options.tasks, "tags": options.tags}
            if options.tasks or options.tags
            else None,
        }
        self._holdout: Record | None = None
        self._complete = False

    @property
    def finished_repeats(self) -> int:
        return sum(map(len, [*self._repeats.values(), *self._fresh.values()]))

    def fails(self, fail_on: RunFailOn) -> bool:
        kept = [repeat for repeats in (*self._repeats.values(), *self._fresh.values()) for repeat in repeats]
        if fail_on == RunFailOn.FAILURES:
            return not all(repeat["passed"] for repeat in kept)
        return fail_on == RunFailOn.RULES and any(repeat.get("violations") for repeat in kept)

    def run(self) -> Record:
        """Whatever can be refused is refused before a reveal is spent or the agent is imported."""
        options = self._options
        _check_writable(options.out)
        baseline = None if options.confirm is None else self._baseline(options.confirm)
        resumed = options.resume and self._resume()
        needs = Needs(options.agent, self._suite, self._tasks)
        pool = (
            DaskPool(needs, options.timeout, options.dask)
            if options.dask
            else LocalPool(needs, options.timeout, options.jobs)
        )
        with closing(pool):
            if options.split != Split.DEV and not resumed:
                self._reveal()
            self._stage("running", pool, dict.fromkeys(self._repeats, options.repeats), self._repeats)
            if baseline is not None:
                first = [trace for trace in stored.read(self.results()) if not trace.attrs["fresh"]]
                plan, notes = plan_confirmation(diff_traces(baseline, first), options.confirm_budget)
                for note in notes:
                    self._progress.note(note)
                self._stage("confirming", pool, plan, self._fresh)
        self._complete = True
        write_results(options.out, results := self.results())
        return results

    def _baseline(self, source: str) -> list[Trace]:
        if Path(source).resolve() == self._options.out.resolve():
            raise InputError(f"{source}: the results would overwrite the baseline; give another --out")
        traces = load_side(source)
        if not {trace.task for trace in traces} & self._repeats.keys():
            raise InputError(f"{source}: it has no task in common with this run")
        return traces

    def _reveal(self) -> None:
        counts = charge(self._suite, allow_overrun=self._options.allow_overrun)
        budget = self._suite.file.max_holdout_reveals
        overridden = counts.holdout_reveals > budget
        self._holdout = {"reveal": counts.holdout_reveals, "budget": budget, "overridden": overridden}
        over = ", over the budget (recorded)" if overridden else ""
        self._progress.note(f"holdout reveal {counts.holdout_reveals} of {budget}{over}")

    def _resume(self) -> bool:
        path = self._options.out
        if not path.exists():
            return False
        earlier = load_document(path).data
        try:
            if not isinstance(earlier, dict) or stored.FORMAT_KEY not in earlier:
                raise InputError("it is not an auditcore results file")
            stored.read(earlier)
            for key, value in self._identity.items():
                if earlier.get(key) != value:
                    raise InputError(f"its {key} is {earlier.get(key)!r}, and this run's is {value!r}")
        except InputError as error:
            raise InputError(f"{path}: cannot resume: {error}") from None
        for name in self._repeats.keys() & earlier["tasks"].keys():
            self._repeats[name] = earlier["tasks"][name]["repeats"]
            self._fresh[name] = earlier["tasks"][name].get("fresh_repeats", [])
        self._holdout = earlier.get("holdout")
        self._progress.note(f"resuming: {self.finished_repeats} repeats had finished")
        return True

    def _stage(
        self, title: str, pool: LocalPool | DaskPool, wanted: dict[str, int], done: dict[str, list[Record]]
    ) -> None:
        jobs = [task for task in self._tasks for _ in range(wanted.get(task.id, 0) - len(done[task.id]))]
        if not jobs:
            return
        self._progress.stage(title, len(jobs))

        def keep(task: Task, record: Record) -> None:
            done[task.id].append(record)
            self._progress.advance()

        _gather(
            jobs,
            lambda task: pool.submit(Job(self._suite, task)),
            keep,
            lambda: write_results(self._options.out, self.results()),
        )

    def results(self) -> Record:
        tasks = {task.id: self._task_record(task) for task in self._tasks if self._repeats[task.id]}
        header = {
            **self._identity,
            "complete": self._complete,
            "holdout": self._holdout,
            "reads": self._suite.file.reads,
            "writes": self._suite.file.writes,
        }
        return results_record(header, tasks)

    def _task_record(self, task: Task) -> Record:
        return {
            "input": None if task.is_conversation else readable(task.input),
            "tags": task.tags,
            "prohibitions": Prohibitions.of(self._suite.file, task).model_dump(exclude_defaults=True)[
                "parts"
            ],
            "rules": asdict(self._suite.rules(task)),
            **task_record(self._repeats[task.id]),
            "fresh_repeats": self._fresh[task.id],
        }


def _gather(
    jobs: Sequence[Task],
    submit: Callable[[Task], "Future[Record]"],
    keep: Callable[[Task, Record], None],
    save: Callable[[], None],
) -> None:
    """Keep each repeat as it finishes. What is kept is saved soon after, and however this ends."""
    finished: queue.SimpleQueue[Future[Record]] = queue.SimpleQueue()
    waiting = {}
    unsaved, next_save = False, 0.0
    try:
        for task in jobs:
            waiting[future := submit(task)] = task
            future.add_done_callback(finished.put)
        while waiting:
            try:
                future = finished.get(timeout=max(next_save - time.monotonic(), 0) if unsaved else None)
            except queue.Empty:
                pass
            else:
                keep(waiting.pop(future), future.result())
                unsaved = True
            if (began := time.monotonic()) >= next_save:
                save()
                unsaved, next_save = False, began + (time.monotonic() - began) / _SAVING_SHARE
    finally:
        for future, task in waiting.items():
            if future.done() and future.exception() is None:
                keep(task, future.result())
                unsaved = True
        if unsaved:
            save()


def _check_writable(path: Path) -> None:
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir():
        raise InputError(f"{path}: cannot write: it is a folder")
    if not path.is_char_device() and not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{path}: cannot write in {folder}")
