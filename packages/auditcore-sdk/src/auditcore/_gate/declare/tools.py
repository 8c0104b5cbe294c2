"""What the decorators declare."""

import hashlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from types import CellType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from auditcore._gate.declare.signatures import Signature
from auditcore._inputs.templates import Name, Namer, Template, ToolCall, computed, names_from
from auditcore._model.errors import InputError
from auditcore._model.plan import Declaration, Reviewed
from auditcore._model.records import Policy
from auditcore._model.sameness import fingerprint
from auditcore._model.values import encode

if TYPE_CHECKING:
    from auditcore._rules.ruleset import Rules

ATTRIBUTE = "__auditcore_tool__"
STANDS_FOR = "__auditcore_stands_for__"
"""On a function that calls somebody's tool: that tool's own function, by which it is told from others."""
ACCEPTS = "__auditcore_accepts__"
"""On a function: the pydantic model or JSON Schema that its framework checks its arguments against."""
NEEDS = "__auditcore_needs__"
"""On a function that calls somebody's tool: the injected parameters that it cannot do without."""
DEFAULT_POLICY = "unchanged"

_defined: WeakValueDictionary[int, "Tool"] = WeakValueDictionary()
_serials = count()


class Ruled(NamedTuple):
    rules: "Rules"
    name: str
    original: "Tool"


@dataclass(eq=False, kw_only=True)
class Tool:
    name: str
    function: Callable[..., Any]
    signature: Signature
    resource: Template
    is_copy: bool = False
    """It stands for a tool under one version of a rule file."""
    ruled: "Ruled | None" = None

    def __post_init__(self) -> None:
        if not self.is_copy:
            _defined[next(_serials)] = self
        self.copies: dict[tuple[str, str], Read | Write | None] = {}
        """By the digest of the rules, and the name by which they know it."""
        place = f"{self.function.__module__}:{getattr(self.function, '__qualname__', self.name)}"
        given = [value for value in enclosed(self) if isinstance(value, str | int)]
        self.origin = f"{place}#{fingerprint(encode(given)).hex()[:8]}" if given else place
        """Where it is defined, and a mark of the names and numbers that a factory built into it."""

    def _place(self) -> dict[str, Any]:
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        return {"file": code.co_filename, "line": code.co_firstlineno} if code else {}


@dataclass(eq=False, kw_only=True)
class Unmarked(Tool):
    """It reads, writes or neither, as the rule file says at the time."""

    rules_file: str | None


@dataclass(eq=False, kw_only=True)
class Read(Tool):
    volatile: bool = True
    untrusted: bool = False
    same_thread: bool = False
    ignore: tuple[str, ...] = ()
    guard: "Write | None" = None
    """For a read that a rule names: it goes through the gate as this."""

    def declaration(self) -> Declaration:
        return Declaration(
            name=self.name,
            effect="read",
            resource=self.resource.text,
            volatile=self.volatile,
            untrusted=self.untrusted,
            **self._place(),
        )


@dataclass(eq=False, kw_only=True)
class Write(Tool):
    relies_on: Mapping[str, Template] | Namer = field(default_factory=dict)
    checks: Mapping[str, Read] = field(default_factory=dict)
    policy: Policy | None = None
    key: Template | None = None
    cost: str | None = None
    scope: tuple[str, ...] | None = None
    review: bool | Callable[..., Any] = False
    review_ttl: float | None = None
    no_effect: tuple[type[BaseException], ...] | Callable[[Any], Any] = ()
    lookup: Callable[..., Any] | None = None
    undo: Callable[..., Any] | None = None
    still_holds: Policy | None = None
    shadow: bool | None = None
    if_withheld: Callable[..., Any] | None = None
    only_reads: bool = False

    @cached_property
    def policy_identity(self) -> tuple[str, str | None]:
        return identify(self.policy) if self.policy else (DEFAULT_POLICY, None)

    def relied_on(self, call: ToolCall) -> dict[str, Name | list[Name]]:
        if not callable(self.relies_on):
            return {name: template.fill(call) for name, template in self.relies_on.items()}
        if not isinstance(answer := computed(self.relies_on, call), Mapping):
            raise InputError("a relies_on function returns a mapping from each name to its resource")
        if clash := answer.keys() & self.checks.keys():
            raise InputError(f"{min(clash)!r} is named in both relies_on and checks")
        return {str(name): names_from(resource) for name, resource in answer.items()}

    def is_rival_of(self, origin: str) -> bool:
        """Whether that is another tool of this process with this one's name. A moved or renamed one is not.

        A sync and an async function side by side are two ways into one tool.
        """

        def owner(tool: Tool) -> tuple[str, str]:
            return tool.function.__module__, tool.function.__qualname__.rpartition(".")[0]

        def is_twin(other: Tool) -> bool:
            kinds = {inspect.iscoroutinefunction(tool.function) for tool in (self, other)}
            return len(kinds) == 2 and owner(other) == owner(self)

        return origin != self.origin and any(
            other.name == self.name and other.origin == origin and not is_twin(other)
            for other in (*defined(Write), *defined(Unmarked))
        )

    def declaration(self) -> Declaration:
        relied = [Template(self.relies_on)] if callable(self.relies_on) else self.relies_on.values()
        review: Reviewed = "sometimes" if callable(self.review) else "always" if self.review else "none"
        return Declaration(
            name=self.name,
            effect="write",
            resource=self.resource.text,
            relies_on=tuple(template.text for template in relied),
            checks=tuple(read.resource.text for read in self.checks.values()),
            has_policy=self.policy is not None,
            key=self.key.text if self.key else None,
            review=review,
            scope=self.scope,
            **self._place(),
        )


def identify(policy: Policy) -> tuple[str, str | None]:
    """A policy's name, and a digest of its source where that can be had."""
    target = getattr(policy, "func", policy)
    target = target if inspect.isroutine(target) else type(target)
    try:
        digest = hashlib.sha256(inspect.getsource(target).encode()).hexdigest()
    except (OSError, TypeError, SyntaxError):
        digest = None
    return target.__name__, digest


def tool_of(function: object) -> Tool | None:
    tool = getattr(function, ATTRIBUTE, None)
    return tool if isinstance(tool, Tool) else None


_Kind = TypeVar("_Kind", bound=Tool)


def defined(kind: type[_Kind]) -> list[_Kind]:
    """Newest first."""
    alive: list[Tool | None] = [reference() for reference in reversed(_defined.valuerefs())]
    return [found for found in alive if isinstance(found, kind)]


def closure(tool: Tool) -> tuple[CellType, ...]:
    return getattr(getattr(tool.function, STANDS_FOR, None) or tool.function, "__closure__", None) or ()


def enclosed(tool: Tool) -> Iterator[Any]:
    """The data that a function closes over. Helper functions are new in every copy, and tell nothing."""
    for cell in closure(tool):
        with suppress(ValueError):  # A variable that has no value yet.
            if not inspect.isroutine(value := cell.cell_contents):
                yield value
