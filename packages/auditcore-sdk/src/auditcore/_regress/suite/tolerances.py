"""Which arguments a suite ignores, and how far its numbers may move."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import Any

Number = int | float | Decimal


def is_number(value: Any) -> bool:
    return isinstance(value, Number) and not isinstance(value, bool) and exact(value).is_finite()


def exact(number: Number) -> Decimal:
    """The number as it is written, so that 49.99 and Decimal("49.99") are equal."""
    return Decimal(str(number)) if isinstance(number, float) else Decimal(number)


def close(expected: Number, actual: Number, tolerance: float | str) -> bool:
    """`tolerance` is an amount, or a share of `expected` such as "1%"."""
    if isinstance(tolerance, str):
        allowed = abs(exact(expected)) * Decimal(tolerance.rstrip(" %")) / 100
    else:
        allowed = exact(tolerance)
    return abs(exact(expected) - exact(actual)) <= allowed


@dataclass(frozen=True)
class Tolerances:
    """Each pattern is a glob over `tool.argument.field`, and covers everything below what it names."""

    ignore: list[str] = field(default_factory=list)
    tolerance: dict[str, float | str] = field(default_factory=dict)

    @classmethod
    def joined(cls, parts: Iterable[Mapping[str, Any]]) -> "Tolerances":
        ignore: dict[str, None] = {}
        tolerance: dict[str, float | str] = {}
        for part in parts:
            ignore |= dict.fromkeys(part.get("ignore", ()))
            for pattern, allowed in part.get("tolerance", {}).items():
                tolerance.pop(pattern, None)
                tolerance[pattern] = allowed
        return cls(list(ignore), tolerance)

    def ignores(self, path: str) -> bool:
        return any(_covers(pattern, path) for pattern in self.ignore)

    def tolerance_at(self, path: str) -> float | str:
        """The last pattern that fits wins, so a task's own comes before the suite's."""
        return next((self.tolerance[key] for key in reversed(self.tolerance) if _covers(key, path)), 0)


def _covers(pattern: str, path: str) -> bool:
    whole = pattern if "." in pattern else f"*.{pattern}"
    return fnmatchcase(path, whole) or fnmatchcase(path, f"{whole}.*")
