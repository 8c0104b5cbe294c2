"""The public report on a plan."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from auditcore._ingest.sources import load_traces
from auditcore._lint.analysis import PlanAnalysis
from auditcore._lint.checks.hits import LintFinding
from auditcore._lint.plans.declared import declared_plan_v1, plan_of_steps
from auditcore._lint.plans.loading import plan_of
from auditcore._lint.selection import read_selection
from auditcore._model.findings import RULES
from auditcore._model.plan import PlanNode
from auditcore._model.settings import StrPath
from auditcore._rank.adapters import Adapter, adapter_id
from auditcore._report.plan import as_text as plan_text
from auditcore._report.plan.as_mermaid import mermaid
from auditcore._report.plan.as_sarif import sarif


class PreReport(PlanAnalysis):
    """What the lints found in a plan, and how much of that plan could be seen."""

    def summary(self) -> str:
        """The report as text for a terminal."""
        return plan_text.terminal(self)

    def to_markdown(self, *, level: int = 1) -> str:
        """The report as Markdown, under a heading of this level."""
        return plan_text.document(self, level)

    def to_mermaid(self) -> str:
        """A flowchart: control flow in solid lines, dependencies in dotted ones, findings in red."""
        return mermaid(self)

    def to_sarif(self) -> dict[str, Any]:
        """A SARIF 2.1.0 log, for code scanning."""
        return sarif(self)

    def to_dict(self) -> dict[str, Any]:
        """What `auditcore lint --format json` prints."""
        return {
            "plan": self.plan.name,
            "adapter": self.adapter,
            "status": self.status,
            "keystone": self.keystone_idx,
            "keystone_followers": self.keystone_followers,
            "findings": [_finding(finding) for finding in self.findings],
            "ignored": [_finding(finding) | {"reason": finding.ignored} for finding in self.ignored],
            "unknown": [
                asdict(unknown) | {"name": None if unknown.node is None else self.node(unknown.node).name}
                for unknown in self.unknowns
            ],
            "unplanned": [asdict(step) for step in self.unplanned],
            "coverage": asdict(self.preflight_coverage),
            "risk": self.state_b_risk,
            "risk_withheld_reason": self.state_b_withheld_reason,
            "barriers": self.barrier_inventory.by_resource,
            "nodes": [_node(node) for node in self.plan.nodes],
            "notes": self.notes,
        }

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        return f"<PreReport {self.status}, {self.n_steps} nodes, {len(self.findings)} findings>"


def analyze_plan(
    plan: Any,
    *,
    adapter: Adapter = declared_plan_v1,
    runs: Any = None,
    select: Iterable[str] | None = None,
    rules: StrPath | None = None,
) -> PreReport:
    """Lint a plan: a dict, a JSON or YAML file, a `Plan`, or a framework's graph, crew, flow or agent.

    It calls no model and runs no tool. `runs` is a store, a trace file or a list of traces, which fill in
    what the plan does not say. `select` names the lints to run, in place of `[tool.auditcore.lint]`'s.
    `rules` is a rule file, in place of the one that the app was instrumented with or the `rules` setting.
    """
    selection = read_selection(select)
    lowered = plan_of(plan) if adapter is declared_plan_v1 else plan_of_steps(adapter.to_steps(plan))
    report = PreReport(lowered, selection, None if runs is None else load_traces(runs), rules)
    if adapter is not declared_plan_v1:
        report.adapter = adapter_id(adapter)
    return report


def _finding(finding: LintFinding) -> dict[str, Any]:
    rule = RULES[finding.lint]
    return {
        "lint": finding.lint,
        "node": finding.node_idx,
        "name": finding.name,
        "resource": finding.resource_id,
        "resources": list(finding.resources),
        "severity": finding.severity,
        "detail": finding.detail,
        "fix": finding.fix,
        "path": list(finding.path),
        "file": finding.source and plan_text.relative(finding.source.file),
        "line": finding.source and finding.source.line,
        "cwe": rule.cwe,
        "owasp": rule.owasp,
    }


def _node(node: PlanNode) -> dict[str, Any]:
    return {
        "idx": node.idx,
        "name": node.name,
        "agent": node.agent,
        "kind": node.kind,
        "control_preds": list(node.control_preds),
        "reads": [read.id for read in node.reads],
        "writes": list(node.writes),
        "relies_on": list(node.relies_on),
    }
