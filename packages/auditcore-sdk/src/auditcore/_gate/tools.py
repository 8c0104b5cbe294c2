"""What the decorators declare, and how a function is found again by the name in the log."""

import hashlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from auditcore._gate.replay import Policy
from auditcore._gate.signatures import Signature
from auditcore._gate.templates import Template
from auditcore._model.plan import Declaration, Reviewed

ATTRIBUTE = "__auditcore_tool__"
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

    @cached_property
    def origin(self) -> str:
        return f"{self.function.__module__}:{getattr(self.function, '__qualname__', self.name)}"

    def _place(self) -> dict[str, Any]:
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        return {"file": code.co_filename, "line": code.co_firstlineno} if code else {}


@dataclass(eq=False, kw_only=True)
class Read(Tool):
    volatile: bool
    untrusted: bool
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
    relies_on: Mapping[str, Template] = field(default_factory=dict)
    checks: Mapping[str, Read] = field(default_factory=dict)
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

    @cached_property
    def policy_identity(self) -> tuple[str, str | None]:
        return identify(self.policy) if self.policy else (DEFAULT_POLICY, None)

    def declaration(self) -> Declaration:
        review: Reviewed = "sometimes" if callable(self.review) else "always" if self.review else "none"
        return Declaration(
            name=self.name,
            effect="write",
            resource=self.resource.text,
            relies_on=tuple(template.text for template in self.relies_on.values()),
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
    return [tool for reference in reversed(_defined.valuerefs()) if isinstance(tool := reference(), kind)]


def find_tool(kind: type[_Kind], name: str, origin: str, *, beside: Tool | None = None) -> _Kind | None:
    """The function that another process recorded under `name`, or None if it is missing or ambiguous.

    A module may have moved or run as `__main__`, so a name that only one place defines is enough. Of the
    copies that a factory has made, the one that shares variables with `beside` wins, else the newest.
    """
    named = [tool for tool in defined(kind) if tool.name == name]
    candidates = [tool for tool in named if tool.origin == origin] or named
    if len({tool.origin for tool in candidates}) != 1:
        return None
    cells = _cells(beside) if beside else set()
    return next((tool for tool in candidates if cells & _cells(tool)), candidates[0])


def _cells(tool: Tool) -> set[int]:
    return set(map(id, getattr(tool.function, "__closure__", None) or ()))
