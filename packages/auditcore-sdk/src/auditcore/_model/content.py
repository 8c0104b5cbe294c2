"""The data inside a tool's content blocks."""

from collections.abc import Mapping
from typing import Any

from auditcore._model.display import json_or_text

_OF_A_TEXT_BLOCK = {"type", "text", "id", "index", "annotations", "extras", "meta", "_meta"}


def returned_data(result: Any, attrs: Mapping[str, Any] | None = None) -> Any:
    """A recorded result as the gate would have had it: out of its text blocks, and with JSON text parsed.

    `attrs` are its step's, where LangChain keeps an MCP result's structured content.
    """
    if not is_text_blocks(result):
        return json_or_text(result)
    artifact = attrs and attrs.get("artifact")
    return mcp_value(result, artifact.get("structured_content") if isinstance(artifact, dict) else None)


def is_text_blocks(result: Any) -> bool:
    return type(result) is list and bool(result) and all(map(_is_text_block, result))


def _is_text_block(item: Any) -> bool:
    """A record of the user's may have the type "text" too, but then has fields of its own."""
    is_text = type(item) is dict and item.get("type") == "text" and isinstance(item.get("text"), str)
    return is_text and item.keys() <= _OF_A_TEXT_BLOCK


def mcp_value(content: Any, structured: Any = None, output_schema: Mapping[str, Any] | None = None) -> Any:
    """What an MCP tool returned, from its result's `content` and `structuredContent`.

    Only structured content has types, and tells a list of one from its item. Without it, this is
    `unwrap_content`. Text that holds a JSON object or array is parsed either way.
    """
    if structured is None:
        return unwrap_content(content)
    if not _is_wrapper(structured, content, output_schema):
        return structured
    value = structured["result"]
    return parsed if isinstance(parsed := json_or_text(value), dict | list) else value


def _is_wrapper(structured: Any, content: Any, schema: Mapping[str, Any] | None) -> bool:
    """Structured content is an object, so servers send any other value as `{"result": value}`."""
    if not isinstance(structured, Mapping) or structured.keys() != {"result"}:
        return False
    if schema:
        if schema.get("x-fastmcp-wrap-result"):
            return True
        # The Python SDK calls its wrapper "<function>Output".
        if set(schema.get("properties", ())) != {"result"} or not schema.get("title", "Output").endswith(
            "Output"
        ):
            return False
    return bool(unwrap_content(content) != structured)  # A real field is in the text too. A wrapper is not.


def unwrap_content(content: Any) -> Any:
    """The data in MCP content blocks, without the ids that differ from one read to the next."""
    if isinstance(content, list | tuple) and content and all(map(_block, content)):
        values = [unwrap_content(block) for block in content]
        return values[0] if len(values) == 1 else values
    if block := _block(content):
        if block["type"] != "text":
            return {key: value for key, value in block.items() if key != "id"}
        content = block.get("text")
    return json_or_text(content)


def _block(item: Any) -> dict[str, Any] | None:
    fields = item.model_dump(exclude_none=True) if hasattr(item, "model_dump") else item
    known = ("text", "image", "audio", "file", "resource", "resource_link")
    return fields if isinstance(fields, dict) and fields.get("type") in known else None
