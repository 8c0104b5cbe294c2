"""What the `agent_run` fixture gives a test."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from auditcore._capture.isolation import isolated
from auditcore._ingest.normalize import trace_with_user
from auditcore._ingest.results import read
from auditcore._inputs.documents import Document
from auditcore._model.errors import InputError, suggestion
from auditcore._model.settings import StrPath
from auditcore._model.trace import Trace
from auditcore._regress.choices import FailOn
from auditcore._regress.diff.compare import diff_traces, load_side
from auditcore._regress.run.joining import as_one_run
from auditcore._regress.run.results import repeat_record, results_record, task_record, write_results
from auditcore._regress.suite.expectations import failures
from auditcore._regress.suite.rule_file import RuleFile
from auditcore._regress.suite.schema import Task
from auditcore._regress.suite.tolerances import Tolerances
from auditcore._report.diff.as_text import diff_text
from auditcore._report.text import printable


class AgentRun:
    """The repeats of one test's task."""

    def __init__(self, name: str, folder: Path, update: bool, rules: Path | None = None) -> None:
        """The file `rules` judges each repeat as it is added."""
        self._rule_file = None if rules is None else RuleFile.load(rules)
        self.traces: list[Trace] = []
        self._name, self._folder, self._update = name, folder, update

    @contextmanager
    def capture(self) -> Iterator[None]:
        """Record what runs inside as one repeat, with a gate memory of its own, away from the store."""
        __tracebackhide__ = True
        with isolated(everywhere=True) as scratch:
            yield
            trace = as_one_run(scratch.traces())
        if trace is None:
            raise AssertionError("nothing was captured: run an instrumented app, or use auditcore.capture()")
        self._keep(trace)

    def add(self, trace: Any) -> None:
        """Take a trace that the agent returned as one repeat."""
        __tracebackhide__ = True
        self._keep(trace_with_user(trace))

    def expect(self, *, rules: StrPath | None = None, **expectations: Any) -> None:
        """Assert on every repeat, with the keys of a task's `expect`, `checks`, `ignore` or `tolerance`.

        `rules` is a rule file, as a path from the test's folder.
        """
        __tracebackhide__ = True
        own = {key: expectations.pop(key) for key in ("checks", "ignore", "tolerance") if key in expectations}
        task = self._task("expect()", expect=expectations, **own)
        rule_file = None if rules is None else RuleFile.load(self._folder / rules)
        _assert_none(
            (number, failure)
            for number, trace in enumerate(self._recorded(), 1)
            for failure in (
                *failures(trace, task.expect, task.checks, Tolerances(task.ignore, task.tolerance)),
                *(rule_file.violations(trace) if rule_file else ()),
            )
        )

    def matches(
        self,
        baseline: StrPath,
        *,
        fail_on: str = "effects",
        ignore: Sequence[str] = (),
        tolerance: Mapping[str, float | str] | None = None,
    ) -> None:
        """Assert that the repeats behave as those in `baseline`, a path from the test's folder."""
        __tracebackhide__ = True
        if fail_on not in list(FailOn):
            raise InputError(f"unknown fail_on {fail_on!r}; {suggestion(fail_on, map(str, FailOn))}")
        task = self._task("matches()", ignore=ignore, tolerance=dict(tolerance or {}))
        record = task_record([repeat_record(trace, []) for trace in self._recorded()])
        results = results_record(
            {}, {task.id: record | {"rules": asdict(Tolerances(task.ignore, task.tolerance))}}
        )
        path = self._folder / baseline
        if self._update:
            write_results(path, results)
            return
        if not path.exists():
            raise AssertionError(f"{path}: no baseline yet; write it with pytest --auditcore-update")
        stored = load_side(path)
        if len({trace.task for trace in stored}) == 1:
            # The test may have been renamed since.
            stored = [replace(trace, task=task.id) for trace in stored]
        diff = diff_traces(stored, read(results))
        if diff.fails(FailOn(fail_on)):
            advice = f"If that is intended, rewrite {path.name} with pytest --auditcore-update"
            raise AssertionError(f"{diff_text(diff, FailOn(fail_on), unfolded=True)}\n{advice}")

    def _keep(self, trace: Trace) -> None:
        __tracebackhide__ = True
        self.traces.append(trace)
        if self._rule_file:
            _assert_none((len(self.traces), violation) for violation in self._rule_file.violations(trace))

    def _task(self, method: str, **keys: Any) -> Task:
        return Document({"id": self._name, **keys}, method).validate(Task)

    def _recorded(self) -> list[Trace]:
        if not self.traces:
            raise AssertionError("no run yet: use `with agent_run.capture():` or agent_run.add(trace)")
        return self.traces


def _assert_none(failed: Iterable[tuple[int, object]]) -> None:
    __tracebackhide__ = True
    if lines := [printable(f"repeat {number}: {failure}") for number, failure in failed]:
        raise AssertionError("\n".join(lines))
