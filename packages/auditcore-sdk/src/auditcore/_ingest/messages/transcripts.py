"""Message lists, bare or inside whatever record a harness wrote around them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from auditcore._ingest.documents import embedded
from auditcore._ingest.fields import Record, amount, dig, first, record, records, sequence, timestamp, word
from auditcore._ingest.messages.conversation import read_conversation
from auditcore._ingest.messages.message import (
    Message,
    is_message,
    is_message_list,
    read_message,
    read_messages,
)
from auditcore._ingest.messages.message_log import message_log
from auditcore._ingest.usage import read_tokens
from auditcore._model.trace import Trace

_DEPTH = 4
_REQUEST_KEYS = frozenset(
    "messages all_messages input_messages traj trajectory history conversation input contents prompt".split()  # noqa: SIM905
)
_REPLY_KEYS = frozenset(
    "output outputs output_messages response completion choices result new_items new_messages".split()  # noqa: SIM905
)


class _Found(NamedTuple):
    path: tuple[str, ...]
    items: list[Any]
    holder: Record


def read(document: Any) -> list[Trace] | None:
    body = record(document)
    if "traj" in body and "task_id" in body and (is_message_list(body["traj"]) or not body["traj"]):
        return [_tau_bench(body)]
    if is_message(body):
        document = [body]
    if sessions := message_log(sequence(document), _REPLY_KEYS):
        return [_session(name, items) for name, items in sessions.items()]
    if is_message_list(document):
        trace: Trace | None = _trace(read_messages(sequence(document)), sequence(document))
    else:
        trace = _in_record(body)
    return [trace] if trace and trace.steps else None


def _trace(messages: list[Message], items: list[Any]) -> Trace:
    trace = read_conversation(messages)
    trace.format = _dialect(items)
    return trace


def _session(name: str | None, items: list[Any]) -> Trace:
    trace = _trace(read_messages(items), items)
    trace.id, trace.conversation = name or "", name
    return trace


def _dialect(items: list[Any]) -> str:
    for item in map(record, items):
        if (
            "lc" in item
            or item.get("type") in ("human", "ai")
            or "additional_kwargs" in (record(item.get("data")) or item)
        ):
            return "langchain"
        kinds = {word(part.get("type")) or "" for part in (item, *records(item.get("content")))}
        if "stop_reason" in item or any(kind.endswith(("tool_use", "tool_result")) for kind in kinds):
            return "anthropic-messages"
        if any(kind.endswith(("_call", "_call_output", "put_text")) for kind in kinds):
            return "openai-responses"
    return "openai-chat"


def _tau_bench(body: Record) -> Trace:
    trace = _described(read_conversation(read_messages(sequence(body["traj"]))), body)
    trace.format = "tau-bench"
    trial = word(body.get("trial"))
    trace.id = trace.id or f"task-{trace.task}" + (f"-trial-{trial}" if trial else "")
    if error := word(dig(body, "info", "error")):
        trace.status, trace.error = "error", error
    return trace


def _lists(body: Record, path: tuple[str, ...] = ()) -> Iterator[_Found]:
    """Each message list under `body`."""
    for key, given in body.items():
        here = (*path, key)
        value = embedded(given) if key in _REQUEST_KEYS else given
        if key == "choices" and records(value):
            value = record(records(value)[0].get("message"))
        if is_message_list(value):
            yield _Found(here, sequence(value), body)
        elif _REPLY_KEYS.intersection(here) and is_message(value):
            yield _Found(here, [value], body)
        elif isinstance(value, dict) and len(here) < _DEPTH:
            yield from _lists(value, here)


def _likeliest(found: list[_Found]) -> list[_Found]:
    """Several remain where the record is a table of runs. Lists under known keys are views of one run."""
    known = [entry for entry in found if entry.path[-1] in _REQUEST_KEYS or entry.path[-1] in _REPLY_KEYS]
    if not known:
        return found
    # Under whatever key, a list that goes on from a known one is the fuller view.
    openings = {entry.path[:-1]: entry.items for entry in known}
    known += [
        entry for entry in found if (start := openings.get(entry.path[:-1])) and _extends(entry.items, start)
    ]
    depth = min(len(entry.path) for entry in known)
    outermost = sorted(
        (entry for entry in known if len(entry.path) == depth), key=lambda entry: len(entry.items)
    )
    return list({entry.path[:-1]: entry for entry in outermost}.values())


def _extends(items: list[Any], start: list[Any]) -> bool:
    return len(items) > len(start) and items[: len(start)] == start


def _in_record(body: Record) -> Trace | None:
    """The one conversation in a record: its request and, where that is kept apart, the reply."""
    found = list(_lists(body))
    requests = _likeliest([entry for entry in found if not _REPLY_KEYS.intersection(entry.path)])
    replies = _likeliest([entry for entry in found if _REPLY_KEYS.intersection(entry.path)])
    if not found or len(requests) > 1 or len(replies) > 1:
        return None
    _, items, request = requests[0] if requests else ((), [], record(body.get("request")) or body)
    messages, holder = read_messages(items), request
    if replies:
        _, reply, holder = replies[0]
        if not items and (prompt := word(first(request, "input", "prompt"))):
            messages = [Message("user", prompt)]
        messages, items = _joined(messages, read_messages(reply)), [*items, *reply]
    if instructions := first(request, "system", "instructions"):
        messages = [read_message({"role": "system", "content": instructions}), *messages]
    trace = _trace(messages, items)
    _add_usage(
        trace, holder if holder.get("usage") else body, word(holder.get("model") or request.get("model"))
    )
    return _described(trace, body)


def _joined(request: list[Message], reply: list[Message]) -> list[Message]:
    """A reply may hold the whole conversation, or only what is new, or repeat the request's last turn."""
    if next((message.role for message in reply if message.role != "system"), None) == "user":
        return reply if len(reply) >= len(request) else request
    if [(m.role, m.text, m.calls) for m in request[-len(reply) :]] == [
        (m.role, m.text, m.calls) for m in reply
    ]:
        return request
    for message in reply:
        message.position = len(request) + (message.position or 0)
    return [*request, *reply]


def _add_usage(trace: Trace, holder: Record, model: str | None) -> None:
    turns = [step for step in trace.steps if step.kind == "decision"]
    tokens = read_tokens(holder.get("usage"))
    if tokens.known:
        trace.reported_usage = tokens.as_total(word(dig(holder, "usage", "model")) or model)
        if len(turns) > 1 and holder.get("object") in ("response", "chat.completion"):
            trace.notes.append("The usage is that of one response, and may leave out earlier model calls.")
    for turn in turns:
        turn.model = turn.model or model


def _described(trace: Trace, body: Record) -> Trace:
    trace.id = word(first(body, "id", "run_id", "trace_id")) or ""
    trace.task = word(first(body, "task_id", "instance_id", "question_id", "task"))
    trace.conversation = word(first(body, "conversation_id", "thread_id", "session_id"))
    trace.started_at = timestamp(first(body, "start_time", "started_at", "created_at", "timestamp"))
    reward = amount(body.get("reward", dig(body, "reward_info", "reward")))
    if isinstance(passed := first(body, "passed", "success"), bool):
        trace.passed = passed
    elif reward is not None:
        trace.passed = reward >= 1 - 1e-6
    return trace
