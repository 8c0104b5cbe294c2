"""Costs from tokens, model and provider, by the table bundled with genai-prices. Nothing is fetched.

A model turn's `node_attrs` may hold `provider`, and the counts `cache_write` and `cache_write_1h`.
`tokens_in` includes the first count, which includes the second.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache

from auditcore._model.trace import Step, Trace

_SELF_HOSTED = re.compile(
    r"ollama.*|(hosted_)?vllm|sglang|lm[_-]?studio|llama[_.-]?cpp.*|llamafile|gpt4all|local"
)
# Ollama names a model with its size or tag, whichever client calls it.
_LOCAL_TAG = re.compile(r":(latest|[\d.x]+[bm])(-|$)")
_BEDROCK_ID = re.compile(
    r"([a-z-]+\.)?(anthropic|amazon|meta|mistral|cohere|ai21|deepseek|openai|qwen)\.[a-z]"
)
_ROUTE = re.compile(r"([\w.-]+)[/:](.+)")
# What frameworks and the GenAI conventions call a provider, where the table does not know the spelling.
_SPELLINGS = {"x_ai": "x-ai", "gcp.gen_ai": "google", "fireworks_ai": "fireworks", "anthropic-bedrock": "aws"}


def fill_costs(trace: Trace) -> Trace:
    """Price the model turns that have tokens and no cost. An unknown model stays unknown."""
    for step in trace.steps:
        if step.cost_usd is None and step.model:
            step.cost_usd = _price(step, step.model.lower())
    return trace


def _price(step: Step, model: str) -> float | None:
    if step.tokens_in is None or step.tokens_out is None:
        return None
    provider = str(step.node_attrs.get("provider") or "").lower()
    if model.endswith(":free"):
        return 0.0
    if any(_SELF_HOSTED.fullmatch(host) for host, _ in _routes(provider, model)):
        return None if model.endswith("cloud") else 0.0
    if _LOCAL_TAG.search(model) or not (listed := _listing(provider, model)):
        return None
    from genai_prices import Usage, calc_price

    writes = {
        f"{name}_tokens": count
        for name in ("cache_write", "cache_write_1h")
        if isinstance(count := step.node_attrs.get(name), int)
    }
    try:
        usage = Usage(
            input_tokens=step.tokens_in,
            output_tokens=step.tokens_out,
            cache_read_tokens=step.tokens_cached,
            **writes,
        )
        when = datetime.fromtimestamp(step.started_at, UTC) if step.started_at else None
        return float(
            calc_price(usage, listed[1], provider_id=listed[0], genai_request_timestamp=when).total_price
        )
    except (LookupError, ValueError, ArithmeticError):
        return None


def _routes(provider: str, model: str) -> Iterator[tuple[str, str]]:
    """Each host that is named, outermost first, with the model's name there: `openrouter/openai/gpt-4o`."""
    yield provider, model
    while route := _ROUTE.fullmatch(model):
        model = route[2]
        yield route[1], model


@lru_cache(maxsize=256)
def _listing(provider: str, model: str) -> tuple[str | None, str] | None:
    """The provider and the name under which the table has a model."""
    from genai_prices.data_snapshot import find_provider_by_id, get_snapshot

    table = get_snapshot()
    routes = list(_routes(provider, model))
    named = [find_provider_by_id(table.providers, _SPELLINGS.get(host, host)) for host, _ in routes]
    # OpenAI's client also talks to other hosts, so its name settles nothing.
    host = next((found.id for found in named if found and found.id != "openai"), None)
    if _BEDROCK_ID.match(model.rpartition("/")[2]):
        host = "aws"
    for name in (*(name for _, name in routes), model.rpartition("/")[2]):
        try:
            table.find_provider_model(name, None, host, None)
        except LookupError:
            continue
        return host, name
    return None
