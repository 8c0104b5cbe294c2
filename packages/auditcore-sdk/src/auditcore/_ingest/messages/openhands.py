"""Trajectories of OpenHands: a list of actions and observations."""

from typing import Any

from auditcore._ingest.calls import Call, Result
from auditcore._ingest.documents import place
from auditcore._ingest.fields import Record, amount, dig, record, records, timestamp, word
from auditcore._ingest.messages.chat import read_message
from auditcore._ingest.messages.conversation import read_conversation
from auditcore._ingest.messages.dialects import reply_in, usage_of
from auditcore._ingest.messages.message import Message
from auditcore._ingest.usage import read_tokens
from auditcore._model.errors import InputError
from auditcore._model.trace import Trace, Usage

# Actions that steer the session, and are no work of the agent's.
_CONTROL = (
    *("null", "start", "pause", "resume", "stop", "change_agent_state", "recall", "loop_recovery"),
    *("condensation", "condensation_request"),
)


def owns(event: Record) -> bool:
    if event.get("source") not in ("agent", "user", "environment"):
        return False
    return (isinstance(event.get("action"), str) and "args" in event) or (
        isinstance(event.get("observation"), str) and "extras" in event
    )


def read(items: list[Any]) -> list[Trace]:
    messages = []
    call_ids: dict[str | None, str | None] = {}
    for position, event in enumerate(map(record, items)):
        if not owns(event):
            continue
        try:
            message = _action(event) if "action" in event else _observation(event, call_ids)
        except InputError as error:
            raise InputError(f"{place(items, position)}: {error}") from None
        if message:
            call_ids |= {word(event.get("id")): call.id for call in message.calls}
            message.position, message.at = position, timestamp(event.get("timestamp"))
            messages.append(message)
    trace = read_conversation(messages)
    newest_first = list(filter(owns, records(items)[::-1]))
    # A turn without calls has no usage of its own, but actions carry the running totals.
    metrics = next((event["llm_metrics"] for event in newest_first if event.get("llm_metrics")), None)
    if (total := read_tokens(dig(metrics, "accumulated_token_usage"))).input:
        trace.reported_usage = Usage(
            total.input, total.output, amount(dig(metrics, "accumulated_cost")) or None
        )
    last = newest_first[0].get("extras")
    if dig(last, "agent_state") == "error":
        trace.status, trace.error = "error", word(dig(last, "reason"))
    return [trace] if trace.steps else []


def _action(event: Record) -> Message | None:
    kind, args = event["action"], record(event.get("args"))
    role = "assistant" if event["source"] == "agent" else "user"
    if kind in _CONTROL:
        return None
    if kind in ("system", "message"):
        return Message(
            "system" if kind == "system" else role, word(args.get("content") or event.get("message"))
        )
    if metadata := record(event.get("tool_call_metadata")):
        return _requested(metadata, args)
    # Without function calling, the action is all that is known of the call.
    call = Call(kind, {key: value for key, value in args.items() if key != "thought"}, word(event.get("id")))
    return Message(role, word(args.get("thought")), calls=[call])


def _requested(metadata: Record, args: Record) -> Message:
    """Each action repeats the whole response that asked for it, with that response's other calls."""
    response = record(metadata.get("model_response"))
    call_id = word(metadata.get("tool_call_id"))
    _, reply = reply_in(response, is_reply=True)
    message = read_message(reply[0]) if reply else Message("assistant")
    if message.calls and message.calls[0].id != call_id:
        message.text = None
    turn_id = f"{response.get('id')} {message.calls[0].id if message.calls else call_id}"
    own = [call for call in message.calls if call.id == call_id][:1]
    message.calls = own or [Call(word(metadata.get("function_name")), args, call_id)]
    message.turn_id, message.model, message.tokens = turn_id, word(response.get("model")), usage_of(response)
    return message


def _observation(event: Record, call_ids: dict[str | None, str | None]) -> Message | None:
    call_id = word(dig(event, "tool_call_metadata", "tool_call_id")) or call_ids.get(word(event.get("cause")))
    if call_id is None or event["observation"] in ("null", "agent_state_changed"):
        return None
    failed = event["observation"] in ("error", "user_rejected") or event.get("success") is False
    return Message("tool", results=[Result(event.get("content"), call_id, failed=failed or None)])
