"""Prices by hand from the providers' lists, in dollars for a million tokens, against what a run reports."""

import pytest

import auditcore


def cost(model, usage, provider=None):
    metadata = {"model_name": model, "model_provider": provider}
    reply = {"type": "ai", "content": "Done", "usage_metadata": usage, "response_metadata": metadata}
    return auditcore.runs([{**reply, "timestamp": "2025-12-01T12:00:00Z"}])[0].usage.cost_usd


@pytest.mark.parametrize("name", ["cache_read", "flex_cache_read", "priority_cache_read"])
def test_cached_tokens_are_cheaper_in_every_service_tier(name):
    usage = {"input_tokens": 100_000, "output_tokens": 100, "input_token_details": {name: 95_000}}
    assert cost("gpt-5", usage) == pytest.approx((5_000 * 1.25 + 95_000 * 0.125 + 100 * 10) / 1e6)


@pytest.mark.parametrize(
    ("usage", "rate"),
    [
        ({"input_tokens": 100, "cache_creation_input_tokens": 900}, 3.75),
        ({"inputTokens": 100, "cacheWriteInputTokens": 900}, 3.75),
        ({"input_tokens": 1000, "input_token_details": {"cache_creation": 900}}, 3.75),
        ({"prompt_tokens": 1000, "cache_creation_input_tokens": 900}, 3.75),
        (
            {
                "input_tokens": 100,
                "cache_creation_input_tokens": 900,
                "cache_creation": {"ephemeral_1h_input_tokens": 900},
            },
            6,
        ),
    ],
)
def test_cache_writes_cost_more_than_input(usage, rate):
    assert cost("claude-sonnet-4-5", {**usage, "output_tokens": 0}) == pytest.approx(
        (100 * 3 + 900 * rate) / 1e6
    )


@pytest.mark.parametrize(
    ("model", "provider", "rate"),
    [
        ("llama-3.3-70b-versatile", "groq", 0.59),
        ("groq/llama-3.3-70b-versatile", None, 0.59),
        ("amazon.nova-pro-v1:0", "amazon_bedrock", 0.8),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", None, 1.1),
        ("bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0", "litellm", 1.1),
        ("Azure/gpt-4.1-mini", "openai", 0.4),
        ("openai:gpt-4o-mini", None, 0.15),
        ("claude-sonnet-4-5", "openai", 3),
        ("gpt-4o-mini", "a client of our own", 0.15),
        ("deepseek-r1", "ollama", 0),
        ("ollama_chat/deepseek-r1", None, 0),
        ("deepseek/deepseek-r1:free", "openai", 0),
        ("deepseek-r1:8b", "openai", None),
        ("gpt-oss:120b-cloud", "ollama", None),
        ("gpt-4o", "groq", None),
    ],
)
def test_the_price_is_that_of_the_provider(model, provider, rate):
    found = cost(model, {"input_tokens": 1000, "output_tokens": 0}, provider)
    assert found == (None if rate is None else pytest.approx(rate / 1000))
