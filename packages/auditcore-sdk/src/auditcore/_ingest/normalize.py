"""What an agent under test returns, as a `Trace` whose steps count as tracediff's do."""

from dataclasses import replace
from typing import Any

from auditcore._ingest.documents import check_depth
from auditcore._ingest.fields import record, word
from auditcore._ingest.formats import NoSteps, read_document
from auditcore._ingest.steps import read_steps
from auditcore._ingest.usage import read_tokens
from auditcore._model.display import display
from auditcore._model.errors import InputError
from auditcore._model.pricing import fill_costs
from auditcore._model.trace import Step, Trace, Usage


def normalize_trace(obj: Any) -> Trace:
    """A `Trace` from a `Trace`, `{"steps", "final_output"}`, `{"messages", "usage"}` or a message list.

    Of a message list it keeps the assistant's texts and the tool calls. `usage` adds one model step.
    The `Trace` may also be tracediff's.
    """
    return _normalized(obj, keep_user=False)


def trace_with_user(obj: Any) -> Trace:
    """As `normalize_trace`, but a message list also keeps what the user said."""
    return _normalized(obj, keep_user=True)


def _normalized(obj: Any, keep_user: bool) -> Trace:
    if isinstance(obj, Trace):
        return _priced(obj)
    if any(kind.__module__ == "tracediff.trace" and kind.__name__ == "Trace" for kind in type(obj).__mro__):
        return _priced(_from_tracediff(obj))
    body = record(obj)
    if "steps" in body:
        return _priced(read_steps(body))
    if body.get("messages", obj) == []:
        return Trace(final_output=body.get("final_output"))
    check_depth(obj)
    try:
        whole, *others = read_document(obj, "the trace")
    except NoSteps:
        raise InputError(
            'not a trace: expected a Trace, {"steps": [...]}, {"messages": [...]} or a list of messages, '
            f"got {type(obj).__name__} {display(obj, 80)}"
        ) from None
    if others:
        raise InputError(f"expected one run, got {len(others) + 1}")
    steps = _without_silent_steps(whole.steps, keep_user)
    if usage := record(body.get("usage")):
        model = word(usage.get("model"))
        steps.append(Step("llm", model, model=model))
        read_tokens(usage).put_on(steps[-1])
    output = body.get("final_output", whole.final_output)
    attrs = whole.attrs | {"abridged": True}
    return fill_costs(
        replace(whole, steps=steps, final_output=output, reported_usage=whole.usage, attrs=attrs)
    )


def _from_tracediff(given: Any) -> Trace:
    """It writes 0 for what it was not told, and keeps a message's role as its name and its text in `args`."""
    trace = read_steps({"steps": [vars(step) for step in given.steps], "final_output": given.final_output})
    for step in trace.steps:
        if not (step.tokens_in or step.tokens_out):
            step.tokens_in = step.tokens_out = None
        step.cost_usd = step.cost_usd or None
        if step.kind == "message":
            step.agent = step.name or step.agent
            step.result = step.args.get("content") if step.result is None else step.result
    # One step may carry the figures of the whole run.
    tokens = given.total_tokens_in, given.total_tokens_out
    trace.reported_usage = Usage(
        tokens[0] or None, tokens[1] if any(tokens) else None, given.total_cost_usd or None
    )
    return trace


def _priced(trace: Trace) -> Trace:
    """tracediff's steps have no `model`: a model step is named after it."""
    for step in trace.steps:
        if step.kind == "decision" and step.tokens_in is not None:
            step.model = step.model or step.name
    return fill_costs(trace)


def _without_silent_steps(steps: list[Step], keep_user: bool) -> list[Step]:
    """Calls of one turn still share a `turn`: the first step that is kept of it."""
    kept: list[Step] = []
    turns: dict[int | None, int] = {}
    for step in steps:
        if step.kind == "decision" and step.result:
            turns[step.idx] = len(kept)
            kept.append(Step("message", result=step.result, agent=step.agent))
        elif step.kind == "message" and keep_user and step.parent is None:
            kept.append(Step("message", result=step.result, agent="user"))
        elif step.kind == "tool_call":
            turn = None if step.turn is None else turns.setdefault(step.turn, len(kept))
            kept.append(replace(step, idx=len(kept), turn=turn, exec_preds=None, parent=None, deps=[]))
    return kept
