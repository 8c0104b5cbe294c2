"""Several recorded runs as one, and the end of one run as a run of its own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from auditcore._model.trace import Step, Trace, Usage


def as_one_run(traces: Sequence[Trace]) -> Trace | None:
    """An agent may open several runs for one task, such as one for each turn of a conversation."""
    if len(traces) < 2:
        return traces[0] if traces else None
    steps: list[Step] = []
    for trace in traces:
        steps += renumbered(trace.steps, len(steps))
    last = traces[-1]
    return replace(
        traces[0],
        steps=steps,
        final_output=last.final_output,
        status=last.status,
        error=last.error,
        reported_usage=_total(traces) if any(trace.reported_usage for trace in traces) else None,
    )


def renumbered(steps: Sequence[Step], start: int) -> list[Step]:
    """Links to steps that are not among these are dropped, but calls of one turn still share a `turn`."""
    places = {step.idx: place for place, step in enumerate(steps, start)}
    turns = {step.turn: places[step.idx] for step in reversed(steps) if step.turn is not None} | places
    return [
        replace(
            step,
            idx=place,
            turn=None if step.turn is None else turns[step.turn],
            parent=None if step.parent is None else places.get(step.parent),
            exec_preds=step.exec_preds and [places[idx] for idx in step.exec_preds if idx in places],
            deps=[
                replace(edge, src_idx=places[edge.src_idx]) for edge in step.deps if edge.src_idx in places
            ],
        )
        for place, step in enumerate(steps, start)
    ]


def _total(traces: Sequence[Trace]) -> Usage:
    def added(parts: list[Any]) -> Any:
        return None if None in parts else sum(parts)

    usages = [trace.usage for trace in traces]
    return Usage(
        added([usage.input_tokens for usage in usages]),
        added([usage.output_tokens for usage in usages]),
        added([usage.cost_usd for usage in usages]),
    )
