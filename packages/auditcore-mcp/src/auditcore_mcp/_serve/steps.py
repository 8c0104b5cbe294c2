"""One step of a run in full, and a long value of it a piece at a time."""

from dataclasses import asdict
from typing import Any

from auditcore import InputError, Step, Trace
from auditcore_mcp._serve.answers import Edge, Gate, Part, StepDetail
from auditcore_mcp._serve.recorded import moment, recorded, text_of

_FULLER = 1500
_PIECE = 8000
_MOST_EDGES = 30


def step_at(trace: Trace, idx: int) -> Step:
    if idx >= len(trace.steps):
        raise InputError(f"run {trace.id} has {len(trace.steps):,} steps, which are numbered from 0")
    return trace.steps[idx]


def run_texts(trace: Trace) -> dict[str, Any]:
    names = ("name", "task", "conversation", "labels", "system", "input", "error", "notes")
    return {name: getattr(trace, name) for name in names} | {"output": trace.final_output}


def step_texts(step: Step) -> dict[str, Any]:
    names = ("name", "agent", "model", "args", "result", "error", "reads", "writes")
    texts = {name: getattr(step, name) for name in names} | {"calls": step.node_attrs.get("calls")}
    if call := step.guard:
        facts = ("resource", "seen", "live", "changed")
        texts |= {
            "gate_reason": call.reason,
            "rules": [asdict(said) for said in call.rules if said.status != "passed"],
            "evidence": [{name: getattr(fact, name) for name in facts} for fact in call.evidence],
            "review": call.review
            and {name: getattr(call.review, name) for name in ("decided_by", "note", "edited_arguments")},
            "developments": [{"kind": d.kind, "by": d.by, "detail": d.detail} for d in call.developments],
        }
    return texts


def detail(trace: Trace, idx: int) -> StepDetail:
    """Of many edges, it gives the nearest."""
    step = step_at(trace, idx)
    sources = sorted({(edge.src_idx, str(edge.grade)) for edge in step.deps})
    users = sorted({(s.idx, str(edge.grade)) for s in trace.steps for edge in s.deps if edge.src_idx == idx})
    gate = None
    if call := step.guard:
        gate = Gate(
            decision=call.decision,
            shadow=call.shadow,
            action=call.action_id,
            action_state=call.state,
            review=call.review.id if call.review else None,
            review_state=call.review.state if call.review else None,
        )
    return StepDetail(
        run=trace.id,
        step=idx,
        kind=step.kind,
        status=step.status,
        started_at=moment(step.started_at),
        tokens_in=step.tokens_in,
        tokens_out=step.tokens_out,
        cost_usd=step.cost_usd,
        parent=step.parent,
        turn=step.turn,
        rests_on=[Edge(step=other, grade=grade) for other, grade in sources[-_MOST_EDGES:]],
        relied_on_by=[Edge(step=other, grade=grade) for other, grade in users[:_MOST_EDGES]],
        edges_left_out=len(sources[_MOST_EDGES:]) + len(users[_MOST_EDGES:]),
        gate=gate,
        recorded=recorded(_FULLER, **step_texts(step)),
    )


def part(trace: Trace, idx: int | None, name: str, start: int) -> Part:
    texts = run_texts(trace) if idx is None else step_texts(step_at(trace, idx))
    if name not in texts:
        raise InputError(f"that {'run' if idx is None else 'step'} has these fields: {', '.join(texts)}")
    text, end = text_of(texts[name]), start + _PIECE
    return Part(
        run=trace.id,
        step=idx,
        total_characters=len(text),
        recorded={name: text[start:end]},
        next=end if end < len(text) else None,
    )
