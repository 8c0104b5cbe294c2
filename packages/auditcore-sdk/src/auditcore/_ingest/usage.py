"""Token counts, as each provider spells them."""

from typing import Any, NamedTuple

from auditcore._ingest.fields import amount, count, first, record
from auditcore._model.pricing import fill_costs
from auditcore._model.trace import Step, Trace, Usage


class Tokens(NamedTuple):
    input: int | None = None
    """Includes cached tokens."""
    output: int | None = None
    cached: int | None = None
    cost_usd: float | None = None

    @property
    def known(self) -> bool:
        return self != UNKNOWN

    def put_on(self, step: Step) -> None:
        step.tokens_in, step.tokens_out, step.tokens_cached, step.cost_usd = self

    def as_total(self, model: str | None) -> Usage:
        step = Step("decision", model=model)
        self.put_on(step)
        fill_costs(Trace([step]))
        return Usage(self.input, self.output, step.cost_usd)


UNKNOWN = Tokens()


def read_tokens(value: Any) -> Tokens:
    if not (usage := record(value)):
        return UNKNOWN
    details = record(first(usage, "prompt_tokens_details", "input_tokens_details", "input_token_details"))
    apart = count(first(usage, "cache_read_input_tokens", "cacheReadInputTokens"))
    written = count(
        first(usage, "cache_creation_input_tokens", "cacheCreationInputTokens", "cacheWriteInputTokens")
    )
    tokens_in = count(first(usage, "prompt_tokens", "promptTokens"))
    if tokens_in is None:
        tokens_in = count(first(usage, "input_tokens", "inputTokens"))
        # Anthropic and Bedrock list cached tokens apart from the input. The others include them.
        if tokens_in is not None and not details:
            tokens_in += (apart or 0) + (written or 0)
    tokens_out = first(usage, "completion_tokens", "completionTokens", "output_tokens", "outputTokens")
    cached = count(first(details, "cached_tokens", "cache_read"))
    cost = amount(first(usage, "cost_usd", "total_cost", "cost"))
    return Tokens(tokens_in, count(tokens_out), apart if cached is None else cached, cost)


def span_tokens(
    tokens_in: int | None, tokens_out: int | None, cached: int | None, written: int | None, cost: float | None
) -> Tokens:
    """The conventions count cached tokens in the input. A producer that did not shows it by the numbers."""
    if tokens_in is not None and (apart := (cached or 0) + (written or 0)) > tokens_in:
        tokens_in += apart
    return Tokens(tokens_in, tokens_out, cached, cost)
