"""What an `audit` record rests on, and the action that it decided.

Its snapshot states the values that it relied on, but not where they came from. Even a round number is
traced here, since it must also go by the same name in the read that gave it.
"""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from auditcore._graph.field_values import fields
from auditcore._model.display import display
from auditcore._model.sameness import number_text
from auditcore._model.trace import DependencyEdge, Grade, Step

_WORD = re.compile(r"[A-Z]?[a-z]{2,}|[A-Z]{2,}(?![a-z])")
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,30})(?:\.\d{1,30})?")


def snapshot_edges(steps: Sequence[Step]) -> dict[int, list[DependencyEdge]]:
    """By step. An action rests on its record, and on the reads that the record rests on."""
    edges: dict[int, list[DependencyEdge]] = {}
    if not any("record_id" in step.node_attrs for step in steps):
        return edges
    latest: dict[tuple[str, str], tuple[Step, str]] = {}
    decided: dict[tuple[str, str], Step] = {}
    for step in steps:
        if "record_id" in step.node_attrs:
            edges[step.idx] = list(_to_reads(_part(step, "data", "snapshot", "state"), latest))
            decided[str(_part(step, "harness", "action_type")), display(step.args)] = step
        elif step.guard and (record := decided.get((step.guard.tool, display(step.guard.arguments)))):
            own = DependencyEdge(record.idx, Grade.MATCHED, value=step.guard.tool)
            edges[step.idx] = [*edges[record.idx], own]
        elif step.kind == "tool_call" and step.effect != "write" and step.status == "ok":
            subject = _words(" ".join([step.name or "", *map(str, step.reads)]))
            for path, text, _ in fields(step.result):
                latest.update({(_value(text), name): (step, path) for name in subject | _words(path)})
    return edges


def _to_reads(state: Any, latest: dict[tuple[str, str], tuple[Step, str]]) -> Iterator[DependencyEdge]:
    for path, text, _ in fields(state):
        keys = ((_value(text), name) for name in sorted(_words(path)))
        if found := [latest[key] for key in keys if key in latest]:
            read, source = max(found, key=lambda place: place[0].idx)
            yield DependencyEdge(
                read.idx,
                Grade.MATCHED,
                value=f"{path} {display(text, 60)}",
                source_path=f"result.{source}".rstrip("."),
                target_path=f"snapshot.{path}",
            )


def _part(step: Step, *path: str) -> Any:
    part = step.node_attrs.get("record")
    for name in path:
        part = part.get(name) if isinstance(part, dict) else None
    return part


def _words(name: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in _WORD.findall(name)}


def _value(text: str) -> str:
    return number_text(Decimal(text)) if _NUMBER.fullmatch(text) else text
