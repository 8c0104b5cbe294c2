"""The Agent Trajectory Interchange Format, which Harbor writes."""

from collections.abc import Iterator

from auditcore._ingest.calls import Result
from auditcore._ingest.fields import (
    Record,
    amount,
    count,
    dig,
    first,
    labels,
    record,
    records,
    timestamp,
    word,
)
from auditcore._ingest.messages.chat import read_message
from auditcore._ingest.messages.content import result_value
from auditcore._ingest.messages.conversation import read_conversation
from auditcore._ingest.messages.message import Message
from auditcore._ingest.usage import Tokens, read_tokens
from auditcore._model.display import display
from auditcore._model.errors import InputError
from auditcore._model.trace import Trace, Usage

_ROLES = {"system": "system", "user": "user", "agent": "assistant"}


def owns(body: Record) -> bool:
    return "steps" in body and str(body.get("schema_version")).startswith("ATIF-")


def read(bodies: list[Record]) -> list[Trace]:
    return [_trajectory(body) for body in bodies]


def _trajectory(body: Record) -> Trace:
    if not body["schema_version"].startswith("ATIF-v1."):
        raise InputError(f"{body['schema_version']}: this auditcore reads ATIF version 1; upgrade it")
    elsewhere = [word(body.get("continued_trajectory_ref"))]
    trace = read_conversation(_messages(body, None, elsewhere))
    agent, totals = record(body.get("agent")), record(body.get("final_metrics"))
    trace.conversation, trace.name = word(body.get("session_id")), word(agent.get("name"))
    trace.id = word(body.get("trajectory_id")) or trace.conversation or ""
    described = {"agent": trace.name, "agent_version": agent.get("version"), "model": agent.get("model_name")}
    trace.labels = labels(body.get("extra"), described)
    tokens = (count(totals.get(f"total_{side}_tokens")) for side in ("prompt", "completion"))
    trace.reported_usage = Usage(next(tokens), next(tokens), amount(totals.get("total_cost_usd")))
    if files := ", ".join(filter(None, elsewhere)):
        trace.notes.append(f"Parts of this run are in other files, and are not among its steps: {files}.")
    return trace


def _messages(body: Record, inside: str | None, elsewhere: list[str | None]) -> Iterator[Message]:
    """`elsewhere` gains the paths of sub-agents' trajectories that are not embedded."""
    subagents = {word(sub.get("trajectory_id")): sub for sub in records(body.get("subagent_trajectories"))}
    for position, step in enumerate(records(body.get("steps"))):
        # A continuation repeats steps that its first file has already.
        if step.get("is_copied_context"):
            continue
        message = _message(step, record(body.get("agent")), position, inside)
        yield message
        results = records(dig(step, "observation", "results"))
        for result in results:
            call_id = word(result.get("source_call_id"))
            for reference in records(result.get("subagent_trajectory_ref")):
                if sub := subagents.pop(name := word(reference.get("trajectory_id")), None):
                    yield from _messages(sub, call_id or name, elsewhere)
                else:
                    elsewhere.append(word(first(reference, "trajectory_path", "session_id")))
            yield from _observed(
                result_value(result.get("content")), call_id, message, is_sole=len(results) == 1
            )
    for name, sub in subagents.items():
        yield from _messages(sub, name, elsewhere)


def _message(step: Record, agent: Record, position: int, inside: str | None) -> Message:
    try:
        if (role := _ROLES.get(str(step.get("source")))) is None:
            raise InputError(f"the source is {display(step.get('source'), 40)}, not system, user or agent")
        message = read_message(
            {"role": role, "content": step.get("message"), "tool_calls": step.get("tool_calls")}
        )
    except InputError as error:
        raise InputError(f"step {position + 1}: {error}") from None
    message.at, message.inside = timestamp(step.get("timestamp")), inside
    message.position = None if inside else position
    if role == "assistant":
        metrics = record(step.get("metrics"))
        message.name = word(agent.get("name")) if inside else None
        message.model = word(step.get("model_name") or agent.get("model_name"))
        without_model = step.get("llm_call_count") == 0
        message.tokens = (
            Tokens(0, 0, cost_usd=0.0)
            if without_model
            else read_tokens(record(metrics.get("extra")) | metrics)
        )
    return message


def _observed(value: object, call_id: str | None, cause: Message, *, is_sole: bool) -> Iterator[Message]:
    """Output that names no call belongs to the step's only call, or else is the environment speaking."""
    if call_id is None and len(cause.calls) == 1 and is_sole and value is not None:
        call_id = cause.calls[0].id
    if call_id:
        yield Message("tool", results=[Result(value, call_id)], position=cause.position, inside=cause.inside)
    elif value:
        role = "system" if cause.role == "system" else "user"
        yield Message(role, display(value), "environment", position=cause.position, inside=cause.inside)
