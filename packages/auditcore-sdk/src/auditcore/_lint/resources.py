"""Whether two resource names can mean the same thing, and sets of resources as the bits of an integer."""

import glob
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Generic, TypeVar

from auditcore._model.errors import InputError

_Item = TypeVar("_Item")
_PLACEHOLDERS = re.compile(r"(?:\{[^{}]*\})+")
_MAX_TABLE_BITS = 2**32


def shape(resource: str) -> str:
    """A template without its argument names: "budget:{team}" is "budget:{}"."""
    return _PLACEHOLDERS.sub("{}", resource) if "{" in resource else resource


def overlap(one: str, other: str) -> bool:
    """Whether both can name one resource. A placeholder stands for any text without a colon."""
    if "{" not in one and "{" not in other:
        return one == other
    ours, theirs = shape(one).split(":"), shape(other).split(":")
    return len(ours) == len(theirs) and all(
        _covers(our, their) or _covers(their, our) for our, their in zip(ours, theirs, strict=True)
    )


def _covers(template: str, text: str) -> bool:
    return template == text or (
        "{}" in template and fnmatchcase(text, glob.escape(template).replace("{}", "*"))
    )


def _kind(key: str) -> str | None:
    """The part before the first colon, unless it varies."""
    kind = key.partition(":")[0]
    return None if "{" in kind else kind


class Facts(Generic[_Item]):
    """Facts about resources, one bit each, so that a flow analysis moves all of them at once."""

    def __init__(self, nodes: int) -> None:
        self._nodes = nodes
        self._items: list[tuple[str, _Item]] = []
        self._positions: dict[tuple[str, _Item], int] = {}
        self._shapes: dict[str, int] = {}
        self._by_kind: dict[str | None, list[str]] = defaultdict(list)
        self._templates: dict[str | None, list[str]] = defaultdict(list)
        self._about: dict[str, int] = {}

    @property
    def all(self) -> int:
        return (1 << len(self._items)) - 1

    def bit(self, resource: str, item: _Item) -> int:
        """The bit of this fact, which is added if it is new. Add all facts before asking `about`."""
        key = shape(resource)
        position = self._positions.setdefault((key, item), len(self._items))
        if position == len(self._items):
            if position * self._nodes > _MAX_TABLE_BITS:
                raise InputError(
                    f"the plan is too large to lint: {self._nodes:,} nodes times more than {position:,} "
                    f"distinct reads is past the limit of {_MAX_TABLE_BITS:,}"
                )
            self._items.append((resource, item))
            if key not in self._shapes:
                self._by_kind[kind := _kind(key)].append(key)
                if "{" in key:
                    self._templates[kind].append(key)
            self._shapes[key] = self._shapes.get(key, 0) | 1 << position
        return 1 << position

    def about(self, resources: Iterable[str]) -> int:
        """The facts about whatever one of these resources can name."""
        bits = 0
        for resource in resources:
            if (known := self._about.get(resource)) is None:
                known = self._shapes.get(resource, 0)
                for key in self._candidates(resource):
                    if overlap(resource, key):
                        known |= self._shapes[key]
                self._about[resource] = known
            bits = bits | known if bits else known
        return bits

    def _candidates(self, resource: str) -> Iterable[str]:
        """The other shapes that can match it. A concrete name differs from every other concrete name."""
        shapes = self._by_kind if "{" in resource else self._templates
        if not shapes:
            return ()
        kind = _kind(shape(resource))
        return self._shapes if kind is None else (*shapes.get(kind, ()), *shapes.get(None, ()))

    def latest(self, bits: int) -> Iterator[tuple[str, _Item, int]]:
        """For each resource among `bits`, the fact that was added last, with its bit."""
        while bits:
            position = bits.bit_length() - 1
            resource, item = self._items[position]
            yield resource, item, 1 << position
            bits ^= bits & self._shapes[shape(resource)]

    def each(self, bits: int) -> Iterator[_Item]:
        while bits:
            position = bits.bit_length() - 1
            yield self._items[position][1]
            bits ^= 1 << position
