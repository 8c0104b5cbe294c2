"""Runs that are written as steps already: `{"steps": [...], "final_output": ...}`."""

from typing import Any

from auditcore._ingest.calls import arguments
from auditcore._ingest.documents import check_steps
from auditcore._ingest.fields import Record, amount, count, first, labels, record, sequence, word
from auditcore._model.errors import InputError, suggestion
from auditcore._model.trace import KINDS, Step, Trace

_FIELDS = ("kind", "name", "args", "result", "tokens_in", "tokens_out", "cost_usd")


def owns(body: Record) -> bool:
    items = sequence(body.get("steps"))
    return any(isinstance(item, Step) or record(item).get("kind") in (*KINDS, "llm") for item in items)


def read(bodies: list[Record]) -> list[Trace]:
    return [read_steps(body) for body in bodies]


def read_steps(body: dict[str, Any]) -> Trace:
    if not isinstance(body["steps"], list | tuple):
        raise InputError("steps is not a list")
    check_steps(len(body["steps"]))
    steps = []
    for position, item in enumerate(body["steps"]):
        try:
            steps.append(item if isinstance(item, Step) else _step(item))
        except InputError as error:
            raise InputError(f"step {position}: {error}") from None
    trace = Trace(steps, body.get("final_output"), id=word(body.get("id")) or "", task=word(body.get("task")))
    trace.labels = labels(body.get("metadata"), body.get("labels"))
    return trace


def _step(item: Any) -> Step:
    body = record(item)
    args = first(body, "args", "arguments", "input")
    if not body.keys() & _FIELDS or ("kind" not in body and (args or body.keys() & {"type", "tool", "role"})):
        raise InputError(f"not a step: it has no kind; {suggestion('', (*KINDS, 'llm'))}")
    if body.get("kind") == "tool_call" and not word(body.get("name")):
        raise InputError("a tool call has no name")
    return Step(
        word(body.get("kind")) or "message",
        word(body.get("name")),
        arguments(args),
        body.get("result"),
        count(body.get("tokens_in")),
        count(body.get("tokens_out")),
        amount(body.get("cost_usd")),
        agent=word(body.get("agent")) or "agent",
        status=word(body.get("status")) or "ok",
        model=word(body.get("model")),
    )
