"""The chance that a run failed, from counts that grow one step at a time."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from auditcore._graph.field_values import fields
from auditcore._model.records import Risk
from auditcore._model.trace import Step, is_turn
from auditcore._rank.results import Finding
from auditcore._rank.tool_uses import ToolUse

if TYPE_CHECKING:
    from auditcore._fitted.schema import Fitted, Scorer

# Fitted files hold these names. To count something in another way, give it a new one.
_COUNTED = {
    "steps": "steps",
    "messages": "messages from the user",
    "words": "words from the model",
    "apologies": "turns that apologise or decline",
    "failed_reads": "failed reads",
    "failed_writes": "failed writes",
    "writes": "writes",
    "untraced": "arguments of writes that match nothing earlier",
    "list_items": "further items in the lists given to writes",
    "calls": "calls of {}",
    "findings": "{} findings",
    "model": "the record of the model {}",
}
_APOLOGY = re.compile(r"sorry|apolog|unfortunate|unable|cannot", re.IGNORECASE)
_WORDS = 100
"""Words are counted in hundreds."""
_REASONS = 3
_LEAST_PUSH = 0.05


class Signals:
    """Give `take` each finished step, with its matched edges.

    Only steps are counted. A run's status and labels are not, since a harness may set them by the outcome.
    """

    def __init__(self, fitted: "Fitted | None" = None) -> None:
        self._fitted = fitted
        self._counts: dict[str, float] = {}
        self._is_erased = False

    def take(self, step: Step, call: ToolUse | None) -> None:
        self._add("steps")
        self._is_erased |= bool(step.node_attrs.get("erased"))
        if step.model:
            self._counts[f"model:{step.model}"] = 1
        if call:
            self._take_call(call)
        elif step.kind == "message":
            self._add("messages")
        elif is_turn(step) and isinstance(step.result, str):
            self._add("words", len(step.result.split()) / _WORDS)
            self._add("apologies", bool(_APOLOGY.search(step.result)))

    def _take_call(self, call: ToolUse) -> None:
        step = call.step
        self._add(f"calls:{step.name}")
        if call.failed:
            self._add("failed_writes" if call.effect == "write" else "failed_reads")
        if call.took_effect:
            traced = {edge.target_path for edge in step.deps}
            self._add("writes")
            self._add("untraced", sum(f"args.{field.path}" not in traced for field in fields(step.args)))
        if call.effect == "write" and isinstance(step.args, dict):
            lists = (value for value in step.args.values() if isinstance(value, list | tuple) and value)
            self._add("list_items", sum(len(value) - 1 for value in lists))

    def _add(self, name: str, amount: float = 1) -> None:
        if amount:
            self._counts[name] = self._counts.get(name, 0) + amount

    def counts(self, findings: Iterable[Finding]) -> dict[str, float]:
        return {**self._counts, **Counter(f"findings:{finding.rule}" for finding in findings)}

    def risk(self, findings: Iterable[Finding]) -> Risk | None:
        """With the findings that stand now. None if nothing is fitted."""
        if self._fitted is None:
            return None
        scorer, counts = self._fitted.risk.scorer, self.counts(findings)
        if scorer is None:
            return Risk(None, (f"no risk was fitted: {self._fitted.risk.withheld}",))
        if self._is_erased or not counts:
            return Risk(None, ("part of the run is erased" if counts else "the run has no steps",))
        if why := _unlike_the_fitted(scorer, counts):
            return Risk(None, (why,))
        return _scored(scorer, counts)


def _unlike_the_fitted(scorer: "Scorer", counts: Mapping[str, float]) -> str | None:
    """The weights say nothing of another agent."""
    if unknown := [name for name in scorer.signals if name.partition(":")[0] not in _COUNTED]:
        return f"the fitted file counts {unknown[0]!r}, which this version of auditcore does not"
    calls = {name: count for name, count in counts.items() if name.startswith("calls:")}
    if sum(count for name, count in calls.items() if name not in scorer.signals) > sum(calls.values()) / 2:
        return "most of its calls are of tools that the fitted runs did not use"
    return None


def _scored(scorer: "Scorer", counts: Mapping[str, float]) -> Risk:
    pushes = {
        name: signal.weight * (math.log1p(counts.get(name, 0)) - signal.mean)
        for name, signal in scorer.signals.items()
    }
    odds = scorer.intercept + sum(pushes.values())
    # The reasons are what moved it away from a typical run's risk, in the direction in which it went.
    sign = 1 if odds >= scorer.intercept else -1
    telling = (name for name in pushes if name in counts or not name.startswith("model:"))
    leading = sorted(telling, key=lambda name: -sign * pushes[name])[:_REASONS]
    moved = "raised" if sign > 0 else "lowered"
    reasons = [
        f"{moved} by {_told(name, counts.get(name, 0), scorer.signals[name].mean)}"
        for name in leading
        if sign * pushes[name] >= _LEAST_PUSH
    ]
    return Risk(round((1 + math.tanh(odds / 2)) / 2, 3), tuple(reasons) or ("nothing sets it apart",))


def _told(name: str, count: float, mean: float) -> str:
    kind, _, which = name.partition(":")
    what = _COUNTED[kind].format(which)
    if kind == "model":
        return what
    usual = math.expm1(min(mean, 30))
    if kind == "words":
        return f"{what}: {count * _WORDS:,.0f}, against a usual {usual * _WORDS:,.0f}"
    return f"{what}: {count:,.0f}, against a usual {usual:,.1f}"
