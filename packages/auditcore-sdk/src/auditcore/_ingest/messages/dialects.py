"""What sets one provider's requests and responses apart from another's."""

from typing import Any

from auditcore._ingest.fields import Record, dig, first, record, records, sequence, type_of, word
from auditcore._ingest.messages.chat import is_message
from auditcore._ingest.usage import Tokens, read_tokens

_GEMINI_PARTS = frozenset(("functionCall", "function_call", "functionResponse", "function_response"))


def dialect(items: list[Any]) -> str:
    """The name of the format that the first telling item is in."""
    return next(filter(None, map(_dialect_of, map(record, items))), "openai-chat")


def _dialect_of(item: Record) -> str | None:
    if (
        "lc" in item
        or item.get("type") in ("human", "ai")
        or "additional_kwargs" in (record(item.get("data")) or item)
    ):
        return "langchain"
    blocks, parts = records(item.get("content")), records(item.get("parts"))
    if any("type" not in part and (part.keys() & _GEMINI_PARTS or "text" in part) for part in parts):
        return "gemini"
    if any("type" not in block and block.keys() & {"text", "toolUse", "toolResult"} for block in blocks):
        return "bedrock"
    if any("toolCallId" in part or type_of(part) == "tool-invocation" for part in (*blocks, *parts)):
        return "vercel-ai"
    kinds = {type_of(part) for part in (item, *blocks)}
    if "stop_reason" in item or any(kind.endswith(("tool_use", "tool_result")) for kind in kinds):
        return "anthropic-messages"
    return (
        "openai-responses"
        if any(kind.endswith(("_call", "_call_output", "put_text")) for kind in kinds)
        else None
    )


def reply_in(response: Record, *, is_reply: bool) -> tuple[str, list[Any]]:
    """The messages of a response that does not list them plainly, and the reply key that stands for them.

    `is_reply` says that the record stood where a reply would, so that content with no role is the model's.
    """
    if choices := records(response.get("choices")):
        return "choices", [message] if is_message(message := choices[0].get("message")) else []
    if (candidates := records(response.get("candidates"))) and "content" in candidates[0]:
        return "candidates", [{"role": "model", "parts": dig(candidates[0], "content", "parts")}]
    if not is_reply or is_message(response):
        return "", []
    # The Vercel AI SDK's result has the content of its last step, and all its messages under `response`.
    if messages := sequence(dig(response, "response", "messages")):
        return "response", messages
    blocks = records(response.get("content"))
    if any(type_of(block) == "tool-call" for block in blocks) or (blocks and "finishReason" in response):
        return "output", [{"role": "assistant", "content": blocks}]
    if "finishReason" in response and response.keys() & {"text", "toolCalls"}:
        reply = {"role": "assistant", "content": response.get("text"), "toolCalls": response.get("toolCalls")}
        return "output", [reply]
    return "", []


def instructions(request: Record) -> Any:
    """The system prompt that a request keeps apart from its messages."""
    names = ("systemInstruction", "system_instruction")
    given = first(request, "system", "instructions", *names) or first(record(request.get("config")), *names)
    return record(given).get("parts", given)


def model_of(body: Record) -> str | None:
    named = first(body, "model", "modelVersion", "model_version", "modelId")
    return word(dig(body, "response", "modelId") or record(named).get("modelId", named))


def usage_of(body: Record) -> Tokens:
    return read_tokens(first(body, "totalUsage", "usage", "usageMetadata", "usage_metadata"))
