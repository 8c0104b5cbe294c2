"""A run step by step, or one step with what it rested on and what rests on it."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, fields
from typing import Any

from auditcore._graph.layers import StepGraph
from auditcore._graph.matching import add_matched_edges
from auditcore._model.display import display
from auditcore._model.errors import InputError
from auditcore._model.guarded import GuardedCall
from auditcore._model.trace import DependencyEdge, Step, Trace
from auditcore._model.words import word
from auditcore._report.runs import listing
from auditcore._report.text import dollars, inline, moment, plural, printable, tokens

_WIDTH = 100
_EDGES_SHOWN = 6
_DEEPEST_INDENT = 8
_MARKS = {
    "no_result": "no result recorded",
    "no_call": "no call recorded",
    "approved": "approved in the framework",
    "hosted": "run by the provider, not gated",
}


def show_document(traces: Sequence[Trace], idx: int | None = None) -> dict[str, Any]:
    if idx is None:
        return {"runs": [_with_steps(trace, add_matched_edges(trace).steps) for trace in traces]}
    trace, graph = _around(traces, idx)
    upstream, downstream = sorted(graph.upstream(idx)), sorted(graph.downstream(idx))
    related = [graph.steps[other] for other in sorted({*upstream, idx, *downstream})]
    focus = {"step": idx, "upstream": upstream, "downstream": downstream}
    return {"runs": [_with_steps(trace, related) | focus]}


def show_text(traces: Sequence[Trace], idx: int | None = None) -> str:
    if idx is not None:
        return "\n".join(_one_step(*_around(traces, idx), idx))
    return "\n\n".join("\n".join(_whole_run(add_matched_edges(trace))) for trace in traces) or listing.NO_RUNS


def _around(traces: Sequence[Trace], idx: int) -> tuple[Trace, StepGraph]:
    if len(traces) != 1:
        raise InputError(f"--step is about one run, and {len(traces):,} were found; pick one with --run ID")
    graph = StepGraph(add_matched_edges(traces[0]).steps)
    if idx not in graph.steps:
        known = f"its steps are {min(graph.steps)} to {max(graph.steps)}" if graph.steps else "it has none"
        raise InputError(f"run {traces[0].id} has no step {idx}; {known}")
    return traces[0], graph


def _with_steps(trace: Trace, steps: Iterable[Step]) -> dict[str, Any]:
    content = {"input": trace.input, "output": trace.final_output}
    return listing.run_document(trace) | content | {"steps": [_step_document(step) for step in steps]}


def _step_document(step: Step) -> dict[str, Any]:
    plain = ("idx", "kind", "agent", "name", "args", "result", "status", "error", "parent", "turn", "call_id")
    return {
        **{name: getattr(step, name) for name in (*plain, "model", "effect", "reads", "writes")},
        "usage": {
            "input_tokens": step.tokens_in,
            "output_tokens": step.tokens_out,
            "cost_usd": step.cost_usd,
        },
        "started_at": listing.time_or_none(step.started_at),
        "ended_at": listing.time_or_none(step.ended_at),
        "depends_on": [_edge_document(edge) for edge in step.deps],
        "marks": [mark for mark in _MARKS if step.node_attrs.get(mark)],
        "guard": step.guard and guard_document(step.guard),
    }


def _edge_document(edge: DependencyEdge) -> dict[str, Any]:
    details = asdict(edge)
    return {"idx": details.pop("src_idx"), **details}


def guard_document(part: Any) -> dict[str, Any]:
    """The gate's story, with its times written as the others are."""
    document = {}
    for field in fields(part):
        value = getattr(part, field.name)
        if field.name == "at" or field.name.endswith("_at"):
            value = listing.time_or_none(value)
        elif field.name in ("evidence", "developments"):
            value = [guard_document(item) for item in value]
        elif field.name == "review" and value:
            value = guard_document(value)
        document[field.name] = value
    return document


def _header(trace: Trace) -> Iterator[str]:
    usage = trace.usage
    counts = [plural(len(trace.steps), "step"), plural(len(trace.tool_calls), "tool call")]
    counted = tokens(usage.input_tokens, usage.output_tokens)
    source = (
        "signed log (`auditcore verify` checks it)"
        if listing.is_signed(trace)
        else f"{trace.format}, unsigned"
    )
    grade = trace.attrs.get("grade") or {}
    facts = {
        "Run": trace.id,
        "Name": trace.name,
        "Task": trace.task,
        "Status": ": ".join(filter(None, (listing.outcome(trace), trace.error))),
        "Graded by": ": ".join(filter(None, (grade.get("by"), grade.get("detail")))),
        "Started": trace.started_at and moment(trace.started_at),
        "Conversation": trace.conversation,
        "Labels": listing.labels(trace),
        "Source": trace.format and source,
        "Steps": ", ".join(filter(None, (*counts, listing.remarks(trace)))),
        "Tokens": f"{counted or 'unknown'}; cost {dollars(usage.cost_usd) or 'unknown'}",
    }
    for title, value in [*facts.items(), *(("Note", note) for note in trace.notes)]:
        if value:
            yield f"{title:<13}{inline(value, 3 * _WIDTH)}"


def _whole_run(trace: Trace) -> Iterator[str]:
    yield from _header(trace)
    yield ""
    depths: dict[int | None, int] = {}
    for step in trace.steps:
        depths[step.idx] = depth = min(depths.get(step.parent, -1) + 1, _DEEPEST_INDENT)
        margin = "  " * depth
        yield f"{step.idx:>4}  {margin}{_headline(step)}"
        details = [f"-> {_brief(step.result)}"] if _has_own_result(step) else []
        details += _troubles(step, _WIDTH)
        if step.deps:
            details.append(f"rests on {_sources(step.deps)}")
        yield from (f"        {margin}{line}" for line in details)


def _brief(value: Any, limit: int = _WIDTH) -> str:
    return inline(" ".join(display(value, 2 * limit).split()), limit)


def _has_own_result(step: Step) -> bool:
    """Whether there is a result that neither the headline nor the error gives."""
    said_by_error = step.error is not None and display(step.result, _WIDTH) == display(step.error, _WIDTH)
    return bool(step.name) and step.result not in (None, "") and not said_by_error


def _headline(step: Step) -> str:
    if step.kind == "tool_call":
        what = f"{inline(step.name or '?')}({_arguments(step.args)})"
    elif step.name:
        what = f"{step.kind} {inline(step.name)}" + (f"({_arguments(step.args)})" if step.args else "")
    elif step.kind == "decision" and not step.result:
        asked = ", ".join(str(call["name"]) for call in step.node_attrs.get("calls", ()))
        what = f"(asks for {_brief(asked)})" if asked else "(model turn)"
    else:
        what = _brief(step.result or "")
    marks = [word(step.status).upper()] if step.status != "ok" else []
    marks += [text for mark, text in _MARKS.items() if step.node_attrs.get(mark)]
    marks += filter(None, [tokens(step.tokens_in, step.tokens_out)])
    return f"{inline(step.agent, 30)}: {what}" + "".join(f"  [{mark}]" for mark in marks)


def _arguments(args: Any) -> str:
    if not isinstance(args, dict):
        return _brief(args)
    return _brief(", ".join(f"{name}={display(value, _WIDTH)}" for name, value in args.items()))


def _troubles(step: Step, limit: int | None) -> list[str]:
    lines = list(_guard_lines(step.guard, limit)) if step.guard else []
    if step.error and not (step.guard and step.guard.state is None):
        lines.append(f"error: {inline(step.error, limit)}")
    return lines


def _guard_lines(call: GuardedCall, limit: int | None) -> Iterator[str]:
    decision = word(call.decision)
    if call.shadow and decision != "allowed":
        decision = f"shadow mode, so it ran; the decision was: {decision}"
    policy = f" (policy {call.policy})" if call.policy else ""
    yield inline(
        f"gate: {decision}{policy}" + (f": {call.reason}" if call.reason else ""), limit and 4 * limit
    )
    for said in call.rules:
        if said.outcome and (said.shadow or said.outcome == "warn"):  # The others are in the gate's reason.
            yield inline(f"warning: the rule {said.rule!r}: {said.reason}", limit and 4 * limit)
    for fact in call.evidence:
        seen = "" if fact.is_check else f" was {inline(fact.seen, limit)},"
        live = f"is {inline(fact.live, limit)}" if fact.changed or fact.is_check else "is unchanged"
        yield f"  {inline(fact.resource)}{seen} {'not read again' if fact.live_at is None else live}"
    if review := call.review:
        by = f" by {review.decided_by}" if review.decided_by else ""
        yield inline(
            f"  review {review.id}: {review.state}{by}" + (f": {review.note}" if review.note else "")
        )
        if review.edited_arguments is not None:
            before, after = (inline(values, limit) for values in (review.arguments, review.edited_arguments))
            yield f"  changed by {inline(review.edited_by)} from {before} to {after}"
    for event in call.developments:
        by, detail = f" by {event.by}" if event.by else "", f": {event.detail}" if event.detail else ""
        yield inline(f"  {word(event.kind)} at {moment(event.at)}{by}{detail}", limit and 2 * limit)
    if call.action_id and call.state:
        yield inline(f"  action {call.action_id}")


def _sources(edges: Sequence[DependencyEdge]) -> str:
    by_source: dict[int, DependencyEdge] = {}
    for edge in edges:
        by_source.setdefault(edge.src_idx, edge)
    shown = [f"{idx} ({_basis(edge)})" for idx, edge in sorted(by_source.items())[-_EDGES_SHOWN:]]
    more = len(by_source) - len(shown)
    return ", ".join(shown) + (f" and {more:,} earlier" if more else "")


def _basis(edge: DependencyEdge) -> str:
    return f"{edge.grade} {inline(edge.resource or edge.value or '', 40)}".rstrip()


def _one_step(trace: Trace, graph: StepGraph, idx: int) -> Iterator[str]:
    step = graph.steps[idx]
    yield f"Step {idx} of run {inline(trace.id)}" + (
        f", {moment(step.started_at)}" if step.started_at else ""
    )
    yield f"  {_headline(step)}"
    yield from (f"  {line}" for line in _troubles(step, None))
    for title, value in (("Arguments", step.args or None), ("Result" if step.name else "Text", step.result)):
        if value is not None:
            yield f"\n{title}\n" + textwrap.indent(printable(display(value), multiline=True), "  ")
    sources = {
        source: [edge for edge in step.deps if edge.src_idx == source] for source in graph.dependencies[idx]
    }
    yield from _related("It rested on", graph, sources, graph.upstream(idx))
    users = {
        user: [edge for edge in graph.steps[user].deps if edge.src_idx == idx]
        for user in graph.dependents[idx]
    }
    yield from _related("What rests on it", graph, users, graph.downstream(idx))


def _related(
    title: str, graph: StepGraph, direct: dict[int, list[DependencyEdge]], reached: set[int]
) -> Iterator[str]:
    yield f"\n{title}"
    if not direct:
        yield "  nothing that the record shows"
    for idx, edges in sorted(direct.items()):
        yield f"{idx:>4}  {_headline(graph.steps[idx])}"
        for edge in edges:
            places = (
                f": {edge.source_path} -> {edge.target_path}" if edge.source_path and edge.target_path else ""
            )
            yield f"        {_basis(edge)}{inline(places)}"
    if further := sorted(reached - direct.keys()):
        yield f"  and through those: {', '.join(map(str, further))}"
