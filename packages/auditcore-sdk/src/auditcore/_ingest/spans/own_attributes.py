"""The `auditcore.*` span attributes, which carry a run's steps exactly. Both directions are here."""

import json
from typing import Any

from auditcore._ingest.documents import embedded
from auditcore._ingest.fields import Record, amount, count, sequence, word
from auditcore._ingest.spans.activity import Activity
from auditcore._ingest.spans.otel_span import Span
from auditcore._inputs.filters import RUN_STATUSES
from auditcore._model.errors import InputError
from auditcore._model.trace import DependencyEdge, Step, Trace
from auditcore._model.values import decode, encode

VERSION = 1
_RUN = ("id", "name", "task", "conversation", "error")
_WORDS = ("name", "call_id", "model", "error")
_COUNTS = ("parent", "turn", "tokens_in", "tokens_out", "tokens_cached")
_EDGE = ("resource", "value", "source_path", "target_path")


def run_attributes(trace: Trace, *, content: bool) -> Record:
    """For the run's own span. Without `content`, nothing that a user or a model wrote is included."""
    fields = {
        name: getattr(trace, name) for name in (*_RUN, "status", "passed") if content or name != "error"
    }
    if content:
        fields["content"] = _pack(
            {name: getattr(trace, name) for name in ("system", "final_output", "labels")}
        )
    return _named("run", fields)


def step_attributes(step: Step, *, content: bool) -> Record:
    names = ("idx", "kind", "agent", "status", "effect", "cost_usd", *_WORDS, *_COUNTS)
    fields = {name: getattr(step, name) for name in names if content or name != "error"}
    if step.exec_preds is not None:
        fields["after"] = json.dumps(list(step.exec_preds))
    if content:
        fields["content"] = _pack(
            {name: getattr(step, name) for name in ("args", "result", "reads", "writes")}
        )
    return _named("step", fields)


def edge_attributes(edge: DependencyEdge, *, content: bool) -> Record:
    """For the link from a step's span to the span of the step that it rests on."""
    fields = {name: getattr(edge, name) for name in _EDGE if content}
    return _named("edge", {"grade": str(edge.grade), **fields})


def _named(part: str, fields: Record) -> Record:
    named = {f"auditcore.{part}.{name}": value for name, value in fields.items() if value is not None}
    return {"auditcore.version": VERSION, **named}


def _pack(values: Record) -> str:
    return json.dumps(encode(values))


def _fields(attributes: Record, part: str) -> Record:
    if (version := count(attributes.get("auditcore.version")) or VERSION) > VERSION:
        raise InputError(
            f"auditcore span attributes of version {version}; this release reads version {VERSION}"
        )
    prefix = f"auditcore.{part}."
    fields = {key.removeprefix(prefix): value for key, value in attributes.items() if key.startswith(prefix)}
    content = decode(embedded(fields.get("content")))
    return (content if isinstance(content, dict) else {}) | fields


def is_step(span: Span) -> bool:
    return "auditcore.step.idx" in span.attributes


def read_run(described: list[tuple[Span, Activity]]) -> Trace:
    steps = {span.id: _step(span, activity) for span, activity in described if is_step(span)}
    known = {step.idx for step in steps.values()}
    if len(known) < len(steps):
        raise InputError("two spans of one trace have the same auditcore.step.idx")
    trace = Trace(sorted(steps.values(), key=lambda step: step.idx), id=described[0][0].trace or "")
    for span, _ in described:
        if step := steps.get(span.id):
            step.deps = [_edge(steps[target], details) for target, details in span.links if target in steps]
            _forget_missing(step, known)
        elif "auditcore.run.id" in span.attributes:
            _describe_run(trace, span)
    return trace


def _forget_missing(step: Step, known: set[int]) -> None:
    """A collector may have dropped some of the spans."""
    if step.exec_preds is not None:
        step.exec_preds = [idx for idx in step.exec_preds if idx in known]
    step.parent = step.parent if step.parent in known else None
    step.turn = step.turn if step.turn in known else None


def _step(span: Span, activity: Activity) -> Step:
    fields = _fields(span.attributes, "step")
    if (idx := count(fields["idx"])) is None:
        raise InputError(f"span {span.id}: auditcore.step.idx is not a number")
    step = Step(str(fields.get("kind")), idx=idx, status=word(fields.get("status")) or "ok")
    step.agent = word(fields.get("agent")) or step.agent
    step.started_at, step.ended_at = span.start, span.end
    for name in (*_WORDS, *_COUNTS):
        setattr(step, name, (word if name in _WORDS else count)(fields.get(name)))
    step.cost_usd = amount(fields.get("cost_usd"))
    step.effect = fields["effect"] if fields.get("effect") in ("read", "write") else None
    step.args = fields.get("args", activity.call.as_step("").args if activity.call else {})
    step.result = fields.get("result", activity.result.value if activity.result else None)
    step.reads, step.writes = (tuple(map(str, sequence(fields.get(name)))) for name in ("reads", "writes"))
    if "after" in fields:
        step.exec_preds = [idx for idx in sequence(embedded(fields["after"])) if isinstance(idx, int)]
    return step


def _edge(source: Step, attributes: Record) -> DependencyEdge:
    fields = _fields(attributes, "edge")
    details: dict[str, Any] = {name: word(fields.get(name)) for name in _EDGE}
    return DependencyEdge(source.idx, word(fields.get("grade")) or "declared", **details)


def _describe_run(trace: Trace, span: Span) -> None:
    fields = _fields(span.attributes, "run")
    for name in (*_RUN, "system"):
        setattr(trace, name, word(fields.get(name)) or getattr(trace, name))
    trace.status = fields["status"] if fields.get("status") in RUN_STATUSES else "ok"
    trace.passed = fields["passed"] if isinstance(fields.get("passed"), bool) else None
    trace.final_output = fields.get("final_output")
    if isinstance(labels := fields.get("labels"), dict):
        trace.labels = {str(name): str(value) for name, value in labels.items()}
    trace.started_at, trace.ended_at = span.start, span.end
