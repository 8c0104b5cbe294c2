"""Streams of the Claude Agent SDK, and the session transcripts that Claude Code keeps."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple
from typing import Any

from auditcore._ingest.documents import place
from auditcore._ingest.fields import Record, amount, dig, first, record, records, timestamp, word
from auditcore._ingest.messages.chat import read_message
from auditcore._ingest.messages.conversation import read_conversation
from auditcore._ingest.messages.message import Message
from auditcore._ingest.usage import read_tokens
from auditcore._model.errors import InputError
from auditcore._model.trace import Trace, Usage

_SPEAKERS = ("user", "assistant")
_NOTICES = ("system", "result", "progress", "stream_event", "attachment", "tool_progress")


def owns(line: Record) -> bool:
    if line.get("type") in _SPEAKERS:
        return _is_message(line)
    return line.get("type") in _NOTICES and not line.keys().isdisjoint(("uuid", "session_id", "sessionId"))


def read(lines: list[Any]) -> list[Trace]:
    if not any(line.get("type") in _SPEAKERS and _is_message(line) for line in records(lines)):
        return []
    messages: dict[str, list[Message]] = defaultdict(list)
    results: dict[str, list[Record]] = defaultdict(list)
    seen = set()
    session = ""
    for position, line in enumerate(map(record, lines)):
        session = word(first(line, "session_id", "sessionId")) or session
        if line.get("type") == "result":
            results[session].append(line)
        # A sub-agent's lines are also reported as progress of the call that started it.
        inner = record(dig(line, "data", "message")) if line.get("type") == "progress" else line
        key = (session, word(inner.get("uuid")) or position)
        if _is_message(inner) and key not in seen:
            seen.add(key)
            try:
                messages[session].append(_message(inner, line, position))
            except InputError as error:
                raise InputError(f"{place(lines, position)}: {error}") from None
    if len(messages) > 1 and "" in messages:
        opening = messages.pop("")
        next(iter(messages.values()))[:0] = opening
    return [_trace(session, said, results[session]) for session, said in messages.items()]


def _is_message(line: Record) -> bool:
    body = record(line.get("message"))
    return "content" in body and body.get("role", line.get("type")) in _SPEAKERS


def _message(line: Record, outer: Record, position: int) -> Message:
    body = record(line["message"])
    message = read_message({"role": line.get("type"), **body})
    message.position, message.at = position, timestamp(line.get("timestamp"))
    message.inside = word(first(outer, "parent_tool_use_id", "parentToolUseID"))
    if message.inside is None and line.get("isSidechain"):
        message.inside = word(line.get("agentId")) or "sidechain"
    if message.role == "assistant":
        message.turn_id = word(body.get("id"))
        message.name = word(first(line, "subagent_type", "agentId"))
        # A stream's line is written before its turn ends, so its output count is only a placeholder.
        if "session_id" in line and not body.get("stop_reason"):
            message.tokens = message.tokens._replace(output=None)
    elif line.get("isMeta") and not message.results:
        message.role = "system"
    return message


def _trace(session: str, messages: list[Message], results: list[Record]) -> Trace:
    trace = read_conversation(messages)
    trace.id, trace.conversation = session, session or None
    if results:
        last = results[-1]
        trace.final_output = last.get("result")
        trace.reported_usage = _usage(results)
        if last.get("is_error"):
            trace.status, trace.error = "error", word(first(last, "result", "subtype"))
    return trace


def _usage(results: list[Record]) -> Usage:
    """Each query reports its own totals, except that within one process they keep running."""
    totals: list[Usage] = []
    for line in results:
        own = read_tokens(line.get("usage"))
        # Only `modelUsage` includes sub-agents.
        models = [read_tokens(usage) for usage in record(line.get("modelUsage")).values()]
        tokens_in, tokens_out = (_sum([part[side] for part in models or [own]]) for side in (0, 1))
        if totals and models and (tokens_in or 0) >= (totals[-1].input_tokens or 0) + (own.input or 0):
            totals.pop()
        totals.append(Usage(tokens_in, tokens_out, amount(line.get("total_cost_usd"))))
    return Usage(*map(_sum, zip(*map(astuple, totals), strict=True)))


def _sum(parts: Sequence[Any]) -> Any:
    return None if None in parts else sum(parts)
