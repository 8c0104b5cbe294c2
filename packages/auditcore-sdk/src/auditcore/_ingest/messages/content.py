"""The parts of a message: content blocks of every provider, and items of the Responses API."""

from typing import Any

from auditcore._ingest.calls import Call, Result, call_in
from auditcore._ingest.fields import Record, first, record, records, type_of, word
from auditcore._ingest.messages.message import Message
from auditcore._model.display import display
from auditcore._model.errors import InputError

RESULTS = ("tool_result", "tool-result", "tool_call_response", "tool-error")
_TEXTS = ("text", "input_text", "output_text", "refusal")
_CALLS = ("tool_use", "tool_call", "tool-call", "function_call", "invalid_tool_call", "server_tool_call")
_OUTPUT_TYPES = ("text", "json", "content", "error-text", "error-json", "execution-denied")
_SILENT = ("reasoning", "step-start", "tool-approval-request", "tool-approval-response")
# Items of the Responses API that are neither a message, a call nor a result.
_BOOKKEEPING = (
    "mcp_",
    "item_reference",
    "compaction",
    "configuration_",
    "reasoning_",
    "current_time_",
    "remove",
)
_NOT_ARGUMENTS = frozenset(
    {
        "type",
        "id",
        "call_id",
        "status",
        "name",
        "caller",
        "execution",
        "output",
        "outputs",
        "result",
        "results",
        "error",
    }
)


def read_call(call: Record, *, hosted: bool = False) -> Call:
    inner = record(first(call, "function", "custom")) or call
    name = word(first(inner, "name", "toolName", "tool_name", "function", "function_name"))
    if name is None and type_of(call) != "invalid_tool_call":
        raise InputError(f"a tool call names no tool: {display(call, 80)}")
    args = first(inner, "arguments", "args", "input", "server_tool_call", "parameters")
    call_id = word(first(call, "call_id", "callId", "id", "toolCallId", "toolUseId", "tool_call_id"))
    return Call(name, args, call_id, hosted or call.get("providerExecuted") is True)


def read_content(message: Message, content: Any) -> None:
    if content is None or isinstance(content, str):
        message.text = content or None
        return
    blocks = content if isinstance(content, list | tuple) else [content]
    texts = [text for block in blocks if (text := _read_block(message, block))]
    message.text = "\n".join(texts) or None


def _read_block(message: Message, item: Any) -> str | None:
    """Put a block's call or result on the message, or return its text."""
    if not (block := record(item)):
        return display(item) if item else None
    kind = type_of(block)
    if (text := _block_text(block)) is not None:
        return text
    if kind in _SILENT or "thinking" in kind or block.get("thought"):
        return None
    if _read_tool_block(message, block):
        return None
    if "tool" in kind.lower() or (message.role == "assistant" and call_in(block)):
        raise InputError(
            f"a content block looks like a tool call, in a form that is not known: {display(block, 80)}"
        )
    return f"[{kind}]" if kind else display(block)


def _read_tool_block(message: Message, block: Record) -> bool:
    kind = type_of(block)
    if "toolCallId" in (invocation := record(block.get("toolInvocation")) or block) and "state" in invocation:
        read_invocation(message, {"toolName": kind.removeprefix("tool-"), **invocation})
    elif kind == "tool_use" and "tool_type" in block:
        # Inspect keeps the result of a provider's tool in the block that calls it.
        message.calls.append(hosted_call := read_call(block, hosted=True))
        error = block.get("error")
        message.results.append(Result(error or block.get("result"), hosted_call.id, failed=bool(error)))
    elif kind in _CALLS or kind.endswith("_tool_use"):
        message.calls.append(read_call(block, hosted=kind.startswith(("server_", "mcp_"))))
    elif kind.endswith((*RESULTS, "_tool_result")):
        message.results.append(_block_result(block))
    elif call := record(first(block, "functionCall", "function_call", "toolUse")):
        message.calls.append(read_call(call))
    elif result := record(first(block, "functionResponse", "function_response", "toolResult")):
        message.results.append(_block_result(result))
    elif kind.endswith("_call"):
        hosted = read_item(block, block)
        message.calls += hosted.calls
        message.results += hosted.results
    else:
        return False
    return True


def read_invocation(message: Message, part: Record) -> None:
    """A call and its result in one, as the Vercel AI SDK's UI messages hold them."""
    message.calls.append(call := read_call(part))
    if part.get("state") in ("output-error", "output-denied"):
        message.results.append(Result(part.get("errorText"), call.id, failed=True))
    elif part.get("state") in ("output-available", "result"):
        message.results.append(Result(first(part, "output", "result"), call.id))


def _block_text(block: Record) -> str | None:
    kind = type_of(block)
    if kind in _TEXTS or (not kind and isinstance(block.get("text"), str) and not block.get("thought")):
        return word(first(block, "text", "content", "refusal")) or ""
    return None


def _block_result(block: Record) -> Result:
    value = first(block, "content", "response", "result", "output", "server_tool_call_response", "error")
    failed = first(block, "is_error", "isError")
    kind = type_of(record(value))
    if block.get("status") == "error" or type_of(block) == "tool-error" or kind.endswith("_error"):
        failed = True
    # The Vercel AI SDK wraps a result in an object that names its type.
    if "toolCallId" in block and kind in _OUTPUT_TYPES:
        failed = failed or kind.startswith(("error", "execution")) or None
        value = first(record(value), "value", "reason")
    call_id = word(first(block, "tool_use_id", "tool_call_id", "toolCallId", "toolUseId", "id"))
    name = word(first(block, "name", "toolName"))
    return Result(result_value(value), call_id, name, None if failed is None else bool(failed))


def result_value(content: Any) -> Any:
    """A result that is all text blocks, as its text."""
    texts = [_block_text(block) if "type" in block or len(block) == 1 else None for block in records(content)]
    if texts and None not in texts and len(texts) == len(content):
        return "\n".join(text or "" for text in texts)
    return content


def read_item(body: Record, item: Any) -> Message:
    kind = type_of(body)
    call_id = word(next((body[key] for key in ("call_id", "callId", "id") if key in body), None))
    value = result_value(first(body, "error", "output", "outputs", "result", "results", "tools"))
    result = Result(
        value, call_id, failed=True if body.get("status") == "failed" or body.get("error") else None
    )
    if kind.endswith(("_output", "_call_result")):
        return Message("tool", results=[result])
    if kind == "reasoning":
        return Message("assistant", is_fragment=True)
    if kind == "function_call":
        return Message("assistant", calls=[read_call(body)], is_fragment=True)
    if kind.endswith("_call") or (kind and "call_id" in body):
        args = first(body, "arguments", "action")
        if args is None:
            args = {
                key: value for key, value in body.items() if key not in _NOT_ARGUMENTS and value is not None
            }
        # An item with no call id gets no answer: the provider ran it, and it holds its own result.
        whole = "call_id" not in body
        name = word(body.get("name")) or kind.removesuffix("_call")
        call = Call(name, args, call_id, hosted=whole or body.get("execution") == "server")
        return Message("assistant", calls=[call], results=[result] if whole else [], is_fragment=True)
    if kind.startswith(_BOOKKEEPING):
        return Message("system")
    raise InputError(f"not a message: it has no role, and no type that is known: {display(item, 80)}")
