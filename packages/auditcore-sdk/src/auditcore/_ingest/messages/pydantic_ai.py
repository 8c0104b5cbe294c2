"""The message history of pydantic-ai, as `all_messages_json()` writes it."""

from collections.abc import Iterator
from typing import Any

from auditcore._ingest.calls import Result
from auditcore._ingest.documents import place
from auditcore._ingest.fields import Record, first, labels, record, records, sequence, timestamp, word
from auditcore._ingest.messages.content import read_call
from auditcore._ingest.messages.conversation import read_conversation
from auditcore._ingest.messages.message import Message
from auditcore._ingest.usage import read_tokens
from auditcore._model.display import display
from auditcore._model.errors import InputError
from auditcore._model.trace import Trace


def owns(body: Record) -> bool:
    return body.get("kind") in ("request", "response") and isinstance(body.get("parts"), list)


def read(items: list[Any]) -> list[Trace]:
    messages: list[Message] = []
    instructions: dict[str | None, None] = {}
    bodies = [(position, body) for position, body in enumerate(map(record, items)) if owns(body)]
    run_id = None
    for position, body in bodies:
        in_same_run, run_id = body.get("run_id") == run_id, body.get("run_id")
        instructions[word(body.get("instructions"))] = None
        try:
            said = [_response(body)] if body["kind"] == "response" else list(_request(body, in_same_run))
        except InputError as error:
            raise InputError(f"{place(items, position)}: {error}") from None
        for message in said:
            message.position, message.at = position, message.at or timestamp(body.get("timestamp"))
        messages += said
    trace = read_conversation([*(Message("system", text) for text in instructions), *messages])
    last = bodies[-1][1]
    trace.id, trace.conversation = word(last.get("run_id")) or "", word(last.get("conversation_id"))
    trace.labels = labels(*(body.get("metadata") for _, body in bodies))
    return [trace] if trace.steps else []


def _is_answer(part: Record) -> bool:
    """Structured output is asked for as a tool, but is the model's answer and calls nothing."""
    if "tool_kind" in part:
        return bool(part["tool_kind"] == "output")
    return str(part.get("tool_name")).startswith("final_result")


def _request(body: Record, in_same_run: bool) -> Iterator[Message]:
    """What a tool returns beside its result, such as a picture, is sent as a prompt. No user said it."""
    from_tools = in_same_run and any(
        part.get("part_kind") == "tool-return" and not _is_answer(part) for part in records(body["parts"])
    )
    for part in records(body["parts"]):
        kind, content, at = part.get("part_kind"), part.get("content"), timestamp(part.get("timestamp"))
        if kind == "system-prompt":
            yield Message("system", word(content))
        elif kind == "user-prompt":
            pieces = sequence(content) or [content]
            texts = (
                piece if isinstance(piece, str) else f"[{record(piece).get('kind')}]" for piece in pieces
            )
            yield Message("user", "\n".join(texts), "pydantic-ai" if from_tools else None, at=at)
        elif kind in ("retry-prompt", "retry-feedback") and (not part.get("tool_name") or _is_answer(part)):
            yield Message("user", display(content), "pydantic-ai", at=at)
        elif kind in ("tool-return", "retry-prompt"):
            yield Message("tool", results=[] if _is_answer(part) else [_result(part)], at=at)
        else:
            _refuse_call(part)


def _response(body: Record) -> Message:
    message = Message(
        "assistant", model=word(body.get("model_name")), provider=word(body.get("provider_name"))
    )
    # Where the provider gave no counts, pydantic-ai writes zeros.
    if (tokens := read_tokens(body.get("usage"))).input or tokens.output:
        message.tokens = tokens
    texts = []
    for part in records(body["parts"]):
        kind = part.get("part_kind")
        if kind in ("text", "speech") or (kind == "tool-call" and _is_answer(part)):
            texts.append(display(first(part, "content", "transcript", "args") or ""))
        elif kind in ("tool-call", "builtin-tool-call"):
            call = read_call(part, hosted=kind != "tool-call")
            call.id = word(part.get("tool_call_id"))
            message.calls.append(call)
        elif kind == "builtin-tool-return":
            message.results.append(_result(part))
        else:
            _refuse_call(part)
    message.text = "\n".join(filter(None, texts)) or None
    return message


def _result(part: Record) -> Result:
    failed = part["part_kind"] == "retry-prompt" or part.get("outcome") not in (None, "success")
    return Result(
        part.get("content"), word(part.get("tool_call_id")), word(part.get("tool_name")), failed or None
    )


def _refuse_call(part: Record) -> None:
    if part.get("tool_name"):
        raise InputError(
            f"a part of kind {part.get('part_kind')!r} names a tool, in a form that is not known"
        )
