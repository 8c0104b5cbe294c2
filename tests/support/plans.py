"""Short ways to write plans and read their findings."""

from auditcore import analyze_plan
from auditcore.adapter import Declaration, PlanTool


def node(idx, kind="tool_call", after=None, **keys):
    preds = {} if after is None else {"control_preds": after}
    return {"idx": idx, "agent": "a", "kind": kind, **preds, **keys}


def volatile(resource, **flags):
    return {"id": resource, "volatile": True, **flags}


def reader(name, resource, **options):
    return PlanTool(name, Declaration(name=name, effect="read", resource=resource, **options))


def writer(name, resource, *, approval=False, **options):
    declaration = Declaration(name=name, effect="write", resource=resource, **options)
    return PlanTool(name, declaration, approval=approval)


def lint(*nodes, only=None):
    return analyze_plan({"nodes": list(nodes)}, select=only)


def by_idx(report):
    return [(finding.lint, finding.node_idx, finding.resource_id) for finding in report.findings]


def by_name(report):
    return [(finding.lint, finding.name, *finding.resources) for finding in report.findings]


def path(report, finding):
    return [None if idx is None else report.node(idx).name for idx in finding.path]
