"""Where to look first if the run went wrong."""

from collections.abc import Mapping, Sequence

from auditcore._graph.layers import StepGraph
from auditcore._rank.calls import Call
from auditcore._rank.results import Finding, Suspect, label_of


def suspects_of(graph: StepGraph, calls: Mapping[int, Call], findings: Sequence[Finding]) -> list[Suspect]:
    reasons: dict[int, list[str]] = {idx: [] for idx in graph.steps}
    for finding in findings:
        reasons[finding.step].append(finding.evidence)
    order = sorted(reasons, key=lambda idx: -len(reasons[idx]))
    return [Suspect(idx, label_of(graph.steps[idx]), tuple(reasons[idx])) for idx in order]
