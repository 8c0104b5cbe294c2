"""Reading the SDK's input and output items, which are dicts or models in the Responses API's shape."""

import json
from collections.abc import Iterable
from typing import Any

from auditcore.adapter import ToolRequest

_RUN_LOCALLY = {
    f"{kind}_call" for kind in ("function", "custom_tool", "computer", "local_shell", "shell", "apply_patch")
}
_BOOKKEEPING = ("type", "id", "call_id", "status", "name", "error")
_RESULTS = ("output", "outputs", "result", "results")


def field(item: Any, name: str) -> Any:
    return item.get(name) if isinstance(item, dict) else getattr(item, name, None)


def _fields(item: Any) -> dict[str, Any]:
    return item if isinstance(item, dict) else item.model_dump(exclude_none=True, warnings=False)


def is_call(item: Any) -> bool:
    kind = field(item, "type") or ""
    return kind.endswith("_call") or kind == "mcp_approval_request"


def is_function_call(item: Any) -> bool:
    return bool(field(item, "type") == "function_call")


def runs_locally(item: Any) -> bool:
    return field(item, "type") in _RUN_LOCALLY


def call_id(item: Any) -> str:
    return field(item, "call_id") or field(item, "id") or ""


def json_object(text: str) -> dict[str, Any] | None:
    """None for what the SDK cannot show to a `needs_approval` function."""

    def refuse(constant: str) -> None:
        raise ValueError(constant)

    try:
        parsed = json.loads(text, parse_constant=refuse)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None


def is_well_formed(item: Any) -> bool:
    return json_object(field(item, "arguments") or "") is not None


def request(item: Any) -> ToolRequest:
    name, namespace = field(item, "name"), field(item, "namespace")
    if namespace and namespace != name:
        name = f"{namespace}.{name}"
    if isinstance(text := field(item, "arguments"), str):
        args = json_object(text or "{}")
    else:
        args = {key: value for key, value in _fields(item).items() if key not in _BOOKKEEPING + _RESULTS}
    name = name or field(item, "type").removesuffix("_call")
    return ToolRequest(call_id(item), name, {"_raw": text} if args is None else args)


def outputs(items: Iterable[Any]) -> dict[str, Any]:
    """By call id, the latest item that answers a call."""
    return {call_id(item): item for item in items if (field(item, "type") or "").endswith("_output")}


def result(item: Any) -> Any:
    fields = _fields(item)
    return next((fields[name] for name in _RESULTS if name in fields), None)


def failure(item: Any) -> str | None:
    error = field(item, "error")
    return str(error) if error else "the tool failed" if field(item, "status") == "failed" else None


def text(output: Iterable[Any]) -> str | None:
    messages = (item for item in output if field(item, "type") == "message")
    parts = (part for message in messages for part in field(message, "content"))
    return "".join(field(part, "text") or field(part, "refusal") or "" for part in parts) or None


def content(message: Any) -> Any:
    """A message's text, or all its parts if some are not text."""
    parts = field(message, "content")
    if isinstance(parts, list) and all(field(part, "text") is not None for part in parts):
        return "\n".join(field(part, "text") for part in parts)
    return parts


def new_messages(given: str | list[Any]) -> list[Any]:
    """The messages that follow the model's last turn. What comes before them is history."""
    if isinstance(given, str):
        return [{"role": "user", "content": given}]
    start = len(given)
    while start and field(given[start - 1], "role") in ("user", "system", "developer"):
        start -= 1
    return given[start:]
