"""A run beside other runs of its task, by the writes that took effect."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from auditcore._model.differences import differences
from auditcore._model.display import display
from auditcore._model.trace import Step, Trace
from auditcore._rank.tool_uses import ToolUse, calls_of

_MOST_PEERS = 20
_DIFFERENCES_SHOWN = 3


@dataclass(frozen=True, slots=True)
class Divergence:
    """The first write in which a failed run differs from the passing run that is most like it."""

    run: str
    """The id of the passing run."""
    step: int | None
    """None where the failed run only lacks a write."""
    other_step: int | None
    """In the passing run. None where that has no such write."""
    evidence: str


class Attempt:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace

    @cached_property
    def writes(self) -> list[ToolUse]:
        return [call for call in calls_of(self.trace).values() if call.took_effect]

    @cached_property
    def _made(self) -> Counter[bytes | int]:
        return Counter(call.identity for call in self.writes)

    def distance(self, other: "Attempt") -> float:
        """Of the writes that either made, the share that only one did. Their order does not count."""
        either = (self._made | other._made).total()
        return 1 - (self._made & other._made).total() / either if either else 0.0

    def beyond(self, other: "Attempt") -> list[ToolUse]:
        """The writes that the other did not make, or made less often."""
        left = other._made.copy()
        extra = []
        for call in self.writes:
            left[call.identity] -= 1
            if left[call.identity] < 0:
                extra.append(call)
        return extra


class Peers:
    """One run, and the other runs of its task."""

    def __init__(self, trace: Trace, others: Sequence[Attempt] = ()) -> None:
        self._own, self.others = Attempt(trace), others
        self._passing = [other for other in others if other.trace.passed]

    @cached_property
    def disagreement(self) -> float | None:
        return fmean(map(self._own.distance, self.others)) if self.others else None

    @cached_property
    def divergence(self) -> Divergence | None:
        if self._own.trace.passed is not False or not self._passing:
            return None
        other = min(self._passing, key=self._own.distance)
        extra, lacking = self._own.beyond(other), other.beyond(self._own)
        if not extra:
            return _divergence(other.trace.id, None, lacking[0].step) if lacking else None
        own = extra[0]
        alike = [call for call in lacking if call.step.name == own.step.name or call.subject & own.subject]
        closest = max(alike, key=lambda c: (len(c.subject & own.subject), c.noun == own.noun), default=None)
        return _divergence(other.trace.id, own.step, closest.step if closest else None)

    def unusual_writes(self) -> Iterable[tuple[int, float, str]]:
        """Each write that others did not make, with the share of them. Those that passed are asked first."""
        judges, kind = (self._passing, "passing") if self._passing else (self.others, "other")
        lacking = Counter(call.step.idx for other in judges for call in self._own.beyond(other))
        for idx, count in sorted(lacking.items()):
            yield (
                idx,
                count / len(judges),
                f"is missing from {count} of {len(judges)} {kind} runs of the task",
            )


class Tasks:
    """Runs by their task."""

    def __init__(self, traces: Iterable[Trace]) -> None:
        self._attempts: dict[str | None, list[Attempt]] = {}
        for trace in traces:
            # A run that is still under way, or has lost its content, says nothing on what should be written.
            if trace.task and trace.status in ("ok", "error") and not trace.attrs.get("erased"):
                self._attempts.setdefault(trace.task, []).append(Attempt(trace))

    def others(self, trace: Trace) -> list[Attempt]:
        latest = self._attempts.get(trace.task, [])[-_MOST_PEERS - 1 :]
        # Files may use the same ids, so a run is itself only if its steps are the same too.
        others = [a for a in latest if a.trace is not trace and not (trace.id and a.trace == trace)]
        return [] if trace.attrs.get("erased") else others[-_MOST_PEERS:]


def _divergence(run: str, own: Step | None, other: Step | None) -> Divergence:
    if own and other and own.name == other.name:
        changes = "; ".join(
            f"{path or 'the argument'} is {display(new, 80)} here and {display(old, 80)} there"
            for path, old, new in differences("", other.args, own.args)[:_DIFFERENCES_SHOWN]
        )
        evidence = f"{own.name} at step {own.idx} here and step {other.idx} there: {changes}"
    else:
        evidence = f"here {_written(own)}; there {_written(other)}"
    return Divergence(run, own.idx if own else None, other.idx if other else None, evidence)


def _written(step: Step | None) -> str:
    return f"{step.name} {display(step.args, 160)} at step {step.idx}" if step else "no such write"
