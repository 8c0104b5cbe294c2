"""Describes the runs of one task by features: outcome, cost, calls, arguments, order and dialogue."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from auditcore._model.trace import Trace
from auditcore._regress.diff.columns import (
    PRESENCE,
    TOLD,
    USER_TURN,
    Column,
    Feature,
    Measure,
    Vector,
    traits,
)
from auditcore._regress.diff.flat_calls import FlatCall, Leaf, amount
from auditcore._regress.diff.ordering import ByTool, orders, write_orders
from auditcore._regress.diff.told import REPLY
from auditcore._regress.diff.volatile import Runs, SetAside
from auditcore._regress.suite.expectations import step_count
from auditcore._regress.suite.turns import exchanges

STEPS_TOLERANCE = 1.5
SIZE_TOLERANCE = 1.25
_TOLD_PATHS = ((REPLY, "amounts"), (REPLY, "ids"))
COMBINATION = "combination"
"""The same values as before, in other calls or another order."""


class TaskRuns:
    """The baseline's runs and then the current ones, with the columns in which any two of them differ."""

    def __init__(
        self,
        task: str,
        traces: Sequence[Trace],
        runs: Runs,
        told: Runs,
        split: int,
        aside: SetAside,
        cost_tolerance: float,
    ) -> None:
        self.task, self.traces, self.split, self.aside = task, traces, split, aside
        self.runs = [None if calls is None else _by_tool(calls) for calls in runs]
        tools = sorted({tool for run in self.runs for tool in run or ()})
        self.writes = {call.tool for calls in runs for call in calls or () if not call.is_read}
        discrete = [self._outcome(), *(c for tool in tools for c in self._of_tool(tool)), *self._orders()]
        self.columns = [column for column in (*discrete, *self._measures(cost_tolerance)) if _varies(column)]
        self.columns += filter(_varies, [self._flakiness()])
        self.noisy = any(column.noisy for column in self.columns)
        turns = list(map(_turns_of_steps, traces))
        self.user_turns = [max(found.values(), default=0) for found in turns]
        # A run that was stored without its user's turns shows only the last of its replies.
        has_turns = max(self.user_turns) > 1
        self.told = [
            None if has_turns and not found else said for said, found in zip(told, turns, strict=True)
        ]
        self.columns += filter(_varies, [*self._user_turns(turns), *self._arguments(TOLD, REPLY, self.told)])

    @property
    def sizes(self) -> tuple[int, int]:
        return self.split, len(self.traces) - self.split

    @property
    def could_alarm(self) -> bool:
        """Whether some dealing of its runs would show a difference."""
        return any(column.indicators for column in self.columns)

    def flaky(self, runs: slice) -> bool | None:
        values = self._behaviours()[runs]
        return len(set(values)) > 1 if len(values) > 1 else None

    def _column(self, values: Sequence[Any], *feature: str) -> Column:
        return Column(self.task, Feature(*feature), values, self.split)

    def _outcome(self) -> Column:
        """Where a source does not say what passed, all that can be compared is whether a run crashed."""
        judged = all(trace.passed is not None or trace.status == "error" for trace in self.traces)
        outcomes = [bool(trace.passed) if judged else trace.status != "error" for trace in self.traces]
        return self._column(outcomes, "pass_rate")

    def _measures(self, cost_tolerance: float) -> Iterator[Measure]:
        def measure(kind: str, tolerance: float, of: Callable[[Trace], float | None]) -> Measure:
            values = [None if trace.status == "error" else of(trace) for trace in self.traces]
            return Measure(self.task, Feature(kind), values, self.split, tolerance=tolerance)

        cost = measure("cost", cost_tolerance, lambda trace: trace.usage.cost_usd)
        yield cost if cost.before and cost.after else measure("tokens", cost_tolerance, tokens_of)
        yield measure("steps", STEPS_TOLERANCE, step_count)
        for argument, sizes in self.aside.sizes.items():
            feature = Feature(TOLD if argument in _TOLD_PATHS else "argument", *argument)
            yield Measure(self.task, feature, sizes, self.split, tolerance=SIZE_TOLERANCE, may_fall=True)

    def _of_tool(self, tool: str) -> Iterator[Column]:
        calls = [None if run is None else run.get(tool, []) for run in self.runs]
        whole = [
            frozenset(Counter(tuple(c.leaves) for c in made).items()) if made else None for made in calls
        ]
        counts = self._column([None if made is None else len(made) for made in calls], "calls", tool)
        counts.extra_views["repeated"] = [
            None if made is None else float(len(made) > len(distinct or ()))
            for made, distinct in zip(calls, whole, strict=True)
        ]
        yield counts
        statuses = [
            frozenset(call.step.status for call in made) if made and trace.format != "tracediff" else None
            for made, trace in zip(calls, self.traces, strict=True)
        ]
        yield self._column(statuses, "status", tool)
        yield self._column(write_orders(calls), "order", tool, tool)
        if len({value for value, made in zip(whole, calls, strict=True) if made is not None}) < 2:
            return
        arguments = list(self._arguments("argument", tool, calls))
        yield from arguments
        explained = list(zip(counts.values, *(column.values for column in arguments), strict=True))
        if len(set(zip(explained, whole, strict=True))) > len(set(explained)):
            yield self._column(whole, COMBINATION, tool)

    def _arguments(self, kind: str, tool: str, calls: Sequence[list[FlatCall] | None]) -> Iterator[Column]:
        passed: dict[str, list[list[Leaf]]] = defaultdict(lambda: [[] for _ in calls])
        for run, made in enumerate(calls):
            for call in made or ():
                for path, leaf in call.leaves:
                    passed[path][run].append(leaf)
        for path, by_run in sorted(passed.items()):
            values = [frozenset(leaves) if made else None for leaves, made in zip(by_run, calls, strict=True)]
            column = self._column(values, kind, tool, path)
            if kind != TOLD:
                column.extra_views = _presence(values, [made is not None for made in calls])
            sizes = [
                [size for leaf in leaves if (size := amount(leaf, path)) is not None] for leaves in by_run
            ]
            if sum(map(len, sizes)) == sum(map(len, by_run)):
                column.numbers = [tuple(sorted(found)) or None for found in sizes]
            yield column

    def _orders(self) -> Iterator[Column]:
        for one, other, found in orders(self.runs):
            yield self._column(found, "order", one, other)

    def _user_turns(self, turns: list[dict[int, int]]) -> Iterator[Column]:
        """For each write, how often the user had spoken before it."""
        for tool in sorted(self.writes) if max(self.user_turns) > 1 else ():
            made = [
                [found[id(call.step)] for call in run.get(tool, ())] if run and found else []
                for run, found in zip(self.runs, turns, strict=True)
            ]
            # A call more or less is reported as that, so only first calls count when the numbers differ.
            limit = None if len({len(numbers) for numbers in made if numbers}) == 1 else 1
            yield self._column([tuple(numbers[:limit]) or None for numbers in made], USER_TURN, tool)

    def _behaviours(self) -> list[tuple[Any, ...]]:
        """For each run, everything discrete about it."""
        columns = [column for column in self.columns if type(column) is Column and not column.is_dialogue]
        # Calls of one turn have no order, which agrees with either.
        columns = [c for c in columns if c.feature.kind != "order" or c.noisy]
        return [tuple(column.values[run] for column in columns) for run in range(len(self.traces))]

    def _flakiness(self) -> Column:
        return Flakiness(self.task, Feature("flakiness"), self._behaviours(), self.split)


class Flakiness(Column):
    """Whether the current repeats disagree where the baseline's agreed."""

    @property
    def shifted(self) -> bool:
        return len(self.before) > 1 and len(set(self.before)) == 1 < len(set(self.after))


def _by_tool(calls: list[FlatCall]) -> ByTool:
    grouped: ByTool = {}
    for call in calls:
        grouped.setdefault(call.tool, []).append(call)
    return grouped


def _turns_of_steps(trace: Trace) -> dict[int, int]:
    """The user's turn that each step is in, from 1, by the step's `id`. Empty if no user was recorded."""
    return {
        id(step): number
        for number, exchange in enumerate(exchanges(trace), 1)
        if exchange.said
        for step in exchange.steps
    }


def _varies(column: Column) -> bool:
    return len({*column.before, *column.after}) > 1 or any(
        len(set(view) - {None}) > 1 for view in column.extra_views.values()
    )


def tokens_of(trace: Trace) -> int | None:
    usage = trace.usage
    return None if usage.input_tokens is None else usage.input_tokens + (usage.output_tokens or 0)


def _presence(values: Sequence[frozenset[Leaf] | None], finished: Sequence[bool]) -> dict[Hashable, Vector]:
    """These views need no call on the other side, so they speak for tasks that only sometimes call a tool."""
    found = {value: set().union(*map(traits, value or ())) for value in set(values)}
    counts = Counter(trait for value in values for trait in found[value])
    return {
        (PRESENCE, *trait): [
            float(trait in found[value]) if ran else None for value, ran in zip(values, finished, strict=True)
        ]
        for trait, count in counts.items()
        if count < sum(finished)
    }
