"""A rule that is proposed for one tool."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from auditcore._learn.calls import FEW, NEARLY, Call, conversations_of

_Idea = TypeVar("_Idea")


@dataclass(frozen=True, eq=False)
class Candidate:
    tool: str
    name: str
    test: dict[str, Any]
    """As in the file, such as {"require": "..."}."""
    topic: tuple[str, ...]
    """Of the candidates on one topic the first is kept, and another only if it catches more."""
    implies: frozenset[tuple[str, ...]] = frozenset()
    """The topics on which it leaves nothing to say."""
    may_be_chance: bool = False
    """Then it is kept only if refused calls broke it, or if it is no chance for another tool."""
    peers: frozenset[str] = frozenset()
    """Other writes that take the same argument. If it is not true of them too, it may be chance."""


def common(ideas: Mapping[_Idea, Iterable[Call]], out_of: int) -> list[_Idea]:
    """The ideas that were true of nearly all of so many calls."""
    held = {idea: set(calls) for idea, calls in ideas.items()}
    return [
        idea
        for idea, calls in held.items()
        if len(calls) >= NEARLY * out_of and conversations_of(calls) >= FEW
    ]
