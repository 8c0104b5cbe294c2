"""A stored result as the answer to today's call.

A `ToolMessage` or a `Command` names the call that it first answered, and comes out of the log as plain data.
For the same reason, two reads that return one are compared without its ids.
"""

from dataclasses import fields, replace
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage, messages_from_dict
from langgraph.types import Command

from auditcore.adapter import compare_by
from auditcore_langgraph._messages import role

_COMMAND_KEYS = {field.name for field in fields(Command)}
_IDS = ("id", "tool_call_id")
_MESSAGE_KEYS = {"type", "content", "additional_kwargs", "response_metadata"}


def as_answer(result: Any, call_id: str | None) -> Any:
    """Any other result, and one that answers this call already, is returned as it is."""
    if _is_stored_answer(result) or (type(result) is list and result and all(map(_is_stored_answer, result))):
        result = _revived(result)
    messages = _tool_messages(result)
    if not (call_id and messages) or any(message.tool_call_id == call_id for message in messages):
        return result
    # Under its old id, it would take the first answer's place in the history.
    return _swapped(
        result, messages[-1], messages[-1].model_copy(update={"tool_call_id": call_id, "id": None})
    )


def with_notice(result: Any, notice: str, call_id: str) -> Any:
    for message in _tool_messages(result):
        if message.tool_call_id == call_id:
            said = message.content
            content = (
                f"{notice}\n{said}" if isinstance(said, str) else [{"type": "text", "text": notice}, *said]
            )
            result = _swapped(result, message, message.model_copy(update={"content": content}))
    return result


def _is_stored_answer(value: Any) -> bool:
    return type(value) is dict and (
        value.keys() == _COMMAND_KEYS or (value.keys() >= _MESSAGE_KEYS and value["type"] == "tool")
    )


def _revived(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_revived, value))
    if type(value) is not dict:
        return value
    if value.keys() >= _MESSAGE_KEYS:
        return messages_from_dict([{"type": value["type"], "data": value}])[0]
    revived = {key: _revived(item) for key, item in value.items()}
    return Command(**revived) if revived.keys() == _COMMAND_KEYS else revived


def _tool_messages(answer: Any) -> list[ToolMessage]:
    if isinstance(answer, Command):
        update = answer.update
        return _tool_messages(list(update.values()) if isinstance(update, dict) else update)
    if type(answer) is list:
        return [message for item in answer for message in _tool_messages(item)]
    return [answer] if isinstance(answer, ToolMessage) else []


def _swapped(value: Any, old: ToolMessage, new: ToolMessage) -> Any:
    if isinstance(value, Command):
        return replace(value, update=_swapped(value.update, old, new))
    if isinstance(value, dict):
        return {key: _swapped(item, old, new) for key, item in value.items()}
    if type(value) is list:
        return [_swapped(item, old, new) for item in value]
    return new if value is old else value


def _content(value: Any) -> Any:
    """LangChain gives each content block a new id that begins with "lc_"."""
    if isinstance(value, BaseMessage):
        return _content({key: getattr(value, key, None) for key in ("content", "artifact", "status")})
    if isinstance(value, Command):
        return _content({field.name: getattr(value, field.name) for field in fields(Command)})
    if isinstance(value, dict):
        ids = _IDS if role(value) == "tool" else ["id"] if str(value.get("id")).startswith("lc_") else []
        return {key: _content(item) for key, item in value.items() if key not in ids}
    return [_content(item) for item in value] if type(value) in (list, tuple) else value


compare_by(BaseMessage, _content)
compare_by(Command, _content)
