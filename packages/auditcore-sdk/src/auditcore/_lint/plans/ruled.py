"""A plan with what the rule file says of its tools."""

from dataclasses import replace

from auditcore._model.errors import suggestion
from auditcore._model.plan import Plan, PlanNode, Read
from auditcore._rules.outcomes import Reviewers
from auditcore._rules.ruleset import Forbid, Require, Rule, Rules, Sourced, ToolOptions


def with_rules(plan: Plan, rules: Rules) -> Plan:
    """A copy. A tool that the file declares or forbids is no longer unknown."""
    nodes = [replace(node) for node in plan.nodes]
    undeclared = {u.node for u in plan.unknowns if u.what in ("access", "declaration")}
    known = set()
    for node in nodes:
        if not _can_be_gated(node):
            continue
        tool = rules.tool(node.name)
        if node.idx in undeclared:
            node.declared_in = rules.source
        _declare(node, tool.options, enforced=not tool.shadow)
        enforced = [
            rule
            for rule in tool.rules
            if rule.otherwise != "warn" and not (tool.shadow if rule.shadow is None else rule.shadow)
        ]
        for rule in enforced:
            _guard(node, rule)
        if forbidden := any(map(_never_runs, enforced)):
            node.effect, node.scope = None, None
            node.reads = node.writes = node.relies_on = ()
        if forbidden or tool.options.reads or tool.options.writes:
            known.add(node.idx)
    unknowns = [u for u in plan.unknowns if not (u.what == "access" and u.node in known)]
    return replace(plan, nodes=nodes, unknowns=unknowns, rules=rules.source)


def unmatched_names(plan: Plan, rules: Rules) -> list[str]:
    """A misspelt name guards nothing."""
    tools = {node.name for node in plan.nodes if _can_be_gated(node)}
    advice = {name: suggestion(name, tools) for name in rules.unmatched(tools)}
    return [
        f"{name!r} in {rules.source} matches no tool that can be gated"
        + (f"; {hint}" if hint.endswith("?") else ".")
        for name, hint in advice.items()
    ]


def _can_be_gated(node: PlanNode) -> bool:
    return node.kind == "tool_call" and not node.hosted


def _declare(node: PlanNode, options: ToolOptions, *, enforced: bool) -> None:
    """What a decorator says stands, and the file adds what it leaves out."""
    if options.reads and not node.reads and not node.writes:
        node.effect, node.reads = "read", (Read(options.reads.text, volatile=True),)
    if options.volatile is False:
        node.reads = tuple(replace(read, volatile=False) for read in node.reads)
    if options.writes and not node.writes:
        node.effect, node.writes = "write", (options.writes.text,)
    if options.untrusted:
        reads = node.reads or [Read(f"result:{node.name}")]
        node.reads = tuple(replace(read, untrusted=True) for read in reads)
    if node.scope is None and options.scope is not None:
        node.scope = tuple(options.scope)
    if enforced:
        relied = [template.text for template in (options.relies_on or {}).values()]
        node.relies_on = tuple(dict.fromkeys((*node.relies_on, *relied)))
        node.key = node.key or (options.key.text if options.key else None)


def _guard(node: PlanNode, rule: Rule) -> None:
    """A limit or an order of calls stands in front of a write, but does not judge its arguments."""
    node.rules = tuple(dict.fromkeys((*node.rules, rule.name)))
    holds = isinstance(rule.test, Reviewers) or (isinstance(rule.test, Forbid) and rule.otherwise == "review")
    if holds and node.review != "always":
        node.review = "sometimes" if rule.when else "always"
    node.has_policy |= not holds and isinstance(rule.test, Require | Sourced | Forbid)


def _never_runs(rule: Rule) -> bool:
    return isinstance(rule.test, Forbid) and rule.when is None and rule.otherwise == "block"
