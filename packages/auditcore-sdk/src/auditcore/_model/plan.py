"""What an agent could do: steps, the control flow between them, and what each reads and writes.

A plan comes from a file, or from an adapter's `lower(app)`, which assembles it with `PlanBuilder`.
A resource is an id or a template. "budget:{team}" matches "budget:{name}" and "budget:ops".
A key of the framework's state is the resource "state.KEY".
"""

import inspect
from dataclasses import dataclass, field
from typing import Any, Literal

from auditcore._model.trace import Effect, Grade

STATE = "state."
DECLARED = "declared_plan_v1"
NodeKind = Literal["decision", "tool_call", "node", "approval"]
Reviewed = Literal["none", "always", "sometimes"]
Rerun = Literal["interrupt", "retry"]


@dataclass(frozen=True, slots=True)
class Source:
    """A place in the user's code or plan file."""

    file: str
    line: int | None = None

    @classmethod
    def of(cls, code: Any) -> "Source | None":
        """Where a function, method or class is defined, looking through `functools.wraps`."""
        try:
            code = inspect.unwrap(code)
            if hasattr(code, "__code__"):
                return cls(code.__code__.co_filename, code.__code__.co_firstlineno)
            return cls(inspect.getfile(code), inspect.getsourcelines(code)[1])
        except (OSError, TypeError, ValueError):
            return None


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """What `@reads` or `@writes` says about a function. Resources are templates, as the user wrote them."""

    name: str
    effect: Effect
    resource: str
    volatile: bool = True
    """Of a read: the value can change while the agent runs."""
    untrusted: bool = False
    """Of a read: outsiders wrote what it returns."""
    relies_on: tuple[str, ...] = ()
    """The resources, without the names that the policy knows them by."""
    checks: tuple[str, ...] = ()
    """The resources of the `checks` functions."""
    has_policy: bool = False
    """The user gave a `policy`. The default policy does not count."""
    key: str | None = None
    review: Reviewed = "none"
    """With `review=True` it is "always", and with a predicate "sometimes"."""
    scope: tuple[str, ...] | None = None
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True, slots=True)
class Read:
    """A node's use of one resource."""

    id: str
    producer: int | None = None
    """The node that hands the value over. Without one, the node fetches the value itself."""
    volatile: bool = False
    pinned: bool = False
    """A fixed version of the value, which cannot go stale."""
    revalidates: bool = False
    """The node reads it again, and does not go on with a value that no longer holds."""
    untrusted: bool = False
    grade: Grade = Grade.DECLARED


@dataclass(slots=True, kw_only=True)
class PlanNode:
    """A model turn (`decision`), a `tool_call`, the user's code (`node`), or a person's `approval`."""

    idx: int
    name: str
    agent: str = "agent"
    kind: NodeKind = "node"
    source: Source | None = None

    control_preds: tuple[int, ...] = ()
    """The nodes that can hand control to this one. Any node may be named, so a plan can loop."""
    join: Literal["any", "all"] = "any"
    """Whether one of `control_preds` is enough to start this node, or it waits for all."""
    fork: Literal["one", "all"] = "one"
    """Whether the nodes that follow this one are alternatives, or can run together."""
    copies: str | None = None
    """Several copies of this node can run together. The value names the part that is copied."""
    reruns: tuple[Rerun, ...] = ()
    """Why the framework may run this node again after it has had its effect."""
    called_by: int | None = None
    """The decision that chooses to call this tool. None if code calls it."""
    ends_at: int | None = None
    """Where control leaves this step, if the nodes that follow it are calls that it makes."""

    reads: tuple[Read, ...] = ()
    writes: tuple[str, ...] = ()
    effect: Effect | None = None
    """What a tool does. An undeclared tool can be a write although `writes` names nothing."""
    sees: tuple[int, ...] = ()
    """Nodes whose whole knowledge is assumed to reach this one, as through a conversation or shared state."""
    needs: tuple[str, ...] = ()
    """Resources that some earlier node must have written, such as a state key with no default."""
    scope: tuple[str, ...] | None = None

    relies_on: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    has_policy: bool = False
    key: str | None = None
    review: Reviewed = "none"
    rules: tuple[str, ...] = ()
    """The rules of the rule file that can stop a call of it."""
    arguments: dict[str, bool] | None = None
    """A tool's arguments, each with whether it can be part of a key. None if they are not known."""
    hosted: bool = False
    """The provider or the framework runs this tool outside the gate, so no rule can stop it."""
    declared_in: str | None = None
    """The rule file, if the tool's options belong there and not in a decorator."""

    ignore: dict[str, str] = field(default_factory=dict)
    """Lints that do not apply here, each with the reason."""

    @property
    def effects(self) -> list[str]:
        """What it writes outside the framework's state."""
        return [resource for resource in self.writes if not resource.startswith(STATE)]

    @property
    def rechecks(self) -> list[str]:
        """The resources for which it is a revalidation barrier."""
        return [*self.relies_on, *self.checks, *[read.id for read in self.reads if read.revalidates]]

    @property
    def is_write(self) -> bool:
        return self.effect == "write" or bool(self.writes and self.effects)


@dataclass(frozen=True, slots=True)
class Unknown:
    """Something that could not be seen. A plan that has one is never called clean.

    | `what` | Not known | Consequence |
    |---|---|---|
    | `access` | what a node or an undeclared tool reads and writes | recorded runs can fill it in |
    | `calls` | which tools it has or calls | it may supply what a later step relies on |
    | `targets` | where control goes next | likewise, and its edges are guesses |
    | `declaration` | the guards of a tool that only a run shows | it is linted as if it had none |
    """

    node: int | None
    what: Literal["access", "calls", "targets", "declaration"]
    reason: str


@dataclass(kw_only=True)
class Plan:
    """The steps that an agent can take. Pass it to `analyze_plan`."""

    nodes: list[PlanNode]
    entries: tuple[int, ...] = ()
    """Where a run starts. Empty means the first node, and each node that has no `control_preds`."""
    name: str | None = None
    adapter: str = DECLARED
    """What made the plan: the name of a framework, or "declared_plan_v1" for one that was written down."""
    state: dict[str, bool] = field(default_factory=dict)
    """Resources that are keys of the state, each with whether a reducer merges parallel writes to it."""
    unknowns: list[Unknown] = field(default_factory=list)
    rules: str | None = None
    """The rule file that the app was instrumented with."""
    source: Source | None = field(default=None, compare=False)
    """Where the app is put together. It stands in for a node that is not in the user's code."""

    def state_key(self, resource: str, path: str) -> str:
        """What "state.KEY" means to the node at `path`: a subgraph's own key is "state.SUBGRAPH/KEY"."""
        while resource.startswith(STATE) and (path := path.rpartition("/")[0]):
            if (private := f"{STATE}{path}/{resource.removeprefix(STATE)}") in self.state:
                return private
        return resource
