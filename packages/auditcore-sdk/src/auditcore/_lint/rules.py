"""The table of lints, in output order."""

from collections.abc import Callable
from dataclasses import dataclass

from auditcore._lint.checks.guards import Guards
from auditcore._lint.checks.missing_reads import MissingReads
from auditcore._lint.checks.staleness import Staleness
from auditcore._lint.checks.structure import Structure
from auditcore._lint.flow import Flow


@dataclass(frozen=True)
class Rule:
    analysis: Callable[[Flow], object]
    """The class that has a method of this lint's name. Its lints share one instance."""
    summary: str
    cwe: str | None = None
    owasp: str | None = None
    """An entry of the OWASP Top 10 for Agentic Applications, 2026."""
    about_place: bool = False
    """The fault is in where a node stands, and not in what it declares."""


RULES = {
    "write_with_no_prior_read": Rule(
        MissingReads, "A step writes a resource that nothing it rests on has read"
    ),
    "flippable_dependency_annotation": Rule(
        Staleness, "A decision rests on a volatile value that another step handed over", "CWE-367"
    ),
    "scope_vs_snapshot": Rule(
        MissingReads, "A step's credentials reach a resource that it has not read", "CWE-250", "ASI03"
    ),
    "missing_revalidation_barrier": Rule(
        Staleness, "A volatile value reaches a write or a decision without being checked again", "CWE-367"
    ),
    "unguarded_write": Rule(
        Guards, "A model can call a write that has no policy, no relies_on and no review", owasp="ASI02"
    ),
    "repeatable_effect": Rule(Guards, "An effect with no key can run again", "CWE-837"),
    "parallel_write_conflict": Rule(
        Structure,
        "Branches that can run together write one resource or state key",
        "CWE-362",
        about_place=True,
    ),
    "unsatisfiable_dependency": Rule(
        MissingReads, "A step relies on something that has not been read or produced", about_place=True
    ),
    "untrusted_input_reaches_write": Rule(
        Guards, "An untrusted read can steer a write with no review or policy between", "CWE-1427", "ASI01"
    ),
    "approval_without_recheck": Rule(
        Staleness, "A volatile value is not read again after a person's approval", "CWE-367"
    ),
    "unreachable_node": Rule(Structure, "No path leads to a node", "CWE-561", about_place=True),
}
