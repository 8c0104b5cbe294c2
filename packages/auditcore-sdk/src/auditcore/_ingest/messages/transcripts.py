"""Message lists, bare or inside the record that a harness wrote around one conversation."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from auditcore._ingest.documents import embedded
from auditcore._ingest.fields import Record, amount, dig, first, labels, record, sequence, timestamp, word
from auditcore._ingest.messages.chat import is_message, is_message_list, read_message, read_messages
from auditcore._ingest.messages.conversation import read_conversation
from auditcore._ingest.messages.dialects import dialect, instructions, model_of, reply_in, usage_of
from auditcore._ingest.messages.message import Message
from auditcore._ingest.messages.message_log import message_log
from auditcore._model.trace import Trace

_DEPTH = 8
_REQUEST_KEYS = frozenset(
    "messages all_messages input_messages traj trajectory history conversation input contents prompt".split()  # noqa: SIM905
)
_REPLY_KEYS = frozenset(
    "output outputs output_messages response completion choices candidates result "  # noqa: SIM905
    "new_items new_messages".split()
)

_ONE_RESPONSE = frozenset(("candidates", "stopReason", "finishReason"))


class _Found(NamedTuple):
    path: tuple[str, ...]
    items: list[Any]
    holder: Record


def read(document: Any, is_other: Callable[[Record], bool]) -> tuple[list[Trace], list[Any]]:
    """The runs, and the messages that they were read from. Records of other formats are not entered."""
    if is_message(body := record(document)):
        document = [body]
    if sessions := message_log(sequence(document), _REPLY_KEYS):
        traces = [_session(name, items) for name, items in sessions.items()]
        return traces, [item for items in sessions.values() for item in items]
    if is_message_list(document):
        items = sequence(document)
        trace: Trace | None = _trace(read_messages(items), items)
    else:
        trace, items = _in_record(body, list(_lists(body, is_other)))
    return ([trace], items) if trace and trace.steps else ([], [])


def _trace(messages: list[Message], items: list[Any], body: Record | None = None) -> Trace:
    trace = read_conversation(messages)
    trace.format = dialect([body, *items])
    return trace


def _session(name: str | None, items: list[Any]) -> Trace:
    trace = _trace(read_messages(items), items)
    trace.id, trace.conversation = name or "", name
    return trace


def _lists(body: Record, is_other: Callable[[Record], bool], path: tuple[str, ...] = ()) -> Iterator[_Found]:
    """Each message list under `body`."""
    key, reply = reply_in(body, is_reply=not _REPLY_KEYS.isdisjoint(path))
    if reply:
        yield _Found((*path, key), reply, body)
    for name, given in body.items():
        here = (*path, name)
        value = embedded(given) if name in _REQUEST_KEYS or name in _REPLY_KEYS else given
        if name == key or (isinstance(value, dict) and is_other(value)):
            continue
        if is_message_list(value):
            yield _Found(here, sequence(value), body)
        elif _REPLY_KEYS.intersection(here) and is_message(value):
            yield _Found(here, [value], body)
        elif isinstance(value, dict) and len(here) < _DEPTH:
            yield from _lists(value, is_other, here)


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


def _in_record(body: Record, found: list[_Found]) -> tuple[Trace | None, list[Any]]:
    """The one conversation in a record: its request and, where that is kept apart, the reply."""
    requests = _likeliest([entry for entry in found if not _REPLY_KEYS.intersection(entry.path)])
    replies = _likeliest([entry for entry in found if _REPLY_KEYS.intersection(entry.path)])
    if not found or len(requests) > 1 or len(replies) > 1:
        return None, []
    _, items, request = requests[0] if requests else ((), [], record(body.get("request")) or body)
    messages, holder = read_messages(items), request
    if replies:
        _, reply, holder = replies[0]
        if not items and (prompt := word(first(request, "input", "prompt"))):
            messages = [Message("user", prompt)]
        messages, items = _joined(messages, items, reply)
    if system := instructions(request):
        messages = [read_message({"role": "system", "content": system}), *messages]
    trace = _trace(messages, items, request)
    # Bedrock keeps the usage one level above the reply, and the Vercel AI SDK above its messages.
    above = (
        [record(dig(body, *replies[0].path[:end])) for end in range(len(replies[0].path))] if replies else []
    )
    holders = [holder, *above[::-1], body]
    _add_usage(trace, holders, next(filter(None, map(model_of, [holder, request, *holders])), None))
    describe(trace, body)
    trace.labels = labels(request.get("metadata")) | trace.labels
    return trace, items


def _joined(request: list[Message], asked: list[Any], replied: list[Any]) -> tuple[list[Message], list[Any]]:
    """A reply may hold the whole conversation, or only what is new, or repeat the request's last turn."""
    reply = read_messages(replied)
    if next((message.role for message in reply if message.role != "system"), None) == "user":
        return (reply, replied) if len(reply) >= len(request) else (request, asked)
    if [(m.role, m.text, m.calls) for m in request[-len(reply) :]] == [
        (m.role, m.text, m.calls) for m in reply
    ]:
        return request, asked
    for message in reply:
        message.position = len(request) + (message.position or 0)
    return [*request, *reply], [*asked, *replied]


def _add_usage(trace: Trace, holders: list[Record], model: str | None) -> None:
    turns = [step for step in trace.steps if step.kind == "decision"]
    holder = next((holder for holder in holders if usage_of(holder).known), {})
    tokens = usage_of(holder)
    if tokens.known:
        trace.reported_usage = tokens.as_total(word(dig(holder, "usage", "model")) or model)
        if len(turns) > 1 and (
            holder.get("object") in ("response", "chat.completion") or holder.keys() & _ONE_RESPONSE
        ):
            trace.notes.append("The usage is that of one response, and may leave out earlier model calls.")
    for turn in turns:
        turn.model = turn.model or model


def describe(trace: Trace, body: Record) -> None:
    """Take the id, task, outcome and labels from the record around a conversation."""
    trace.labels |= labels(body.get("metadata"), body.get("labels"))
    trace.id = word(first(body, "id", "run_id", "trace_id")) or trace.id
    trace.task = word(first(body, "task_id", "instance_id", "question_id", "task"))
    trace.conversation = word(first(body, "conversation_id", "thread_id", "session_id")) or trace.conversation
    trace.started_at = timestamp(first(body, "start_time", "started_at", "created_at", "timestamp"))
    reward = amount(body.get("reward", dig(body, "reward_info", "reward")))
    if isinstance(passed := first(body, "passed", "success"), bool):
        trace.passed = passed
    elif reward is not None:
        trace.passed = reward >= 1 - 1e-6
