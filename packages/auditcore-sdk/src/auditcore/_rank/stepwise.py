"""A run that is analysed as its steps end, with the checks and the matching that a finished one gets."""

from typing import TYPE_CHECKING

from auditcore._graph.keystone import Keystone
from auditcore._graph.layers import Coverage
from auditcore._graph.matching import Matcher, with_edges
from auditcore._model.records import Risk
from auditcore._model.trace import Step, Trace
from auditcore._rank.analysis import state_of
from auditcore._rank.checking import Checks
from auditcore._rank.checks.sight import Sight
from auditcore._rank.checks.unusual import UnusualValue
from auditcore._rank.results import Finding, RankedStep, ranked_step
from auditcore._rank.risk import Signals

if TYPE_CHECKING:
    from auditcore._fitted.schema import Fitted


class Stepwise:
    """`trace` is the run so far. Its owner adds to it, and then says here what is new."""

    def __init__(self, trace: Trace, fitted: "Fitted | None") -> None:
        self._trace = trace
        self._matcher = Matcher(Trace())
        self._sight = Sight(Trace(format=trace.format))
        self._checks = Checks(self._sight, [UnusualValue(self._sight, fitted)] if fitted else [])
        self._signals = Signals(fitted) if fitted else None
        self._keystone = Keystone()
        self._containers: set[int | None] = set()

    def tell(self, prompt: str | None) -> None:
        """The run has a further system prompt, or else new labels or its input."""
        self._matcher.tell(prompt)
        self._sight.open_with(self._trace, prompt)

    def take(self, step: Step) -> list[Finding]:
        """The findings that a step brings to light. One with steps inside it comes after them."""
        self._containers.add(step.parent)
        self._matcher.meet(step)
        if not (step.kind == "node" and step.idx in self._containers):
            edges = self._matcher.start(step)
            self._matcher.finish(step)
            step = with_edges(step, edges)
        self._sight.meet(step)
        self._keystone.take(step)
        if self._signals:
            self._signals.take(step, self._sight.calls.get(step.idx))
        return self._checks.take(step)

    @property
    def findings(self) -> list[Finding]:
        return self._checks.standing()

    @property
    def risk(self) -> Risk | None:
        return self._signals.risk(self.findings) if self._signals else None

    @property
    def keystone(self) -> RankedStep | None:
        steps = self._trace.steps
        if state_of(Coverage.of(self._keystone.by_grade, len(steps)), len(steps), False)[0] != "scored":
            return None
        idx, dependents = self._keystone.leader()
        return ranked_step(steps[idx], dependents, len(steps))
