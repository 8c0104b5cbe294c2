"""Both layers of a plan as a Mermaid flowchart."""

import re

from auditcore._lint.analysis import PlanAnalysis
from auditcore._model.plan import PlanNode
from auditcore._model.trace import Grade
from auditcore._report.text import inline

_SHAPES = {"decision": "{{%s}}", "tool_call": "([%s])", "approval": "[/%s/]", "node": "[%s]"}
_MARKS = {"finding": "stroke:#c62828,stroke-width:3px", "unknown": "stroke-dasharray:4 3"}


def mermaid(report: PlanAnalysis) -> str:
    """Inferred dependencies are left out: they run beside the control edges."""
    names = {node.idx: f"n{position}" for position, node in enumerate(report.plan.nodes)}
    lines = [names[node.idx] + _SHAPES[node.kind] % _quoted(_label(node)) for node in report.plan.nodes]
    for node in report.plan.nodes:
        for pred in node.control_preds:
            together = node.join == "all" or report.node(pred).fork == "all"
            lines.append(f"{names[pred]} {'==>' if together else '-->'} {names[node.idx]}")
    for edge in report.dependencies:
        if edge.grade is not Grade.INFERRED:
            lines.append(
                f"{names[edge.node]} -.->|{_quoted(edge.resource or edge.grade)}| {names[edge.source]}"
            )
    marked = {
        "finding": [finding.node_idx for finding in report.findings],
        "unknown": [unknown.node for unknown in report.unknowns if unknown.node is not None],
    }
    for mark, nodes in marked.items():
        if nodes:
            lines += [f"classDef {mark} {_MARKS[mark]}"]
            lines += [f"class {','.join(names[idx] for idx in dict.fromkeys(nodes))} {mark}"]
    return "\n    ".join(["flowchart TD", *lines])


def _label(node: PlanNode) -> str:
    return f"{node.name} writes {', '.join(node.effects)}" if node.effects else node.name


def _quoted(text: str) -> str:
    """Mermaid reads quotes, HTML, Markdown and directives inside a label, so each mark is an entity."""
    return '"' + re.sub(r"[^\w ,/-]|(?<![^\W_])_", lambda mark: f"#{ord(mark[0])};", inline(text, 120)) + '"'
