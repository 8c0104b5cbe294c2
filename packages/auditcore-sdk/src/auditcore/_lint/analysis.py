"""Everything that is found about one plan."""

from collections.abc import Iterable
from functools import cache
from typing import Literal

from auditcore._graph.reach import reach_counts
from auditcore._lint import coverage
from auditcore._lint.checks.guards import Guards
from auditcore._lint.checks.hits import Hit, LintFinding
from auditcore._lint.checks.missing_reads import MissingReads
from auditcore._lint.checks.staleness import Staleness
from auditcore._lint.checks.structure import Structure
from auditcore._lint.coverage import Dependency
from auditcore._lint.flow import Flow
from auditcore._lint.paths import find_paths
from auditcore._lint.plans.observed import Observed, Unplanned
from auditcore._lint.selection import Ignore, Selection
from auditcore._model.findings import LEVELS, LINTS, Rule
from auditcore._model.plan import DECLARED, Plan, PlanNode, Unknown
from auditcore._model.settings import StrPath, settings
from auditcore._model.trace import Trace

_CHECKS = (Guards, MissingReads, Staleness, Structure)
"""Each lint is a method of one of these. Those of one class share an instance, and what it has worked out."""
_MENDED_BY_RELIES_ON = ("write_with_no_prior_read", "missing_revalidation_barrier", "unguarded_write")
_ALSO = ". Its fix also settles "


class PlanAnalysis:
    state_b_risk = None
    state_b_withheld = True
    state_b_withheld_reason = coverage.WITHHELD

    def __init__(
        self,
        plan: Plan,
        selection: Selection,
        traces: Iterable[Trace] | None = None,
        rules: StrPath | None = None,
    ) -> None:
        plan, seen, notes = _filled_in(plan, traces, rules or plan.rules or settings().rules)
        self.plan: Plan = plan
        self.adapter: str = plan.adapter
        self.n_steps: int = len(self.plan.nodes)
        self.unknowns: list[Unknown] = self.plan.unknowns
        self.unplanned: list[Unplanned] = seen.unplanned if seen else []
        """What recorded runs did that the plan does not have."""
        observed = sorted(seen.dependencies, key=repr) if seen else ()
        self.dependencies: list[Dependency] = coverage.dependencies(self.plan, observed)
        self.preflight_coverage = coverage.preflight(self.n_steps, self.dependencies)
        self.resource_touch_completeness = coverage.completeness(self.plan, self.dependencies)
        self.barrier_inventory = coverage.barriers(self.plan)
        flow = Flow(self.plan)
        self._nodes = flow.nodes
        self.execution_reach_by_idx = followers = reach_counts(flow.successors)
        self.keystone_idx = _keystone(self.plan, followers)
        self.keystone_followers = 0 if self.keystone_idx is None else followers[self.keystone_idx]
        self.notes: list[str] = notes
        if seen:
            self.notes.append(
                f"Recorded runs: {seen.runs}. They show {len(seen.matched)} of the plan's {self.n_steps} "
                "nodes, and only what happened in those runs."
            )
        if left_out := len(LINTS) - len(set(selection.select)):
            self.notes.append(f"{left_out} of the {len(LINTS)} lints were not selected.")
        self.findings: list[LintFinding] = []
        self.ignored: list[LintFinding] = []
        _judge(flow, selection, self)

    @property
    def status(self) -> Literal["findings", "incomplete", "empty", "clean"]:
        """With no finding, a plan is `clean` only if nothing is unknown and nothing ran outside it."""
        if self.findings:
            return "findings"
        if self.unknowns or self.unplanned:
            return "incomplete"
        return "clean" if self.plan.nodes else "empty"

    def fails(self, *, strict: bool = False) -> bool:
        """Whether a finding is an error or a warning. With `strict`, whether the plan is not `clean`."""
        return self.status != "clean" if strict else any(f.severity != "note" for f in self.findings)

    def node(self, idx: int) -> PlanNode:
        """The plan's node with this `idx`."""
        return self._nodes[idx]


def _filled_in(
    plan: Plan, traces: Iterable[Trace] | None, rule_file: StrPath | None
) -> tuple[Plan, Observed | None, list[str]]:
    """The plan with what the rule file and the runs add, and notes on the file."""
    if rule_file is None:
        seen = None if traces is None else Observed(plan, traces)
        return seen.plan if seen else plan, seen, []
    # CEL is slow to import.
    from auditcore._lint.plans.ruled import unmatched_names, with_rules
    from auditcore._rules.file.loading import load_rules

    rules = load_rules(rule_file)
    plan = with_rules(plan, rules)
    seen = None if traces is None else Observed(plan, traces)
    if seen:  # The runs may have added tools.
        plan = with_rules(seen.plan, rules)
    return plan, seen, unmatched_names(plan, rules)


def _keystone(plan: Plan, followers: dict[int, int]) -> int | None:
    """The start that an adapter adds is followed by everything, and is no step of the user's."""
    steps = [idx for idx in followers if plan.adapter == DECLARED or idx not in plan.entries]
    best = min(steps, key=lambda idx: (-followers[idx], idx), default=None)
    return best if best is not None and followers[best] else None


def _judge(flow: Flow, selection: Selection, analysis: PlanAnalysis) -> None:
    hits = _hits(flow, selection.select)
    paths = find_paths(flow.successors, [hit.route for _, hit in hits])
    unused = [ignore for ignore in selection.ignore if ignore.lint in selection.select]
    mended: dict[int, LintFinding] = {}
    found: list[LintFinding] = []
    for (lint, hit), path in zip(hits, paths, strict=True):
        node, resources = hit.node, tuple(hit.resources)
        finding = LintFinding(
            lint,
            node.idx,
            resources[0] if resources else None,
            hit.detail,
            selection.severity.get(lint, LINTS[lint].level),
            node.name,
            node.agent,
            resources,
            hit.fix,
            path,
            node.source,
            node.ignore.get(lint),
        )
        if selection.ignore and (excuses := _excuses(lint, hit, selection.ignore)):
            finding.ignored = "; ".join(dict.fromkeys(ignore.reason for ignore in excuses))
            unused = [ignore for ignore in unused if ignore not in excuses]
        (analysis.ignored if finding.ignored else found).append(finding)
        if not finding.ignored:
            mended.update({write.idx: finding for write in hit.mends})
    analysis.findings = _folded(found, mended)
    analysis.notes += [f"The ignore of {i.lint} at {i.node!r} matches no finding here." for i in unused]


def _folded(findings: list[LintFinding], mended: dict[int, LintFinding]) -> list[LintFinding]:
    """A write that lacks `relies_on` breaks several lints. The model's finding has their one fix."""
    kept, levels = [], list(LEVELS)
    for finding in findings:
        main = mended.get(finding.node_idx) if finding.lint in _MENDED_BY_RELIES_ON else None
        if main and levels.index(main.severity) <= levels.index(finding.severity):
            joint = ", " if _ALSO in main.detail else _ALSO
            main.detail += f"{joint}{finding.lint} at {finding.name!r}"
        else:
            kept.append(finding)
    return kept


def _hits(flow: Flow, selected: list[str]) -> list[tuple[str, Hit]]:
    """By lint, then in the plan's order; once for each cause."""
    listed = {idx: position for position, idx in enumerate(flow.nodes)}
    instance = cache(lambda kind: kind(flow))
    hits = []
    for lint, rule in LINTS.items():
        if lint in selected:
            causes: dict[tuple[object, ...], Hit] = {}
            check = next(getattr(instance(kind), lint) for kind in _CHECKS if hasattr(kind, lint))
            for hit in sorted(check(), key=lambda hit: listed[hit.node.idx]):
                causes.setdefault(_cause(rule, hit), hit)
            hits += [(lint, hit) for hit in causes.values()]
    return hits


def _cause(rule: Rule, hit: Hit) -> tuple[object, ...]:
    """A tool that several agents or nodes share is mended once, in its declaration."""
    node = hit.node
    if node.kind == "tool_call" and node.sees and not rule.about_place:
        return node.name, node.source, *hit.resources
    return node.idx, *hit.resources[:1]


def _excuses(lint: str, hit: Hit, ignores: list[Ignore]) -> list[Ignore]:
    """The entries that excuse a finding, which they do only if they cover each of its resources."""
    here = [ignore for ignore in ignores if ignore.applies(lint, hit.node)]
    covering = [[ignore for ignore in here if ignore.covers(resource)] for resource in hit.resources or [""]]
    return [ignore for some in covering for ignore in some] if all(covering) else []
