"""A model's answer and usage in the trace's terms, whichever provider gave them."""

from collections.abc import Iterable, Mapping
from typing import Any

from crewai.types.usage_metrics import UsageMetrics
from crewai.utilities.agent_utils import extract_tool_call_info, is_tool_call_list

from auditcore.adapter import ToolRequest, json_or_text, pricing_fields


def arguments(given: Any) -> dict[str, Any]:
    parsed = json_or_text(given)
    return parsed if isinstance(parsed, dict) else {"_raw": given}


def requests(answer: Any) -> list[ToolRequest]:
    """The native tool calls in an answer."""
    if not (isinstance(answer, list) and is_tool_call_list(answer)):
        return []
    found = filter(None, map(extract_tool_call_info, answer))
    return [ToolRequest(call_id, name, arguments(given)) for call_id, name, given in found]


def tokens(usages: Iterable[Mapping[str, Any] | None], provider: str | None = None) -> dict[str, Any]:
    """CrewAI writes zeros when a provider reports nothing. That is unknown, and gives no fields."""
    known = [
        m for usage in usages if (m := UsageMetrics.from_provider_dict(dict(usage or {}))) and m.total_tokens
    ]
    if not known:
        return {}
    written = sum(getattr(metrics, "cache_creation_tokens", 0) for metrics in known)
    return {
        "tokens_in": sum(metrics.prompt_tokens for metrics in known),
        "tokens_out": sum(metrics.completion_tokens for metrics in known),
        "tokens_cached": sum(metrics.cached_prompt_tokens for metrics in known),
        "attrs": pricing_fields({"input_tokens": 0, "cache_write_tokens": written}, provider)["attrs"],
    }


def system_prompt(messages: Any) -> str:
    first = messages[0] if isinstance(messages, list) and messages else None
    is_system = isinstance(first, Mapping) and first.get("role") == "system"
    return content if first and is_system and isinstance(content := first.get("content"), str) else ""
