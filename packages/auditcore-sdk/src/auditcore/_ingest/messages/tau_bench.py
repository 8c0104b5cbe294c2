"""Results of tau-bench, and simulations of tau2-bench."""

from auditcore._ingest.fields import Record, amount, dig, labels, records, sequence, timestamp, word
from auditcore._ingest.messages.chat import is_message_list, read_messages
from auditcore._ingest.messages.conversation import read_conversation
from auditcore._ingest.messages.transcripts import describe
from auditcore._ingest.usage import Tokens
from auditcore._model.errors import InputError
from auditcore._model.trace import Trace


def owns(body: Record) -> bool:
    if "traj" in body and "task_id" in body:
        return is_message_list(body["traj"]) or not body["traj"]
    return _is_simulation(body) or any(map(_is_simulation, records(body.get("simulations"))))


def _is_simulation(body: Record) -> bool:
    return "termination_reason" in body and body.keys() >= {"task_id", "messages", "reward_info"}


def read(bodies: list[Record]) -> list[Trace]:
    traces = []
    for body in bodies:
        if "traj" in body:
            traces.append(_result(body))
        else:
            traces += [_simulation(run, body) for run in records(body.get("simulations")) or [body]]
    return traces


def _result(body: Record) -> Trace:
    trace = read_conversation(read_messages(sequence(body["traj"])))
    describe(trace, body)
    trial = word(body.get("trial"))
    trace.id = trace.id or f"task-{trace.task}" + (f"-trial-{trial}" if trial else "")
    if error := word(dig(body, "info", "error")):
        trace.status, trace.error = "error", error
    return trace


def _simulation(run: Record, results: Record) -> Trace:
    if run.get("ticks") and not run.get("messages"):
        raise InputError("a full-duplex tau2-bench simulation, whose ticks are not read")
    model = word(dig(results, "info", "agent_info", "llm"))
    # The results of calls that were made together may share one item.
    items = [
        one for item in records(run.get("messages")) for one in records(item.get("tool_messages")) or [item]
    ]
    messages = read_messages(items)
    for message, item in zip(messages, items, strict=True):
        # A cost of zero means that LiteLLM has no price, except on the greeting, which no model wrote.
        if message.role == "assistant" and message.tokens.known:
            message.tokens = message.tokens._replace(cost_usd=amount(item.get("cost")) or None)
            message.model = model
        elif message.role == "assistant" and not message.position and not message.calls:
            message.tokens = Tokens(0, 0, cost_usd=0.0)
    trace = read_conversation(messages)
    describe(trace, run)
    trace.format, trace.ended_at = "tau2-bench", timestamp(run.get("end_time"))
    trace.labels |= labels(
        {"model": model, "domain": dig(results, "info", "environment_info", "domain_name")}
    )
    if (reason := word(run.get("termination_reason"))) and "error" in reason:
        trace.status, trace.error = "error", reason
    return trace
