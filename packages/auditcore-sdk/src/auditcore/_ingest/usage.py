"""Token counts, as each provider and framework spells them."""

from typing import Any, NamedTuple

from auditcore._ingest.fields import Record, amount, count, first, record, word
from auditcore._model.pricing import fill_costs
from auditcore._model.trace import Step, Trace, Usage

# Names are in lower case and without underscores, so that each stands for its snake and camel case.
_INPUT = ("prompttokens", "inputtokens", "prompttokencount", "requesttokens")
_OUTPUT = ("completiontokens", "outputtokens", "candidatestokencount", "responsetokens")
_DETAILS = ("prompttokensdetails", "inputtokensdetails", "inputtokendetails")
_READ = (
    *("cachedtokens", "cacheread", "flexcacheread", "prioritycacheread", "cachereadtokens"),
    *("cachereadinputtokens", "cachedinputtokens", "cachedcontenttokencount", "inputtokenscacheread"),
    "promptcachehittokens",
)
_WRITTEN = (
    *("cachecreation", "flexcachecreation", "prioritycachecreation", "cachewritetokens"),
    *("cachecreationinputtokens", "cachewriteinputtokens", "cachecreationtokens", "inputtokenscachewrite"),
)
# Anthropic and Bedrock list cached tokens apart from the input. The others include them.
_APART = ("cachereadinputtokens", "cachecreationinputtokens", "cachewriteinputtokens")


class Tokens(NamedTuple):
    input: int | None = None
    """Includes the tokens that were read from a cache or written to one."""
    output: int | None = None
    cached: int | None = None
    cost_usd: float | None = None
    cache_write: int | None = None
    cache_write_1h: int | None = None
    """The part of `cache_write` that is kept for an hour, at a higher price."""

    @property
    def known(self) -> bool:
        return self != UNKNOWN

    def attrs(self, provider: Any = None) -> Record:
        """What the price depends on and a step has no field for."""
        given = {"cache_write": self.cache_write, "cache_write_1h": self.cache_write_1h}
        return {name: value for name, value in (given | {"provider": word(provider)}).items() if value}

    def put_on(self, step: Step, provider: str | None = None) -> None:
        step.tokens_in, step.tokens_out, step.tokens_cached, step.cost_usd = self[:4]
        step.node_attrs |= self.attrs(provider)

    def as_total(self, model: str | None, provider: str | None = None) -> Usage:
        step = Step("decision", model=model)
        self.put_on(step, provider)
        fill_costs(Trace([step]))
        return Usage(self.input, self.output, step.cost_usd)

    def including_cache(self) -> "Tokens":
        """A producer that left cached tokens out of the input shows it when they exceed the input."""
        apart = (self.cached or 0) + (self.cache_write or 0)
        return (
            self._replace(input=self.input + apart) if self.input is not None and apart > self.input else self
        )


UNKNOWN = Tokens()


def read_tokens(value: Any) -> Tokens:
    """The counts in a usage object of OpenAI, Anthropic, Gemini, Bedrock, LangChain or the like."""
    if not (usage := _folded(value)):
        return UNKNOWN
    details = _folded(first(usage, *_DETAILS))
    counts = usage | details | _folded(usage.get("cachecreation"))
    cached = _largest(counts, *_READ)
    hour = _largest(counts, "ephemeral1hinputtokens", "cachewrite1htokens")
    by_lifetime = (hour or 0) + (count(counts.get("ephemeral5minputtokens")) or 0)
    written = _largest(counts, *_WRITTEN) or by_lifetime
    # Gemini counts thoughts and the prompts of its own tools apart.
    tokens_in = _plus(first(usage, *_INPUT), usage.get("tooluseprompttokencount"))
    tokens_out = _plus(first(usage, *_OUTPUT), usage.get("thoughtstokencount"))
    if tokens_in is not None:
        in_cache = (cached or 0) + written
        total = count(usage.get("totaltokens"))
        uncounted = None if total is None else total - tokens_in - (tokens_out or 0)
        is_apart = not details and "prompttokens" not in usage and any(name in usage for name in _APART)
        if uncounted == in_cache or (is_apart and uncounted != 0):
            tokens_in += in_cache
    cost = amount(first(usage, "costusd", "totalcost", "cost"))
    return Tokens(tokens_in, tokens_out, cached, cost, written or None, hour or None).including_cache()


def pricing_fields(usage: Any, provider: str | None = None) -> dict[str, Any]:
    """`tokens_cached` and `attrs` for `finish`, from any provider's usage: what the price depends on."""
    tokens = read_tokens(usage)
    return {"tokens_cached": tokens.cached, "attrs": tokens.attrs(provider) if tokens.known else {}}


def _folded(value: Any) -> Record:
    return {
        str(key).lower().replace("_", ""): item for key, item in record(value).items() if item is not None
    }


def _largest(counts: Record, *names: str) -> int | None:
    """A gateway may write a count under two names, and leave one of them at zero."""
    return max(
        (n for name in names if name in counts and (n := count(counts[name])) is not None), default=None
    )


def _plus(main: Any, extra: Any) -> int | None:
    return count(extra) if (number := count(main)) is None else number + (count(extra) or 0)
