"""LangChain's messages as plain data, without the history that earlier steps already hold."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages
from langgraph.types import Command, Overwrite, Send
from pydantic import BaseModel

_SCALARS = frozenset({str, int, float, bool, type(None)})
_ROLES = {"user": "human", "assistant": "ai", "developer": "system"}
_TYPES = ("human", "ai", "system", "tool")
_LEVELS_SEARCHED = 4


def fields(state: Any) -> Mapping[str, Any]:
    """The keys of a dict, dataclass or pydantic state. Any other value has none."""
    if isinstance(state, Mapping):
        return state
    if isinstance(state, BaseModel) and not isinstance(state, BaseMessage):
        return vars(state)
    if is_dataclass(state):
        return {name: getattr(state, name, None) for name in state.__dataclass_fields__}
    return {}


def role(item: Any) -> str | None:
    """One of human, ai, system and tool for a message in any of its spellings, else None."""
    if isinstance(item, BaseMessage):
        name = "ai" if isinstance(item, AIMessage) else getattr(item, "role", item.type)
    elif isinstance(item, dict) and "content" in item:
        name = item.get("role") or item.get("type")
    elif isinstance(item, tuple) and len(item) == 2:
        name = item[0]
    else:
        return None
    return known if isinstance(name, str) and (known := _ROLES.get(name, name)) in _TYPES else None


def is_history(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and role(value[-1]) is not None


def since_last_answer(history: list[Any]) -> list[Any]:
    """The messages after the model's last one; or that one, if it ends the list."""
    last = next((i for i in range(len(history) - 1, -1, -1) if role(history[i]) == "ai"), -1)
    return history[last + 1 :] or history[-1:]


def text_of(message: Any) -> Any:
    if isinstance(message, BaseMessage):
        return str(message.text) or message.content
    return message if isinstance(message, str) else message["content" if isinstance(message, dict) else 1]


def is_tool_request(payload: Any) -> bool:
    """Whether it is what an agent sends to its tool node."""
    if isinstance(payload, list) and payload:
        payload = payload[-1]
    return isinstance(payload, dict) and (
        payload.get("type") == "tool_call" or ("tool_call" in payload and "__type" in payload)
    )


def plain(value: Any, *, recent: bool = False, levels: int = _LEVELS_SEARCHED) -> Any:
    """`value` with its messages as small dicts. With `recent`, each history is cut to its new end."""
    if type(value) in _SCALARS or not levels:
        return value
    if isinstance(value, BaseMessage):
        return _plain_message(value)
    if isinstance(value, list):
        items = since_last_answer(value) if recent and is_history(value) else value
        return [plain(item, recent=recent, levels=levels - 1) for item in items]
    if isinstance(value, Overwrite):
        return plain(value.value, recent=recent, levels=levels)
    if isinstance(value, Command):
        value = {"update": value.update, "goto": value.goto}
    elif isinstance(value, Send):
        return value.node
    elif not isinstance(value, dict):
        if not any(map(is_history, fields(value).values())):
            return value
        value = fields(value)
    return {key: plain(item, recent=recent, levels=levels - 1) for key, item in dict.items(value)}


def _plain_message(message: BaseMessage) -> dict[str, Any]:
    made: dict[str, Any] = {"type": role(message) or message.type, "content": message.content}
    if calls := getattr(message, "tool_calls", None):
        made["tool_calls"] = [{key: call[key] for key in ("name", "args", "id")} for call in calls]
    if call_id := getattr(message, "tool_call_id", None):
        made["tool_call_id"] = call_id
    return made


class Recorded:
    """The messages that are steps of a run. A node's update names them by type alone: stored again there,
    a value that the model made up would seem to have come from the node."""

    def __init__(self) -> None:
        self._by_id: dict[str | None, dict[str, Any]] = {}

    def add(self, message: BaseMessage) -> None:
        self._by_id[_id_of(message)] = _plain_message(message)

    def plain(self, value: Any) -> Any:
        if isinstance(value, list) and is_history(value):
            return [self.plain(item) for item in value]
        made = plain(value)
        if isinstance(value, BaseMessage) and self._by_id.get(_id_of(value)) == made:
            return {"type": made["type"]}
        return made


def _id_of(message: BaseMessage) -> str | None:
    return getattr(message, "tool_call_id", message.id)


def restored(value: Any) -> Any:
    """The reverse of `plain`, for messages."""
    if isinstance(value, list):
        return [restored(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "role" not in value and role(value):
        with suppress(KeyError, ValueError):  # It may be the app's own data, and only look like one.
            return convert_to_messages([value])[0]
    return {key: restored(item) for key, item in value.items()}


def said_by_user(given: Any) -> Iterator[tuple[str | None, Any]]:
    """The text of each new user message in an app's input, with the state key that holds it."""
    keyed: Mapping[Any, Any] = {None: given} if isinstance(given, list) or role(given) else fields(given)
    for key, value in keyed.items():
        items = value if isinstance(value, list) else [value]
        for item in since_last_answer(items) if key == "messages" or is_history(items) else ():
            if isinstance(item, str) or role(item) == "human":
                yield key, text_of(item)


def final_output(output: Any) -> Any:
    """A chat's last message stands for its history, and for the whole state if that holds nothing else."""
    if isinstance(output, BaseMessage):
        return text_of(output)
    if is_history(output):
        return text_of(output[-1])
    state = fields(output)
    if not any(map(is_history, state.values())):
        return plain(output)
    brief = {key: text_of(value[-1]) if is_history(value) else plain(value) for key, value in state.items()}
    return next(iter(brief.values())) if len(brief) == 1 else brief
