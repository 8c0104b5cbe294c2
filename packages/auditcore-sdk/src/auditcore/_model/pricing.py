"""Costs from tokens and model, by the table bundled with genai-prices. Nothing is fetched."""

from datetime import UTC, datetime

from auditcore._model.trace import Step, Trace


def fill_costs(trace: Trace) -> Trace:
    """Price the model turns that have tokens and no cost. An unknown model stays unknown."""
    for step in trace.steps:
        if step.cost_usd is None and step.model:
            step.cost_usd = _price(step, step.model)
    return trace


def _price(step: Step, model: str) -> float | None:
    if step.tokens_in is None or step.tokens_out is None:
        return None
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=step.tokens_in, output_tokens=step.tokens_out, cache_read_tokens=step.tokens_cached
    )
    for name in dict.fromkeys((model, model.rpartition("/")[2], model.rpartition(":")[2])):
        try:
            when = datetime.fromtimestamp(step.started_at, UTC) if step.started_at else None
            return float(calc_price(usage, name, genai_request_timestamp=when).total_price)
        except (LookupError, ValueError, OverflowError):
            continue
    return None
