"""One task of a diff: a run from each side, call beside call."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from itertools import groupby, zip_longest
from typing import NamedTuple

from auditcore._model.display import display
from auditcore._model.effects import Effects
from auditcore._model.trace import Trace
from auditcore._regress.diff.findings import Change, Diff, Finding, TaskDiff
from auditcore._regress.diff.flat_calls import FlatCall, Leaf, calls_of, plain
from auditcore._regress.diff.wording import contrasted
from auditcore._regress.suite.turns import exchanges

_MOST_CALLS = 500
_MOST_ROWS = 60
"""Of more, those that are equal are folded."""
_MOST_LEAVES = 10
_VALUE = 80
_Signature = tuple[str, tuple[tuple[str, Leaf], ...]]


@dataclass
class Sample:
    trace: Trace
    number: int
    calls: list[FlatCall]
    signatures: tuple[_Signature, ...]
    """Of the calls, without the arguments that the diff ignores."""

    @cached_property
    def turns(self) -> dict[int, int]:
        """In a conversation: for each call's position, the user's turn that it follows."""
        found = exchanges(self.trace)
        numbers = (n for n, turn in enumerate(found, 1) for step in turn.steps if step.kind == "tool_call")
        return dict(enumerate(numbers)) if found[1:] else {}


class Row(NamedTuple):
    old: FlatCall | None
    new: FlatCall | None
    changed: frozenset[str]
    """The paths of the arguments that differ."""
    moved: bool = False
    """Whether it is a write that follows another turn of the user's."""

    @property
    def state(self) -> str:
        if self.old and self.new:
            return (
                "changed"
                if self.changed or self.moved or self.old.step.status != self.new.step.status
                else "same"
            )
        return "added" if self.new else "removed"

    def shown(self, call: FlatCall, path: str, leaf: Leaf) -> str:
        """A long value that changed is cut around the place where it did."""
        other = self.old if call is self.new else self.new
        theirs = (
            [v for p, v in other.leaves if p == path and (p, v) not in call.leaves]
            if other and path in self.changed
            else []
        )
        return contrasted(display(plain(leaf)), display(plain(theirs[0])) if theirs else "", limit=_VALUE)[0]

    def leaves(self, call: FlatCall) -> list[tuple[str, Leaf]]:
        """The arguments that fit in a row. Those that differ are the last to be left out."""
        if len(call.leaves) <= _MOST_LEAVES:
            return call.leaves
        return sorted(call.leaves, key=lambda leaf: leaf[0] not in self.changed)[:_MOST_LEAVES]


class Comparison:
    """It picks the repeats that show the task's findings, and among those the most usual."""

    def __init__(self, diff: Diff, task: TaskDiff, effects: Effects, room: int) -> None:
        """Of more rows than `room`, the first and the last are kept, and those that differ."""
        self._ignored = {(item.tool, item.argument) for item in diff.ignored if task.task in item.tasks}
        self._effects = effects
        before, after = self._samples(task.baseline.traces), self._samples(task.current.traces)
        found = task.findings or task.unconfirmed
        self.baseline = _pick(before, after, found, is_current=False)
        self.current = _pick(after, before, found, is_current=True)
        rows = list(_aligned(self.baseline, self.current))
        self.size, self._is_long = len(rows), len(rows) > _MOST_ROWS
        if len(rows) > max(room, _MOST_ROWS):
            differing = [place for place, row in enumerate(rows) if row.state != "same"]
            half = _MOST_ROWS // 2 - 1
            rows = [
                rows[place] for place in sorted({0, *differing[:half], *differing[-half:], len(rows) - 1})
            ]
        self.rows = rows

    @property
    def stretches(self) -> Iterator[tuple[bool, list[Row]]]:
        """The rows in order, each stretch with whether it is folded."""
        for is_same, group in groupby(self.rows, lambda row: row.state == "same"):
            rows = list(group)
            yield is_same and self._is_long and len(rows) > 1, rows

    def _samples(self, traces: Sequence[Trace]) -> list[Sample]:
        samples = []
        for number, trace in enumerate(traces, 1):
            calls = calls_of(trace, self._effects) or []
            samples.append(Sample(trace, number, calls, tuple(map(self._signature, calls))))
        return samples

    def _signature(self, call: FlatCall) -> _Signature:
        return call.tool, tuple(leaf for leaf in call.leaves if (call.tool, leaf[0]) not in self._ignored)


def _pick(
    own: list[Sample], other: list[Sample], found: Sequence[tuple[Finding, Change]], *, is_current: bool
) -> Sample:
    usual, theirs = Counter(s.signatures for s in own), {sample.signatures for sample in other}

    def merit(sample: Sample) -> tuple[int, bool, int]:
        shown = sum(_shows(sample, finding, change, is_current) for finding, change in found)
        return shown, bool(found) == (sample.signatures not in theirs), usual[sample.signatures]

    return max(own, key=merit)


def _shows(sample: Sample, finding: Finding, change: Change, is_current: bool) -> bool:
    if finding.kind == "pass_rate":
        return sample.trace.passed is (is_current == (finding.category == "improvement"))
    calls = [call for call in sample.calls if call.tool == finding.tool]
    if finding.kind == "rule":
        return not is_current or any(
            v.title == finding.title for v in sample.trace.attrs.get("violations", ())
        )
    if finding.basis == "prohibition":
        return not is_current or (bool(calls) and not sample.trace.passed)
    wanted = change.after if is_current else change.before
    if finding.kind == "user_turn":
        return any(sample.turns.get(call.position, 1) == wanted for call in calls)
    if finding.kind == "argument":
        leaves = (leaf for call in calls for path, leaf in call.leaves if path == finding.argument)
        return any(plain(leaf) == wanted for leaf in leaves)
    return bool(wanted) == any(call.position == change.position for call in calls)


def _aligned(old: Sample, new: Sample) -> Iterator[Row]:
    """Equal calls pair first. Between those, calls of the same tool do."""
    for _, a, b, c, d in _opcodes(old.signatures, new.signatures):
        names = [[call.tool for call in calls] for calls in (old.calls[a:b], new.calls[c:d])]
        for _, e, f, g, h in _opcodes(*names):
            for one, other in zip_longest(range(a + e, a + f), range(c + g, c + h)):
                if one is not None and other is not None and old.calls[one].tool == new.calls[other].tool:
                    differing = (
                        Counter(old.signatures[one][1]).items() ^ Counter(new.signatures[other][1]).items()
                    )
                    turns = {old.turns.get(one), new.turns.get(other)} - {None}
                    moved = len(turns) > 1 and not new.calls[other].is_read
                    changed = frozenset(path for (path, _), _ in differing)
                    yield Row(old.calls[one], new.calls[other], changed, moved)
                    continue
                if one is not None:
                    yield Row(old.calls[one], None, frozenset())
                if other is not None:
                    yield Row(None, new.calls[other], frozenset())


def _opcodes(old: Sequence[object], new: Sequence[object]) -> Sequence[tuple[str, int, int, int, int]]:
    # On long runs, difflib's rule for frequent items keeps it from taking quadratic time.
    return SequenceMatcher(None, old, new, autojunk=max(len(old), len(new)) > _MOST_CALLS).get_opcodes()
