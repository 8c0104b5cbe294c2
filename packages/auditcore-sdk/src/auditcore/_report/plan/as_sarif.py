"""A plan's findings as SARIF 2.1.0, for code scanning."""

import hashlib
from typing import Any

from auditcore._lint.analysis import PlanAnalysis
from auditcore._lint.checks.hits import LintFinding
from auditcore._model.findings import LINTS, Rule
from auditcore._model.plan import PlanNode
from auditcore._model.version import __version__
from auditcore._report.plan.places import Places
from auditcore._report.text import printable

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"


def sarif(report: PlanAnalysis) -> dict[str, Any]:
    places = Places(report)
    gaps = [
        {"level": "warning", "message": _message(f"Not known: {unknown.reason}")}
        | ({} if unknown.node is None else {"locations": [_location(places, report.node(unknown.node))]})
        for unknown in report.unknowns
    ]
    gaps += [
        {"level": "warning", "message": _message(f"Ran outside the plan: {step.kind} {step.name!r}")}
        for step in report.unplanned
    ]
    rules = [_rule(name, rule) for name, rule in LINTS.items()]
    # GitHub opens an alert for every result, suppressed or not.
    ignored = [_result(report, places, finding) for finding in report.ignored]
    run = {
        "tool": {"driver": {"name": "auditcore", "version": __version__, "rules": rules}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": gaps}],
        "results": [_result(report, places, finding) for finding in report.findings],
        "properties": {"status": report.status, "ignored": ignored},
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _rule(name: str, rule: Rule) -> dict[str, Any]:
    tags = [f"external/cwe/{rule.cwe.lower()}"] if rule.cwe else []
    tags += [f"external/owasp-agentic/{rule.owasp.lower()}"] if rule.owasp else []
    advice = (
        f"{rule.advice} If it does not apply, add a `tool.auditcore.lint.ignore` entry to pyproject.toml."
    )
    return {
        "id": name,
        "shortDescription": {"text": rule.title},
        "fullDescription": {"text": f"{rule.title}. {rule.why}"},
        "help": {"text": advice, "markdown": advice},
        "defaultConfiguration": {"level": rule.level},
        "properties": {"tags": tags},
    }


def _result(report: PlanAnalysis, places: Places, finding: LintFinding) -> dict[str, Any]:
    # Lines move as code is edited, and names do not.
    identity = repr((finding.lint, finding.agent, finding.name, finding.resource_id))
    result: dict[str, Any] = {
        "ruleId": finding.lint,
        "ruleIndex": list(LINTS).index(finding.lint),
        "level": finding.severity,
        "message": _message(f"{finding.detail}. {finding.fix}"),
        "locations": [_location(places, report.node(finding.node_idx))],
        "partialFingerprints": {"auditcore/v1": hashlib.sha256(identity.encode()).hexdigest()},
        "properties": {"node": finding.node_idx, "resources": list(finding.resources)},
    }
    if len(finding.path) > 1:
        nodes = [report.node(idx) for idx in finding.path if idx is not None]
        steps = [{"location": _location(places, node) | {"message": _message(node.name)}} for node in nodes]
        result["codeFlows"] = [{"threadFlows": [{"locations": steps}]}]
    if finding.ignored:
        result["suppressions"] = [{"kind": "external", "justification": finding.ignored}]
    return result


def _location(places: Places, node: PlanNode) -> dict[str, Any]:
    uri, line = places.of(node)
    return {
        "logicalLocations": [{"name": node.name}],
        "physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}},
    }


def _message(text: str) -> dict[str, str]:
    """In a message, braces are placeholders and square brackets are links, unless they are escaped."""
    escapes = {"{": "{{", "}": "}}", "[": "\\[", "]": "\\]"}
    return {"text": printable(text).translate(str.maketrans(escapes))}
