"""Compares two sets of runs, task by task."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from auditcore._ingest.sources import load_traces
from auditcore._model.effects import Effects
from auditcore._model.errors import InputError
from auditcore._model.settings import StrPath
from auditcore._model.trace import Trace
from auditcore._regress.choices import COST_TOLERANCE
from auditcore._regress.diff.broken_rules import broken_rules, caveats, judged
from auditcore._regress.diff.features import TaskRuns
from auditcore._regress.diff.findings import CATEGORIES, Diff, Finding, Ignored, Side, TaskDiff
from auditcore._regress.diff.flat_calls import calls_of
from auditcore._regress.diff.judging import judge, judge_fresh
from auditcore._regress.diff.pairing import header_of, warnings
from auditcore._regress.diff.permutation import repeats_to_settle
from auditcore._regress.diff.prohibitions import newly_broken
from auditcore._regress.diff.scoreboard import scoreboard
from auditcore._regress.diff.told import told_of
from auditcore._regress.diff.volatile import Argument, Runs, never_repeated, set_aside
from auditcore._regress.diff.wording import Difference, Subject, differences
from auditcore._regress.suite.expectations import step_count
from auditcore._regress.suite.rule_file import RuleFile
from auditcore._regress.suite.tolerances import Tolerances

_ByTask = dict[str, list[Trace]]


def task_of(trace: Trace) -> str | None:
    return trace.task or trace.labels.get("task")


def load_side(source: Any) -> list[Trace]:
    traces = [replace(trace, task=task_of(trace)) for trace in load_traces(source)]
    if not any(trace.task for trace in traces):
        raise InputError(
            f"{source}: no run names a task; give each run a `task` label, or use `auditcore run`"
        )
    return traces


def diff_sources(
    baseline: Any, current: Any, *, cost_tolerance: float = COST_TOLERANCE, rules: StrPath | None = None
) -> Diff:
    rule_file = None if rules is None else RuleFile.load(rules)
    before, after = load_side(baseline), load_side(current)
    if rule_file:
        after = judged(after, rule_file)
    try:
        return diff_traces(before, after, cost_tolerance=cost_tolerance)
    except InputError as error:
        raise InputError(f"{baseline} and {current}: {error}") from None


def diff_traces(
    baseline: Sequence[Trace], current: Sequence[Trace], *, cost_tolerance: float = COST_TOLERANCE
) -> Diff:
    before = _by_task(baseline)
    after = _by_task(trace for trace in current if not trace.attrs.get("fresh"))
    fresh = _by_task(trace for trace in current if trace.attrs.get("fresh"))
    common = sorted(before.keys() & after.keys(), key=_naturally)
    if not common:
        raise InputError("they have no task in common")
    if all(trace.status == "error" for task in common for trace in (*before[task], *after[task])):
        cause = after[common[0]][0].error or "no cause was recorded"
        raise InputError(
            f"every run on both sides crashed, so there is nothing to compare; one says: {cause}"
        )

    old, new = header_of(baseline), header_of(current)
    describer = _Describer(new if new.get("reads") or new.get("writes") else old, cost_tolerance)
    tasks = describer.first_look({task: (before[task], after[task]) for task in common})
    verdicts = judge(tasks)
    found = [difference for task in tasks for difference in differences(task, verdicts)]
    again = [describer.second_look(task, fresh[task.task]) for task in tasks if task.task in fresh]
    unseen = sum(task.could_alarm for task in tasks if task.task not in fresh)
    found, gone = _after_fresh_repeats(found, again, unseen)

    varying = sum(task.could_alarm for task in tasks)
    all_repeats = {task: after[task] + fresh.get(task, []) for task in after}
    findings = broken_rules(all_repeats) + newly_broken(before, all_repeats)
    findings += _findings((difference for difference in found if difference.verdict), varying)
    unconfirmed = _findings((difference for difference in found if not difference.verdict), varying)
    scores, not_compared = scoreboard(tasks)
    return Diff(
        suite=new.get("suite") or old.get("suite"),
        suite_hash=new.get("suite_hash"),
        split=new.get("split"),
        baseline_version=old.get("auditcore_version") or old.get("tracediff_version"),
        tasks=_task_diffs(tasks, findings, unconfirmed),
        scoreboard=scores,
        not_compared=not_compared,
        findings=findings,
        unconfirmed=unconfirmed,
        not_reproduced=_findings(gone, varying),
        ignored=_ignored(tasks),
        tasks_added=sorted(after.keys() - before.keys(), key=_naturally),
        tasks_removed=sorted(before.keys() - after.keys(), key=_naturally),
        warnings=[*warnings(baseline, current, tasks), *caveats(current)],
        varying_tasks=varying,
        noise_known=any(task.sizes != (1, 1) for task in tasks),
    )


class _Describer:
    def __init__(self, header: dict[str, Any], cost_tolerance: float) -> None:
        self._effects = Effects(header.get("reads", ()), header.get("writes", ()))
        self._cost_tolerance = cost_tolerance
        self._fresh: set[Argument] = set()

    def first_look(self, tasks: dict[str, tuple[list[Trace], list[Trace]]]) -> list[TaskRuns]:
        flat = {task: self._flattened(before + after) for task, (before, after) in tasks.items()}
        self._fresh = never_repeated(
            side
            for task, (before, _) in tasks.items()
            for runs in flat[task]
            for side in (runs[: len(before)], runs[len(before) :])
        )
        return [self._task(task, before, after, *flat[task]) for task, (before, after) in tasks.items()]

    def second_look(self, first: TaskRuns, fresh: list[Trace]) -> TaskRuns:
        before = list(first.traces[: first.split])
        return self._task(first.task, before, fresh, *self._flattened(before + fresh))

    def _flattened(self, traces: list[Trace]) -> tuple[Runs, Runs]:
        """Each run's calls, and what it told its user."""
        calls = [calls_of(trace, self._effects) for trace in traces]
        return calls, list(map(told_of, traces, calls))

    def _task(self, task: str, before: list[Trace], after: list[Trace], runs: Runs, told: Runs) -> TaskRuns:
        # The current suite has the last word on what is ignored.
        rules = Tolerances.joined([after[0].attrs.get("rules") or before[0].attrs.get("rules") or {}])
        both = [
            None if calls is None else calls + (said or []) for calls, said in zip(runs, told, strict=True)
        ]
        aside = set_aside(both, rules, self._fresh)
        return TaskRuns(task, before + after, runs, told, len(before), aside, self._cost_tolerance)


def _after_fresh_repeats(
    first: list[Difference], tasks: list[TaskRuns], unseen: int
) -> tuple[list[Difference], list[Difference]]:
    """What stands once the fresh repeats are judged without the ones that prompted them, and what is gone."""
    if not tasks:
        return first, []
    verdicts = judge_fresh(tasks, unseen)
    second = {(d.change.task, d.subject): d for task in tasks for d in differences(task, verdicts)}
    seen_again = {(difference.change.task, difference.column.feature) for difference in second.values()}
    repeated = {task.task for task in tasks}
    standing, gone = [], []
    for difference in first:
        task = difference.change.task
        again = second.pop((task, difference.subject), None)
        if difference.verdict or task not in repeated:
            standing.append(difference)
        elif again:
            standing.append(again)
        elif (task, difference.column.feature) not in seen_again:
            gone.append(difference)
    return standing + [difference for difference in second.values() if difference.verdict], gone


def _findings(found: Iterable[Difference], varying_tasks: int) -> list[Finding]:
    groups: dict[Subject, dict[str, Difference]] = defaultdict(dict)
    for difference in found:
        groups[difference.subject].setdefault(difference.change.task, difference)
    findings = []
    for subject, group in _both_ways_as_one({subject: list(by.values()) for subject, by in groups.items()}):
        verdicts = [difference.verdict for difference in group if difference.verdict]
        best = min(verdicts, key=lambda verdict: verdict.p_value or 1, default=None)
        needed = [repeats_to_settle(d.column, varying_tasks) for d in group if not best]
        findings.append(
            Finding(
                **subject._asdict(),
                effect=any(difference.effect for difference in group),
                changes=tuple(difference.change for difference in group),
                basis=best.basis if best else None,
                p_value=best.p_value if best else None,
                repeats_needed=min(filter(None, needed), default=None),
            )
        )
    return sorted(findings, key=_seriousness)


def _both_ways_as_one(groups: dict[Subject, list[Difference]]) -> Iterator[tuple[Subject, list[Difference]]]:
    """A tool that is called more in some tasks and less in others is one finding, of the commoner kind."""
    recounted = {(s.kind, s.tool): group for s, group in groups.items() if s.kind in ("added", "removed")}
    for subject, group in groups.items():
        more, fewer = recounted.get(("added", subject.tool)), recounted.get(("removed", subject.tool))
        if not (more and fewer) or (group is not more and group is not fewer):
            yield subject, group
        elif group is max(more, fewer, key=len):
            title = f"calls to {subject.tool} changed both ways ({len(more)} up, {len(fewer)} down)"
            yield subject._replace(title=title), group + (fewer if group is more else more)


def _seriousness(finding: Finding) -> tuple[Any, ...]:
    """Regressions, then changed writes, then cost, then the rest."""
    rank = 0.5 if finding.effect else CATEGORIES.index(finding.category)
    return rank, finding.repeats_needed or 1000, -len(finding.changes), finding.title


def _ignored(tasks: list[TaskRuns]) -> list[Ignored]:
    groups: dict[tuple[Argument, str], list[str]] = defaultdict(list)
    for task in tasks:
        for argument, reason in task.aside.reasons.items():
            groups[argument, reason].append(task.task)
    return [
        Ignored(tool=tool, argument=path, reason=reason, tasks=names)
        for ((tool, path), reason), names in sorted(groups.items())
    ]


def _task_diffs(tasks: list[TaskRuns], findings: list[Finding], unconfirmed: list[Finding]) -> list[TaskDiff]:
    diffs = {
        task.task: TaskDiff(
            task=task.task,
            baseline=_side(task, slice(task.split)),
            current=_side(task, slice(task.split, None)),
        )
        for task in tasks
    }
    for finding in (*findings, *unconfirmed):
        for change in finding.changes:
            if entry := diffs.get(change.task):
                (entry.findings if finding.basis else entry.unconfirmed).append((finding, change))
    return list(diffs.values())


def _side(task: TaskRuns, runs: slice) -> Side:
    traces = list(task.traces[runs])
    finished = [trace for trace in traces if trace.status != "error"]
    return Side(
        traces=traces,
        pass_rate=_mean(trace.passed for trace in traces),
        mean_cost_usd=_mean(trace.usage.cost_usd for trace in finished),
        mean_steps=_mean(map(step_count, finished)),
        flaky=task.flaky(runs),
    )


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _by_task(traces: Iterable[Trace]) -> _ByTask:
    grouped: _ByTask = {}
    for trace in traces:
        if trace.task:
            grouped.setdefault(trace.task, []).append(trace)
    return grouped


def _naturally(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name), name
