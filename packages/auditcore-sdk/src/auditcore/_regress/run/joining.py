"""Everything that one repeat recorded, as one run."""

from collections.abc import Sequence
from dataclasses import replace

from auditcore._model.trace import Step, Trace


def as_one_run(traces: Sequence[Trace]) -> Trace | None:
    """An agent may open several runs for one task, such as one for each turn of a conversation."""
    if len(traces) < 2:
        return traces[0] if traces else None
    steps: list[Step] = []
    for trace in traces:
        offset = max((step.idx for step in steps), default=-1) + 1
        steps += [_shifted(step, offset) for step in trace.steps]
    last = traces[-1]
    return replace(
        traces[0], steps=steps, final_output=last.final_output, status=last.status, reported_usage=None
    )


def _shifted(step: Step, offset: int) -> Step:
    return replace(
        step,
        idx=step.idx + offset,
        turn=None if step.turn is None else step.turn + offset,
        parent=None if step.parent is None else step.parent + offset,
        exec_preds=None if step.exec_preds is None else [idx + offset for idx in step.exec_preds],
        deps=[replace(edge, src_idx=edge.src_idx + offset) for edge in step.deps],
    )
