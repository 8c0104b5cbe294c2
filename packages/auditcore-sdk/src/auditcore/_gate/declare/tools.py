"""What the decorators declare, and how a function is found again by the name in the log."""

import gc
import hashlib
import inspect
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from types import CellType
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from auditcore._gate.declare.signatures import Signature
from auditcore._model.errors import InputError
from auditcore._model.plan import Declaration, Reviewed
from auditcore._model.records import Policy
from auditcore._model.sameness import fingerprint
from auditcore._model.templates import Name, Namer, Template, ToolCall, computed, names_from
from auditcore._model.values import encode

ATTRIBUTE = "__auditcore_tool__"
NOT_FOUND = "which this process does not define as the recording one did, or defines more than once"
DEFAULT_POLICY = "unchanged"

_defined: WeakValueDictionary[int, "Tool"] = WeakValueDictionary()
_serials = count()


@dataclass(eq=False, kw_only=True)
class Tool:
    name: str
    function: Callable[..., Any]
    signature: Signature
    resource: Template

    def __post_init__(self) -> None:
        _defined[next(_serials)] = self
        place = f"{self.function.__module__}:{getattr(self.function, '__qualname__', self.name)}"
        given = [value for value in _enclosed(self) if isinstance(value, str | int)]
        self.origin = f"{place}#{fingerprint(encode(given)).hex()[:8]}" if given else place
        """Where it is defined, and a mark of the names and numbers that a factory built into it."""

    def _place(self) -> dict[str, Any]:
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        return {"file": code.co_filename, "line": code.co_firstlineno} if code else {}


@dataclass(eq=False, kw_only=True)
class Read(Tool):
    volatile: bool
    untrusted: bool
    same_thread: bool
    ignore: tuple[str, ...]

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
    relies_on: Mapping[str, Template] | Namer
    checks: Mapping[str, Read]
    policy: Policy | None
    key: Template | None
    cost: str | None
    scope: tuple[str, ...] | None
    review: bool | Callable[..., Any]
    review_ttl: float | None
    no_effect: tuple[type[BaseException], ...] | Callable[[Any], Any]
    lookup: Callable[..., Any] | None
    undo: Callable[..., Any] | None
    still_holds: Policy | None
    shadow: bool | None
    if_withheld: Callable[..., Any] | None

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
            for other in defined(Write)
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


def tool_of(function: object) -> Read | Write | None:
    tool = getattr(function, ATTRIBUTE, None)
    return tool if isinstance(tool, Read | Write) else None


def declaration(function: object) -> Declaration | None:
    """What `reads` or `writes` says about this function, or None if it has neither."""
    tool = tool_of(function)
    return tool.declaration() if tool else None


_Kind = TypeVar("_Kind", Read, Write)


def defined(kind: type[_Kind]) -> list[_Kind]:
    """Newest first."""
    alive: list[Tool | None] = [reference() for reference in reversed(_defined.valuerefs())]
    return [found for found in alive if isinstance(found, kind)]


def find_tool(kind: type[_Kind], name: str, origin: str, *, beside: Tool | None = None) -> _Kind | None:
    """The function that another process recorded under `name`, or None if it is missing or ambiguous.

    A module may have moved or run as `__main__`, so a name that only one place defines is enough. Of the
    copies that a factory has made, it is the one that shares variables with `beside`, else the one that was
    built with the same values. It never guesses between copies: they may be two customers'.
    """

    def candidates() -> list[_Kind]:
        named = [tool for tool in defined(kind) if tool.name == name]
        if beside and (siblings := [other for other in named if _cells(other) & _cells(beside)]):
            return siblings
        alike = [tool for tool in named if tool.origin.partition("#")[2] == origin.partition("#")[2]]
        return [tool for tool in alike if tool.origin == origin] or alike

    def one(tools: list[_Kind]) -> bool:
        return len(set(map(_make, tools))) == 1

    if candidates() and not one(candidates()):
        gc.collect()
    return found[0] if one(found := candidates()) else None


def _closure(tool: Tool) -> tuple[CellType, ...]:
    return getattr(tool.function, "__closure__", None) or ()


def _cells(tool: Tool) -> set[int]:
    return set(map(id, _closure(tool)))


def _enclosed(tool: Tool) -> Iterator[Any]:
    """The data that a function closes over. Helper functions are new in every copy, and tell nothing."""
    for cell in _closure(tool):
        with suppress(ValueError):  # A variable that has no value yet.
            if not inspect.isroutine(value := cell.cell_contents):
                yield value


def _make(tool: Tool) -> Hashable:
    """Equal for two copies that would behave alike."""
    return tool.origin, *(value if isinstance(value, str | int) else id(value) for value in _enclosed(tool))
