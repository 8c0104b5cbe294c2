"""A run that is analysed as its steps end, with the checks and the matching that a finished one gets."""

from auditcore._graph.keystone import Keystone
from auditcore._graph.layers import Coverage
from auditcore._graph.matching import Matcher, with_edges
from auditcore._model.trace import Step, Trace
from auditcore._rank.analysis import state_of
from auditcore._rank.checking import Checks
from auditcore._rank.checks.sight import Sight
from auditcore._rank.results import Finding, RankedStep


class Stepwise:
    """`trace` is the run so far. Its owner adds to it, and then says here what is new."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._matcher = Matcher(Trace())
        self._sight = Sight(Trace(format=trace.format))
        self._checks = Checks(self._sight)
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
        return self._checks.take(step)

    @property
    def findings(self) -> list[Finding]:
        return self._checks.standing()

    @property
    def keystone(self) -> RankedStep | None:
        steps = self._trace.steps
        if state_of(Coverage.of(self._keystone.by_grade, len(steps)), len(steps), False)[0] != "scored":
            return None
        idx, dependents = self._keystone.leader()
        return RankedStep.of(steps[idx], dependents, len(steps))
