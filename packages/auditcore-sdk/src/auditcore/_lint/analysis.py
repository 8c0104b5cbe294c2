"""Everything that is found about one plan."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from auditcore._graph.reach import reach_counts
from auditcore._lint.checks.hits import Hit, LintFinding
from auditcore._lint.coverage import Dependency, dependencies
from auditcore._lint.flow import Flow
from auditcore._lint.paths import find_paths
from auditcore._lint.plans.observed import Observed, Unplanned
from auditcore._lint.rules import RULES, Rule
from auditcore._lint.selection import Ignore, Selection
from auditcore._model.plan import DECLARED, Plan
from auditcore._model.trace import Trace


@dataclass(kw_only=True)
class PlanAnalysis:
    plan: Plan
    findings: list[LintFinding] = field(default_factory=list)
    ignored: list[LintFinding] = field(default_factory=list)
    dependencies: list[Dependency]
    followers: dict[int, int]
    keystone: int | None
    unplanned: list[Unplanned]
    notes: list[str] = field(default_factory=list)


def analyze(plan: Plan, options: Selection, traces: Iterable[Trace] | None = None) -> PlanAnalysis:
    seen = None if traces is None else Observed(plan, traces)
    plan = seen.plan if seen else plan
    flow = Flow(plan)
    followers = reach_counts(flow.successors)
    analysis = PlanAnalysis(
        plan=plan,
        dependencies=dependencies(plan, sorted(seen.dependencies, key=repr) if seen else ()),
        followers=followers,
        keystone=_keystone(plan, followers),
        unplanned=seen.unplanned if seen else [],
    )
    if seen:
        analysis.notes.append(
            f"Recorded runs: {seen.runs}. They show {len(seen.matched)} of the plan's {len(plan.nodes)} "
            "nodes, and only what happened in those runs."
        )
    if left_out := len(RULES) - len(set(options.select)):
        analysis.notes.append(f"{left_out} of the {len(RULES)} lints were not selected.")
    _judge(flow, options, analysis)
    return analysis


def _keystone(plan: Plan, followers: dict[int, int]) -> int | None:
    """The start that an adapter adds is followed by everything, and is no step of the user's."""
    steps = [idx for idx in followers if plan.adapter == DECLARED or idx not in plan.entries]
    best = min(steps, key=lambda idx: (-followers[idx], idx), default=None)
    return best if best is not None and followers[best] else None


def _judge(flow: Flow, options: Selection, analysis: PlanAnalysis) -> None:
    hits = _hits(flow, options.select)
    paths = find_paths(flow.successors, [hit.route for _, hit in hits])
    unused = [ignore for ignore in options.ignore if ignore.lint in options.select]
    for (lint, hit), path in zip(hits, paths, strict=True):
        node, resources = hit.node, tuple(hit.resources)
        finding = LintFinding(
            lint,
            node.idx,
            resources[0] if resources else None,
            hit.detail,
            options.severity.get(lint, "warning"),
            node.name,
            node.agent,
            resources,
            hit.fix,
            path,
            node.source,
            node.ignore.get(lint),
        )
        if options.ignore and (excuses := _excuses(lint, hit, options.ignore)):
            finding.ignored = "; ".join(dict.fromkeys(ignore.reason for ignore in excuses))
            unused = [ignore for ignore in unused if ignore not in excuses]
        (analysis.ignored if finding.ignored else analysis.findings).append(finding)
    analysis.notes += [f"The ignore of {i.lint} at {i.node!r} matches no finding here." for i in unused]


def _hits(flow: Flow, selected: list[str]) -> list[tuple[str, Hit]]:
    """By lint, then in the plan's order; once for each cause."""
    listed = {idx: position for position, idx in enumerate(flow.nodes)}
    analyses = {kind: kind(flow) for kind in {RULES[lint].analysis for lint in selected}}
    hits = []
    for lint, rule in RULES.items():
        if lint in selected:
            causes: dict[tuple[object, ...], Hit] = {}
            for hit in sorted(getattr(analyses[rule.analysis], lint)(), key=lambda h: listed[h.node.idx]):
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
