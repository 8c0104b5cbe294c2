"""What a check of recorded runs found."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from auditcore._rules.outcomes import Outcome


@dataclass(frozen=True, slots=True)
class Finding:
    """One rule that one call broke, or that could not be judged on it."""

    run: str
    step: int
    tool: str
    rule: str
    outcome: Outcome
    """What the gate would have done. `warn` in shadow mode."""
    reason: str
    ran: bool
    """False if the gate refused or held the call at the time."""
    approved: bool

    @property
    def fails(self) -> bool:
        """The call ran, and would have been blocked, or held with nobody's approval."""
        return self.ran and (self.outcome == "block" or (self.outcome == "review" and not self.approved))


@dataclass(slots=True)
class Share:
    applied: int = 0
    violations: int = 0


@dataclass(slots=True)
class Tally:
    """One rule's counts, in calls. `applied` includes the violations and the unknown."""

    name: str
    applied: int = 0
    violations: int = 0
    unknown: int = 0
    in_passed_runs: Share = field(default_factory=Share)
    in_failed_runs: Share = field(default_factory=Share)


@dataclass
class Check:
    source: str
    digest: str
    """Both of the rule file."""
    runs: dict[str, bool | None] = field(default_factory=dict)
    """By id: whether the run passed its task, where that is known."""
    calls: int = 0
    """Of tools that write, or that a rule names."""
    rules: list[Tally] = field(default_factory=list)
    violations: list[Finding] = field(default_factory=list)
    unknown: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    against: str | None = None
    """The older file, if the findings are only those that it does not share."""
    lifted: list[Finding] = field(default_factory=list)
    """With `against`: the violations that only the older file has."""

    @property
    def fails(self) -> bool:
        """Whether `auditcore check` exits 1."""
        return any(violation.fails for violation in self.violations)

    @property
    def fails_a_test(self) -> bool:
        """In a test, a rule that cannot be judged fails too."""
        return self.fails or any(finding.fails for finding in self.unknown)


def changes(new: Check, old: Check) -> Check:
    """What differs on the same runs. Its counts of violations and of the unknown are of the new ones alone.

    A rule that was only renamed changes nothing.
    """
    added, dropped = (
        {t.name for t in a.rules} - {t.name for t in b.rules} for a, b in ((new, old), (old, new))
    )
    violations = _only(new.violations, old.violations, added, dropped)
    unknown = _only(new.unknown, old.unknown, added, dropped)
    tallies = {
        tally.name: Tally(
            tally.name,
            tally.applied,
            in_passed_runs=Share(tally.in_passed_runs.applied),
            in_failed_runs=Share(tally.in_failed_runs.applied),
        )
        for tally in new.rules
    }
    for finding in violations:
        tally, passed = tallies[finding.rule], new.runs[finding.run]
        tally.violations += 1
        if passed is not None:
            (tally.in_passed_runs if passed else tally.in_failed_runs).violations += 1
    for finding in unknown:
        tallies[finding.rule].unknown += 1
    return replace(
        new,
        rules=list(tallies.values()),
        violations=violations,
        unknown=unknown,
        against=old.source,
        lifted=_only(old.violations, new.violations, dropped, added),
    )


def _only(
    ours: Iterable[Finding], theirs: Iterable[Finding], our_own: set[str], their_own: set[str]
) -> list[Finding]:
    """A rule that only one file has is known by its reason, and any other by its name."""

    def identity(finding: Finding, own: set[str]) -> tuple[object, ...]:
        what = ("reason", finding.reason) if finding.rule in own else ("rule", finding.rule)
        return finding.run, finding.step, finding.outcome, what

    shared = {identity(finding, their_own) for finding in theirs}
    return [finding for finding in ours if identity(finding, our_own) not in shared]
