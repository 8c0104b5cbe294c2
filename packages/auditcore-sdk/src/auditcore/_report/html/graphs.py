"""What the page shows of a run or a plan: rows, folds between them, and a card for each step."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple, Protocol

from auditcore._report.audit.findings import Finding
from auditcore._report.audit.story import Story
from auditcore._report.html.anchors import anchors
from auditcore._report.html.drawing import CONTROL, Edge, draw
from auditcore._report.text import plural

MOST_ROWS = 150
"""A graph with more steps is folded."""
_KEPT_WHEN_FOLDED = 60
_AT_EACH_END = 4
_DENSE = 50_000
_KINDS = {"message": "message", "decision": "model turn", "tool_call": "tool call"}


class Link(NamedTuple):
    idx: int
    grade: str
    about: str | None


class Measures(NamedTuple):
    bar: tuple[float, float] | None = None
    """Its start and its length, in percent of the run."""
    duration: str = ""
    tokens: str = ""
    cost: str = ""


@dataclass
class Card:
    idx: int
    shape: str
    name: str
    brief: str = ""
    depth: int = 0
    marks: list[str] = field(default_factory=list)
    alarm: str = ""
    facts: list[tuple[str, str]] = field(default_factory=list)
    blocks: list[tuple[str, str]] = field(default_factory=list)
    story: Story | None = None
    after: Sequence[int] = ()
    measures: Measures = field(default_factory=Measures)


@dataclass
class Fold:
    members: list[int]
    summary: str
    measures: Measures
    shape = "fold"

    @property
    def idx(self) -> str:
        return f"f{self.members[0]}"


class Subject(Protocol):
    """A run or a plan."""

    noun: str
    kinds: Mapping[int, str]
    """Of every step, in order."""
    sources: Mapping[int, Sequence[Link]]
    control: Iterable[tuple[int, int]]
    keystone: int | None
    notable: Sequence[int]
    """The steps to keep in sight beside those with findings, the most telling first."""
    names: Mapping[int, str]
    """Where a step is known by its name, and not by its place."""

    def command(self, idx: int | str) -> str: ...
    def card(self, idx: int) -> Card: ...
    def measures(self, members: Sequence[int]) -> Measures: ...


class Graph:
    def __init__(self, id: str, subject: Subject, findings: Sequence[Finding], most_cards: int) -> None:
        """If the subject has more than `most_cards` steps, those that are folded get no card."""
        self.id, self.noun, self.keystone, self.sources = id, subject.noun, subject.keystone, subject.sources
        self.command, self.by_name = subject.command, {name: idx for idx, name in subject.names.items()}
        self._ids = dict(zip(subject.names, anchors("node", subject.names.values()), strict=True))
        self.most_links = 12 if sum(map(len, subject.sources.values())) > _DENSE else _DENSE
        self.findings: dict[int, list[Finding]] = {}
        for finding in findings:
            if (idx := finding.node if finding.step is None else finding.step) is not None:
                self.findings.setdefault(idx, []).append(finding)
        self.users: dict[int, list[Link]] = defaultdict(list)
        for idx, links in subject.sources.items():
            for link in links:
                self.users[link.idx].append(Link(idx, link.grade, link.about))
        kept = self._kept(subject)
        self.size, self.folded = len(subject.kinds), len(subject.kinds) - len(kept)
        self.is_whole = self.size <= most_cards or not self.folded
        self.cards = {idx: subject.card(idx) for idx in subject.kinds if self.is_whole or idx in kept}
        self.rows = list(self._rows(subject, kept))
        self.chosen = next((idx for idx in (*self.findings, *subject.notable) if idx in kept), None)
        place = {
            idx: position
            for position, row in enumerate(self.rows)
            for idx in (row.members if isinstance(row, Fold) else [row.idx])
        }
        edges = list(self._edges(subject, place, kept))
        self.grades = {edge.kind for edge in edges}
        self.drawing = draw(len(self.rows), edges, {place[idx] for idx in self.findings})
        self.shapes = {row.shape for row in self.rows}
        self.columns = [name for name in ("bar", "tokens", "cost") if self._has(name)]

    def at(self, idx: int | str | None) -> str | None:
        """The id of a step's or a fold's card, if it has one."""
        if isinstance(idx, str):
            return f"{self.id}--{idx}"
        return f"{self.id}--{self._ids.get(idx, idx)}" if idx in self.cards else None

    def _has(self, measure: str) -> bool:
        return any(getattr(row.measures, measure) for row in self.rows)

    def _kept(self, subject: Subject) -> set[int]:
        order = list(subject.kinds)
        if len(order) <= MOST_ROWS:
            return set(order)
        kept = {*order[:_AT_EACH_END], *order[-_AT_EACH_END:], *subject.notable[:1]}
        for idx in self._wanted(subject):
            if len(kept) >= _KEPT_WHEN_FOLDED:
                break
            kept.add(idx)
        # A fold of one step would take as much room as the step.
        return kept | {
            idx for a, idx, b in zip(order, order[1:], order[2:], strict=False) if a in kept and b in kept
        }

    def _wanted(self, subject: Subject) -> Iterator[int]:
        for idx, findings in self.findings.items():
            yield from (idx, *findings[0].related[:2])
        yield from subject.notable
        for idx in (*self.findings, *subject.notable):
            yield from (link.idx for link in self.sources.get(idx, ())[-3:])

    def _rows(self, subject: Subject, kept: set[int]) -> Iterator[Card | Fold]:
        for is_kept, group in groupby(subject.kinds, kept.__contains__):
            members = list(group)
            if is_kept:
                yield from (self.cards[idx] for idx in members)
                continue
            kinds = Counter(_KINDS.get(subject.kinds[idx], subject.kinds[idx]) for idx in members)
            parts = [plural(count, kind) for kind, count in kinds.most_common()]
            if flagged := sum(idx in self.findings for idx in members):
                parts.append(f"{flagged:,} with findings")
            yield Fold(members, ", ".join(parts), subject.measures(members))

    def _edges(self, subject: Subject, place: Mapping[int, int], kept: set[int]) -> Iterator[Edge]:
        for source, target in subject.control:
            if place[source] != place[target] or source in kept:
                yield Edge(place[source], place[target], CONTROL)
        for target, links in subject.sources.items():
            for link in links:
                if target in kept or link.idx in kept:
                    yield Edge(place[link.idx], place[target], link.grade)
