"""A rule file, compiled."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from auditcore._inputs.templates import Template
from auditcore._rules.expressions.compiled import Expression
from auditcore._rules.expressions.tree import Input
from auditcore._rules.outcomes import Outcome, Reviewers
from auditcore._rules.questions import Window

if TYPE_CHECKING:
    from auditcore._fitted.schema import Fitted

RELIES_ON = "relies_on"
"""The name under which a dependency that was never read, or that has changed, is reported."""


def matches(tool: str, globs: Iterable[str]) -> bool:
    return any(tool == glob or fnmatchcase(tool, glob) for glob in globs)


@dataclass(frozen=True)
class Require:
    condition: Expression


@dataclass(frozen=True)
class After:
    tools: tuple[str, ...]
    same: tuple[str, ...]
    negated: bool
    """`not_after`."""


@dataclass(frozen=True)
class AfterUser:
    pass


@dataclass(frozen=True)
class Limit:
    amount: Expression | None
    """None counts calls."""
    most: Decimal
    per: Expression | None
    within: Window


@dataclass(frozen=True)
class Sourced:
    arguments: tuple[str, ...]


@dataclass(frozen=True)
class Usual:
    """Unlike an expression that reads `state`, it does not excuse a change in what the model had seen."""

    names: tuple[str, ...]


@dataclass(frozen=True)
class Forbid:
    pass


Test = Require | After | AfterUser | Limit | Sourced | Usual | Reviewers | Forbid


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    tools: tuple[str, ...]
    test: Test
    when: Expression | None = None
    otherwise: Outcome = "block"
    message: str | None = None
    shadow: bool | None = None
    """None leaves it to the tool, and then to the file."""
    line: int | None = None
    falls_back: bool = False
    """`else: fallback`. Where it blocks a live call, the run also changes its model."""

    @property
    def expressions(self) -> list[Expression]:
        parts = [self.when]
        if isinstance(self.test, Require):
            parts.append(self.test.condition)
        if isinstance(self.test, Limit):
            parts += [self.test.amount, self.test.per]
        return [part for part in parts if part]

    def names_under(self, root: str) -> set[str | None]:
        return {name for expression in self.expressions for name in expression.names_under(root)}


@dataclass(frozen=True)
class ToolOptions:
    """What `tools:` says of one tool: the options of `reads` and `writes` that are data. None is "not said".

    `review: true` is not here, because it becomes a rule.
    """

    reads: Template | None = None
    writes: Template | None = None
    relies_on: Mapping[str, Template] | None = None
    key: Template | None = None
    no_effect: Expression | None = None
    """Ask it through `contributions.had_effect`."""
    untrusted: bool | None = None
    volatile: bool | None = None
    same_thread: bool | None = None
    ignore: Sequence[str] | None = None
    injected: Sequence[str] | None = None
    scope: Sequence[str] | None = None
    cost: str | None = None
    review_ttl: float | None = None
    shadow: bool | None = None


@dataclass(frozen=True)
class ToolRules:
    """All that the file says about one tool. It is worked out once for each name."""

    options: ToolOptions
    rules: tuple[Rule, ...]
    shadow: bool
    """The tool's setting, or else the file's."""
    state: Mapping[Rule, set[str | None]]
    """The `state` names that each rule reads. None stands for all of them."""
    all_state: frozenset[str | None]
    seen: tuple[str, ...]
    """The tools whose results its rules read."""
    inputs: tuple[tuple[str, Input], ...]
    limit_inputs: tuple[tuple[str, Input], ...]
    """What the `sum` and `per` of its limits read from the call alone."""
    precedes: tuple[After, ...]
    """The tests, in any rule, that ask whether this tool has run."""

    @property
    def gated(self) -> bool:
        """Whether its calls go through the gate: it writes, or a rule names it."""
        return bool(self.rules or self.options.writes)


@dataclass(eq=False)
class Rules:
    """It never changes, and threads may share it."""

    source: str
    digest: str
    """SHA-256 of what the file and its fitted file say. Comments and layout do not count."""
    rules: tuple[Rule, ...]
    declared: Mapping[str, ToolOptions]
    """`tools:`, by name or glob."""
    shadow: bool = False
    fitted: "Fitted | None" = None
    seen: frozenset[str] = field(init=False)
    """The tools whose results a `History` must keep."""
    uses_sources: bool = field(init=False)
    """Whether a `History` must keep tokens."""

    def __post_init__(self) -> None:
        self.seen = frozenset(name for rule in self.rules for name in rule.names_under("seen") if name)
        self.uses_sources = any(isinstance(rule.test, Sourced) for rule in self.rules)
        self.tool = lru_cache(maxsize=4096)(self._tool)
        """`tool(name)` gives a `ToolRules`, for any name."""

    @property
    def longest_window(self) -> float:
        """How many seconds back any limit looks."""
        windows = [rule.test.within for rule in self.rules if isinstance(rule.test, Limit)]
        return max((window for window in windows if not isinstance(window, str)), default=0)

    @cached_property
    def falling_back(self) -> tuple[str, ...]:
        """The names of the rules with `else: fallback`."""
        return tuple(rule.name for rule in self.rules if rule.falls_back)

    def unmatched(self, tools: Iterable[str]) -> list[str]:
        """The names and globs in the file that match none of `tools`."""
        known = set(tools)
        named = [*self.declared, *sorted(self.seen)]
        for rule in self.rules:
            named += [*rule.tools, *(rule.test.tools if isinstance(rule.test, After) else ())]
        return [glob for glob in dict.fromkeys(named) if not any(matches(tool, [glob]) for tool in known)]

    def _tool(self, name: str) -> ToolRules:
        options = self._options(name)
        rules = tuple(rule for rule in self.rules if matches(name, rule.tools))
        limits = [rule.test for rule in rules if isinstance(rule.test, Limit)]
        early = _inputs(part for limit in limits for part in (limit.amount, limit.per) if part)
        tests = (rule.test for rule in self.rules)
        return ToolRules(
            options,
            rules,
            self.shadow if options.shadow is None else options.shadow,
            {rule: rule.names_under("state") for rule in rules},
            frozenset(name for rule in rules for name in rule.names_under("state")),
            tuple(sorted({tool for rule in rules for tool in rule.names_under("seen") if tool})),
            _inputs(expression for rule in rules for expression in rule.expressions),
            tuple(pair for pair in early if pair[1].path[0] not in ("state", "seen")),
            tuple(test for test in tests if isinstance(test, After) and matches(name, test.tools)),
        )

    def _options(self, name: str) -> ToolOptions:
        """Each option comes from the tool's own entry, or else from the first glob that sets it."""
        entries = sorted((glob for glob in self.declared if matches(name, [glob])), key=name.__ne__)
        merged: dict[str, Any] = {}
        for glob in entries:
            given = {key: value for key, value in vars(self.declared[glob]).items() if value is not None}
            if merged.keys() & {"reads", "writes"}:
                given = {key: value for key, value in given.items() if key not in ("reads", "writes")}
            merged = given | merged
        return ToolOptions(**merged)


def _inputs(expressions: Iterable[Expression]) -> tuple[tuple[str, Input], ...]:
    return tuple({name: found for part in expressions for name, found in part.inputs.items()}.items())
