"""A run and a plan, each as the subject of a graph."""

import math
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from auditcore._model.display import display
from auditcore._model.effects import Effects
from auditcore._model.plan import PlanNode, Read
from auditcore._model.trace import Step
from auditcore._model.words import word
from auditcore._rank.results import label_of
from auditcore._report.audit.content import Run
from auditcore._report.html import values
from auditcore._report.html.graphs import Card, Link, Measures
from auditcore._report.plan import as_text as plan_text
from auditcore._report.plan.report import PreReport
from auditcore._report.text import dollars, moment

_Number = TypeVar("_Number", int, float)
_DEEPEST = 4
_MARKS = {"no_result": "no result recorded", "no_call": "no call recorded", "hosted": "hosted, not gated"}


class RunSubject:
    noun = "step"

    def __init__(self, run: Run, effects: Effects, room: values.Room, source: str) -> None:
        analysis, graph = run.analysis, run.analysis.graph
        self._steps, self._effects, self._room = graph.steps, effects, room
        self._show = shlex.join(["auditcore", "show", *filter(None, [source]), "--run", analysis.trace.id])
        self.names: Mapping[int, str] = {}
        self._stories = {story.step: story for story in run.stories}
        self.kinds: Mapping[int, str] = {idx: step.kind for idx, step in graph.steps.items()}
        self.sources: Mapping[int, Sequence[Link]] = {
            idx: [Link(source, str(e.grade), e.resource or e.value) for source, e in sorted(edges.items())]
            for idx, edges in graph.dependencies.items()
        }
        self.control: Iterable[tuple[int, int]] = (
            (source, target) for source, targets in graph.handoffs.items() for target in targets
        )
        self.keystone = analysis.keystone.idx if analysis.keystone else None
        suspects = [] if run.verdict == "PASS" else run.suspects
        self._suspects = {suspect.idx: (place, suspect) for place, suspect in enumerate(suspects, 1)}
        unusual = (idx for idx, step in graph.steps.items() if step.status != "ok" or step.guard)
        keystone = [] if self.keystone is None else [self.keystone]
        self.notable: Sequence[int] = [*self._suspects, *keystone, *unusual]
        self._depths: dict[int | None, int] = {}
        self._asked: dict[int | None, list[str]] = defaultdict(list)
        for idx, step in graph.steps.items():
            if step.kind == "tool_call":
                self._asked[step.turn].append(label_of(step))
            self._depths[idx] = min(self._depths.get(step.parent, -1) + 1, _DEEPEST)
        self._period = _period(graph.steps.values())

    def command(self, idx: int | str) -> str:
        return f"{self._show} --step {idx}"

    def card(self, idx: int) -> Card:
        step, story = self._steps[idx], self._stories.get(idx)
        is_write = step.kind == "tool_call" and self._effects.of(step) == "write"
        card = Card(idx, "write" if is_write else step.kind, values.short(label_of(step), 80), _brief(step))
        if not card.brief and idx in self._asked:
            card.brief = values.brief(f"asks for {', '.join(self._asked[idx])}")
        card.depth, card.story, card.measures = self._depths[idx], story, self.measures([idx])
        card.marks = [text for mark, text in _MARKS.items() if step.node_attrs.get(mark)]
        if story and story.would_be:
            card.alarm = f"would be {story.would_be}"
        elif step.status != "ok":
            card.alarm = word(step.status)
        why = None
        if idx in self._suspects:
            place, suspect = self._suspects[idx]
            card.marks.append(f"suspect {place}")
            why = "; ".join(suspect.reasons)
        facts = {
            "Suspect": why,
            "Name": card.name != label_of(step) and label_of(step),
            "Agent": step.agent,
            "Model": step.model,
            "Reads": ", ".join(map(str, step.reads)),
            "Writes": ", ".join(map(str, step.writes)),
            "Started": step.started_at and moment(step.started_at),
        }
        card.facts = [(term, display(text)) for term, text in facts.items() if text]
        spoken = step.kind == "message" or (step.kind == "decision" and "record_id" not in step.node_attrs)
        shown = {"Arguments": step.args, "Text" if spoken else "Result": step.result}
        if not step.guard and step.error != step.result:
            shown["Error"] = step.error
        card.blocks = [
            (title, self._room.block(value, self.command(idx)))
            for title, value in shown.items()
            if value not in (None, "", {})
        ]
        return card

    def measures(self, members: Sequence[int]) -> Measures:
        steps = [self._steps[idx] for idx in members]
        counts = [_total(step.tokens_in for step in steps), _total(step.tokens_out for step in steps)]
        tokens = " / ".join("?" if n is None else f"{n:,}" for n in counts) if counts != [None] * 2 else ""
        cost = dollars(_total(step.cost_usd for step in steps))
        if not (period := _period(steps)) or not self._period or self._period[1] <= 0:
            return Measures(None, "", tokens, cost)
        width = max(100 * period[1] / self._period[1], 1.5)
        start = min(100 * (period[0] - self._period[0]) / self._period[1], 100 - width)
        return Measures((round(start, 1), round(width, 1)), _duration(period[1]), tokens, cost)


def _brief(step: Step) -> str:
    if step.kind == "tool_call" or "record_id" in step.node_attrs:
        return values.arguments(step.args)
    return "" if step.result is None or step.kind == "node" else values.brief(step.result)


def _total(parts: Iterable[_Number | None]) -> _Number | None:
    known = [part for part in parts if part is not None]
    return sum(known) if known else None


def _period(steps: Iterable[Step]) -> tuple[float, float] | None:
    """When they began, and for how many seconds they ran."""
    times = [at for step in steps for at in (step.started_at, step.ended_at) if at and math.isfinite(at)]
    return (min(times), max(times) - min(times)) if times else None


def _duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= size:
            return f"{seconds / size:,.1f} {unit}"
    return "" if not seconds else f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"


class PlanSubject:
    noun = "node"

    def __init__(self, report: PreReport) -> None:
        self._report, nodes = report, report.plan.nodes
        self.kinds: Mapping[int, str] = {node.idx: str(node.kind) for node in nodes}
        self.names: Mapping[int, str] = {node.idx: node.name for node in nodes}
        sources: dict[int, list[Link]] = defaultdict(list)
        for node, source, resource, grade in report.dependencies:
            sources[node].append(Link(source, str(grade), resource))
        self.sources: Mapping[int, Sequence[Link]] = sources
        self.control: Iterable[tuple[int, int]] = (
            (source, node.idx) for node in nodes for source in node.control_preds
        )
        self.keystone = report.keystone_idx
        self._unknown: dict[int | None, list[str]] = defaultdict(list)
        for unknown in report.unknowns:
            self._unknown[unknown.node].append(unknown.reason)
        writes = (node.idx for node in nodes if node.is_write)
        self.notable: Sequence[int] = [i for i in (self.keystone, *self._unknown, *writes) if i is not None]

    def command(self, idx: int | str) -> str:
        return "auditcore lint --format json"

    def card(self, idx: int) -> Card:
        node = self._report.node(idx)
        reads, writes = ", ".join(map(_read, node.reads)), ", ".join(node.writes)
        touches = [f"writes {writes}" if writes else "", f"reads {reads}" if reads else ""]
        shape = "write" if node.is_write else "message" if node.kind == "approval" else node.kind
        card = Card(idx, shape, values.short(node.name, 80), values.brief("; ".join(filter(None, touches))))
        card.marks = [*_guards(node), *(["partly unknown"] if idx in self._unknown else [])]
        card.after = node.control_preds
        facts = {
            "Kind": node.kind.replace("_", " "),
            "Agent": node.agent,
            "Defined at": plan_text.source_place(node.source),
            "Name": card.name != node.name and node.name,
            "Waits for": len(card.after) > 1 and f"{node.join} of the nodes before it",
            "Reads": reads,
            "Writes": writes,
            "Relies on": ", ".join(node.relies_on),
            "Checks": ", ".join(node.checks),
            "Key": node.key,
            "Scope": ", ".join(node.scope or ()),
            "Not known": "; ".join(self._unknown.get(idx, ())),
        }
        card.facts = [(term, display(text)) for term, text in facts.items() if text]
        return card

    def measures(self, members: Sequence[int]) -> Measures:
        return Measures()


def _read(read: Read) -> str:
    traits = [name for name in ("volatile", "pinned", "revalidates", "untrusted") if getattr(read, name)]
    return f"{read.id} ({', '.join(traits)})" if traits else read.id


def _guards(node: PlanNode) -> list[str]:
    guards = {"reads again": node.rechecks, "policy": node.has_policy, "review": node.review != "none"}
    return [name for name, is_set in guards.items() if is_set]
