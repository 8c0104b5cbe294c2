"""What a lint reports."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from auditcore._lint.paths import Leg, Path
from auditcore._model.findings import Level
from auditcore._model.plan import PlanNode, Source

_Item = TypeVar("_Item")


class Hit(NamedTuple):
    """A finding as a lint gives it, before settings apply and its path is traced."""

    node: PlanNode
    resources: Sequence[str]
    detail: str
    fix: str
    route: tuple[Leg, ...] = ()
    mends: Sequence[PlanNode] = ()
    """The writes that the fix gives a `relies_on`, where the finding is on the model that calls them."""


@dataclass(slots=True)
class LintFinding:
    lint: str
    node_idx: int
    resource_id: str | None
    detail: str
    severity: Level
    name: str
    agent: str
    resources: tuple[str, ...]
    """All that this one cause concerns. `resource_id` is the first."""
    fix: str
    path: Path
    source: Source | None
    ignored: str | None = None
    """The reason that was given for ignoring it."""


def per_cause(node: PlanNode, items: list[_Item]) -> Iterator[list[_Item]]:
    """Each declared dependency is a cause of its own. A node that sees all before it has one for all."""
    if node.sees and items:
        yield items
    else:
        yield from ([item] for item in items)


def listed(names: Iterable[str], most: int = 5) -> str:
    quoted = [repr(name) for name in names]
    if len(quoted) > most:
        quoted[most - 1 :] = [f"{len(quoted) - most + 1} more"]
    return " and ".join(filter(None, (", ".join(quoted[:-1]), quoted[-1])))


def written(node: PlanNode) -> str:
    """A write, in words."""
    if effects := node.effects:
        return f"{node.name!r} writes {listed(effects)}"
    return f"{node.name!r} is taken for a write, by its name or the `writes` setting,"
