"""The shape that many values share."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeVar

from auditcore._fit.groups import FEWEST_GROUPS
from auditcore._fit.ranges import Ranger
from auditcore._fitted.schema import Kind, Range, Shape
from auditcore._fitted.usual import classify, is_field_name, spelt_number
from auditcore._model.effects import name_words

Sample = tuple[int, Any]
"""A value, after the number of its run's group."""
_Part = tuple[tuple[int, int], Any]
"""A part of a sample, after the numbers of its group and of that sample."""
FEWEST_VALUES = 20
_Key = TypeVar("_Key")
_DEEPEST = 10
_MOST_KEY_SETS = 8
_RARE = 0.01
_RARE_KEY = 0.05
_NOT_A_SIZE = frozenset({"id", "ids", "seq", "sequence", "version", "revision", "offset", "cursor"})


class Profiler:
    """`private` is the text of labels and arguments, in lower case. A key among it may be a name."""

    def __init__(self, ranger: Ranger, private: Collection[str] = ()) -> None:
        self._ranger, self._private = ranger, private

    def shapes(self, named: Iterable[tuple[str, Sample]]) -> dict[str, Shape]:
        wholes = _gathered((name, ((group, n), value)) for n, (name, (group, value)) in enumerate(named))
        shapes = {name: self._shape(wholes[name], "", 0) for name in sorted(wholes)}
        return {name: shape for name, shape in shapes.items() if shape}

    def _shape(self, parts: Sequence[_Part], name: str, depth: int) -> Shape | None:
        classified = ((origin, *classify(value)) for origin, value in parts)
        kinds: dict[Kind, list[_Part]] = _gathered((k, (origin, v)) for origin, k, v in classified if k)
        known = [part for found in kinds.values() for part in found]
        if depth > _DEEPEST or not _enough(known):
            return None
        kinds = {kind: found for kind, found in kinds.items() if _recurs(found, len(known))}
        if not kinds:
            return None
        items = [(origin, item) for origin, value in kinds.get("list", ()) for item in value]
        shape = Shape(
            types=sorted(kinds), range=self._range(kinds, name), items=self._shape(items, name, depth + 1)
        )
        if _enough(maps := kinds.get("map", [])):
            self._add_members(shape, maps, depth + 1)
        return shape

    def _range(self, kinds: dict[Kind, list[_Part]], name: str) -> Range | None:
        if _NOT_A_SIZE.intersection(name_words(name)[-1:]):
            return None
        texts = kinds.get("text", [])
        spelt = [(origin, number) for origin, text in texts if (number := spelt_number(text)) is not None]
        numbers = kinds.get("number", []) + (spelt if len(spelt) > len(texts) / 2 else [])
        return self._ranger([number for _, number in numbers]) if _enough(numbers) else None

    def _add_members(self, shape: Shape, maps: Sequence[_Part], depth: int) -> None:
        members = _gathered((key, (origin, item)) for origin, value in maps for key, item in value.items())
        fields = {key for key, found in members.items() if self._is_field(key, found, len(maps))}
        inner = {key: self._shape(members[key], key, depth) for key in sorted(fields)}
        shape.fields = {key: found for key, found in inner.items() if found}
        rest = [part for key, found in members.items() if key not in fields for part in found]
        if len(rest) >= sum(len(members[key]) for key in fields) / 4:
            shape.entries = self._shape(rest, "", depth)
        shape.keys = _key_sets([(origin, frozenset(fields.intersection(value))) for origin, value in maps])
        shape.alike = _are_alike(maps)

    def _is_field(self, key: Any, found: Sequence[_Part], maps: int) -> bool:
        """Only these keys are written to the file."""
        if not is_field_name(key) or _groups(found) < FEWEST_GROUPS:
            return False
        return len(found) >= maps * (1 - _RARE_KEY if key.lower() in self._private else _RARE_KEY)


def _key_sets(maps: Sequence[_Part]) -> list[list[str]]:
    """A few kinds of record, such as a card and a voucher, each keep their keys. Else those that all have."""
    sets = _gathered((keys, (origin, None)) for origin, keys in maps)
    usual = sorted((keys for keys, found in sets.items() if _recurs(found, len(maps))), key=len)
    least: list[frozenset[str]] = []
    for keys in usual:
        if len(least) <= _MOST_KEY_SETS and not any(smaller <= keys for smaller in least):
            least.append(keys)
    covered = sum(len(found) for keys, found in sets.items() if any(smaller <= keys for smaller in least))
    # A kind that few groups showed means that there are more kinds, which none did.
    settled = all(_groups(sets[keys]) >= FEWEST_GROUPS for keys in least)
    if len(least) > _MOST_KEY_SETS or covered < (1 - 2 * _RARE) * len(maps) or not settled:
        having = _gathered((key, (origin, None)) for origin, keys in maps for key in keys)
        least = [frozenset(key for key, found in having.items() if len(found) >= (1 - _RARE) * len(maps))]
    return sorted(sorted(keys) for keys in least if keys)


def _are_alike(maps: Sequence[_Part]) -> bool:
    together = _gathered((origin, (origin, frozenset(value))) for origin, value in maps)
    several = [(origin, len({keys for _, keys in found})) for origin, found in together.items() if found[1:]]
    varied = len({keys for found in together.values() for _, keys in found}) > 1
    return varied and _enough(several) and not _recurs([s for s in several if s[1] > 1], len(several))


def _gathered(pairs: Iterable[tuple[_Key, _Part]]) -> dict[_Key, list[_Part]]:
    gathered = defaultdict(list)
    for key, part in pairs:
        gathered[key].append(part)
    return gathered


def _groups(parts: Iterable[_Part]) -> int:
    return len({origin[0] for origin, _ in parts})


def _enough(parts: Sequence[_Part]) -> bool:
    return len(parts) >= FEWEST_VALUES and _groups(parts) >= FEWEST_GROUPS


def _recurs(parts: Sequence[_Part], total: int) -> bool:
    """What is rarer is taken for a fault in the recordings, and stays unusual."""
    return len(parts) > _RARE * total
